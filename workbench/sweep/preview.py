"""The table of a dry run: what is recorded, what is to do, and how long that should take."""

from collections.abc import Sequence
from math import nan
from statistics import mean

import pandas as pd

from workbench.messages import count, duration
from workbench.sweep.arms import SweptArm
from workbench.sweep.job import Job
from workbench.sweep.local import placement, runs_at_once
from workbench.sweep.planning import Plan
from workbench.tables.table import Column, Table

COLUMNS = [
    Column("arm", "arm"),
    Column("seed", "seed", "d"),
    Column("state", "state"),
    Column("steps", "most steps", "d"),
    Column("seconds", "estimate", lambda row: duration(row["seconds"]) if row["seconds"] else ""),
]
SETS_THE_PACE = ("model", "grid", "train.batch_size")


def preview(plan: Plan, cards: Sequence[str]) -> Table:
    jobs = {(job.arm.id, job.seed): job for job in plan.jobs}
    rows = []
    for arm in plan.arms:
        for seed in sorted({*plan.options.seeds, *(n for id, n in jobs if id == arm.info.id)}):
            job = jobs.get((arm.info.id, seed))
            seconds = _estimate(plan, arm) * (1 - job.progress) if job and not job.trained else nan
            rows.append([arm.info.label, seed, _state(job), arm.budget.steps, seconds])
    frame = pd.DataFrame(rows, columns=[column.key for column in COLUMNS])
    notes = [f"{count(len(jobs), 'run')} to do, {len(frame) - len(jobs)} recorded."]
    if jobs:
        notes.append(placement(plan.jobs, cards, plan.options.workers))
    estimates = frame.loc[frame["state"].isin(["to train", "to resume"]), "seconds"]
    if estimates.notna().any():
        at_once = min(runs_at_once(plan.jobs, cards, plan.options.workers), len(estimates))
        unknown = f", and {estimates.isna().sum()} more with no estimate" * estimates.hasnans
        notes.append(
            f"About {duration(estimates.sum() / at_once)}{unknown}, "
            "going by stored runs of the same model, grid and batch."
        )
    elif len(estimates):
        notes.append("No estimate: the store has no run of the same model, grid and batch.")
    return Table(frame, f"Dry run into {plan.options.store}", COLUMNS, notes)


def _state(job: Job | None) -> str:
    if job is None:
        return "recorded"
    return "to predict" if job.trained else "to resume" if job.has_checkpoint else "to train"


def _estimate(plan: Plan, arm: SweptArm) -> float:
    def pace_settings(settings: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in settings.items() if key.startswith(SETS_THE_PACE)}

    alike = [
        (stored.settings == arm.info.settings, run.info.training)
        for stored in plan.stored.values()
        for run in stored.runs
        if run.info.training and pace_settings(stored.settings) == pace_settings(arm.info.settings)
    ]
    if own := [training.seconds for same, training in alike if same]:
        return mean(own)
    steps = sum(training.steps for _, training in alike)
    return (
        arm.budget.steps * sum(training.seconds for _, training in alike) / steps if steps else nan
    )
