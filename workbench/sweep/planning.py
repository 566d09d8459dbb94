"""What a sweep must do: its arms, its baseline, and the runs that the store lacks."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.messages import UserError, note, some
from workbench.store.arms import Arm, find_arm, name_arms, newest_versions
from workbench.store.layout import safe_name
from workbench.store.store import Store
from workbench.sweep.arms import ArmBuilder, SweptArm
from workbench.sweep.composing import ARM_GROUPS, Composed, Composer, key_of
from workbench.sweep.job import Job, current_commit, default_threads
from workbench.training.settings import require, require_choice, require_count

OWN_LAYOUTS = ("folder", "csv")


@dataclass(frozen=True)
class Options:
    """The keys that belong to the sweep as a whole."""

    store: Path
    seeds: list[int]
    baseline: str | None
    reuse: str
    dry_run: bool
    workers: int | None
    threads: int | None

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Options":
        seeds = config["seed"] if isinstance(config["seed"], list) else [config["seed"]]
        valid = bool(seeds) and all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
        require(valid, "seed", seeds, "whole numbers from 0, as in seed=1,2,3")
        require_choice("reuse", config["reuse"], "code", "settings")
        require_choice("dry_run", config["dry_run"], True, False)
        for key in "workers", "threads":
            require_count(key, config[key], optional=True)
        store = Path(config["records"] or Path("records", safe_name(_data_name(config["data"]))))
        keys = ("baseline", "reuse", "dry_run", "workers", "threads")
        return cls(store.expanduser(), list(dict.fromkeys(seeds)), *(config[key] for key in keys))


def _data_name(data: dict[str, Any]) -> str:
    if data["name"]:
        return data["name"]
    if data["manifest"]:
        manifest = Path(data["manifest"]).resolve()
        return f"{manifest.parent.name}-{manifest.stem}"
    return Path(data["root"] or "").resolve().name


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


def make_plan(composer: Composer, overrides: Sequence[str]) -> Plan:
    composed = [composer.arm(each) for each in composer.expand(overrides)]
    options = _shared_options(composed)
    store = Store(options.store) if options.store.exists() else None
    stored = store.versions if store else []
    _refuse_other_data(options.store, stored, composed[0])
    builder = ArmBuilder(composer)

    def build(each: Composed) -> SweptArm:
        arm = builder.build(each)
        return _adopt_twin(arm, stored) if options.reuse == "settings" else arm

    arms = list({arm.info.id: arm for arm in map(build, composed)}.values())
    if len({arm.dataset.evaluation_digest for arm in arms}) > 1:
        raise UserError(
            "The arms differ in their validation or test cases, so they could not be paired. "
            "Sweep one data set at a time."
        )
    baseline = _baseline(options, arms, store)
    if not isinstance(baseline, str):
        note(f"Adding the baseline, {' '.join(baseline) or 'the defaults'}, to the sweep.")
        added = build(composer.arm((*_beside_arms(composed[0].overrides), *baseline)))
        arms = list({arm.info.id: arm for arm in [added, *arms]}.values())
        baseline = added.info.id
    outside = [arm for arm in stored if arm.id == baseline]
    names = name_arms([*outside, *(Arm(arm.info) for arm in arms)])
    arms = [arm.with_info(label=names[arm.info.id].partition("@")[0]) for arm in arms]
    by_id = {arm.id: arm for arm in stored}
    for arm in arms:
        if arm.info.id not in by_id:
            _say_why_again(arm, stored)
    return Plan(options, arms, baseline, by_id, _missing_runs(options, arms, by_id))


def _shared_options(composed: Sequence[Composed]) -> Options:
    first, *others = (Options.of(each.config) for each in composed)
    for other in others:
        if varied := [key for key, value in vars(first).items() if value != getattr(other, key)]:
            what = "data set" if "store" in varied else f"value of {varied[0]}"
            raise UserError(f"A sweep takes one {what}. Run one sweep for each.")
    return first


def _refuse_other_data(path: Path, stored: Sequence[Arm], composed: Composed) -> None:
    layouts = {arm.settings.get("data.layout") for arm in stored} - {None}
    own = composed.settings.get("data.layout")
    if layouts and own not in layouts and not layouts | {own} <= set(OWN_LAYOUTS):
        raise UserError(
            f"{path} holds runs on {some(layouts)} data, and a store is for one data set. "
            "Give records= another folder."
        )


def _twins(arm: SweptArm, stored: Sequence[Arm]) -> list[Arm]:
    return [each for each in stored if each.runs and each.settings == arm.info.settings]


def _adopt_twin(arm: SweptArm, stored: Sequence[Arm]) -> SweptArm:
    """Take the id of a stored arm that differs in code alone."""
    twins = [t for t in _twins(arm, stored) if t.info.data_digest == arm.info.data_digest]
    if not twins or any(twin.id == arm.info.id for twin in twins):
        return arm
    return arm.with_info(id=newest_versions(twins)[0].id)


def _say_why_again(arm: SweptArm, stored: Sequence[Arm]) -> None:
    if twins := _twins(arm, stored):
        why = "its training or validation cases have changed."
        if any(twin.info.data_digest == arm.info.data_digest for twin in twins):
            why = "its code has changed. reuse=settings would accept the stored runs."
        note(f"{arm.info.label} trains again: {why}")


def _baseline(options: Options, arms: list[SweptArm], store: Store | None) -> str | list[str]:
    """The baseline's id or, where the store cannot supply it, the overrides that make it."""
    swept = [Arm(arm.info) for arm in arms]
    if options.baseline:
        if named := find_arm(options.baseline, swept):
            return named.id
        known = find_arm(options.baseline, store.versions) if store else None
        if known is None:
            if "=" not in options.baseline or "@" in options.baseline:
                raise UserError(f"baseline: no arm is called '{options.baseline}'.")
            shared = set.intersection(*(set(arm.composed.overrides) for arm in arms))
            own = options.baseline.split()
            groups = {key_of(each) for each in own}
            common = [o for o in arms[0].composed.overrides if o in shared and _sets_arm(o)]
            return [o for o in common if not {key_of(o), key_of(o).split(".")[0]} & groups] + own
    else:
        known = store.baseline if store and len(arms) == 1 else None
        if known is None or not known.runs or known.lineage == swept[0].lineage:
            return swept[0].id
    evaluation = arms[0].dataset.evaluation_digest
    if known.info.kind != "trained" or (known.runs and not _unscored(known, evaluation)):
        return known.id
    return known.override_terms()


