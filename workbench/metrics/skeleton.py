"""The morphological skeleton behind clDice."""

from itertools import count, pairwise

import numpy as np

from workbench.metrics.bits import Bits

PEELS_A_LOOK = 32  # between two looks at how thick the rest is
THICK = 150  # a map of depths costs about twice as many peels


def skeleton(mask: Bits, peels: int | None = None, square: bool = False) -> Bits:
    """What each peel leaves beyond the reach of the next. `peels=None` peels to the end.

    The array's edge neither erodes nor dilates, so erosion is dilation of the background.
    """
    background = ~mask
    if peels is None and not background.any():
        return mask  # the only core that cannot erode
    found = mask - mask
    for peel in count(1) if peels is None else range(1, peels + 2):
        background = background.dilated(square)
        core = ~background
        found |= mask - core.dilated(square=True)
        if not core.any():
            break
        looks = peels is None and peel % PEELS_A_LOOK == 0
        if looks and core.count > THICK * (mask.count - core.count):
            return found | Bits.pack(ridges(core.unpack(), square))
        mask = core
    return found


def ridges(mask: np.ndarray, square: bool) -> np.ndarray:
    """The same skeleton, at a cost that thickness does not raise: where no neighbour is deeper."""
    far = sum(mask.shape)
    depths = np.multiply(mask, far, dtype=np.min_scalar_type(far + 1))
    for _ in range(mask.ndim):
        depths = np.ascontiguousarray(np.moveaxis(depths, 0, -1))
        planes = depths[..., None] if mask.ndim == 1 else depths
        for sweep in (planes, planes[::-1]):
            for before, plane in pairwise(sweep):
                np.minimum(
                    plane, (_around(before, np.minimum) if square else before) + 1, out=plane
                )
    return (depths == _around(depths, np.maximum)) & mask


def _around(values: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    """The least or greatest value in the square round each voxel."""
    for axis in range(values.ndim):
        source, values = values.swapaxes(0, axis), values.copy()
        target = values.swapaxes(0, axis)
        extreme(target[1:], source[:-1], out=target[1:])
        extreme(target[:-1], source[1:], out=target[:-1])
    return values
