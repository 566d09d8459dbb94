"""Which patches make up a step's batch: a pure function of the seed and the step. No torch."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from workbench.files import value_digest
from workbench.training.prepared import PreparedCase
from workbench.training.settings import TrainSettings


class Stream(IntEnum):
    """Each draw has its own, so that arms share every draw that they have in common."""

    PLACE, TURNS, ROTATION, SCALE, GAMMA, NOISE, BLUR = range(1, 8)

    def at(self, seed: int, step: int) -> np.random.Generator:
        return np.random.default_rng([seed, step, self])


def run_seed(seed: int, fold: str | None) -> int:
    """Folds at one seed are separate trainings, so each gets a seed of its own."""
    return seed if fold is None else int(value_digest([seed, fold])[:8], 16)


class Patch(NamedTuple):
    case: PreparedCase
    corner: np.ndarray


class Drawn(NamedTuple):
    patches: list[Patch]
    flips: np.ndarray  # (patch, axis)
    jitter: np.ndarray  # (patch, contrast and brightness, channel), from -1 to 1


class Sampler:
    """Passes over all the tiles, or over all the cases with a random patch from each."""

    def __init__(
        self,
        cases: Sequence[PreparedCase],
        patch: Sequence[int],
        channels: int,
        train: TrainSettings,
        seed: int,
    ) -> None:
        self.cases, self.patch, self.channels = cases, np.array(patch), channels
        self.train, self.seed = train, seed
        self.first_tiles = np.cumsum([0, *(math.prod(c.grid.tile_counts(patch)) for c in cases)])
        self.count = int(self.first_tiles[-1]) if train.sampling == "tiles" else len(cases)
        self.steps_a_pass = math.ceil(self.count / train.batch_size)
        self._draw_pass(0)

    def _draw_pass(self, number: int) -> None:
        rng = np.random.default_rng([self.seed, number])
        shape = self.steps_a_pass, self.train.batch_size
        self.number = number
        # The last batch is filled from the first, so that every step has one shape.
        self.order = np.resize(rng.permutation(self.count), shape)
        self.flips = rng.random((*shape, len(self.patch))) < 0.5
        self.jitter = rng.uniform(-1, 1, (*shape, 2, self.channels))

    def at(self, step: int) -> Drawn:
        number, row = divmod(step, self.steps_a_pass)
        if number != self.number:
            self._draw_pass(number)
        chosen = self.order[row]
        if self.train.sampling == "tiles":
            patches = list(map(self._tile, chosen))
        else:
            chances = Stream.PLACE.at(self.seed, step).random((len(chosen), 2 + len(self.patch)))
            patches = list(map(self._random_patch, chosen, chances))
        return Drawn(patches, self.flips[row], self.jitter[row])

    def _tile(self, number: int) -> Patch:
        index = int(np.searchsorted(self.first_tiles, number, "right")) - 1
        case = self.cases[index]
        counts = case.grid.tile_counts(self.patch.tolist())
        return Patch(case, self.patch * np.unravel_index(number - self.first_tiles[index], counts))

    def _random_patch(self, index: int, chances: np.ndarray) -> Patch:
        case, place = self.cases[index], chances[2:]
        slack = case.grid.shape - self.patch  # below 0 where the patch is the larger
        low, high = np.minimum(slack, 0), np.maximum(slack, 0)
        if chances[0] < self.train.foreground and len(points := case.foreground()):
            point = np.unravel_index(points[int(chances[1] * len(points))], case.grid.shape)
            corner = point - np.floor((0.25 + place / 2) * self.patch)  # it lies in the middle half
        else:  # a little past the edges, which would otherwise seldom be seen
            reach = np.minimum(high, self.patch) / 4
            corner = low - reach + place * (high - low + 1 + 2 * reach)
        return Patch(case, np.clip(np.floor(corner).astype(int), low, high))


def cut_out(array: np.ndarray, corner: Sequence[int], into: np.ndarray, fill: ArrayLike) -> None:
    """Copy a box that may overhang the array. Axes past the corner's are taken whole."""
    source, target = [], []
    for start, size, side in zip(corner, into.shape, array.shape, strict=False):
        source.append(slice(max(start, 0), min(start + size, side)))
        target.append(slice(source[-1].start - start, source[-1].stop - start))
    part = array[tuple(source)]
    if part.shape != into.shape:
        into[...] = fill
    into[tuple(target)] = part
