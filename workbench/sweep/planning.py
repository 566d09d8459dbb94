"""What a sweep must do: its arms, its baseline, and the runs that the store lacks."""

import subprocess
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from workbench.files import shipped
from workbench.messages import UserError, some
from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
from workbench.scoring.thresholds import check_threshold
from workbench.scoring.workers import cores
from workbench.store.arms import OWN_LAYOUTS, Arm, key_of, name_arms
from workbench.store.manifests import StudyInfo
from workbench.store.store import Store
from workbench.sweep.arms import ArmBuilder, SweptArm
from workbench.sweep.baseline import choose_baseline, continued_baseline
from workbench.sweep.composing import Composer, SweptStudy
from workbench.sweep.job import Failure, Job, is_scored
from workbench.sweep.options import AUTO, Options
from workbench.sweep.overrides import MOST_RUNS, refuse_huge
from workbench.sweep.seeds import Seeds, first_seeds
from workbench.sweep.settings import Composed
from workbench.trainers.recorded_data import scored_cases
from workbench.trainers.running import evaluation_of


@dataclass(frozen=True)
class SweepPlan:
    options: Options
    arms: list[SweptArm]
    baseline: str  # an id, perhaps of a stored arm that is not swept
    stored: dict[str, Arm]
    metrics: tuple[str, ...]
    seeds: Seeds  # under seed=auto, those before the first look
    max_seeds: int | None  # only under seed=auto
    studies: list[StudyInfo]
    budget: str | None  # the store's, if an arm has one
    jobs: list[Job] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)  # by their own fault, and not tried again

    @property
    def ids(self) -> list[str]:
        """Of the arms in its table, the baseline first."""
        return list(dict.fromkeys([self.baseline, *(arm.info.id for arm in self.arms)]))

    @property
    def readers(self) -> list[str]:
        return list(dict.fromkeys(study.reader for study in self.studies if study.reader))

    @property
    def split(self) -> str:
        """The cases that its closing table and seed=auto read.

        Only a study with a reader has its analysis fixed beforehand, and so may read test cases.
        """
        return "cv" if self.arms[0].dataset.folds else "test" if self.readers else "val"

    @property
    def due(self) -> list[SweptArm]:
        """The arms that have a job."""
        ids = {job.arm.id for job in self.jobs}
        return [arm for arm in self.arms if arm.info.id in ids]

    def missing_runs(self, seeds: Seeds) -> list[Job]:
        """Those of these seeds, and any stored run that lacks today's test cases."""
        sweep, commit = uuid.uuid4().hex[:12], _current_commit()
        jobs = (job for arm in self.arms for job in self._jobs(arm, seeds, sweep, commit))
        return [job.with_resumed_threads() for job in jobs if not job.is_done()]

    def _jobs(self, arm: SweptArm, seeds: Seeds, sweep: str, commit: str | None) -> Iterator[Job]:
        options, known = self.options, self.stored.get(arm.info.id, Arm(arm.info))
        evaluation = evaluation_of(arm.dataset, options.threshold)
        scored = scored_cases(arm.dataset) if options.reuse == "settings" else ()
        recorded = {(run.seed, run.fold): run for run in known.runs}
        unscored = [key for key, run in recorded.items() if not is_scored(run, evaluation)]
        if not all(recorded[key].has_weights for key in unscored):
            raise UserError(
                f"The test cases or the threshold have changed, and {arm.info.label} has no "
                "weights to predict with. Give records= a new folder, or remove the arm with "
                f"`workbench prune {options.records} --arms {known.id} --remove`."
            )
        wanted = [(seed, fold) for seed in seeds[arm.info.id] for fold in arm.folds]
        for seed, fold in [*unscored, *(key for key in wanted if key not in recorded)]:
            run = recorded.get((seed, fold))
            threads = run.info.training.threads if run and run.info.training else options.threads
            yield Job(
                store=options.records.absolute(),
                arm=arm.info,
                seed=seed,
                fold=fold,
                # By the arm and the machine, never by the sweep: CPU arithmetic depends on it.
                threads=threads or min(arm.cost(fold).threads, cores()),
                metrics=self.metrics,
                commit=commit,
                device=options.device,
                threshold=options.threshold,
                data=arm.dataset.spec,
                evaluation=evaluation,
                code_digest=arm.code.digest,
                sweep=sweep,
                trained=run is not None,
                scored=scored,
                retry=options.retry,
                logger=options.logger,
            )


