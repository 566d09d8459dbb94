"""Choosing where to cut a run's probabilities, on its validation cases alone."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from workbench.data.labels import Labels
from workbench.messages import UserError, some

ON_VAL: Literal["val"] = "val"
DEFAULT = 0.5
CUTS = np.arange(1, 100) / 100

Threshold = float | Literal["val"] | None


def check_threshold(threshold: Threshold, labels: Labels) -> None:
    if threshold is not None and len(labels.names) > 1:
        raise UserError(
            "A threshold applies to one structure's probabilities, but the references hold several "
            f"structures ({some(labels.structures.values())}). Drop the threshold: each pixel "
            "then takes its likeliest class."
        )


def dice_by_cut(
    reference: np.ndarray, probabilities: np.ndarray, ignored: np.ndarray | None = None
) -> np.ndarray:
    """A case's Dice at each of CUTS. On an empty reference it is 1, or 0 with a false alarm."""
    marked = reference != 0
    sides = (marked, ~marked) if ignored is None else (marked & ~ignored, ~marked & ~ignored)
    cuts = CUTS.astype(probabilities.dtype)
    tp, fp = (
        ranked.size - ranked.searchsorted(cuts, "right")
        for ranked in (np.sort(probabilities[side]) for side in sides)
    )
    sizes = tp + fp + np.count_nonzero(sides[0])
    return np.where(sizes > 0, 2 * tp / np.maximum(sizes, 1), 1.0)


def best_cut(curves: Sequence[np.ndarray]) -> float:
    """The cut with the highest mean Dice and, among equals, the nearest to one half."""
    if not curves:
        raise UserError("The threshold is to be chosen on validation cases, and there are none.")
    means = np.mean(curves, axis=0)
    best = CUTS[means >= means.max() - 1e-12]
    return float(best[np.abs(best - DEFAULT).argmin()])
