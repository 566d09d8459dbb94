"""What a sweep is about to do: its plan in a line, and the table of a dry run."""

from collections import defaultdict
from math import nan
from statistics import mean

import pandas as pd

from workbench.messages import count, duration, some
from workbench.store.arms import Arm
from workbench.store.manifests import ArmInfo
from workbench.sweep.arms import SweptArm
from workbench.sweep.job import Job
from workbench.sweep.launcher import Launcher
from workbench.sweep.local import runs_at_once
from workbench.sweep.planning import SweepPlan
from workbench.tables.table import Column, Table
from workbench.trainers.catalogue import identifying_settings

COLUMNS = [
    Column("arm", "arm"),
    Column("seed", "seed", "d"),
    Column("fold", "fold"),
    Column("state", "state"),
    Column("steps", "most steps", "d"),
    Column("seconds", "estimate", lambda row: duration(row["seconds"]) if row["seconds"] else ""),
]


def describe_plans(plan: SweepPlan) -> list[str]:
    """What the runs to train will do: in one line, unless the arms differ."""
    folds = defaultdict(list)
    for job in plan.jobs:
        if not job.trained:
            folds[job.arm.id].append(job.fold)
    labels = defaultdict(list)
    for arm in plan.arms:
        own, budget = folds[arm.info.id], arm.info.settings.get("budget")
        if any(plans := [arm.cost(fold).plan for fold in own]):
            text = f"budget={budget}; " * bool(budget) + f"{plans[0]}."
            if len(set(plans)) > 1:
                text += f" That is fold {own[0]}'s. Others differ, as their training cases do."
            labels[text].append(arm.info.label)
    if len(labels) == 1:
        return [f"Plan: {text}" for text in labels]
    return [f"Plan of {some(names)}: {text}" for text, names in labels.items()]


def preview(plan: SweepPlan, launcher: Launcher) -> Table:
    jobs, rows = {job.key: job for job in plan.jobs}, []
    failed = {job.key for job, _ in plan.failed}
    for arm in plan.arms:
        wanted = [(seed, fold) for seed in plan.seeds[arm.info.id] for fold in arm.folds]
        due = [(seed, fold) for id, seed, fold in jobs if id == arm.info.id]
        wholes = {fold: _estimate(plan, arm, fold) for fold in arm.folds}
        for seed, fold in sorted(dict.fromkeys(wanted + due), key=lambda run: run[0]):
            job = jobs.get(key := (arm.info.id, seed, fold))
            seconds = wholes[fold] * (1 - job.progress.share) if job and not job.trained else nan
            state = "failed" if key in failed else _state(job)
            rows.append([arm.info.label, seed, fold, state, arm.cost(fold).steps, seconds])
    frame = pd.DataFrame(rows, columns=[column.key for column in COLUMNS])
    columns = [column for column in COLUMNS if frame[column.key].notna().any()]
    recorded = len(frame) - len(jobs) - len(failed)
    notes = [
        f"{count(len(jobs), 'run')} to do, {recorded} recorded"
        + f", {len(failed)} failed" * bool(failed)
        + ".",
        *describe_plans(plan),
    ]
    if plan.max_seeds:
        more = sum(max(plan.max_seeds - len(own), 0) for own in plan.seeds.values())
        notes.append(
            f"seed=auto may then add up to {count(more * len(plan.arms[0].folds), 'run')}, "
            f"for at most {plan.max_seeds} seeds an arm."
        )
    if jobs:
        notes.append(launcher.describe(plan.jobs))
    estimates = frame.loc[frame["state"].isin(["to train", "to resume"]), "seconds"]
    if estimates.notna().any():
        at_once = min(runs_at_once(plan.jobs, launcher.cards, plan.options.workers), len(estimates))
        unknown = f", and {estimates.isna().sum()} more with no estimate" * estimates.hasnans
        notes.append(
            f"About {duration(estimates.sum() / at_once)}{unknown}, "
            "going by stored runs of the same model, grid and batch."
        )
    elif len(estimates):
        notes.append("No estimate of the time: the store has no run like these yet.")
    return Table(frame, f"Dry run into {plan.options.records}", columns, notes)


def _state(job: Job | None) -> str:
    if job is None:
        return "recorded"
    return "to predict" if job.trained else "to resume" if job.has_checkpoint else "to train"


def _estimate(plan: SweepPlan, arm: SweptArm, fold: str | None) -> float:
    """A run's seconds, by the arm's own runs or else by those whose steps take as long."""
    cost = arm.cost(fold)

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
