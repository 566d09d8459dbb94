"""From a case's source grid to the one on which the network works, and back. No torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from workbench.formats.geometry import Geometry
from workbench.training.settings import GridSettings, per_axis

SPACING_SLACK = 0.03  # a spacing this near the wanted one is not worth blurring for
RESIZABLE = ("uint8", "uint16", "int16", "float32")  # by OpenCV
MOST_CHANNELS = 4  # likewise


@dataclass(frozen=True)
class Orientation:
    """The turns that make a volume's axes run to superior, anterior and right: z, y, x."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]
    spacing: tuple[float, ...]  # along the turned axes

    @classmethod
    def of(cls, geometry: Geometry | None, dims: int) -> "Orientation":
        if geometry is None:  # a picture is y, x as it stands, and a stack is x, y, z
            return cls((0, 1) if dims == 2 else (2, 1, 0), (), (1.0,) * dims)
        if dims == 2:
            return cls((0, 1), (), geometry.spacing[:2])
        from nibabel.orientations import io_orientation

        world, signs = io_orientation(geometry.affine).T
        order = np.argsort(-world).tolist()
        flipped = tuple(place for place, axis in enumerate(order) if signs[axis] < 0)
        return cls(tuple(order), flipped, tuple(geometry.spacing[axis] for axis in order))

    def shape(self, source: Sequence[int]) -> tuple[int, ...]:
        return tuple(source[axis] for axis in self.order)

    def apply(self, array: np.ndarray) -> np.ndarray:
        """Any further axis, such as the channels', stays last."""
        rest = range(len(self.order), array.ndim)
        return np.flip(array.transpose(*self.order, *rest), self.flipped)

    def undo(self, array: np.ndarray) -> np.ndarray:
        rest = range(len(self.order), array.ndim)
        return np.flip(array, self.flipped).transpose(*np.argsort(self.order), *rest)


@dataclass(frozen=True)
class WorkingGrid:
    orientation: Orientation
    source_shape: tuple[int, ...]  # once turned
    shape: tuple[int, ...]
    resized: bool

    @classmethod
    def of(
        cls, shape: Sequence[int], geometry: Geometry | None, grid: GridSettings
    ) -> "WorkingGrid":
        orientation = Orientation.of(geometry, len(shape))
        source = working = orientation.shape(shape)
        if grid.kind == "resized":
            working = grid.patch(len(shape))
        elif grid.spacing is not None:
            wanted = per_axis("grid.spacing", grid.spacing, len(shape))
            working = tuple(
                side if abs(own / new - 1) < SPACING_SLACK else max(1, round(side * own / new))
                for side, own, new in zip(source, orientation.spacing, wanted, strict=True)
            )
        return cls(orientation, source, working, grid.kind == "resized")

    @property
    def spacing(self) -> tuple[float, ...]:
        sides = zip(self.orientation.spacing, self.source_shape, self.shape, strict=True)
        return tuple(step * old / new for step, old, new in sides)

    def tile_counts(self, patch: Sequence[int]) -> list[int]:
        return [math.ceil(side / tile) for side, tile in zip(self.shape, patch, strict=True)]

    def image(self, source: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(resample(self.orientation.apply(source), self.shape))

    def mask(self, source: np.ndarray) -> np.ndarray:
        mask = self.orientation.apply(source)
        if mask.shape != self.shape:
            mask = nearest(mask, self.shape) if self.resized else _majority(mask, self.shape)
        return np.ascontiguousarray(mask)


def resample(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Antialiased where it shrinks and linear where it grows, so one axis at a time."""
    for axis, new in enumerate(shape):
        if (old := array.shape[axis]) == new:
            continue
        array = array if array.dtype.name in RESIZABLE else array.astype(np.float32)
        method = cv2.INTER_AREA if old > new else cv2.INTER_LINEAR
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        if math.prod(after) <= MOST_CHANNELS:
            rows = np.ascontiguousarray(array).reshape(math.prod(before), old, -1)
            array = cv2.resize(rows, (new, len(rows)), interpolation=method)
            array = array.reshape(*before, new, *after)
        else:
            columns = np.ascontiguousarray(np.moveaxis(array, axis, 0)).reshape(old, -1)
            array = cv2.resize(columns, (columns.shape[1], new), interpolation=method)
            array = np.moveaxis(array.reshape(new, *before, *after), 0, axis)
    return array


def nearest(mask: np.ndarray, shape: Sequence[int], alternate: bool = False) -> np.ndarray:
    """Where a centre falls between two pixels, take the later one, or each in turn."""
    picks = [
        ((2 * np.arange(new) + 1) * old - alternate * (np.arange(new) % 2)) // (2 * new)
        for old, new in zip(mask.shape, shape, strict=True)
    ]
    return mask[np.ix_(*picks)]


def _majority(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The label that covers most of each new pixel. Ties must neither shift nor thin a shape."""
    mask = np.ascontiguousarray(mask)
    result = nearest(mask, shape, alternate=True)
    for label in np.unique(result):
        result[resample((mask == label).view(np.uint8) * np.uint8(200), shape) > 101] = label
    return result
