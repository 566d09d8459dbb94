"""A sweep from end to end: plan, check, launch, and summarise from the store."""

import shlex
from collections.abc import Callable, Sequence

from workbench.analysis.compare import compare
from workbench.analysis.tuning import tunable_setting
from workbench.messages import UserError, count, note
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.rescoring import rescore
from workbench.store.attempts import TRACEBACK_FILE, clear_leftovers, require_flock
from workbench.store.store import Store
from workbench.store.writing import create_store, publish_study
from workbench.sweep.auto import add_seeds
from workbench.sweep.checking import check_arms
from workbench.sweep.composing import Composer, SweptStudy
from workbench.sweep.job import DIVERGED, Failure
from workbench.sweep.launcher import Launcher
from workbench.sweep.options import Options
from workbench.sweep.planning import SweepPlan, plan_sweep
from workbench.sweep.preview import describe_plans, preview
from workbench.sweep.settings import Composed
from workbench.tables.table import Table
from workbench.trainers.loggers import log_folder, require_logger
from workbench.trainers.running import evaluation_of, predictor


def sweep(
    composer: Composer,
    composed: Sequence[Composed],
    studies: Sequence[SweptStudy],
    options: Options,
    show: Callable[[Table], None],
) -> int:
    """Returns the exit status."""
    if options.logger:
        require_logger(options.logger)
    torch = any(each.needs_torch for each in composed)
    launcher = Launcher(composer, composed[0].overrides, options, torch)
    plan = plan_sweep(composer, composed, studies, options, launcher.has_cards)
    place = launcher.describe(plan.jobs) if plan.jobs else ""
    trials = [(arm.info, arm.dataset.of_fold(arm.folds[0])) for arm in plan.due]
    check_arms(trials, launcher.trial_device)
    if options.dry_run:
        show(preview(plan, launcher))
        return 0
    _open_store(plan)
    failures = list(plan.failed)
    if plan.jobs:
        note("\n".join([*describe_plans(plan), place]))
        if options.logger:
            note(f"The logger's own files go to {log_folder(options.records, options.logger)}.")
        failures += launcher.launch(plan.jobs)
    if plan.max_seeds:
        failures = add_seeds(plan, launcher, failures)
    complete = _add_metrics(plan) if options.metrics else True
    try:
        show(_summary(plan, failures))
    except UserError as error:
        if not failures:
            raise
        note(f"There is no table: {error}")
    for reason in dict.fromkeys(reason for _, reason in failures):
        job, *more = (job for job, why in failures if why == reason)
        trace = job.folder / TRACEBACK_FILE
        which = f"{job}" + f" and {count(len(more), 'more run')}" * bool(more)
        note(f"FAILED {which}: {reason.rstrip('.')}." + f" See {trace}" * trace.exists())
    faults = [fault for job, _ in failures if (fault := job.own_fault())]
    if not all(fault.startswith(DIVERGED) for fault in faults):
        note(
            "A run that raised an error stays failed until you edit its code or settings. "
            "If you mend anything else, add retry=true."
        )
    return 1 if failures or not complete else 0


def _open_store(plan: SweepPlan) -> None:
    path, first = plan.options.records, plan.arms[0]
    create_store(path)
    require_flock(path)
    clear_leftovers(path)
    store = Store(path)
    budget = store.info.budget or plan.budget
    evaluation = evaluation_of(first.dataset, plan.options.threshold)
    store.remember(baseline=plan.baseline, evaluation=evaluation, budget=budget)
    for study in plan.studies:
        publish_study(path, study)
    to_predict = sum(job.trained for job in plan.jobs)
    to_train = len(plan.jobs) - to_predict
    held = list(map(len, plan.seeds.values()))
    recorded = sum(held) * len(first.folds) - to_train - len(plan.failed)
    seeds = count(held[0], "seed")
    if plan.max_seeds:
        seeds = f"{plan.options.first_seeds} to {plan.max_seeds} seeds"
    resumed = sum(job.has_checkpoint for job in plan.jobs)
    note(
        f"{count(len(plan.arms), 'arm')} x {seeds}"
        + f" x {count(len(first.folds), 'fold')}" * bool(first.info.folds)
        + f" in {path}: {recorded} recorded, "
        + f"{len(plan.failed)} failed, " * bool(plan.failed)
        + f"{to_train} to train"
        + f" ({resumed} from a checkpoint)" * bool(resumed)
        + f", {to_predict} to predict again from the kept weights" * bool(to_predict)
        + "."
    )


def _add_metrics(plan: SweepPlan) -> bool:
    """Score earlier runs from their kept masks. Returns whether that could be done for all."""
    store, data = Store(plan.options.records), plan.arms[0].dataset
    metrics = parse_metrics(plan.options.metrics)
    added, complete = 0, True
    for arm in (arm for arm in store.versions if arm.id in plan.ids and arm.runs):
        try:
            added += len(
                rescore(store, metrics, [arm.id], data if arm.trainer else None, model_of=predictor)
            )
        except UserError as error:  # such as pruned masks, which should not hold up other arms
            note(str(error))
            complete = False
    if added:
        note(f"Added metrics to {count(added, 'recorded run')}, from the kept masks.")
    return complete


def _summary(plan: SweepPlan, failures: Sequence[Failure]) -> Table:
    store = Store(plan.options.records)
    stored = {arm.id: arm for arm in store.versions}
    arms = [stored[id] for id in plan.ids if id in stored]
    baseline = next((arm for arm in arms if arm.seeds), None)
    if baseline is None:
        raise UserError(
            "no arm finished every fold." if plan.arms[0].info.folds else "no run finished."
        )
    data, readers = plan.arms[0].dataset, plan.readers
    table = compare(store, baseline, arms, split=plan.split)
    if baseline.id != plan.baseline:
        table.notes.insert(0, "The baseline has no finished seed, so the next arm stands in.")
    table.notes += [  # a full disk keeps even the failure out of the store
        f"Not in the table: {job}, failed: {reason.rstrip('.')}."
        for job, reason in failures
        if not (job.own_attempt() or job.own_fault())
    ]
    path = shlex.quote(str(store.path))
    table.notes += [f"The study's tables: workbench read {reader} {path}" for reader in readers]
    if not readers and (key := tunable_setting(arms)):
        table.notes.append(f"Each arm at its best {key}: workbench compare {path} --tune {key}")
    elif not readers and data.split("test"):
        table.notes.append(f"Once you have chosen, the test cases: workbench compare {path}")
    note("")
    return table
