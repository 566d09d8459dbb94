"""Hints for a score near zero that a mix-up would explain: swapped labels, inversion, mirroring."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from workbench.data.labels import is_among
from workbench.metrics.structures import StructureScores
from workbench.scoring.case_files import FilePair
from workbench.scoring.pairs import ScoredPair, Truth, structure_names
from workbench.scoring.whole_set import Cases

POOR = 0.25
GOOD = 0.6
MOST_PARTNERS = 8
MOST_POINTS = 50_000  # of a structure; enough for two decimals

Read = Callable[[FilePair, ScoredPair], tuple[Truth, np.ndarray]]


class Found(NamedTuple):
    name: str
    files: FilePair
    pair: ScoredPair
    scores: StructureScores

    def marks(self, values: np.ndarray) -> np.ndarray:
        return is_among(values, self.scores.label)


def mixup_hints(cases: Cases, read: Read) -> list[str]:
    """Look again at the worst case of the structures that are predicted, but in the wrong place."""
    by_name = defaultdict(list)
    for files, pair in cases:
        names = structure_names(pair.labels, pair.structures)
        for each in pair.structures:
            by_name[names[each.label]].append(Found(names[each.label], files, pair, each))
    poor = [each for found in by_name.values() if _is_poor(found) for each in found]
    if not (wrong := [each for each in poor if each.scores.fn]):
        return []
    worst = max(wrong, key=lambda each: min(each.scores.fn, each.scores.fp))
    partners = [each for each in poor if each.files.case == worst.files.case and each is not worst]
    partners.sort(key=lambda each: abs(each.scores.fp - worst.scores.fn))
    best, mixup = max(_mixups(worst, partners[:MOST_PARTNERS], read))
    if best < GOOD:
        return []
    tp, fp, fn = worst.scores.tp, worst.scores.fp, worst.scores.fn
    return [
        f"A mix-up? In {worst.files.case}, structure {worst.name} has a Dice of "
        f"{2 * tp / (2 * tp + fp + fn):.2f}, and would have {best:.2f} if it {mixup}"
    ]


def _is_poor(found: Sequence[Found]) -> bool:
    tp, fp, fn = (sum(getattr(each.scores, key) for each in found) for key in ("tp", "fp", "fn"))
    return fp > 0 and 2 * tp < POOR * (2 * tp + fp + fn)


def _mixups(worst: Found, partners: Sequence[Found], read: Read) -> Iterator[tuple[float, str]]:
    """The Dice that each mix-up would give, from what is predicted at the reference's pixels."""
    truth, predicted = read(worst.files, worst.pair)
    marked = worst.marks(truth.values)
    if truth.ignored is not None:
        marked, predicted = marked & ~truth.ignored, predicted * ~truth.ignored
    order: Literal["C", "F"] = "F" if marked.flags.f_contiguous else "C"
    places = np.flatnonzero(marked.ravel(order))
    step = len(places) // MOST_POINTS + 1
    points = np.unravel_index(places[::step], marked.shape, order)

    def dice(hits: np.ndarray, size: int) -> float:
        return min(2 * hits.mean() * len(places) / (len(places) + size), 1)

    for other in partners:
        theirs = predicted if other.files is worst.files else read(other.files, other.pair)[1]
        if theirs.shape == predicted.shape:
            found = dice(other.marks(theirs[points]), other.scores.tp + other.scores.fp)
            yield found, f"swapped labels with {other.name}. Check the numbering."
    found = dice(
        predicted[points] == 0, worst.pair.extent.voxels - int(np.count_nonzero(predicted))
    )
    yield found, "swapped places with the background. Is one mask inverted?"
    size = worst.scores.tp + worst.scores.fp
    ways = (
        ("top to bottom", "left to right") if predicted.ndim == 2 else [f"along {n}" for n in "xyz"]
    )
    for axes in [*((axis,) for axis in range(predicted.ndim)), (0, 1)][: 2 * predicted.ndim - 1]:
        way = " and ".join(ways[axis] for axis in axes)
        found = dice(worst.marks(np.flip(predicted, axes)[points]), size)
        yield found, f"were mirrored {way}. Check the orientation."
    if predicted.shape == predicted.T.shape:
        yield (
            dice(worst.marks(predicted.T[points]), size),
            "were transposed. Check the axes' order.",
        )
