"""Exact distances from voxels to the nearest voxel of a set, with no distance map of the image.

Most voxels of a fair prediction lie close to the reference, and a look round each settles them.
The rest are split into ever smaller groups, and each group keeps only the targets that can be
nearest to one of its members. Both steps are plain NumPy: importing SciPy's KD-tree takes longer
than scoring a liver, and the tree is slow for voxels far from their targets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

UNSEEN = 254  # steps along a column; one more still fits a byte
LOOKS = 500  # columns looked at round a voxel; the group search costs about as much
FREE_LOOKS = 60  # after these, looking goes on only while it pays
BATCH_LOOKS = 12  # between two removals of the settled voxels
PAIRS = 1 << 16  # a group this small is compared with each of its targets
CHUNK = 1 << 20  # voxels searched at once, which bounds the memory


@dataclass(frozen=True, eq=False)
class Targets:
    """A set of voxels to measure to. Points are indices, one row an axis."""

    points: np.ndarray
    spacing: tuple[float, ...]
    around: np.ndarray  # points whose bounding box holds every query

    def distances(self, queries: np.ndarray) -> np.ndarray:
        squared = np.full(queries.shape[1], np.inf)
        for start in range(0, squared.size, CHUNK):
            chunk, found = queries[:, start : start + CHUNK], squared[start : start + CHUNK]
            if len(self.spacing) > 1 and found.size * self.points.shape[1] > PAIRS:
                self._columns.settle(chunk, found)
            far = np.flatnonzero(np.isinf(found))
            if far.size:
                found[far] = _search_groups(chunk.take(far, axis=1), self.points, self.spacing)
        return np.sqrt(squared, out=squared)

    @cached_property
    def _columns(self) -> "Columns":
        return Columns(self.points, self.spacing, self.around)


@dataclass(frozen=True)
class Ring:
    """The columns at one distance from a voxel's own."""

    squared: float
    offsets: np.ndarray


@lru_cache(maxsize=16)
def _rings(spacing: tuple[float, ...], axis: int) -> tuple[Ring, ...]:
    """The nearest columns along `axis`, nearest first. No ring up to the last lacks a column."""
    across = np.delete(spacing, axis)
    reach = 64 if len(across) == 1 else 24
    offsets = np.indices([2 * reach + 1] * len(across)).reshape(len(across), -1).T - reach
    squared = np.square(offsets * across).sum(axis=1)
    limit = min(reach * across.min(), (UNSEEN - 1) * spacing[axis]) ** 2
    radii = np.sort(squared[squared <= limit])[:LOOKS]
    offsets = np.insert(offsets, axis, 0, axis=1)
    return tuple(Ring(radius, offsets[squared == radius]) for radius in sorted(set(radii.tolist())))


