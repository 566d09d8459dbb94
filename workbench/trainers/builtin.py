"""The built-in loop, `workbench.training`, behind the contract."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from workbench.data.dataset import Dataset
from workbench.formats.geometry import Geometry
from workbench.messages import note
from workbench.scoring.arrays import Prediction
from workbench.store.arms import key_of
from workbench.store.manifests import Training
from workbench.trainers.contract import Cost, Result, Task
from workbench.training import recipe
from workbench.training.settings import AUTO, BEHAVIOUR_VERSION, ArmSettings, without_neutral

if TYPE_CHECKING:
    from workbench.training.api import Segmenter

# What every run imports, which takes seconds.
PRELOAD = "workbench.training.api", "workbench.training.fit", "torch._dynamo"
SETS_THE_PACE = ("model", "grid", "train.batch_size", "train.budget")


class Builtin:
    behaviour: ClassVar[int] = BEHAVIOUR_VERSION
    libraries: ClassVar[tuple[str, ...]] = ("torch", "pytorch-lightning")

    def __init__(self, settings: Mapping[str, Any]) -> None:
        ArmSettings.before_planning(settings)
        self.settings = settings

    @staticmethod
    def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
        return without_neutral(settings)

    def cost(self, dataset: Dataset) -> Cost:
        flat = {**self.settings, **recipe.plan(self.settings, dataset)}
        planned = ArmSettings.from_flat(flat)
        threads = recipe.useful_threads(planned, dataset.dims)
        steps = recipe.budget(planned, dataset).steps
        return Cost(threads, steps, SETS_THE_PACE, recipe.describe(flat, dataset))

    def check(self, dataset: Dataset, device: str) -> list[str]:
        from workbench.training.api import check

        return check(self.settings, dataset, device)

    def train(self, task: Task) -> Result:
        from workbench.training.api import train

        run = task.seed, task.fold, task.work, task.threads, task.report, task.device
        fitted = train(self.settings, task.dataset, *run)
        fitted.segmenter.trained.save(task.weights)
        model, conform = BuiltinModel(fitted.segmenter), task.dataset.pixels.conform
        made = (
            model.predict(conform(case.image.read()), case.image.geometry, case.name, case.split)
            for case in task.to_predict
        )
        facts: dict[str, Any] = {"streams": "builtin-1", **fitted.facts}
        return Result(made, fitted.history, Training(**facts))

    def load(self, weights: Path, threads: int | None, device: str) -> "BuiltinModel":
        from workbench.training.api import Segmenter

        return BuiltinModel(Segmenter.load(weights, self.settings, threads, device))


class BuiltinModel:
    def __init__(self, segmenter: "Segmenter") -> None:
        self.segmenter, self.labels = segmenter, segmenter.trained.labels
        self.note_once = cache(note)

    def prepare(self, image: np.ndarray, source: object) -> np.ndarray:
        any_depth = self.segmenter.settings.train.normalise == "standardise"
        return self.segmenter.trained.pixels.convert(image, source, any_depth, self.note_once)

    def predict(
        self, prepared: np.ndarray, geometry: Geometry | None, name: str, split: str = "test"
    ) -> Prediction:
        made = self.segmenter.predict(prepared, geometry)
        return Prediction(split, name, made.labels(), made.on_model_grid(), made.probabilities)


def resolve(
    settings: Mapping[str, Any],
    dataset: Dataset,
    overrides: tuple[str, ...],
    swept: Sequence[tuple[tuple[str, ...], Mapping[str, Any]]],
    settings_of: Callable[[tuple[str, ...]], Mapping[str, Any]],
) -> dict[str, Any]:
    """Fill in what follows from the data or from another arm, before the id is taken.

    `swept` has each arm's overrides and settings, and `settings_of` composes a further arm.
    """
    if settings.get("train.epoch_steps") != "tiled":
        return dict(settings)
    if settings.get("train.max_epochs") is None and settings.get("train.validate_every") == AUTO:
        # Nothing is counted in epochs, so this is the plain arm, and must not train twice.
        return {**settings, "train.epoch_steps": None}
    # A resized arm's `grid.size` is no tile's, unless the sweep's tiled arm has it too.
    of_tiled = {each for own, arm in swept if arm.get("grid.kind") == "tiled" for each in own}
    kept = (o for o in overrides if key_of(o) not in ("grid", "grid.size") or o in of_tiled)
    tiled = recipe.planned(settings_of((*kept, "grid=tiled", "train.epoch_steps=null")), dataset)
    return {**settings, "train.epoch_steps": recipe.budget(tiled, dataset).epoch}


def card_count(device: str) -> int:
    """Those that runs would use, or a UserError if the device cannot compute."""
    from workbench.training import api, machine

    kind = machine.prepare(None, device=device).device.type
    return api.card_count() if kind == "cuda" else int(kind != "cpu")