def _sets_arm(override: str) -> bool:
    return key_of(override).split(".")[0] in ARM_GROUPS[1:]


def _beside_arms(overrides: Sequence[str]) -> list[str]:
    return [each for each in overrides if not _sets_arm(each)]


def _unscored(arm: Arm, evaluation: str) -> list[int]:
    """The seeds that were never scored on this set of cases."""
    return [run.seed for run in arm.runs if run.parts(evaluation)[0].info.evaluation != evaluation]


def _missing_runs(options: Options, arms: list[SweptArm], stored: dict[str, Arm]) -> list[Job]:
    sweep, commit, jobs = uuid.uuid4().hex[:12], current_commit(), []
    for arm in arms:
        known = stored.get(arm.info.id, Arm(arm.info))
        recorded = {run.seed for run in known.runs}
        started = {attempt.seed: attempt.threads for attempt in known.unfinished}
        threads = options.threads or default_threads(arm.settings)
        evaluation = arm.dataset.evaluation_digest
        seeds = [seed for seed in options.seeds if seed not in recorded]
        jobs += [
            Job(
                store=options.store.absolute(),
                arm=arm.info,
                seed=seed,
                data=arm.dataset.spec,
                evaluation=evaluation,
                code_digest=arm.code_digest,
                threads=started.get(seed, threads),
                sweep=sweep,
                commit=commit,
                trained=seed in recorded,
            )
            for seed in [*_unscored(known, evaluation), *seeds]
        ]
    return jobs
