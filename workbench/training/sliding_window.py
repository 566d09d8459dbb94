"""Applying a network to a whole case, window by window."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.training.settings import GridSettings, per_axis


class Windows(NamedTuple):
    """Along one axis. The last may overhang, into padding."""

    side: int
    starts: Sequence[int]


def place_windows(
    shape: Sequence[int], grid: GridSettings, stride: Sequence[int], on_tiles: bool
) -> list[Windows]:
    """Windows lie where the training tiles did, or else are spread evenly within the case."""
    patch = grid.patch(len(shape))
    largest = per_axis("grid.window", grid.window, len(shape)) if grid.window else patch
    placed = []
    for length, least, most, multiple in zip(shape, patch, largest, stride, strict=True):
        step = grid.stride(most)
        starts: Sequence[int] = range(0, max(length - most, 0) + step, step)
        if not on_tiles:
            needed = (length + (len(starts) - 1) * (most - step)) / len(starts)
            most = min(most, max(least, math.ceil(needed / multiple) * multiple))
            starts = np.linspace(0, max(length - most, 0), len(starts)).round().astype(int).tolist()
        placed.append(Windows(most, starts))
    return placed


def through_windows(
    function: Callable[[Tensor], Tensor],
    image: Tensor,
    padding: Tensor,
    windows: Sequence[Windows],
    blend: str,
    pixels_at_once: int,
) -> Tensor:
    """Blend a function's results over a (*space, channel) image, into (class, *space).

    The function takes (window, *space, channel) and gives (window, class, *space).
    """
    inside = tuple(map(slice, image.shape[:-1]))
    covered = tuple(each.starts[-1] + each.side for each in windows)
    if covered != image.shape[:-1]:
        padded = padding.repeat(*covered, 1)
        padded[inside] = image
        image = padded
    shares = [_shares(each, blend, image.device) for each in windows]
    boxes = list(product(*([slice(n, n + each.side) for n in each.starts] for each in windows)))
    # In 3-D, torch has only a slow kernel for a single small window.
    size = math.prod(each.side for each in windows)
    batch = max(
        2 if len(windows) == 3 and size < 16 * pixels_at_once else 1, pixels_at_once // size
    )
    whole = None
    for first in range(0, len(boxes), batch):
        some = boxes[first : first + batch]
        results = function(torch.stack([image[box] for box in some]))
        if whole is None:
            whole = results.new_zeros(results.shape[1], *covered)
        for box, result in zip(some, results, strict=True):
            for axis, (side, weights) in enumerate(zip(box, shares, strict=True)):
                if weights:
                    result = result * weights[side.start].view(-1, *[1] * (len(box) - 1 - axis))
            whole[:, *box] += result
    assert whole is not None
    return whole[:, *inside]


def _shares(windows: Windows, blend: str, device: torch.device) -> dict[int, Tensor]:
    """Overlapping windows' weights, by their starts. The weights at a pixel sum to 1."""
    side, starts = windows
    if len(starts) * side == starts[-1] + side:
        return {}
    from_centre = (np.arange(side) + 0.5) / side - 0.5
    weight = np.exp(-32 * from_centre**2) if blend == "gaussian" else np.ones(side)
    total = np.zeros(starts[-1] + side)
    for start in starts:
        total[start : start + side] += weight
    shares = np.stack([weight / total[start : start + side] for start in starts])
    on_device = torch.from_numpy(shares).float().to(device, non_blocking=True)
    return dict(zip(starts, on_device, strict=True))