class Columns:
    """For each voxel near the targets, the steps along one axis to the nearest of them."""

    def __init__(self, points: np.ndarray, spacing: tuple[float, ...], around: np.ndarray) -> None:
        axis = int(np.argmin(spacing[:-1]))  # a scan along the last axis would not be vectorised
        self.rings = _rings(spacing, axis)
        self.squares = np.square(np.arange(UNSEEN + 1) * spacing[axis])
        reach = (np.sqrt(self.rings[-1].squared) / spacing + 1e-9).astype(int)
        # A target beyond every query's reach, such as a false island, would only stretch the box.
        low, high = around.min(axis=1) - reach, around.max(axis=1) + reach
        near = ((points >= low[:, None]) & (points <= high[:, None])).all(axis=0)
        points = points.compress(near, axis=1) if near.any() else points[:, :1]
        self.low, self.high = points.min(axis=1) - reach, points.max(axis=1) + reach
        # Looks from the box's rim land in this margin, of their own row or of the one before.
        self.margin = np.where(np.arange(len(spacing)) == axis, 0, reach)
        shape = self.high - self.low + 1 + self.margin
        self.strides = np.cumprod([1, *shape[:0:-1]])[::-1]
        self.slack = int(self.margin @ self.strides)
        self.steps = np.full(shape.prod() + 2 * self.slack, UNSEEN, np.uint8)
        box = self.steps[self.slack :][: shape.prod()]
        box[self._flat(points)] = 0
        planes = box.reshape(shape).swapaxes(0, axis)
        for sweep in (planes, planes[::-1]):
            for before, plane in pairwise(sweep):
                np.minimum(plane, before + 1, out=plane)

    def settle(self, queries: np.ndarray, squared: np.ndarray) -> None:
        """Write the squared distance of the queries that lie close to a target."""
        inside = (queries >= self.low[:, None]) & (queries <= self.high[:, None])
        waiting = np.flatnonzero(inside.all(axis=0))
        places = self._flat(queries)[waiting]
        best = np.full(waiting.size, np.inf)
        looked = 0
        for batch, looks in self._batches():
            for ring in batch:
                np.minimum(best, self._look(ring, places), out=best)
            settled = best <= batch[-1].squared
            done, rest = np.flatnonzero(settled), np.flatnonzero(~settled)
            squared[waiting[done]] = best[done]
            looked += looks
            pays = looked < FREE_LOOKS or rest.size * looks < done.size * 2 * LOOKS
            if not (rest.size and pays):
                return
            waiting, places, best = waiting[rest], places[rest], best[rest]

    def _flat(self, points: np.ndarray) -> np.ndarray:
        flat = np.full(points.shape[1], -self.low @ self.strides)
        for row, stride in zip(points, self.strides, strict=True):
            flat += row * stride
        return flat

    def _batches(self) -> Iterator[tuple[list[Ring], int]]:
        batch, looks, looked = [], 0, 0
        for ring in self.rings:
            batch.append(ring)
            looks += len(ring.offsets)
            if looks >= min(looked, BATCH_LOOKS) + looked // 4 or ring is self.rings[-1]:
                yield batch, looks
                batch, looks, looked = [], 0, looked + looks

    def _look(self, ring: Ring, places: np.ndarray) -> np.ndarray:
        first, *others = (ring.offsets @ self.strides + self.slack).tolist()
        steps = self.steps[first:].take(places)
        for shift in others:
            np.minimum(steps, self.steps[shift:].take(places), out=steps)
        return (self.squares + ring.squared).take(steps)


def _search_groups(
    queries: np.ndarray, targets: np.ndarray, spacing: tuple[float, ...]
) -> np.ndarray:
    """Squared distances, by halving the queries and filtering the targets."""
    scale = np.array(spacing)[:, None]
    squared = np.empty(queries.shape[1])
    groups = [(np.arange(squared.size), queries * scale, targets * scale)]
    while groups:
        members, places, candidates = groups.pop()
        low, high = places.min(axis=1, keepdims=True), places.max(axis=1, keepdims=True)
        centre, half = (low + high) / 2, (high - low) / 2
        candidates = _possibly_nearest(candidates, centre, half)
        if members.size * candidates.shape[1] <= PAIRS or not half.any():
            squared[members] = _compare_all(places, candidates, centre)
            continue
        axis = half.argmax()
        lower = places[axis] <= centre[axis]
        for side in (np.flatnonzero(lower), np.flatnonzero(~lower)):
            groups.append((members[side], places.take(side, axis=1), candidates))
    return squared


def _possibly_nearest(candidates: np.ndarray, centre: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Drop the candidates that, throughout a box, lose to the one nearest its centre."""
    offsets = candidates - centre
    squared = np.einsum("ij,ij->j", offsets, offsets)
    nearest = squared.argmin()
    offsets -= offsets[:, nearest, None].copy()
    # The gap between two squared distances is linear in the place, so is least at a corner.
    squared -= (2 * half[:, 0]) @ np.abs(offsets, out=offsets)
    return candidates.compress(squared <= squared[nearest], axis=1)


def _compare_all(places: np.ndarray, candidates: np.ndarray, centre: np.ndarray) -> np.ndarray:
    offsets = candidates - centre
    terms = np.concatenate([offsets, np.einsum("ij,ij->j", offsets, offsets)[None]])
    weights = np.ones((len(terms), places.shape[1]))
    weights[:-1] = 2 * (centre - places)
    gaps = places - candidates.take((weights.T @ terms).argmin(axis=1), axis=1)
    return np.einsum("ij,ij->j", gaps, gaps)
