"""A composed arm, checked against its data and given its identity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from workbench.data.dataset import Dataset
from workbench.data.spec import DataSpec
from workbench.files import value_digest
from workbench.messages import UserError, note, some
from workbench.store.arms import OF_THE_MACHINE, Arm, key_of, term
from workbench.store.manifests import ArmInfo
from workbench.sweep.composing import Composer
from workbench.sweep.overrides import is_built_in
from workbench.sweep.settings import NOT_SETTINGS, Composed
from workbench.trainers import builtin
from workbench.trainers.catalogue import TRAINERS, identifying_settings, trainer_name, trainer_of
from workbench.trainers.contract import Cost
from workbench.trainers.identity import Code, arm_id
from workbench.trainers.recorded_data import Datasets
from workbench.trainers.running import for_trainers
from workbench.training.settings import AUTO, group


@dataclass(frozen=True)
class SweptArm:
    info: ArmInfo
    dataset: Dataset  # with all its folds
    code: Code
    composed: Composed
    costs: dict[str | None, Cost] = field(default_factory=dict)

    @property
    def folds(self) -> Sequence[str | None]:
        return self.dataset.folds or [None]

    def cost(self, fold: str | None) -> Cost:
        if fold not in self.costs:
            seen = for_trainers(self.dataset.of_fold(fold))
            try:
                self.costs[fold] = trainer_of(self.info).cost(seen)
            except UserError as error:
                raise UserError(f"{self.info.label}: {error}") from error
        return self.costs[fold]


class ArmBuilder:
    """Gives an arm the id of the stored one that it may continue, or else an id of its own."""

    def __init__(
        self,
        composer: Composer,
        swept: Sequence[Composed],
        stored: Sequence[Arm] = (),
        reuse: str = "code",
        budget: Callable[[], str] = lambda: "quick",
    ) -> None:
        """`budget` gives the store's, and is asked only for an arm that has one."""
        self.composer, self.reuse, self.datasets = composer, reuse, Datasets()
        self.budget = budget
        self.swept = [(each.overrides, each.settings) for each in swept]
        self.recorded = {  # the fullest first, each with the settings that identify it
            arm: identifying_settings(arm.info)
            for arm in sorted(
                stored, key=lambda arm: (len(arm.runs), arm.last_worked_on), reverse=True
            )
            if arm.runs and arm.trainer in TRAINERS
        }

    def versions(self, arm: ArmInfo) -> list[Arm]:
        """The recorded arms with the same settings, on any code or data."""
        own = value_digest(identifying_settings(arm))
        return [each for each, identity in self.recorded.items() if value_digest(identity) == own]

    def build(self, composed: Composed) -> SweptArm:
        dataset = self._dataset(DataSpec.from_config(composed.config["data"]))
        data, composed = dataset.training_digest, self._with_budget(composed)
        first = for_trainers(dataset.of_fold(next(iter(dataset.folds), None)))
        settings = builtin.resolve(
            composed.settings, first, composed.overrides, self.swept, self._settings_of
        )
        info = ArmInfo("", "", "trained", False, settings, composed.changed, data)
        info = replace(info, trainer=trainer_name(settings))
        trainer_of(info)  # refuses wrong settings
        code = Code.of(info)
        info = replace(info, id=arm_id(identifying_settings(info), data, code.digest))
        versions = self.versions(info)
        if versions:  # spelt as they are, so that the store sees one arm
            info = replace(info, settings=versions[0].settings)
        if stored := self._continued(info, versions, code, composed):
            info, code = stored.info, Code.of(stored.info)
        here = {key: settings[key] for key in OF_THE_MACHINE if key in settings}
        info = replace(info, settings=info.settings | here)
        own = [o for o in composed.overrides if "trainer" not in settings or not is_built_in(o)]
        arguments = self.composer.arguments(own, dataset.spec)
        if (budget := info.settings.get("budget")) and "budget" not in map(key_of, arguments):
            arguments.append(f"budget={budget}")
        info = replace(info, arguments=arguments, folds=dataset.folds)
        return SweptArm(info, dataset, code, composed)

    def _dataset(self, spec: DataSpec) -> Dataset:
        """With reuse=settings, an earlier release's draw stands, unless it parted a subject."""
        today = self.datasets.load(spec)
        arms = {arm.info.data_digest: arm for arm in self.recorded}
        if self.reuse == "code" or today.training_digest in arms:
            return today
        for arm in arms.values():
            if arm.runs[0].info.format == 1 and _asks_for_the_same(arm, spec):
                then = self.datasets.as_drawn_for(arm, arm.runs[0].parts()[0], spec)
                if then and _may_stand_for(then, today):
                    self.datasets.note_once("Keeping the stored runs' draw of the cases.")
                    return then
                if then and len(then.split("test")) == len(today.split("test")):
                    self.datasets.note_once(
                        "The stored runs' draw puts a subject on two sides of a split, so they "
                        "are not reused. If those are not subjects, add data.subject=none."
                    )
        return today

    def _with_budget(self, composed: Composed) -> Composed:
        """The budget as a setting by its short name. It has changed if it is not the store's."""
        if not composed.budget or "budget" in composed.settings:
            return composed
        budget = self.budget() if composed.budget == AUTO else composed.budget
        changed = [key for key in composed.changed if key != "train.budget"]
        return replace(
            composed,
            settings=composed.settings | dict.fromkeys(["budget", "train.budget"], budget),
            changed=changed + ["budget"] * (budget != self.budget()),
            chosen=composed.chosen | ({"budget"} if "train.budget" in composed.chosen else set()),
        )

    def rebuild(self, stored: Arm, like: Composed) -> SweptArm:
        """A stored arm's settings with today's code, on the files that another arm reads."""
        trainer_of(stored.info)  # refuses an arm that was made elsewhere
        files = {k: v for k, v in like.config["data"].items() if NOT_SETTINGS.match(f"data.{k}")}
        folds = {"folds": like.config["data"].get("folds")}
        config = {"data": files | group(stored.settings, "data") | folds}
        arm = self.build(
            Composed((), config, stored.settings, stored.info.overrides, set(stored.settings))
        )
        return replace(arm, info=replace(arm.info, arguments=stored.arguments))

    def _settings_of(self, overrides: tuple[str, ...]) -> Mapping[str, Any]:
        return self.build(self.composer.arm(overrides)).info.settings

    def _continued(
        self, info: ArmInfo, versions: list[Arm], code: Code, composed: Composed
    ) -> Arm | None:
        """A stored arm with another id, whose runs count for this one."""
        if any(arm.id == info.id for arm in versions):
            return None
        same = [arm for arm in versions if arm.info.data_digest == info.data_digest]
        if self.reuse == "code":
            return next((arm for arm in same if all(map(code.made, arm.runs))), None)
        return same[0] if same else self._on_other_defaults(info, composed)

    def _on_other_defaults(self, info: ArmInfo, composed: Composed) -> Arm | None:
        """The stored arm that the same overrides made on the same data."""
        today, chosen = identifying_settings(info), composed.chosen
        alike = [
            arm
            for arm, stored in self.recorded.items()
            if arm.info.data_digest == info.data_digest
            and all(stored.get(key) == today.get(key) for key in (*chosen, *arm.info.overrides))
        ]
        return min(alike, key=lambda arm: len(set(arm.info.overrides) - chosen), default=None)

    def refuse_mixed_defaults(self, arms: Sequence[SweptArm]) -> None:
        """A new arm beside one that keeps older defaults would differ in more than was asked."""
        stored = {arm.id for arm in self.recorded}
        kept_on = [a for a in arms if a.info.id in stored and _old_defaults(a.info, a.composed)]
        for old, new in product(kept_on, [arm for arm in arms if arm.info.id not in stored]):
            asked, own = old.composed.settings, new.composed.settings
            apart = {key for key in asked | own if asked.get(key) != own.get(key)}
            shared = replace(old.composed, chosen=old.composed.chosen | apart)
            if kept := _old_defaults(old.info, shared):
                raise UserError(
                    f"{old.info.label} keeps the defaults that it began with ({kept}), and the new "
                    f"arm {new.info.label} would get today's. Add those defaults to the command, "
                    "or leave out reuse=settings to train every arm with today's."
                )

    def explain(self, arm: SweptArm) -> None:
        """Say where an arm is not what its user may expect."""
        info = arm.info
        if any(info.id == each.id for each in self.recorded):
            if kept := _old_defaults(info, arm.composed):
                note(f"{info.label} keeps the defaults that it began with: {kept}.")
        elif versions := self.versions(info):
            why = "its training or validation cases have changed."
            if any(each.info.data_digest == info.data_digest for each in versions):
                why = (
                    "its code has changed, or a file that a setting names. "
                    "reuse=settings would accept the stored runs."
                )
            note(f"{info.label} trains again: {why}")
        elif stored := self._on_other_defaults(info, arm.composed):
            note(
                f"{info.label} trains again: the defaults have changed since its stored runs, "
                f"which have {_old_defaults(stored.info, arm.composed) or 'other settings'}. "
                "reuse=settings would continue those."
            )


def _asks_for_the_same(arm: Arm, spec: DataSpec) -> bool:
    keys = "train_cases", "val_cases", "balance"
    return all(arm.settings.get(f"data.{key}") == getattr(spec, key) for key in keys)


def _may_stand_for(then: Dataset, today: Dataset) -> bool:
    sides = {(case.attributes.get("subject"), case.split) for case in then.cases}
    subjects = [subject for subject, _ in sides if subject]
    as_many = len(then.split("test")) == len(today.split("test"))
    return as_many and len(subjects) == len(set(subjects))


def _old_defaults(stored: ArmInfo, today: Composed) -> str:
    recipe = Arm(stored).setting("recipe")
    if "recipe" not in today.chosen and recipe != today.settings.get("recipe", recipe):
        return term("recipe", recipe)  # many other defaults follow from it
    differing = (
        term(key, value)
        for key, value in stored.settings.items()
        if key not in today.chosen and today.settings.get(key) != value
    )
    return some(differing, 20)
