"""From a family of paired differences to verdicts."""

import numpy as np
from numpy.typing import ArrayLike

from workbench.stats.paired import LEVEL, Paired


def adjust(p: ArrayLike) -> np.ndarray:
    """Benjamini-Hochberg q values. A NaN was no test, and is not counted in the family."""
    p = np.asarray(p, dtype=np.float64)
    tested = np.argsort(p)[: np.isfinite(p).sum()]
    scaled = p[tested] * len(tested) / np.arange(1, len(tested) + 1)
    q = np.full_like(p, np.nan)
    q[tested] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def verdict(result: Paired, q: float, direction: int, margin: float | None = None) -> str:
    """`direction` is +1 where higher is better, -1 where lower is, and 0 for counts."""
    if result.needs_seeds:
        return "needs seeds"
    if q < LEVEL:
        if direction == 0:
            return "higher" if result.difference > 0 else "lower"
        return "better" if result.difference * direction > 0 else "worse"
    if margin is not None and -margin < result.low and result.high < margin:
        return "equivalent"
    return "unresolved"
