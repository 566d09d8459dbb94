"""Telling labels from grey levels: anti-aliasing, JPEG ringing and probabilities.

Labels are constant over regions. Grey levels change from each pixel to the next, or climb in
order from the background to the foreground.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

SLAB = 1 << 20  # pixels handled at a time, so that no temporary is as large as a volume
FLAT_SIDE = 5


def slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    flat = array.ravel("K")
    return (flat[start : start + SLAB] for start in range(0, flat.size, SLAB))


def present_values(values: np.ndarray) -> tuple[int, ...]:
    """The values but 0, in order. Only the first pixel of each run needs a look."""
    found = set()
    for slab in slabs(values):
        if slab.dtype == np.uint8 and (highest := int(slab.max())) < 2:  # as in a binary mask
            found.add(highest)
            continue
        heads = slab[1:][slab[1:] != slab[:-1]]
        narrow = slab.dtype in (np.uint8, np.uint16)
        distinct = np.flatnonzero(np.bincount(heads)) if narrow else np.unique(heads)
        found |= {int(slab[0]), *map(int, distinct)}
    return tuple(sorted(found - {0}))


def full_scale(highest: float) -> int:
    """The value that stands for certain foreground."""
    return 255 if highest <= 255 else 65535


@dataclass(frozen=True)
class Texture:
    """Shares of the runs of in-between values, along rows and columns."""

    thin: float  # one pixel long, and beside another value that is not background
    sloping: float  # between a lower and a higher neighbour
    ramp: float  # both

    @classmethod
    def of(cls, values: np.ndarray, highest: int) -> "Texture":
        plane = _plane(values)
        parts = (np.array_split(each, each.size // (SLAB // 8) + 1) for each in (plane, plane.T))
        runs, *kinds = np.sum([_count_runs(part, highest) for part in chain(*parts)], axis=0)
        return cls(*(kind / max(runs, 1) for kind in kinds))


def _plane(values: np.ndarray) -> np.ndarray:
    """A picture as it is, or a volume's busiest slices, one below the other."""
    values = np.atleast_2d(values.squeeze())
    if values.ndim == 2:
        return values
    values = values.T if values.flags.f_contiguous else values
    busiest = np.argsort([-np.count_nonzero(page[1:] != page[:-1]) for page in values])
    return np.concatenate(list(values[busiest[: max(SLAB // values[0].size, 1)]]))


def _count_runs(lines: np.ndarray, highest: int) -> list[int]:
    """The runs of in-between values: all of them, and then those of each kind in `Texture`."""
    flat = np.pad(lines, ((0, 0), (1, 1))).ravel()
    starts = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    runs = np.insert(flat[starts], 0, 0)
    before, value, after = runs[:-2], runs[1:-1], runs[2:]
    between = (value != 0) & (value != highest)
    thin = between & (np.diff(starts) == 1) & ((before != 0) | (after != 0))
    sloping = between & ((before < value) == (value < after))
    return [int(np.count_nonzero(kind)) for kind in (between, thin, sloping, thin & sloping)]


def looks_antialiased(values: np.ndarray, present: Sequence[int], expected: bool = False) -> bool:
    """Whether whole numbers are grey levels. With `expected`, less evidence is enough."""
    if len(present) < 3 or present[0] < 0 or present[-1] > 65535:
        return False
    scale = full_scale(present[-1])
    bright = present[-2] > scale / 2  # one high value alone is an "ignore" label
    if not (bright or len(present) >= (8 if expected else 24)):
        return False
    texture = Texture.of(values, present[-1])
    if texture.ramp > 0.5 or (texture.thin > 0.4 and (bright or expected)):
        return True
    if not bright or len(present) <= 16 or texture.sloping <= 0.6:
        return False
    # Enlarged soft edges are constant over regions too, but still only join the two extremes.
    plane = _plane(values)
    return expected or bool(np.mean((plane < scale / 8) | (plane > scale * 7 / 8)) > 0.6)


def has_middle_region(values: np.ndarray, scale: float) -> bool:
    """Whether a flat region lies in mid-range: a third class, which a cut would lose."""
    import cv2

    plane = np.ascontiguousarray(_plane(values), np.float32)
    window = np.ones((FLAT_SIDE, FLAT_SIDE), np.uint8)
    flat = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, window) == 0
    lit = plane > scale / 8
    _, sizes = np.unique(plane[flat & lit & (plane < scale * 7 / 8)], return_counts=True)
    return bool(sizes.max(initial=0) > max(0.005 * np.count_nonzero(lit), FLAT_SIDE**2))
