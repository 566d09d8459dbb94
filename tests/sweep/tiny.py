"""Sweeps that take a moment a run. Those in this process share one import of torch."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import cli

from workbench.data.layouts import list_cases
from workbench.data.spec import DataSpec
from workbench.store.store import Store

STEPS = 24
WATCHED = "model=dropping", "loss=watched"
DATA = ["data.size=32", "data.train_cases=4", "data.val_cases=3", "data.test_cases=4"]
RECIPE = [
    *("data.recipe.filters=4", "data.recipe.blocks=1", "data.recipe.lr=0.01"),
    *("data.recipe.tiled.size=16", "data.recipe.tiled.batch_size=8"),
    *("data.recipe.resized.size=24", "data.recipe.resized.batch_size=2"),
    *(f"train.max_steps={STEPS}", "train.validate_every=8", "seed=1"),
]


def arguments(store, *overrides):
    own_data = any(str(each).startswith("data=") for each in overrides)
    return [*([] if own_data else DATA), *RECIPE, f"records={store}", *map(str, overrides)]


def sweep(store, *overrides, status=0):
    result = cli("sweep", *arguments(store, *overrides))
    assert result.status == status, result.err
    return result


def start(store, *overrides, before=(), **options):
    """The sweep as a command, in a process group of its own as a shell would make."""
    command = [*before, sys.executable, "-m", "workbench.sweep", *arguments(store, *overrides)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **options,
    )


def own_namespace(*kinds):
    """The words that run a command in namespaces of its own. Skips where there can be none."""
    for command in ["unshare", *kinds], ["unshare", "--map-root-user", *kinds]:
        if shutil.which("unshare") and not subprocess.call(
            [*command, "true"], stderr=subprocess.DEVNULL
        ):
            return command
    pytest.skip(f"`unshare {' '.join(kinds)}` does not work here")


def wait_until(holds, seconds=180):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def records(store):
    return sorted(Path(store).glob("*/seed-*"))


def results(store):
    """Scores and histories, by arm id and seed."""
    return {
        (arm.id, run.seed): [
            pd.read_parquet(run.folder / "scores.parquet").drop(columns="arm"),
            pd.read_parquet(run.folder / "history.parquet"),
        ]
        for arm in Store(store).versions
        for run in arm.runs
    }


def assert_same_results(store, reference):
    """Every run of the store equals that of the reference, to the last bit."""
    found, expected = results(store), results(reference)
    assert any(scores["tp"].any() for scores, _ in found.values()), "collapsed runs prove little"
    for key, frames in found.items():
        for frame, wanted in zip(frames, expected[key], strict=True):
            assert_frame_equal(frame, wanted, check_exact=True)


class Own:
    """A copy of the user's folder, `own`."""

    def __init__(self, folder):
        self.folder = Path(shutil.copytree(Path(__file__).with_name("own"), folder))
        self.flag = f"--config-dir={folder}"

    @property
    def steps(self):
        log = self.folder / "steps.log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        columns = ["pid", "parent", "seed", "threads", "time", "card"]
        return pd.DataFrame(list(map(json.loads, lines)), columns=columns)

    def signal_at_step_12(self, *numbers):
        """Each process that comes to its twelfth step takes the next of these."""
        for turn, number in enumerate(numbers):
            (self.folder / f"signal-{turn}.{number:d}").touch()

    def edit(self):
        source = self.folder / "mine.py"
        source.write_text(source.read_text().replace("SMOOTHING = 0.0", "SMOOTHING = 0.25"))


def write_folder(root, test_cases=4):
    """Generated retinas in the layout of data=folder."""
    spec = DataSpec("synthetic", size=32, train_cases=4, val_cases=3, test_cases=test_cases)
    for case in list_cases(spec):
        for kind, source in ("images", case.image), ("masks", case.mask):
            (root / case.split / kind).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / case.split / kind / f"{case.name}.png")
    return ["data=folder", f"data.root={root}"]
