"""The table of a dry run: what is recorded, what is to do, and how long that should take."""

from collections.abc import Sequence
from math import nan
from statistics import mean

import pandas as pd

from workbench.messages import count, duration
from workbench.store.arms import Arm
from workbench.store.manifests import ArmInfo
from workbench.sweep.arms import SweptArm
from workbench.sweep.job import Job
from workbench.sweep.local import placement, runs_at_once
from workbench.sweep.planning import SweepPlan
from workbench.tables.table import Column, Table
from workbench.trainers.catalogue import identifying_settings

COLUMNS = [
    Column("arm", "arm"),
    Column("seed", "seed", "d"),
    Column("state", "state"),
    Column("steps", "most steps", "d"),
    Column("seconds", "estimate", lambda row: duration(row["seconds"]) if row["seconds"] else ""),
]


def preview(plan: SweepPlan, cards: Sequence[str]) -> Table:
    jobs, rows = {job.key: job for job in plan.jobs}, []
    for arm in plan.arms:
        whole, steps = _estimate(plan, arm), arm.cost.steps
        due = {(seed, fold) for id, seed, fold in jobs if id == arm.info.id}
        for seed, fold in sorted(due | {(seed, None) for seed in plan.options.seed}):
            job = jobs.get((arm.info.id, seed, fold))
            seconds = whole * (1 - job.progress) if job and not job.trained else nan
            rows.append([arm.info.label, seed, _state(job), steps, seconds])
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
    return Table(frame, f"Dry run into {plan.options.records}", COLUMNS, notes)


def _state(job: Job | None) -> str:
    if job is None:
        return "recorded"
    return "to predict" if job.trained else "to resume" if job.has_checkpoint else "to train"


def _estimate(plan: SweepPlan, arm: SweptArm) -> float:
    """A run's seconds, by the arm's own runs or else by those whose steps take as long."""
    cost = arm.cost

    def pace(info: ArmInfo) -> dict[str, object]:
        return {k: v for k, v in identifying_settings(info).items() if k.startswith(cost.paced_by)}

    alike = [
        (stored.version_key == Arm(arm.info).version_key, training.seconds, training.steps or 0)
        for stored in plan.stored.values()
        if stored.trainer == arm.info.trainer and pace(stored.info) == pace(arm.info)
        for run in stored.runs
        if (training := run.info.training) and training.seconds
    ]
    if own := [seconds for same, seconds, _ in alike if same]:
        return mean(own)
    steps = sum(steps for *_, steps in alike)
    return cost.steps * sum(s for _, s, _ in alike) / steps if steps and cost.steps else nan
