"""Whole cases through a network, and back to their source grid."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from workbench.data.dataset import IGNORED, Dataset
from workbench.formats.geometry import Geometry
from workbench.training.batches import normalised
from workbench.training.grids import WorkingGrid
from workbench.training.machine import Machine
from workbench.training.models import for_prediction
from workbench.training.normalisation import normalisation, padding
from workbench.training.prepared import PreparedCase
from workbench.training.settings import ArmSettings
from workbench.training.sliding_window import place_windows, through_windows
from workbench.training.targets import Network

# Pixels a forward pass: a CPU is fastest while its caches hold them, a card when it is full.
PIXELS_AT_ONCE = {"cpu": 2**16, "cuda": 2**22, "mps": 2**20}


@dataclass(frozen=True)
class ModelInput:
    pixels: Tensor  # (*space, channel) on the working grid, in the file's own depth
    normalisation: Tensor
    padding: Tensor
    grid: WorkingGrid

    @classmethod
    def of(
        cls, image: np.ndarray, geometry: Geometry | None, settings: ArmSettings, machine: Machine
    ) -> "ModelInput":
        grid = WorkingGrid.of(image.shape[:-1], geometry, settings.grid)
        seen = grid.image(image)
        factors = normalisation(seen, settings.train)
        beyond = padding(seen, factors, settings.train)
        return cls(machine.send(seen), machine.send(factors[None]), machine.send(beyond), grid)


class Predictor:
    """A network's present weights, frozen."""

    def __init__(self, network: Network, settings: ArmSettings, machine: Machine) -> None:
        self.network = machine.place(for_prediction(network))
        self.settings, self.machine = settings, machine
        dims = len(network.stride)
        axes = settings.train.flipped_axes(dims) if settings.grid.mirror else []
        self.mirrors = [
            [axis + 2 for axis in chosen]
            for count in range(1, len(axes) + 1)
            for chosen in combinations(axes, count)
        ]

    @torch.inference_mode()
    def probabilities(self, image: ModelInput) -> Tensor:
        """(class, *space), on the working grid."""
        grid, train = self.settings.grid, self.settings.train

        def softmax(inputs: Tensor) -> Tensor:
            with self.machine.autocast():
                logits = self.network(inputs)
            return logits.contiguous().softmax(1)

        def of_windows(pixels: Tensor) -> Tensor:
            inputs = normalised(pixels, image.normalisation, train.normalise == "ct").movedim(-1, 1)
            total = softmax(inputs)
            for axes in self.mirrors:
                total += softmax(inputs.flip(axes)).flip(axes)
            return total / (1 + len(self.mirrors)) if self.mirrors else total

        on_tiles = train.sampling == "tiles"
        windows = place_windows(image.grid.shape, grid, self.network.stride, on_tiles)
        at_once = PIXELS_AT_ONCE[self.machine.device.type]
        return through_windows(
            of_windows, image.pixels.float(), image.padding.float(), windows, grid.blend, at_once
        )


def enlarged(probabilities: Tensor, shape: tuple[int, ...]) -> Iterator[Tensor]:
    """Each class's probabilities at this shape, in turn: together they could fill the memory."""
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    for plane in probabilities:
        if plane.shape != shape:
            plane = nn.functional.interpolate(plane[None, None], shape, mode=mode)[0, 0]
        yield plane


@torch.inference_mode()
def likeliest(planes: Iterable[Tensor]) -> Tensor:
    """argmax over the planes, which torch itself does ten times slower on a CPU."""
    planes = iter(planes)
    best = next(planes).clone()
    classes = torch.zeros_like(best, dtype=torch.uint8)
    for index, plane in enumerate(planes, 1):
        classes.masked_fill_(plane > best, index)
        torch.maximum(best, plane, out=best)
    return classes


class Validation:
    """Dice as a record holds it: the mean over whole cases of the mean over present structures."""

    def __init__(self, dataset: Dataset, settings: ArmSettings, machine: Machine) -> None:
        marked = (case for case in dataset.split("val") if case.is_marked)
        self.cases = [PreparedCase(case, settings, dataset.classes) for case in marked]
        self.structures, self.settings, self.machine = dataset.structure_classes, settings, machine
        size = sum(case.image().nbytes + math.prod(case.grid.source_shape) for case in self.cases)
        self.resident = list(map(self._load, self.cases)) if machine.has_room(size) else None

    def _load(self, prepared: PreparedCase) -> tuple[Tensor, ModelInput]:
        send, grid = self.machine.send, prepared.grid
        image = ModelInput(
            send(prepared.image()), send(prepared.normalisation[None]), send(prepared.padding), grid
        )
        return send(grid.orientation.apply(prepared.case.read_classes())), image

    def dice(self, network: Network) -> float:
        predictor = Predictor(network, self.settings, self.machine)
        counts = []
        for reference, image in self.resident or map(self._load, self.cases):
            planes = enlarged(predictor.probabilities(image), image.grid.source_shape)
            counts.append(self._counts(reference, likeliest(planes)))
        overlap, true, predicted = torch.stack(counts).cpu().double().unbind(2)  # the only wait
        dice = torch.where(true > 0, 2 * overlap / (true + predicted), torch.nan)
        return float(dice.nanmean(1).nanmean())

    def _counts(self, reference: Tensor, prediction: Tensor) -> Tensor:
        prediction, rows = prediction * (reference != IGNORED), []
        for first, *others in self.structures:
            true, predicted = reference == first, prediction == first
            for index in others:
                true, predicted = true | (reference == index), predicted | (prediction == index)
            rows += [mask.count_nonzero() for mask in (true & predicted, true, predicted)]
        return torch.stack(rows).view(-1, 3)
