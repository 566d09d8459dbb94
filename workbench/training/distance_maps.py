"""Signed distance maps, for the boundary loss. No torch."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from scipy import ndimage


def signed_distances(
    labels: np.ndarray, classes: int, spacing: Sequence[float] | None = None
) -> np.ndarray:
    """Per class, on the last axis: the distance to it, and from within minus the distance out."""

    def distance_to(mask: np.ndarray) -> np.ndarray:
        if mask.ndim == 2 and len(set(spacing or [1])) == 1:  # ten times as fast as SciPy
            pixels = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 0)
            return pixels * (spacing[0] if spacing else 1)
        return ndimage.distance_transform_edt(~mask, spacing)

    maps = np.zeros((*labels.shape, classes), np.float32)
    known = labels < classes  # the edge of what is ignored is no edge of a class
    for index in range(classes):
        inside = labels == index
        if classes == 2 and index == 1:
            maps[..., 1] = -maps[..., 0]
        elif inside.any() and (outside := known & ~inside).any():
            maps[..., index] = distance_to(inside) - distance_to(outside)
    return maps


def within_tiles(
    labels: np.ndarray, classes: int, spacing: Sequence[float] | None, tile: Sequence[int]
) -> np.ndarray:
    """The maps of abutting tiles, each by itself. The last ones are padded with background."""
    overhang = [(0, -side % size) for side, size in zip(labels.shape, tile, strict=True)]
    labels = np.pad(labels, overhang)
    maps = np.empty((*labels.shape, classes), np.float32)
    starts = (range(0, side, size) for side, size in zip(labels.shape, tile, strict=True))
    for corner in product(*starts):
        box = tuple(slice(start, start + size) for start, size in zip(corner, tile, strict=True))
        maps[box] = signed_distances(labels[box], classes, spacing)
    return maps
