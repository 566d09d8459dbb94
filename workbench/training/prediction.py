"""Whole images through a network, and back to their source grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.data.dataset import Case
from workbench.training.batches import normalised
from workbench.training.grids import image_for_model, likeliest, through_tiles, to_source
from workbench.training.machine import Machine
from workbench.training.models import for_prediction
from workbench.training.settings import ArmSettings
from workbench.training.targets import Network
from workbench.training.tiles import normalisation

# Pixels a forward pass: a CPU is fastest while its caches hold them, a card when it is full.
PIXELS_AT_ONCE = {"cpu": 2**16, "cuda": 2**21}


@dataclass(frozen=True)
class ModelInput:
    pixels: Tensor  # (y, x, channel), in the file's own depth
    normalisation: Tensor
    source_shape: tuple[int, ...]

    @classmethod
    def of(cls, image: np.ndarray, settings: ArmSettings, machine: Machine) -> "ModelInput":
        seen = np.require(image_for_model(image, settings.grid), requirements=["C", "W"])
        factors = normalisation(seen, settings.train.normalise)[None]
        return cls(machine.send(seen), machine.send(factors), image.shape[:2])


class Predictor:
    """A network's present weights, frozen."""

    def __init__(self, network: Network, settings: ArmSettings, machine: Machine) -> None:
        self.network = for_prediction(network).to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.settings, self.machine = settings, machine
        self.batch = max(1, PIXELS_AT_ONCE[machine.device.type] // settings.grid.size**2)

    @torch.inference_mode()
    def probabilities(self, image: ModelInput) -> Tensor:
        """(class, y, x), on the model's grid."""

        def of_tiles(tiles: Tensor) -> Tensor:
            with self.machine.autocast():
                logits = self.network(normalised(tiles, image.normalisation))
            return logits.contiguous().softmax(1)

        return through_tiles(of_tiles, image.pixels.float(), self.settings.grid, self.batch)

    def classes(self, image: ModelInput) -> Tensor:
        """Each source pixel's class."""
        return likeliest(to_source(self.probabilities(image), image.source_shape))


class Validation:
    """Dice as a record holds it: the mean over whole cases of the mean over present structures."""

    def __init__(self, cases: Sequence[Case], settings: ArmSettings, machine: Machine) -> None:
        self.cases = [case for case in cases if case.mask.present]
        self.settings, self.machine = settings, machine
        size = sum(case.read_image().nbytes + case.mask.read().size for case in self.cases)
        self.resident = list(map(self._load, self.cases)) if machine.has_room(size) else None

    def _load(self, case: Case) -> tuple[Tensor, ModelInput]:
        image = ModelInput.of(case.read_image(), self.settings, self.machine)
        return self.machine.send(case.read_classes()), image

    def dice(self, network: Network) -> float:
        predictor = Predictor(network, self.settings, self.machine)
        counts = [
            _counts(reference, predictor.classes(image), network.classes)
            for reference, image in self.resident or map(self._load, self.cases)
        ]
        overlap, true, predicted = torch.stack(counts).cpu().double().unbind(2)  # the only wait
        dice = torch.where(true > 0, 2 * overlap / (true + predicted), torch.nan)
        return float(dice.nanmean(1).mean())


def _counts(reference: Tensor, prediction: Tensor, classes: int) -> Tensor:
    rows = []
    for index in range(1, classes):
        true, predicted = reference == index, prediction == index
        rows.append(torch.stack([m.count_nonzero() for m in (true & predicted, true, predicted)]))
    return torch.stack(rows)
