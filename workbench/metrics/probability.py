"""Metrics of the probabilities themselves, before any cut."""

import numpy as np

from workbench.metrics.formula import HIGHER, LOWER, Parameter, formula
from workbench.metrics.pair import Pair

ROUNDING = 1e-3  # how far a sum of float16, or a header's scaling, may take a probability
BINS = Parameter("a whole number from 1 to 1000", allows=lambda n: n in range(1, 1001))


@formula(HIGHER, missed="by formula", needs_probabilities=True)
def roc_auc(pair: Pair) -> float:
    """Chance that a voxel of the structure is ranked above one of the background"""
    inside, outside = pair.ranked
    below, tied_or_below = (outside.searchsorted(inside, side) for side in ("left", "right"))
    return float(below.sum(dtype=float) + tied_or_below.sum(dtype=float)) / (
        2 * inside.size * outside.size
    )


@formula(HIGHER, missed="by formula", needs_probabilities=True)
def average_precision(pair: Pair) -> float:
    """Mean precision at the probability of each voxel of the structure"""
    inside, outside = pair.ranked
    tp, fp = (side.size - side.searchsorted(inside) for side in (inside, outside))
    return (tp / (tp + fp)).mean()


@formula(LOWER, missed="by formula", counts_empty=True, needs_probabilities=True, bins=BINS)
def calibration_error(pair: Pair, *, bins: float = 10.0) -> float:
    """Mean gap between probability and frequency, over bins of equal width"""
    inside, outside = pair.ranked
    ends = [side[end] for side in (inside, outside) if side.size for end in (0, -1)]
    if not -ROUNDING <= min(ends) <= max(ends) <= 1 + ROUNDING:
        return np.nan  # logits
    edges = np.linspace(0, 1, int(bins) + 1)[1:-1].astype(inside.dtype)
    hits, others = (np.split(side, side.searchsorted(edges, "right")) for side in (inside, outside))
    gaps = (
        hit.sum(dtype=float) + other.sum(dtype=float) - hit.size
        for hit, other in zip(hits, others, strict=True)
    )
    return sum(map(abs, gaps)) / pair.voxels
