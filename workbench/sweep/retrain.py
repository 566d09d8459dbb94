"""Repeating recorded runs in a scratch store, to see whether their scores come out the same."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.data.dataset import Dataset
from workbench.messages import UserError, count, some
from workbench.store.arms import Arm
from workbench.store.record import SCORES_FILE, SOURCE_GRID, Part, Run
from workbench.store.store import Store, read_parquet
from workbench.sweep.checking import Trial, check_arms
from workbench.sweep.job import Job, new_sweep_id
from workbench.sweep.local import launch_locally
from workbench.sweep.progress import Progress
from workbench.sweep.recorded_data import DataFinder, has_pseudonyms
from workbench.tables.table import Column, Table
from workbench.training.identity import code_digest
from workbench.training.settings import ArmSettings

COLUMNS = [
    Column("arm", "arm"),
    Column("seed", "seed", "d"),
    Column("recorded", "recorded", ".4f"),
    Column("retrained", "retrained", ".4f"),
    Column("difference", "difference", "+.1e"),
    Column("largest", "largest", ".1e"),
    Column("identical", "scores", lambda row: "identical" if row["identical"] else "DIFFERENT"),
]


@dataclass(frozen=True)
class Repeat:
    """A recorded run, and the data on which it was trained and scored."""

    name: str
    run: Run
    part: Part
    dataset: Dataset

    def job(self, scratch: Path, sweep: str) -> Job:
        arm, training = self.run.info.arm, self.run.info.training
        assert training
        return Job(
            store=scratch,
            arm=replace(arm, label=self.name, data_digest=self.dataset.training_digest),
            seed=self.run.seed,
            data=self.dataset.spec,
            evaluation=self.dataset.evaluation_digest,
            code_digest=code_digest(arm.settings),
            threads=training.threads,
            sweep=sweep,
            commit=None,
        )


def retrain(store: Store, arms: Sequence[Arm], seed: int | None, data: Path | None) -> Table:
    """Train these arms' runs again, or one seed of each. `data` says where the data lies now."""
    repeats = _repeats(store, arms, seed, data)
    trials = {
        each.name: Trial.of(
            each.name, ArmSettings.from_flat(each.run.info.arm.settings), each.dataset
        )
        for each in repeats
    }
    cards = check_arms(list(trials.values()))
    if all(_circumstances(each.run)["device"] == "cpu" for each in repeats):
        cards = []
    with tempfile.TemporaryDirectory(prefix="workbench-retrain-") as scratch:
        sweep = new_sweep_id()
        jobs = [each.job(Path(scratch), sweep) for each in repeats]
        with Progress(jobs) as progress:
            launch_locally(jobs, cards, None, progress)
        failures = {str(job): reason for job, reason in progress.failures}
        rows = [
            _row(each, job.record()) | {"failure": failures.get(str(job))}
            for each, job in zip(repeats, jobs, strict=True)
        ]
    keys = [*(column.key for column in COLUMNS), "changes", "failure"]
    frame = pd.DataFrame(rows, columns=keys)
    notes = ["Mean test Dice; largest is the greatest change in any one stored score."]
    notes += [f"{job} failed: {reason.rstrip('.')}." for job, reason in failures.items()]
    for changes, alike in frame.groupby("changes", sort=False):
        said = f"changed since the record: {changes}"
        said = said if changes else "the same code, device, precision and library versions"
        notes.append(f"{some(alike['arm'].unique(), 12)}: {said}.")
    return Table(frame, f"{count(len(frame), 'run')} of {store.path}, retrained", COLUMNS, notes)


def _repeats(
    store: Store, arms: Sequence[Arm], seed: int | None, data: Path | None
) -> list[Repeat]:
    names, finder = store.names(arms), DataFinder(store, data)
    repeats = [
        Repeat(names[arm.id], run, *finder.find(arm, run))
        for arm in arms
        for run in arm.runs
        if run.info.training and seed in (None, run.seed)
    ]
    if not repeats:
        raise UserError(
            f"{store.path} holds no trained run of {some(names.values())}"
            + ("" if seed is None else f" at seed {seed}")
            + ". `workbench list` shows its runs."
        )
    return repeats


def _row(repeat: Repeat, again: Run | None) -> dict[str, Any]:
    before = _scores(repeat.part.folder)
    row = {"arm": repeat.name, "seed": repeat.run.seed, "recorded": _test_dice(before)}
    if again is None:
        return row | {"identical": False}
    after = _scores(again.folder)
    both = [before, after]
    if has_pseudonyms(repeat.part):  # cases can only be told apart by their scores
        both = [scores.assign(case="") for scores in both]
    order = ["split", "grid", "structure", "metric", "case", "size", "tp", "fp", "value"]
    old, new = (scores.sort_values(order, ignore_index=True)[order] for scores in both)
    was, now = _circumstances(repeat.run), _circumstances(again)
    return row | {
        "retrained": _test_dice(after),
        "difference": _test_dice(after) - _test_dice(before),
        "largest": (new["value"] - old["value"]).abs().max(),
        "identical": old.equals(new),
        "changes": ", ".join(
            f"{key} {was[key]} to {now[key]}" for key in was if now.get(key, was[key]) != was[key]
        ),
    }


def _scores(folder: Path) -> pd.DataFrame:
    scores = read_parquet(folder / SCORES_FILE).to_pandas()
    return scores.assign(size=scores["tp"] + scores["fn"])


def _test_dice(scores: pd.DataFrame) -> float:
    rows = scores.query(f"split == 'test' and metric == 'dice' and grid == '{SOURCE_GRID}'")
    return rows.groupby("case")["value"].mean().sort_values().mean()


def _circumstances(run: Run) -> dict[str, str]:
    training = run.info.training
    assert training
    facts = {"device": training.device, "precision": training.precision}
    return {"code": training.code_digest[:6], **facts, **run.info.versions}
