"""Killing a sweep at random moments. WORKBENCH_KILLS=50 asks for more of them."""

import os
import random
import signal
import sys
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import pytest
from support import cli
from sweep.tiny import WATCHED, assert_same_results, records, start, sweep, wait_until

from workbench.store.store import Store

KILLS = int(os.environ.get("WORKBENCH_KILLS", "3"))
RUNS = 4
# A terminal sends Ctrl-C to the whole group; `kill` and the memory killer reach the sweep alone.
WAYS = [
    (signal.SIGKILL, os.kill),
    (signal.SIGINT, os.killpg),
    (signal.SIGTERM, os.kill),
    (signal.SIGKILL, os.killpg),
    (signal.SIGTERM, os.killpg),
    (signal.SIGINT, os.kill),
]
# Each moment is some milliseconds after one of these is seen. The third lands in the imports.
MOMENTS = ["training", "scoring", "checking", "training", "checkpoint", "scoring", "training"]
SIGNS = {
    "training": "*/unfinished-*/checkpoint.pt",
    "checkpoint": "*/unfinished-*/.*.draft.pt",
    "scoring": ".local/drafts/*/history.parquet",
}
LATEST = {"training": 0.2, "checkpoint": 0, "scoring": 0.06, "checking": 2}


def alive(group):
    """The group's processes, but for the dead that nobody has reaped."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, member = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        if int(member) == group and state != "Z":
            found.append(stat.parent.name)
    return found


def stamps(store, pattern):
    try:
        return {(path, path.stat().st_mtime_ns) for path in store.glob(pattern)}
    except FileNotFoundError:
        return set()


def kill_at(moment, way, delay, store, command):
    """Returns whether the signal met a sweep that was still at work."""
    old = stamps(store, SIGNS.get(moment, "nothing"))
    process = start(store, *command)
    first_line = process.stderr.readline()
    while moment != "checking" and process.poll() is None and stamps(store, SIGNS[moment]) <= old:
        time.sleep(0.001)
    time.sleep(delay)
    number, send = way
    at_work = process.poll() is None and len(records(store)) < RUNS
    if at_work:
        send(process.pid, number)
    status = process.wait()
    wait_until(lambda: not alive(process.pid), seconds=60)
    err = first_line + process.communicate()[1]
    assert "Traceback" not in err and "FAILED" not in err, err
    if status and number != signal.SIGKILL and "Stopped. The same command" in err:
        assert status == 128 + number
    else:
        assert status in (0, -number), err
    return at_work


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_a_sweep_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path, own):
    command = own.flag, "model=unet,dropping", "loss=dice", "seed=1,2", "workers=2"
    command += "train.max_steps=40", "train.validate_every=4", "train.patience=5"
    sweep(reference := tmp_path / "unbroken", *command)
    rng, landed, stores = random.Random(KILLS), Counter(), [tmp_path / "store-0"]
    for moment, way in zip(cycle(MOMENTS), cycle(WAYS)):
        if landed.total() == KILLS:
            break
        if len(records(stores[-1])) == RUNS:
            stores.append(tmp_path / f"store-{len(stores)}")
        store = stores[-1]
        kept = {path: path.read_bytes() for path in store.glob("*/seed-*/run.json")}
        landed[moment] += kill_at(moment, way, rng.uniform(0, LATEST[moment]), store, command)
        assert all(path.read_bytes() == text for path, text in kept.items())
        if records(store):
            assert cli("verify", store).status == 0
            assert not any(each.failure for arm in Store(store).arms for each in arm.unfinished)
    for store in stores:
        sweep(store, *command)
        assert len(records(store)) == RUNS and not list(store.glob("*/unfinished-*"))
        assert_same_results(store, reference)
    print(f"{landed.total()} kills over {len(stores)} stores: {dict(landed)}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_no_worker_outlives_its_sweep_and_a_dead_claim_does_not_block(store, own, unbroken):
    (own.folder / "pause").touch()  # so the worker would never end by itself
    process = start(store, own.flag, *WATCHED)
    wait_until(lambda: len(own.steps) == 12)
    assert str(own.steps["pid"][0]) in alive(process.pid)
    process.kill()
    wait_until(lambda: not alive(process.pid), seconds=60)
    process.communicate()
    (own.folder / "pause").unlink()
    assert "unfinished" in cli("list", store).out
    sweep(store, own.flag, *WATCHED)
    assert_same_results(store, unbroken)
