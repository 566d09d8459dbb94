"""The built-in loop as its trainer calls it. Only workers import this: it brings in torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.dataset import Dataset
from workbench.training.arm import ArmModule
from workbench.training.fit import Diverged, fit
from workbench.training.grids import likeliest, mask_for_model, to_source
from workbench.training.machine import Machine, prepare
from workbench.training.prediction import ModelInput, Predictor, Validation
from workbench.training.settings import ArmSettings
from workbench.training.trial_batch import card_count, try_batch
from workbench.training.weights import Trained

__all__ = ["Diverged", "Fitted", "Prediction", "Segmenter", "card_count", "train", "try_batch"]

CHECKPOINT_FILE = "checkpoint.pt"


@dataclass(frozen=True)
class Prediction:
    labels: np.ndarray  # on the source grid
    on_model_grid: np.ndarray | None  # of a resized arm


class Segmenter:
    """Trained weights, ready to predict."""

    def __init__(self, trained: Trained, settings: ArmSettings, machine: Machine) -> None:
        self.trained, self.settings, self.machine = trained, settings, machine
        self.predictor = Predictor(trained.network, settings, machine)

    @classmethod
    def load(cls, weights: Path, settings: ArmSettings, threads: int | None) -> "Segmenter":
        machine = prepare(threads, settings.train.precision)
        return cls(Trained.load(weights, settings), settings, machine)

    def predict(self, image: np.ndarray) -> Prediction:
        seen = ModelInput.of(image, self.settings, self.machine)
        probabilities = self.predictor.probabilities(seen)
        labels = self._labels(to_source(probabilities, seen.source_shape))
        resized = self.settings.grid.kind == "resized"
        return Prediction(labels, self._labels(probabilities) if resized else None)

    def reference_on_model_grid(self, reference: np.ndarray) -> np.ndarray:
        return mask_for_model(reference, self.settings.grid)

    def _labels(self, probabilities: Any) -> np.ndarray:
        classes, labels = likeliest(probabilities).cpu().numpy(), self.trained.labels
        if max(labels) == len(labels):
            return classes
        return np.array([0, *labels], np.min_scalar_type(max(labels)))[classes]


@dataclass(frozen=True)
class Fitted:
    segmenter: Segmenter
    history: list[dict[str, float]]
    facts: dict[str, Any]  # how the training went, under the names that a record uses


def train(
    settings: ArmSettings,
    dataset: Dataset,
    seed: int,
    fold: str | None,
    work: Path,
    threads: int,
    report: Callable[[int, int], None],
) -> Fitted:
    """Train on `train`, choose on `val`, and go on from a checkpoint in `work` if there is one."""
    machine = prepare(threads, settings.train.precision)
    arm = ArmModule(settings, dataset, seed, machine)
    validation = Validation(dataset.split("val"), settings, machine)
    state = fit(arm, validation, work / CHECKPOINT_FILE, report)
    trained = Trained(arm.network, dataset.pixels, list(dataset.labels.names))
    facts = {
        "device": machine.name,
        "precision": machine.precision,
        "threads": threads,
        "steps": state.step,
        "epoch_steps": arm.budget.epoch,
        "kept_step": state.kept_step,
        "kept_epoch": state.kept_step / arm.budget.epoch,
        "stop_reason": state.stop_reason,
        "seconds": round(state.seconds, 2),
    }
    return Fitted(Segmenter(trained, settings, machine), state.history, facts)
