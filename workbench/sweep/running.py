"""A sweep from end to end: plan, check, launch, and summarise from the store."""

import os
import shlex
import sys
from collections.abc import Sequence

from workbench.messages import UserError, count, note
from workbench.report.compare import compare
from workbench.store.attempts import TRACEBACK_FILE
from workbench.store.store import Store
from workbench.store.writing import create_store
from workbench.sweep.composing import Composer, key_of
from workbench.sweep.job import Job
from workbench.sweep.local import launch_locally
from workbench.sweep.planning import Plan, make_plan
from workbench.sweep.preview import preview
from workbench.sweep.progress import Progress
from workbench.sweep.workers import Died, Worker
from workbench.training.settings import ArmSettings


def sweep(composer: Composer, overrides: Sequence[str]) -> int:
    """Returns the exit status."""
    plan = make_plan(composer, overrides)
    cards = _check_arms(plan)
    if plan.options.dry_run:
        sys.stdout.write(preview(plan, cards).to_text())
        return 0
    create_store(plan.options.store)
    evaluation = plan.arms[0].dataset.evaluation_digest
    Store(plan.options.store).remember(baseline=plan.baseline, evaluation=evaluation)
    runs = len(plan.arms) * len(plan.options.seeds)
    recorded = runs - sum(not job.trained for job in plan.jobs)
    rescoring = sum(job.trained for job in plan.jobs)
    note(
        f"{count(len(plan.arms), 'arm')} x {count(len(plan.options.seeds), 'seed')} in "
        f"{plan.options.store}: {recorded} recorded, {runs - recorded} to train"
        + (f", {rescoring} to predict on the changed test cases." if rescoring else ".")
    )
    failures = _launch(composer, plan, cards) if plan.jobs else []
    try:
        _summarise(plan)
    except UserError as error:
        if not failures:
            raise
        note(f"There is no table: {error}")
    for job, reason in failures:
        trace = job.folder / TRACEBACK_FILE
        note(f"FAILED {job}: {reason.rstrip('.')}." + f" See {trace}" * trace.exists())
    return 1 if failures else 0


def _check_arms(plan: Plan) -> list[str]:
    """Try every arm that will run, and learn which cards there are."""
    due = {job.arm.id for job in plan.jobs}
    trials = [
        (arm.info.label, arm.settings, arm.dataset.pixels.channels, arm.dataset.classes)
        for arm in plan.arms
        if arm.info.id in due
    ]
    if not trials:
        return []
    note(f"Checking {count(len(trials), 'arm')}.")
    try:
        return Worker(_rehearse_all, trials).result()
    except Died as death:
        raise UserError(f"A model or loss crashed on a trial batch: {death}.") from death


def _rehearse_all(trials: Sequence[tuple[str, ArmSettings, int, int]]) -> list[str]:
    from workbench.training.rehearsal import card_count, rehearse

    for name, *trial in trials:
        try:
            rehearse(*trial)  # type: ignore[arg-type]
        except UserError as error:
            raise UserError(f"{name}: {error}") from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else map(str, range(card_count()))
    return list(cards)[: card_count()]


def _launch(composer: Composer, plan: Plan, cards: list[str]) -> list[tuple[Job, str]]:
    beacon = plan.jobs[0].beacon
    beacon.parent.mkdir(parents=True)
    beacon.touch()
    given = plan.arms[0].composed.overrides
    overrides = [each for each in given if key_of(each).startswith(("hydra", "cluster"))]
    with Progress(plan.jobs) as progress:
        if composer.compose(tuple(overrides)).hydra.runtime.choices["hydra/launcher"] == "basic":
            launch_locally(plan.jobs, cards, plan.options.workers, progress)
        else:
            from workbench.sweep.cluster import launch_on_cluster

            launch_on_cluster(composer, overrides, plan.jobs, progress)
    return progress.failures


def _summarise(plan: Plan) -> None:
    store = Store(plan.options.store)
    stored = {arm.id: arm for arm in store.versions}
    ids = dict.fromkeys([plan.baseline, *(arm.info.id for arm in plan.arms)])
    arms = [stored[id] for id in ids if id in stored]
    baseline = next((arm for arm in arms if arm.runs), None)
    if baseline is None:
        raise UserError("no run finished.")
    table = compare(store, baseline, arms, split="test" if plan.studies else "val")
    if baseline.id != plan.baseline:
        table.notes.insert(0, "The baseline has no finished run, so the next arm stands in.")
    path = shlex.quote(str(store.path))
    readers = dict.fromkeys(study["reader"] for study in plan.studies if study.get("reader"))
    table.notes += [f"The study's tables: workbench read {reader} {path}" for reader in readers]
    if not plan.studies:
        table.notes.append(f"Once you have chosen, the test cases: workbench compare {path}")
    note("")
    sys.stdout.write(table.to_text())
    sys.stdout.flush()
