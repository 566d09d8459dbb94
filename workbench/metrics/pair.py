"""One structure's two masks, and the costly things that its metrics share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from workbench.metrics.bits import Bits
from workbench.metrics.nearest import Targets


@dataclass(frozen=True)
class ImageSize:
    """The whole image, with its axes in the order of the cropped masks'."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    voxel_ml: float  # NaN where the image has no spacing in three directions
    voxels: int  # that count

    def spacing_in(self, unit: str) -> tuple[float, ...]:
        return (1.0,) * len(self.shape) if unit == "voxel" else self.spacing

    def diagonal(self, unit: str) -> float:
        return math.hypot(*np.multiply(self.shape, self.spacing_in(unit)))

    def volume(self, voxels: int, unit: str) -> float:
        return voxels * self.voxel_ml if unit == "ml" else voxels


@dataclass(frozen=True, eq=False)
class Distances:
    """Each pair of arrays is from the reference to the prediction, then the reverse."""

    reference: Bits
    prediction: Bits
    spacing: tuple[float, ...]

    @cached_property
    def between_surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        reference, prediction = self._targets
        return prediction.distances(reference.points), reference.distances(prediction.points)

    @cached_property
    def of_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """From the voxels that one mask alone holds to the other, whose surface is nearest."""
        reference, prediction = self._targets
        lost, added = self.reference - self.prediction, self.prediction - self.reference
        return prediction.distances(lost.points()), reference.distances(added.points())

    @cached_property
    def _targets(self) -> tuple[Targets, Targets]:
        reference, prediction = (m.surface().points() for m in (self.reference, self.prediction))
        return (
            Targets(reference, self.spacing, around=prediction),
            Targets(prediction, self.spacing, around=reference),
        )


@dataclass(frozen=True, eq=False)
class Pair:
    """Two masks cropped alike, with a voxel of background wherever the image goes on.

    `probabilities` gives those of the whole image, inside the reference and outside it.
    """

    reference: Bits
    prediction: Bits
    grid: ImageSize
    probabilities: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None
    _distances: dict[tuple[float, ...], Distances] = field(default_factory=dict)

    @cached_property
    def counts(self) -> tuple[int, int, int, int]:
        """TP, FP, FN and TN, as Python integers, whose products cannot overflow."""
        tp = (self.reference & self.prediction).count
        fp, fn = self.prediction.count - tp, self.reference.count - tp
        return tp, fp, fn, self.voxels - tp - fp - fn

    @property
    def voxels(self) -> int:
        return self.grid.voxels

    @cached_property
    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities inside the reference and outside it, each in ascending order."""
        assert self.probabilities
        inside, outside = self.probabilities()
        inside.sort()
        outside.sort()
        return inside, outside

    @property
    def missed(self) -> bool:
        return self.prediction.count == 0

    def distances(self, unit: str) -> Distances:
        spacing = self.grid.spacing_in(unit)
        fresh = Distances(self.reference, self.prediction, spacing)
        return self._distances.setdefault(spacing, fresh)