def plan_sweep(
    composer: Composer,
    composed: Sequence[Composed],
    studies: Sequence[SweptStudy],
    options: Options,
    has_cards: Callable[[], bool],
) -> SweepPlan:
    metrics = tuple(each.name for each in parse_metrics([*DEFAULT_METRICS, *options.metrics]))
    store = Store(options.records) if options.records.exists() or options.arms else None
    stored = {arm.id: arm for arm in (store.versions if store else [])}
    _refuse_other_data(options.records, list(stored.values()), composed[0])
    _refuse_other_folds(options.records, list(stored.values()), composed[0])

    @cache
    def budget() -> str:
        if store and store.info.budget:
            return store.info.budget
        asked = [each.budget for each in composed if each.budget]
        if asked and AUTO not in asked:
            return asked[0]
        return "full" if has_cards() else "quick"

    builder = ArmBuilder(composer, composed, list(stored.values()), options.reuse, budget)
    named = options.baseline
    if store and options.arms:
        built = [builder.rebuild(arm, composed[0]) for arm in store.select(options.arms)]
        named = named or (store.baseline.id if store.baseline else None)
    else:
        built = list(map(builder.build, composed))
    first = {arm.info.id: arm for arm in reversed(built)}  # an arm may be spelt in two ways
    arms = [arm for arm in built if arm is first[arm.info.id]]
    check_threshold(options.threshold, arms[0].dataset.labels)
    baseline = choose_baseline(named, arms, store, builder, options.threshold)
    if options.seed == AUTO and isinstance(baseline, Arm) and baseline.trainer:
        baseline = continued_baseline(baseline, arms[0], builder)
    if isinstance(baseline, SweptArm) and all(baseline.info.id != arm.info.id for arm in arms):
        arms.insert(0, baseline)
    if len({arm.dataset.evaluation_digest for arm in arms}) > 1:
        raise UserError(
            "The arms differ in their validation or test cases, so they could not be paired. "
            "Sweep one data set at a time."
        )
    outside = [baseline] if isinstance(baseline, Arm) else []
    names = name_arms([*outside, *(Arm(arm.info) for arm in arms)])
    arms = [replace(a, info=replace(a.info, label=names[a.info.id].split("@")[0])) for a in arms]
    builder.refuse_mixed_defaults(arms)
    for arm in arms:
        builder.explain(arm)
    seeds, most = _seeds(options, [arm.info.id for arm in arms], baseline.info.id, stored)
    refuse_huge(len(arms) * (most or len(options.seed)) * len(arms[0].folds), MOST_RUNS, "runs")
    by_overrides = {arm.composed.overrides: arm for arm in built}
    recorded = [_study_info(composer, study, by_overrides, options) for study in studies]
    budgets = [own for arm in arms if (own := arm.info.settings.get("budget"))]
    kept = (budgets[0] if options.arms else budget()) if budgets else None
    plan = SweepPlan(options, arms, baseline.info.id, stored, metrics, seeds, most, recorded, kept)
    missing = [(job, job.standing_failure()) for job in plan.missing_runs(seeds)]
    jobs = [job for job, failure in missing if not failure]
    return replace(plan, jobs=jobs, failed=[(job, why) for job, why in missing if why])


def _seeds(
    options: Options, ids: Sequence[str], baseline: str, stored: dict[str, Arm]
) -> tuple[Seeds, int | None]:
    """Each arm's seeds and, under seed=auto, the most that one may get."""
    if isinstance(options.seed, list):
        return dict.fromkeys(ids, options.seed), None
    earlier = [rule.max_seeds for id in ids if id in stored and (rule := stored[id].seed_rule)]
    most = options.max_seeds or max(earlier, default=10 if options.folds is None else 3)
    return first_seeds(ids, baseline, stored, options.first_seeds, most), most


def _study_info(
    composer: Composer, study: SweptStudy, arms: dict[tuple[str, ...], SweptArm], options: Options
) -> StudyInfo:
    ids = {label: arms[overrides].info.id for label, overrides in study.arms.items()}
    lines = {label: " ".join(each[len(study.overrides) :]) for label, each in study.arms.items()}
    data = arms[next(iter(study.arms.values()))].dataset.spec
    command = [f"study={study.name}", *composer.arguments(study.overrides, data)]
    budgets = {arms[each].info.settings.get("budget") for each in study.arms.values()}
    if len(budgets) == 1 and None not in budgets and "budget" not in map(key_of, command):
        command.append(f"budget={budgets.pop()}")
    command.append(f"seed={AUTO if options.seed == AUTO else ','.join(map(str, options.seed))}")
    command += [f"max_seeds={options.max_seeds}"] * bool(options.max_seeds)
    return StudyInfo(study.name, study.reader, ids, lines, command)


def _refuse_other_data(path: Path, stored: Sequence[Arm], composed: Composed) -> None:
    layouts = {arm.settings.get("data.layout") for arm in stored} - {None}
    own = composed.settings.get("data.layout")
    if layouts and own not in layouts and not layouts | {own} <= set(OWN_LAYOUTS):
        raise UserError(
            f"{path} holds runs on {some(layouts)} data, and a store is for one data set. "
            "Give records= another folder."
        )


def _refuse_other_folds(path: Path, stored: Sequence[Arm], composed: Composed) -> None:
    """Runs on different folds have no held-out cases in common."""
    trained = [arm for arm in stored if arm.trainer and arm.runs]
    own = composed.settings.get("data.folds")
    if not trained or any(arm.settings.get("data.folds") == own for arm in trained):
        return
    held = next((each for each in trained[0].arguments if key_of(each) == "folds"), None)
    raise UserError(
        f"{path} holds runs with {held or 'no folds'}, and runs on other folds could not be "
        f"paired with them. {f'Sweep with {held}' if held else 'Leave folds= out'}, "
        "or give records= another folder."
    )


def _current_commit() -> str | None:
    """Of the workbench's checkout or, where it is installed, of the working folder's."""
    checkout = shipped("conf").parent
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):
        folder = checkout if (checkout / ".git").exists() else None
        return subprocess.check_output(
            command, cwd=folder, stderr=subprocess.DEVNULL, text=True
        ).strip()
    return None
