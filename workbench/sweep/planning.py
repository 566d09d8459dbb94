"""What a sweep must do: its arms, its baseline, and the runs that the store lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.messages import UserError, note, some
from workbench.store.arms import Arm, name_arms
from workbench.store.record import WEIGHTS_FILE
from workbench.store.store import Store
from workbench.sweep.arms import ArmBuilder, SweptArm, twins_of, unscored_seeds
from workbench.sweep.baseline import choose_baseline
from workbench.sweep.composing import Composed, Composer
from workbench.sweep.job import Job, current_commit, default_threads, new_sweep_id
from workbench.sweep.options import Options

OWN_LAYOUTS = ("folder", "csv")


@dataclass(frozen=True)
class Plan:
    options: Options
    arms: list[SweptArm]
    baseline: str  # an id, perhaps of a stored arm that is not swept
    stored: dict[str, Arm]
    jobs: list[Job]

    @property
    def studies(self) -> list[dict[str, Any]]:
        return [study for arm in self.arms if (study := arm.composed.config.get("study"))]


def make_plan(composer: Composer, composed: Sequence[Composed], options: Options) -> Plan:
    store = Store(options.store) if options.store.exists() else None
    stored = store.versions if store else []
    _refuse_other_data(options.store, stored, composed[0])
    builder = ArmBuilder(composer, composed, stored if options.reuse == "settings" else [])
    arms = list({arm.info.id: arm for arm in map(builder.build, composed)}.values())
    baseline = choose_baseline(options.baseline, arms, store, builder)
    if isinstance(baseline, SweptArm) and all(baseline.info.id != arm.info.id for arm in arms):
        arms.insert(0, baseline)
    if len({arm.dataset.evaluation_digest for arm in arms}) > 1:
        raise UserError(
            "The arms differ in their validation or test cases, so they could not be paired. "
            "Sweep one data set at a time."
        )
    outside = [baseline] if isinstance(baseline, Arm) else []
    names = name_arms([*outside, *(Arm(arm.info) for arm in arms)])
    arms = [arm.with_info(label=names[arm.info.id].partition("@")[0]) for arm in arms]
    by_id = {arm.id: arm for arm in stored}
    for arm in arms:
        if arm.info.id not in by_id:
            _say_why_again(arm, stored)
    folder = str(composer.config_dir) if composer.config_dir else None
    jobs = [replace(job, config_dir=folder) for job in _missing_runs(options, arms, by_id)]
    return Plan(options, arms, baseline.info.id, by_id, jobs)


def _refuse_other_data(path: Path, stored: Sequence[Arm], composed: Composed) -> None:
    layouts = {arm.settings.get("data.layout") for arm in stored} - {None}
    own = composed.settings.get("data.layout")
    if layouts and own not in layouts and not layouts | {own} <= set(OWN_LAYOUTS):
        raise UserError(
            f"{path} holds runs on {some(layouts)} data, and a store is for one data set. "
            "Give records= another folder."
        )


def _say_why_again(arm: SweptArm, stored: Sequence[Arm]) -> None:
    if twins := twins_of(arm.info, stored):
        why = "its training or validation cases have changed."
        if any(twin.info.data_digest == arm.info.data_digest for twin in twins):
            why = "its code has changed. reuse=settings would accept the stored runs."
        note(f"{arm.info.label} trains again: {why}")


def _missing_runs(options: Options, arms: list[SweptArm], stored: dict[str, Arm]) -> list[Job]:
    sweep, commit, jobs = new_sweep_id(), current_commit(), []
    for arm in arms:
        known = stored.get(arm.info.id, Arm(arm.info))
        recorded = {run.seed: run for run in known.runs}
        evaluation = arm.dataset.evaluation_digest
        unscored = unscored_seeds(known, evaluation)
        if any(not (recorded[seed].folder / WEIGHTS_FILE).exists() for seed in unscored):
            raise UserError(
                f"The test cases have changed, and {arm.info.label} has no weights left to "
                "predict them with. Give records= a new folder, or remove the arm with "
                f"`workbench prune {options.store} --arms {known.id} --remove`."
            )
        for seed in [*unscored, *(seed for seed in options.seeds if seed not in recorded)]:
            training = recorded[seed].info.training if seed in recorded else None
            threads = training.threads if training else options.threads
            job = Job(
                store=options.store.absolute(),
                arm=arm.info,
                seed=seed,
                data=arm.dataset.spec,
                evaluation=evaluation,
                code_digest=arm.code_digest,
                threads=threads or default_threads(arm.settings),
                sweep=sweep,
                commit=commit,
                trained=seed in recorded,
            )
            jobs.append(job.with_resumed_threads())
    return jobs
