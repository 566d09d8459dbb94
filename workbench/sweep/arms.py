"""A composed arm, checked against its data and given its identity."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec
from workbench.files import value_digest
from workbench.messages import note
from workbench.store.layout import ID_LENGTH
from workbench.store.record import ArmInfo
from workbench.store.writing import refuse_reserved
from workbench.sweep.composing import Composed, Composer, key_of
from workbench.training.identity import code_digest
from workbench.training.settings import ArmSettings, Budget, from_mapping, require, require_count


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


class ArmBuilder:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.datasets: dict[str, Dataset] = {}

    def build(self, composed: Composed) -> SweptArm:
        flat = dict(composed.settings)
        if flat.get("train.epoch_steps") == "tiled":
            flat["train.epoch_steps"] = self._tiled_twin(composed).budget.epoch
        settings = ArmSettings.from_flat(flat)
        dataset = self._dataset(data_spec(composed.config["data"]))
        code, data = code_digest(flat), dataset.training_digest
        arm_id = value_digest([flat, data, code])[:ID_LENGTH]
        info = ArmInfo(arm_id, "", "trained", False, flat, composed.departures, data)
        return SweptArm(info, settings, dataset, code, composed)

    def _tiled_twin(self, composed: Composed) -> SweptArm:
        kept = (each for each in composed.overrides if key_of(each) != "grid")
        twin = (*kept, "grid=tiled", "train.epoch_steps=null")
        return self.build(self.composer.arm(twin))

    def _dataset(self, spec: DataSpec) -> Dataset:
        if repr(spec) not in self.datasets:
            dataset = self.datasets[repr(spec)] = load_dataset(spec)
            attributes = {name for case in dataset.cases for name in case.attributes}
            refuse_reserved(attributes, spec.manifest)
            for line in dataset.notes:
                note(line)
        return self.datasets[repr(spec)]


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
        mapped = isinstance(colours, dict) and all(type(n) is int for n in colours.values())
        require(mapped, "data.colours", colours, "labels by colour, such as {red:1,blue:2}")
    return from_mapping(DataSpec, "data", values)
