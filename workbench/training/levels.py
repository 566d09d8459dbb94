"""The kernels and strides of a U-Net's levels, from the shape of its voxels. No torch."""

from collections.abc import Sequence
from typing import NamedTuple

SHORTEST = 4  # pixels that halving must leave along an axis, unless it is the longest


class Level(NamedTuple):
    stride: tuple[int, ...]  # from the level above
    kernel: tuple[int, ...]


def plan_levels(blocks: int, patch: Sequence[int], spacing: Sequence[float]) -> list[Level]:
    """Thick slices get in-plane kernels, and keep their number, until the other axes catch up."""
    if len(patch) == 2:
        return [Level((1, 1), (3, 3)), *[Level((2, 2), (3, 3))] * blocks]
    sides, steps = list(patch), list(spacing)
    levels, stride = [], (1,) * len(patch)
    for _ in range(blocks + 1):
        finest = min((step for step, side in zip(steps, patch, strict=True) if side > 1), default=0)
        fine = [side > 1 and step < 2 * finest for step, side in zip(steps, patch, strict=True)]
        levels.append(Level(stride, tuple(3 if each else 1 for each in fine)))
        halved = (
            each and (side >= 2 * SHORTEST or side == max(sides))
            for each, side in zip(fine, sides, strict=True)
        )
        stride = tuple(2 if each else 1 for each in halved)
        sides = [-(-side // by) for side, by in zip(sides, stride, strict=True)]
        steps = [2 * step if each else step for step, each in zip(steps, fine, strict=True)]
    return levels
