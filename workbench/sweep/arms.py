"""A composed arm, checked against its data and given its identity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.data.dataset import Dataset
from workbench.data.spec import DataSpec
from workbench.files import value_digest
from workbench.messages import note, some
from workbench.store.arms import Arm, term
from workbench.store.manifests import BUILT_IN, ArmInfo
from workbench.sweep.composing import NOT_SETTINGS, Composed, Composer
from workbench.trainers import builtin
from workbench.trainers.catalogue import TRAINERS, identifying_settings, trainer_of
from workbench.trainers.contract import Cost
from workbench.trainers.identity import Code, arm_id
from workbench.trainers.recorded_data import Datasets
from workbench.training.settings import group


@dataclass(frozen=True)
class SweptArm:
    info: ArmInfo
    dataset: Dataset
    code: Code
    composed: Composed

    @property
    def cost(self) -> Cost:
        return trainer_of(self.info).cost(self.dataset)


class ArmBuilder:
    """Gives an arm the id of the stored one that it may continue, or else an id of its own."""

    def __init__(
        self,
        composer: Composer,
        swept: Sequence[Composed],
        stored: Sequence[Arm] = (),
        reuse: str = "code",
    ) -> None:
        self.composer, self.reuse, self.datasets = composer, reuse, Datasets()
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
        dataset = self.datasets.load(DataSpec.from_config(composed.config["data"]))
        data = dataset.training_digest
        settings = builtin.resolve(
            composed.settings, dataset, composed.overrides, self.swept, self._settings_of
        )
        arguments = self.composer.arguments(composed.overrides, dataset.spec)
        info = ArmInfo("", "", "trained", False, settings, composed.changed, data, BUILT_IN)
        trainer_of(info)  # refuses wrong settings
        code = Code.of(info)
        info = replace(info, id=arm_id(identifying_settings(info), data, code.digest))
        versions = self.versions(info)
        if versions:  # spelt as they are, so that the store sees one arm
            info = replace(info, settings=versions[0].settings)
        if stored := self._continued(info, versions, code, composed):
            info, code = stored.info, Code.of(stored.info)
        return SweptArm(replace(info, arguments=arguments), dataset, code, composed)

    def rebuild(self, stored: Arm, like: Composed) -> SweptArm:
        """A stored arm's settings with today's code, on the files that another arm reads."""
        trainer_of(stored.info)  # refuses an arm that was made elsewhere
        files = {k: v for k, v in like.config["data"].items() if NOT_SETTINGS.match(f"data.{k}")}
        config = {"data": files | group(stored.settings, "data")}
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
        on_its_data = [arm for arm in self.recorded if arm.info.data_digest == info.data_digest]
        same = [arm for arm in versions if arm in on_its_data]
        if self.reuse == "code":
            return next((arm for arm in same if all(map(code.made, arm.runs))), None)
        if same:
            return same[0]
        today, chosen = identifying_settings(info), composed.chosen
        alike = [
            arm
            for arm in on_its_data
            if all(
                self.recorded[arm].get(k) == today.get(k) for k in (*chosen, *arm.info.overrides)
            )
        ]
        return min(alike, key=lambda arm: len(set(arm.info.overrides) - chosen), default=None)

    def explain(self, arm: SweptArm) -> None:
        """Say where an arm is not what its user may expect."""
        info, asked = arm.info, arm.composed.settings
        if all(info.id != each.id for each in self.recorded):
            if versions := self.versions(info):
                why = "its training or validation cases have changed."
                if any(each.info.data_digest == info.data_digest for each in versions):
                    why = (
                        "its code has changed, or a file that a setting names. "
                        "reuse=settings would accept the stored runs."
                    )
                note(f"{info.label} trains again: {why}")
        elif kept := [
            term(key, value)
            for key, value in info.settings.items()
            if key not in arm.composed.chosen and asked.get(key) != value
        ]:
            note(f"{info.label} keeps the defaults that it began with: {some(kept, 8)}.")
