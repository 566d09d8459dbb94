"""The morphological skeleton behind clDice."""

from itertools import count

from workbench.metrics.bits import Bits


def skeleton(mask: Bits, peels: int | None = None, square: bool = False) -> Bits:
    """What each peel leaves beyond the reach of the next. `peels=None` peels to the end.

    The array's edge neither erodes nor dilates, so erosion is dilation of the background.
    """
    background = ~mask
    if peels is None and not background.any():
        return mask  # the only core that cannot erode
    found = mask - mask
    for _ in count() if peels is None else range(peels + 1):
        background = background.dilated(square)
        core = ~background
        found |= mask - core.dilated(square=True)
        if not core.any():
            break
        mask = core
    return found
