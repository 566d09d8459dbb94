"""A composed arm, checked against its data and given its identity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec, parse_colours
from workbench.files import value_digest
from workbench.messages import note
from workbench.store.arms import Arm, key_of, newest_versions
from workbench.store.layout import ID_LENGTH
from workbench.store.record import ArmInfo
from workbench.store.writing import refuse_reserved
from workbench.sweep.composing import NOT_SETTINGS, Composed, Composer
from workbench.sweep.job import is_scored
from workbench.training.identity import code_digest
from workbench.training.settings import (
    ArmSettings,
    Budget,
    from_mapping,
    group,
    require,
    require_count,
)


@dataclass(frozen=True)
class SweptArm:
    info: ArmInfo
    settings: ArmSettings
    dataset: Dataset
    code_digest: str
    composed: Composed

    @property
    def budget(self) -> Budget:
        cases = self.dataset.split("train")
        tiles = sum(self.settings.grid.training_tiles(*case.mask.shape) for case in cases)
        return self.settings.train.budget(tiles)

    def with_info(self, **changes: Any) -> "SweptArm":
        return replace(self, info=replace(self.info, **changes))


def arm_id(settings: Mapping[str, Any], data_digest: str, code: str) -> str:
    return value_digest([settings, data_digest, code])[:ID_LENGTH]


def twins_of(arm: ArmInfo, stored: Sequence[Arm]) -> list[Arm]:
    """The recorded arms with the same settings, on any code or data."""
    return [each for each in stored if each.runs and each.settings == arm.settings]


def unscored_seeds(arm: Arm, evaluation: str) -> list[int]:
    """The recorded seeds that were never scored on this set of cases."""
    return [run.seed for run in arm.runs if not is_scored(run, evaluation)]


class Datasets:
    """Loads each data set once, however many arms use it."""

    def __init__(self) -> None:
        self.loaded: dict[str, Dataset] = {}
        self.said: set[str] = set()

    def load(self, spec: DataSpec) -> Dataset:
        if repr(spec) not in self.loaded:
            dataset = self.loaded[repr(spec)] = load_dataset(spec)
            attributes = {name for case in dataset.cases for name in case.attributes}
            refuse_reserved(attributes, spec.manifest)
            for line in dataset.notes:
                if line not in self.said:
                    self.said.add(line)
                    note(line)
        return self.loaded[repr(spec)]


class ArmBuilder:
    """An arm takes the id of one in `reusable` that differs from it in code alone."""

    def __init__(
        self, composer: Composer, swept: Sequence[Composed], reusable: Sequence[Arm]
    ) -> None:
        self.composer, self.reusable, self.datasets = composer, reusable, Datasets()
        self.tiled = [each for each in swept if each.settings.get("grid.kind") == "tiled"]

    def build(self, composed: Composed) -> SweptArm:
        flat = dict(composed.settings)
        if flat.get("train.epoch_steps") == "tiled":
            flat["train.epoch_steps"] = self._tiled_twin(composed).budget.epoch
        settings = ArmSettings.from_flat(flat)
        dataset = self.datasets.load(data_spec(composed.config["data"]))
        code, data = code_digest(flat), dataset.training_digest
        own = arm_id(flat, data, code)
        info = ArmInfo(own, "", "trained", False, flat, composed.departures, data)
        twins = [twin for twin in twins_of(info, self.reusable) if twin.info.data_digest == data]
        if twins and all(twin.id != own for twin in twins):
            info = replace(info, id=newest_versions(twins)[0].id)
        return SweptArm(info, settings, dataset, code, composed)

    def rebuild(self, stored: ArmInfo, like: SweptArm) -> SweptArm:
        """A stored arm's settings with today's code, on the files that another arm reads."""
        config = like.composed.config
        files = {k: v for k, v in config["data"].items() if NOT_SETTINGS.match(f"data.{k}")}
        data = files | group(stored.settings, "data")
        return self.build(Composed((), {"data": data}, stored.settings, stored.overrides))

    def _tiled_twin(self, composed: Composed) -> SweptArm:
        # A resized arm's `grid.size` is no tile's, unless the sweep's tiled arm has it too.
        of_tiled = {override for arm in self.tiled for override in arm.overrides}
        kept = (
            each
            for each in composed.overrides
            if key_of(each) not in ("grid", "grid.size") or each in of_tiled
        )
        twin = (*kept, "grid=tiled", "train.epoch_steps=null")
        return self.build(self.composer.arm(twin))


def data_spec(config: dict[str, Any]) -> DataSpec:
    values = {key: value for key, value in config.items() if key not in ("name", "recipe")}
    for key in "train_cases", "val_cases", "test_cases":
        require_count(f"data.{key}", values.get(key), optional=True)
    for key in "root", "manifest":
        if values.get(key) is not None:
            values[key] = str(Path(values[key]).expanduser().absolute())
    if (names := values.get("structures")) is not None:
        numbered = isinstance(names, dict) and all(str(label).isdigit() for label in names)
        require(numbered, "data.structures", names, "names by label, such as {1:disc,2:cup}")
        values["structures"] = {str(label): str(name) for label, name in names.items()}
    if (colours := values.get("colours")) is not None:
        values["colours"] = parse_colours(colours)
    return from_mapping(DataSpec, "data", values)
