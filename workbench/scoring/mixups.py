"""Hints for a score near zero that a slip would explain: swapped labels, a negative, a mirror."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.metrics.bits import Bits
from workbench.metrics.structures import StructureScores

POOR = 0.25
GOOD = 0.6
MOST_STRUCTURES = 8  # looked at in a case


class Masks(NamedTuple):
    reference: np.ndarray
    prediction: np.ndarray
    background: np.ndarray  # of the prediction


def is_poor(scores: Sequence[StructureScores]) -> bool:
    """Whether a structure is drawn, but hardly ever where the references have it."""
    tp, fp, fn = (sum(getattr(each, key) for each in scores) for key in ("tp", "fp", "fn"))
    return fp > 0 and 2 * tp < POOR * (2 * tp + fp + fn)


def explanation(masks: Mapping[str, Masks]) -> str | None:
    """`masks` has a case's poor structures by name. The largest is tried."""
    name, (truth, drawn, background) = max(
        masks.items(), key=lambda item: np.count_nonzero(item[1][0])
    )
    if not truth.any():
        return None
    slips: dict[str, Callable[[], np.ndarray]] = {
        f"if it swapped labels with {other}. Check the numbering": partial(np.asarray, theirs)
        for other, (_, theirs, _) in masks.items()
        if other != name and theirs.shape == truth.shape
    }
    slips["if it swapped places with the background. Is one mask inverted"] = lambda: background
    names = ("top to bottom", "left to right") if truth.ndim == 2 else [f"along {n}" for n in "xyz"]
    for axes in [*((axis,) for axis in range(truth.ndim)), (0, 1)][: 2 * truth.ndim - 1]:
        way = " and ".join(names[axis] for axis in axes)
        slips[f"if it were mirrored {way}. Check the orientation"] = partial(np.flip, drawn, axes)
    if truth.shape == truth.shape[::-1]:
        slips["if it were transposed. Check the order of the axes"] = drawn.transpose
    wanted = Bits.pack(truth)

    def dice(mask: np.ndarray) -> float:
        packed = Bits.pack(mask)
        return 2 * (wanted & packed).count / (wanted.count + packed.count)

    best, slip = max((dice(mended()), slip) for slip, mended in slips.items())
    if best < GOOD:
        return None
    end = "?" if slip.endswith("inverted") else "."
    return (
        f"structure {name} has a Dice of {dice(drawn):.2f}, and would have {best:.2f} {slip}{end}"
    )
