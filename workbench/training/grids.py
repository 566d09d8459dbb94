"""From the source grid to what the network sees, and back."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from workbench.training.settings import GridSettings


def image_for_model(image: np.ndarray, grid: GridSettings) -> np.ndarray:
    if grid.kind == "tiled":
        return image
    for axis in 0, 1:  # one at a time, since one side may shrink while the other grows
        shape = [*image.shape]
        method = cv2.INTER_AREA if shape[axis] > grid.size else cv2.INTER_LINEAR
        shape[axis] = grid.size
        image = cv2.resize(image, (shape[1], shape[0]), interpolation=method).reshape(shape)
    return image


def mask_for_model(mask: np.ndarray, grid: GridSettings) -> np.ndarray:
    if grid.kind == "tiled":
        return mask
    rows, columns = ((2 * np.arange(grid.size) + 1) * n // (2 * grid.size) for n in mask.shape)
    return mask[np.ix_(rows, columns)]


def tile_starts(length: int, size: int, stride: int) -> range:
    """Where tiles start along an axis. The last may overhang, into padding."""
    return range(0, max(length - size, 0) + stride, stride)


def training_tiles(array: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Cut an image or mask into tiles that abut, padded with its darkest value or background."""
    overhang = [(0, -length % size) for length in array.shape[:2]]
    # Not black: once a faint image is standardised, that lies hundreds of deviations away.
    fill = array.min() if array.ndim == 3 else 0
    array = np.pad(array, overhang + [(0, 0)] * (array.ndim - 2), constant_values=fill)
    for top, left in product(*(tile_starts(length, size, size) for length in array.shape[:2])):
        yield array[top : top + size, left : left + size]


def through_tiles(
    function: Callable[[Tensor], Tensor], image: Tensor, grid: GridSettings, batch: int
) -> Tensor:
    """Apply a function to a (y, x, channel) image tile by tile, and blend the results.

    The function takes (tile, y, x, channel) and gives (tile, class, y, x).
    """
    size, (height, width, _) = grid.size, image.shape
    tops, lefts = (tile_starts(length, size, grid.stride) for length in (height, width))
    if (covered := (tops[-1] + size, lefts[-1] + size)) != (height, width):
        padded = image.min().repeat(*covered, image.shape[2])  # as in `training_tiles`
        padded[:height, :width] = image
        image = padded
    down, across = (_shares(starts, grid, image.device) for starts in (tops, lefts))
    corners = list(product(tops, lefts))
    whole = None
    for first in range(0, len(corners), batch):
        some = corners[first : first + batch]
        results = function(torch.stack([image[y : y + size, x : x + size] for y, x in some]))
        if whole is None:
            whole = results.new_zeros(results.shape[1], *image.shape[:2])
        for (y, x), result in zip(some, results, strict=True):
            if grid.stride < size:
                result = result * down[y][:, None] * across[x]
            whole[:, y : y + size, x : x + size] += result
    assert whole is not None
    return whole[:, :height, :width]


def _shares(starts: range, grid: GridSettings, device: torch.device) -> dict[int, Tensor]:
    """Each tile's weight along one axis, by its start. The weights at a pixel sum to 1."""
    from_centre = (np.arange(grid.size) + 0.5) / grid.size - 0.5
    weight = np.exp(-32 * from_centre**2) if grid.blend == "gaussian" else np.ones(grid.size)
    total = np.zeros(starts[-1] + grid.size)
    for start in starts:
        total[start : start + grid.size] += weight
    shares = np.stack([weight / total[start : start + grid.size] for start in starts])
    on_device = torch.from_numpy(shares).float().to(device, non_blocking=True)
    return dict(zip(starts, on_device, strict=True))


def to_source(probabilities: Tensor, shape: tuple[int, ...]) -> Tensor:
    if probabilities.shape[1:] == shape:
        return probabilities
    return nn.functional.interpolate(probabilities[None], shape, mode="bilinear")[0]


def likeliest(probabilities: Tensor) -> Tensor:
    """argmax over the first axis, which torch itself does ten times slower on a CPU."""
    best = probabilities[0]
    classes = torch.zeros_like(best, dtype=torch.uint8)
    for index, plane in enumerate(probabilities[1:], 1):
        classes.masked_fill_(plane > best, index)
        best = torch.maximum(best, plane)
    return classes
