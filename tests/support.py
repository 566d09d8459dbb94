"""Helpers that tests share: running the command, and writing made-up records."""

import contextlib
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.cli import main
from workbench.files import value_digest
from workbench.store.manifests import BUILT_IN, ArmInfo, RunInfo, StudyInfo, Training
from workbench.store.record import HISTORY_FILE
from workbench.store.writing import drafting, publish, publish_study, write_scores

DEFAULTS = {"loss": "cce_dice", "model": "unet", "grid": "tiled", "data": "synthetic"}


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def frame(self):
        assert self.status == 0, self.err
        text = dict.fromkeys(["arm", "case", "structure", "subset"], str)
        return pd.read_csv(io.StringIO(self.out), dtype=text, engine="python")


def cli(*arguments):
    """Run `workbench ...` in this process."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code or 0
    return Result(status, out.getvalue(), err.getvalue())


def write_arm(
    store, settings, values, *, code="code", training=None, evaluation="e", versions=None, **columns
):
    """Record an arm whose test Dice is `values`, seeds by cases.

    `settings` is a dict for a trained arm, or a name for an outside one, which 1-D values make
    deterministic. Keywords set or add columns of the scores.
    """
    values = np.asarray(values, dtype=float)
    arm_id = value_digest([settings, code])[:12]
    if isinstance(settings, str):
        arm = ArmInfo(arm_id, settings, "scored", deterministic=values.ndim == 1)
    else:
        overrides = [key for key, value in settings.items() if DEFAULTS.get(key) != value]
        label = " ".join(f"{key}={value}" for key, value in settings.items())
        settings = DEFAULTS | settings
        arguments = [f"data={settings['data']}"]
        arguments += ["++" * ("." in k) + f"{k}={settings[k]}" for k in overrides if k != "data"]
        arm = ArmInfo(
            arm_id, label, "trained", False, settings, overrides, "data", BUILT_IN, arguments
        )
    facts = {"code_digest": code, "device": "cpu", "precision": "float32", "threads": 1}
    facts |= {"steps": 30, "epoch_steps": 10, "kept_step": 20, "kept_epoch": 2.0}
    facts |= {"stop_reason": "patience", "seconds": 60.0} | (training or {})
    runs = []
    for seed, row in enumerate(np.atleast_2d(values), 1):
        scores = {"split": "test", "case": [f"case{n:03}" for n in range(len(row))]}
        scores |= {"structure": "vessel", "metric": "dice", "grid": "source", "value": row}
        scores |= {"definition": "dice", "status": "ok", "reference": "r"}
        scores |= {"tp": 8, "fp": 1, "fn": 1} | columns
        with drafting(store) as draft:
            write_scores(draft, pd.DataFrame(scores), arm.label, seed)
            trained = Training(**facts) if arm.trainer else None
            if trained:
                history = {"step": [10, 20, 30], "epoch": [1.0, 2.0, 3.0], "loss": [0.6, 0.4, 0.3]}
                history["val_dice"] = row.mean() * np.array([0.8, 1.0, 0.95])
                pd.DataFrame(history).to_parquet(draft / HISTORY_FILE)
            info = RunInfo(arm, seed, evaluation, trained, versions=versions or {})
            runs.append(publish(store, draft, info))
    return runs


def write_study(store, name, arms, reader=None):
    """Record a study of `arms`, which maps each label to what `write_arm` returned."""
    infos = {label: runs[0].info.arm for label, runs in arms.items()}
    ids = {label: arm.id for label, arm in infos.items()}
    lines = {label: arm.label for label, arm in infos.items()}
    command = [*next(iter(infos.values())).arguments, f"study={name}"]
    publish_study(store, StudyInfo(name, reader or name, ids, lines, command))
