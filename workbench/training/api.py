"""The built-in loop as its trainer calls it. Only workers import this: it brings in torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.data.dataset import Dataset
from workbench.formats.geometry import Geometry
from workbench.store.progress import Report
from workbench.training import recipe
from workbench.training.grids import WorkingGrid
from workbench.training.machine import Machine, prepare
from workbench.training.prediction import ModelInput, Predictor, Validation, enlarged, likeliest
from workbench.training.sampling import run_seed
from workbench.training.settings import ArmSettings
from workbench.training.trial_batch import try_batch
from workbench.training.weights import Trained

CHECKPOINT_FILE = "checkpoint.pt"
WIDE = 16  # filters from which bf16 pays on a CPU


@dataclass(frozen=True)
class Segmentation:
    """One case's class probabilities on the working grid, and what follows from them."""

    working: Tensor
    grid: WorkingGrid
    values: list[int]  # the label of each class after background

    def labels(self) -> np.ndarray:
        """On the source grid."""
        return self._labels(likeliest(enlarged(self.working, self.grid.source_shape)))

    def probabilities(self) -> np.ndarray:
        """(class, *space), on the source grid."""
        planes = enlarged(self.working, self.grid.source_shape)
        return np.stack([self.grid.orientation.undo(plane.cpu().numpy()) for plane in planes])

    def on_model_grid(self) -> np.ndarray | None:
        """A resized arm's labels, at the size that its network saw."""
        return self._labels(likeliest(self.working)) if self.grid.resized else None

    def _labels(self, found: Tensor) -> np.ndarray:
        classes = self.grid.orientation.undo(found.cpu().numpy())
        if self.values == list(range(1, len(self.values) + 1)):
            return classes
        return np.array([0, *self.values], np.min_scalar_type(max(self.values)))[classes]


class Segmenter:
    """Trained weights, ready to predict."""

    def __init__(self, trained: Trained, machine: Machine) -> None:
        self.trained, self.settings, self.machine = trained, trained.settings, machine
        self.predictor = Predictor(trained.network, self.settings, machine)

    @classmethod
    def load(
        cls, weights: Path, flat: Mapping[str, Any], threads: int | None, device: str = "auto"
    ) -> "Segmenter":
        trained = Trained.load(weights, flat)
        return cls(trained, machine_for(trained.settings, threads, device))

    def predict(self, image: np.ndarray, geometry: Geometry | None = None) -> Segmentation:
        seen = ModelInput.of(image, geometry, self.settings, self.machine)
        return Segmentation(self.predictor.probabilities(seen), seen.grid, self.trained.labels)


@dataclass(frozen=True)
class Fitted:
    segmenter: Segmenter
    history: list[dict[str, float]]
    facts: dict[str, Any]  # how the training went, under the names that a record uses


def machine_for(settings: ArmSettings, threads: int | None, device: str) -> Machine:
    filters = settings.model.get("filters", WIDE)
    wide = not isinstance(filters, int) or filters >= WIDE
    return prepare(threads, settings.train.precision, device, wide)


def card_count() -> int:
    return torch.cuda.device_count()


def check(flat: Mapping[str, Any], dataset: Dataset, device: str = "auto") -> list[str]:
    """Try a batch on the device that will train. Returns what the arm's user should know."""
    settings = recipe.planned(flat, dataset)
    return try_batch(settings, dataset, machine_for(settings, None, device))


def train(
    flat: Mapping[str, Any],
    dataset: Dataset,
    seed: int,
    fold: str | None,
    work: Path,
    threads: int,
    report: Report,
    device: str = "auto",
) -> Fitted:
    """Train on `train`, choose on `val`, and go on from a checkpoint in `work` if there is one."""
    from workbench.training.arm import ArmModule  # with Lightning, which predicting does without
    from workbench.training.fit import fit

    plan = recipe.plan(flat, dataset)
    settings = ArmSettings.from_flat({**flat, **plan})
    machine = machine_for(settings, threads, device)
    arm = ArmModule(settings, dataset, run_seed(seed, fold), machine)
    state = fit(arm, Validation(dataset, settings, machine), work / CHECKPOINT_FILE, report)
    trained = Trained(arm.network, settings, plan, dataset.pixels, list(dataset.labels.names))
    facts = {
        "device": machine.name,
        "precision": machine.precision,
        "threads": threads,
        "steps": state.step,
        "epoch_steps": arm.budget.epoch,
        "kept_step": state.kept_step,
        "kept_epoch": state.kept_step / arm.budget.epoch,
        "stop_reason": state.stop_reason,
        "plan": plan,
        "seconds": round(state.seconds, 2),
    }
    return Fitted(Segmenter(trained, machine), state.history, facts)
