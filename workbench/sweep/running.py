"""A sweep from end to end: plan, check, launch, and summarise from the store."""

import shlex
import sys
from collections.abc import Sequence

from workbench.analysis.compare import compare
from workbench.messages import UserError, count, note
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.rescoring import rescore
from workbench.store.attempts import TRACEBACK_FILE, clear_leftovers
from workbench.store.store import Store
from workbench.store.writing import create_store, publish_study
from workbench.sweep.checking import check_arms
from workbench.sweep.composing import Composed, Composer, SweptStudy
from workbench.sweep.job import Job
from workbench.sweep.local import launch_locally, placement
from workbench.sweep.options import Options
from workbench.sweep.planning import SweepPlan, plan_sweep
from workbench.sweep.preview import preview
from workbench.sweep.progress import Progress


def sweep(
    composer: Composer,
    composed: Sequence[Composed],
    studies: Sequence[SweptStudy],
    options: Options,
) -> int:
    """Returns the exit status."""
    plan = plan_sweep(composer, composed, studies, options)
    due = {job.arm.id for job in plan.jobs}
    cards = check_arms([(arm.info, arm.dataset) for arm in plan.arms if arm.info.id in due])
    if options.dry_run:
        sys.stdout.write(preview(plan, cards).to_text())
        return 0
    _open_store(plan)
    failures = _launch(composer, composed[0].overrides, plan, cards) if plan.jobs else []
    complete = _add_metrics(plan) if options.metrics else True
    try:
        _summarise(plan, failures)
    except UserError as error:
        if not failures:
            raise
        note(f"There is no table: {error}")
    for job, reason in failures:
        trace = job.folder / TRACEBACK_FILE
        note(f"FAILED {job}: {reason.rstrip('.')}." + f" See {trace}" * trace.exists())
    return 1 if failures or not complete else 0


def _open_store(plan: SweepPlan) -> None:
    path, seeds = plan.options.records, plan.options.seed
    create_store(path)
    clear_leftovers(path)
    evaluation = plan.arms[0].dataset.evaluation_digest
    Store(path).remember(baseline=plan.baseline, evaluation=evaluation)
    for study in plan.studies:
        publish_study(path, study)
    to_predict = sum(job.trained for job in plan.jobs)
    to_train = len(plan.jobs) - to_predict
    resumed = sum(job.has_checkpoint for job in plan.jobs)
    note(
        f"{count(len(plan.arms), 'arm')} x {count(len(seeds), 'seed')} in {path}: "
        f"{len(plan.arms) * len(seeds) - to_train} recorded, {to_train} to train"
        + f" ({resumed} from a checkpoint)" * bool(resumed)
        + f", {to_predict} to predict on the changed test cases" * bool(to_predict)
        + "."
    )


def _launch(
    composer: Composer, overrides: Sequence[str], plan: SweepPlan, cards: list[str]
) -> list[tuple[Job, str]]:
    with Progress(plan.jobs) as progress:
        if composer.launcher(overrides) == "basic":
            note(placement(plan.jobs, cards, plan.options.workers))
            launch_locally(plan.jobs, cards, plan.options.workers, progress)
        else:
            from workbench.sweep.cluster import launch_on_cluster

            launch_on_cluster(composer, overrides, plan.jobs, progress)
    return progress.failures


def _add_metrics(plan: SweepPlan) -> bool:
    """Score earlier runs from their kept masks. Returns whether that could be done for all."""
    store, data = Store(plan.options.records), plan.arms[0].dataset
    swept = {plan.baseline, *(arm.info.id for arm in plan.arms)}
    metrics = parse_metrics(plan.options.metrics)
    added, complete = 0, True
    for arm in (arm for arm in store.versions if arm.id in swept and arm.runs):
        try:
            added += len(rescore(store, metrics, [arm.id], data if arm.trainer else None))
        except UserError as error:  # such as pruned masks, which should not hold up other arms
            note(str(error))
            complete = False
    if added:
        note(f"Added metrics to {count(added, 'recorded run')}, from the kept masks.")
    return complete


def _summarise(plan: SweepPlan, failures: Sequence[tuple[Job, str]]) -> None:
    store = Store(plan.options.records)
    stored = {arm.id: arm for arm in store.versions}
    ids = dict.fromkeys([plan.baseline, *(arm.info.id for arm in plan.arms)])
    arms = [stored[id] for id in ids if id in stored]
    baseline = next((arm for arm in arms if arm.runs), None)
    if baseline is None:
        raise UserError("no run finished.")
    table = compare(store, baseline, arms, split="test" if plan.studies else "val")
    if baseline.id != plan.baseline:
        table.notes.insert(0, "The baseline has no finished run, so the next arm stands in.")
    table.notes += [  # a full disk keeps even the failure out of the store
        f"Not in the table: {job}, failed: {reason.rstrip('.')}."
        for job, reason in failures
        if not job.own_attempt()
    ]
    path = shlex.quote(str(store.path))
    readers = dict.fromkeys(study.reader for study in plan.studies if study.reader)
    table.notes += [f"The study's tables: workbench read {reader} {path}" for reader in readers]
    if not plan.studies:
        table.notes.append(f"Once you have chosen, the test cases: workbench compare {path}")
    note("")
    sys.stdout.write(table.to_text())
    sys.stdout.flush()
