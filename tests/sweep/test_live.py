"""What can be seen of a run before it has a record: its progress, its history and its logger."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sweep.tiny import WATCHED, assert_same_results, own_namespace, sweep, wait_until

from workbench.store.progress import ProgressWriter, read_live_history, read_progress
from workbench.store.store import Store
from workbench.sweep import progress
from workbench.trainers import loggers

CURVES = ["step", "epoch", "loss", "val_dice"]


def test_a_report_is_read_back_as_plain_numbers_and_a_restart_repeats_no_row(tmp_path):
    rows = [
        {"step": np.int64(4), "loss": np.float32(0.5), "val_dice": 0.25, "worst": "case 7"},
        {"step": 8.0, "loss": 0.375, "val_dice": float("nan")},
    ]
    write = ProgressWriter(tmp_path)
    write(4, 2000, 0.5, rows[:1])
    write(9, 2000, 0.125, rows)
    assert str(read_progress(tmp_path)) == "step 9 of 2,000, loss 0.125, validation Dice 0.250"
    ProgressWriter(tmp_path)(8, history=rows)
    assert str(read_progress(tmp_path)) == "step 8, loss 0.375, validation Dice 0.250"
    assert read_live_history(tmp_path) == [
        {"step": 4, "loss": 0.5, "val_dice": 0.25},
        {"step": 8, "loss": 0.375},
    ]


def test_a_running_run_shows_its_progress_and_its_history(store, own, unbroken, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(progress, "POLL_SECONDS", 0.05)
    (own.folder / "pause").touch()

    def look():
        try:
            wait_until(lambda: len(own.steps) == 12)
            time.sleep(0.5)
            return Store(store).history(unfinished=True), Store(store).history(unfinished=False)
        finally:
            (own.folder / "pause").unlink()

    seen = ThreadPoolExecutor(1).submit(look)
    err = sweep(store, own.flag, *WATCHED).err
    live, recorded = seen.result()
    first = Store(unbroken).history().head(1)
    assert_frame_equal(live[CURVES], first[CURVES], check_exact=True)
    assert list(live["finished"]) == [False] and recorded.empty
    assert "seed 1: step " in err and " of 24, loss " in err
    assert f"validation Dice {first['val_dice'].item():.3f}" in err
    assert list(Store(store).history(unfinished=True)["finished"]) == [True] * 3


def test_a_logger_moves_no_id_or_score_and_a_resumed_run_logs_each_row_once(store, own, unbroken):
    own.signal_at_step_12(signal.SIGKILL)
    sweep(store, own.flag, *WATCHED, "logger=csv", status=1)
    sweep(store, own.flag, *WATCHED, "logger=csv")
    (log,) = store.glob(".local/logs/csv/*/seed-1/metrics.csv")
    assert_frame_equal(pd.read_csv(log)[CURVES], Store(store).history()[CURVES])
    assert_same_results(store, unbroken)
    assert not (unbroken / ".local/logs").exists()


def test_a_broken_logger_costs_no_run(store):
    (store / ".local").mkdir(parents=True)
    (store / ".local/logs").write_text("a file, where the logger wants a folder")
    sweep(store, "logger=csv")
    assert len(Store(store).arms[0].runs) == 1


def test_a_logger_that_is_not_installed_is_refused_with_its_extra(store, monkeypatch):
    monkeypatch.setattr(loggers, "find_spec", lambda name: None)
    assert 'pip install ".[wandb]"' in sweep(store, "logger=wandb", status=2).err


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(find_spec, ["tensorboardX", "mlflow", "wandb"])), reason="needs the loggers' extras"
)
def test_the_other_loggers_hold_the_curves_and_name_no_case(store, tmp_path):
    command = [*own_namespace("--net"), sys.executable, Path(__file__).with_name("to_loggers.py")]
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    quiet |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": ""}
    done = subprocess.run([*command, store], env=os.environ | quiet, capture_output=True, text=True)
    assert done.returncode == 0 and "goes on without" not in done.stderr, done.stderr
    curve = [[8, 0.25], [16, 0.5]]
    assert json.loads(done.stdout.splitlines()[-1]) == dict.fromkeys(
        ["tensorboard", "mlflow", "wandb"], curve
    )
    written = [path for path in (store / ".local/logs").rglob("*") if path.is_file()]
    text = b"".join(os.fsencode(path.relative_to(store)) + path.read_bytes() for path in written)
    assert b"focal" in text and b"Okafor" not in text
