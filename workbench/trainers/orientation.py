"""Catching predictions whose axes are flipped or swapped, which their shape does not show."""

from collections.abc import Iterable, Iterator
from itertools import permutations, product

import numpy as np

from workbench.data.dataset import IGNORED, Dataset
from workbench.messages import UserError
from workbench.scoring.arrays import Prediction

Turn = tuple[tuple[int, ...], tuple[int, ...]]  # an order of the axes, and those then flipped

FEWEST_CASES, MOST_CASES = 2, 5
SAMPLES = {2: 256, 3: 48}  # along each axis
LEAST_DICE, LEAST_GAIN = 0.5, 0.25  # of a turn, so that a poor model does not pass for a turned one


def refuse_turned(predictions: Iterable[Prediction], dataset: Dataset) -> Iterator[Prediction]:
    """Pass them on, and fail if the validation cases fit their masks far better once turned."""
    val = {case.name: case for case in dataset.split("val")[:MOST_CASES]}
    scores = []
    for each in predictions:
        yield each  # first, so that scoring refuses a wrong shape
        if each.split == "val" and each.case in val:
            scores.append(_dice_by_turn(val[each.case].read_classes(), each.labels))
    if len(scores := list(filter(None, scores))) < FEWEST_CASES:
        return
    turns = [turn for turn in scores[0] if all(turn in each for each in scores)]
    dice = np.array([[each[turn] for each in scores] for turn in turns])
    best = int(dice.mean(1).argmax())
    if dice[best].mean() >= LEAST_DICE and (dice[best] - dice[0]).min() >= LEAST_GAIN:
        how = "swapped" if turns[best][0] != turns[0][0] else "flipped"
        raise UserError(
            f"its predictions have {how} axes: on validation cases their Dice is "
            f"{dice[0].mean():.2f}, and {dice[best].mean():.2f} once that is undone. "
            "Save each prediction in the orientation of its image's file."
        )


def _dice_by_turn(classes: np.ndarray, labels: np.ndarray) -> dict[Turn, float]:
    """Of the foreground, for each turn that keeps the shape, starting with none at all."""
    shape, axes = classes.shape, range(classes.ndim)
    places = (np.linspace(0, side - 1, min(side, SAMPLES[len(shape)])) for side in shape)
    sample = np.ix_(*(np.rint(each).astype(int) for each in places))
    classes, drawn = classes[sample], labels[sample] != 0
    counted = classes != IGNORED
    if not (truth := counted & (classes != 0)).any():
        return {}
    dice = {}
    for order, flips in product(permutations(axes), product([False, True], repeat=len(shape))):
        if tuple(shape[axis] for axis in order) == shape:
            flipped = tuple(axis for axis in axes if flips[axis])
            turned = np.flip(drawn.transpose(order), flipped) & counted
            both, one, other = map(np.count_nonzero, (truth & turned, truth, turned))
            dice[order, flipped] = float(2 * both / (one + other))
    return dice
