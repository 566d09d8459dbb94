"""The contrasts of a factorial design. See docs/effects.md."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np


def effect_weights(sizes: Sequence[int]) -> dict[tuple[int, ...], np.ndarray]:
    """Each effect's weights on the arms, in the order of `itertools.product`. Main effects first.

    An effect is a level of each factor, set against level 0. A factor at 0 is averaged over.
    """

    def along(size: int, level: int) -> np.ndarray:
        return np.eye(size)[level] - np.eye(size)[0] if level else np.full(size, 1 / size)

    effects = list(product(*map(range, sizes)))[1:]
    effects.sort(key=lambda levels: (np.count_nonzero(levels), [not each for each in levels]))
    return {levels: reduce(np.kron, map(along, sizes, levels)) for levels in effects}
