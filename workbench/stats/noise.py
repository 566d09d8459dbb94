"""The standard error of a contrast of arms, and its degrees of freedom. See docs/statistics.md.

Arrays may have further axes in front, so that a simulation makes many trials in one call.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# How much of the spread that the folds' runs explain is taken off that between seeds. All of it
# would hide a seed's own luck whenever few seeds agree, and give 8.6% false verdicts.
EXPLAINED = 0.25


@dataclass(frozen=True, eq=False)
class Scores:
    """One arm's scores, and how its runs were laid out."""

    values: np.ndarray  # seeds x folds x units, with one fold unless each fold scored every unit
    deterministic: bool = False
    # Equal between arms that drew the same random numbers, seed by seed. An arm that has it gave
    # each of a seed's folds a stream of its own.
    streams: Hashable = None
    folds: tuple[str, ...] = ()  # the names along the second axis
    held_out: np.ndarray | None = None  # seeds x units: the fold that scored each, if several did

    @classmethod
    def of(cls, matrix: np.ndarray, streams: Hashable = None) -> "Scores":
        """From seeds by units, or from a deterministic arm's units."""
        return cls(np.atleast_2d(matrix)[..., None, :], matrix.ndim == 1, streams)

    @property
    def seeds(self) -> int:
        return self.values.shape[-3]

    @property
    def by_seed(self) -> np.ndarray:
        return self.values.mean(axis=-2)

    @property
    def by_unit(self) -> np.ndarray:
        return self.values.mean(axis=(-3, -2))

    @property
    def has_folds(self) -> bool:
        return bool(self.folds) or self.held_out is not None

    @property
    def is_one_run(self) -> bool:
        """Its noise is unknown."""
        return self.seeds == 1 and not (self.deterministic or self.has_folds)


Contrast = Sequence[tuple[float, Scores]]  # a weight for each arm; the weights sum to 0


class Term(NamedTuple):
    """A part of the variance of a mean, and the degrees of freedom of its estimate."""

    variance: np.ndarray
    freedom: np.ndarray | float


class Runs(NamedTuple):
    """How the mean varies between the runs of one arm, or of arms subtracted run by run."""

    variance: np.ndarray
    freedom: float
    residual: np.ndarray | float  # how much of that the runs' scatter on single units explains
    unrelated: bool = False  # one arm's seeds, in a contrast without folds
    excess: bool = False  # of seeds over what their folds' runs explain


class Noise(NamedTuple):
    """The two sources of a contrast's noise. The residuals show in both."""

    runs: Sequence[Runs]
    units: Term

    @property
    def total(self) -> Term:
        """Each variance component counts once, and is cut at zero."""
        rest = np.maximum(self.units.variance - sum(each.residual for each in self.runs), 0)
        for each in self.runs:
            if not each.unrelated:
                rest = rest + np.maximum(each.residual - each.variance, 0)
        return combined([*self.runs, Term(rest, self.units.freedom)])

    @property
    def has_unrelated_seeds(self) -> bool:
        return any(each.unrelated for each in self.runs)


def of_mean(values: np.ndarray) -> np.ndarray:
    """The variance of the mean along the last axis."""
    return values.var(axis=-1, ddof=1) / values.shape[-1]


def run_noise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of runs by units: the variance of the mean between runs, and the residuals' part in it."""
    deviations = table - table.mean(axis=-2, keepdims=True)
    residual = of_mean(deviations).mean(axis=-1) / (table.shape[-2] - 1)
    return of_mean(table.mean(axis=-1)), residual


def between_folds(values: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The variance of the mean over units, from leaving out one fold at a time."""
    kept = folds[:, None] != np.unique(folds)
    moves = values @ (kept / kept.sum(axis=0) - 1 / len(folds))
    return np.square(moves).mean(axis=-1) * (kept.shape[1] - 1)


def fold_freedom(folds: np.ndarray) -> float:
    """One less than the number of equal folds that these are worth."""
    shares = np.unique(folds, return_counts=True)[1] / len(folds)
    return max(1 / np.square(shares).sum() - 1, 1.0)


def combined(terms: Sequence[Term | Runs]) -> Term:
    """The sum, with Satterthwaite's degrees of freedom."""
    variance = np.sum([term.variance for term in terms], axis=0)
    with np.errstate(invalid="ignore"):
        freedom = variance**2 / sum(term.variance**2 / term.freedom for term in terms)
    return Term(variance, np.where(variance > 0, freedom, np.inf))


def pairing(scores: Scores) -> Hashable:
    """Arms that are equal in this are subtracted run by run."""
    return scores.folds or (scores if scores.streams is None else (scores.streams, scores.seeds))


def noise_of(contrast: Contrast) -> Noise:
    runs, tables = [], defaultdict(list)
    for weight, scores in contrast:
        if scores.deterministic:
            continue
        if scores.has_folds and scores.seeds > 1 and scores.streams is None:
            runs.append(Runs(weight**2 * _across_folds(scores), scores.seeds - 1, 0.0, excess=True))
        if scores.held_out is None:
            table = scores.values.mean(axis=-3) if scores.folds else scores.by_seed
            tables[pairing(scores)].append(weight * table)
    with_folds = any(scores.has_folds for _, scores in contrast)
    for parts in tables.values():
        between, residual = run_noise(np.sum(parts, axis=0))
        unrelated = len(parts) == 1 and not with_folds
        runs.append(Runs(between, parts[0].shape[-2] - 1, residual, unrelated))
    return Noise(runs, _unit_term(contrast))


def _unit_term(contrast: Contrast) -> Term:
    """Under cross-validation it holds the runs' noise too, since a run moves all of its fold."""
    by_unit = np.sum([weight * scores.by_unit for weight, scores in contrast], axis=0)
    within = of_mean(by_unit)
    held = [row for _, scores in contrast if scores.held_out is not None for row in scores.held_out]
    if not held:
        return Term(within, by_unit.shape[-1] - 1)
    partitions = np.unique(held, axis=0)
    excess = sum(np.maximum(between_folds(by_unit, folds) - within, 0) for folds in partitions)
    return Term(within + excess, min(map(fold_freedom, partitions)))


def _across_folds(scores: Scores) -> np.ndarray:
    """What a seed does to all its folds at once, as where they start from the same weights."""
    if scores.held_out is None:
        between, explained = run_noise(scores.values.mean(axis=-1))
    else:
        table = scores.by_seed
        deviations = table - table.mean(axis=-2, keepdims=True)
        between = of_mean(table.mean(axis=-1))
        explained = between_folds(deviations, scores.held_out[0]).mean(axis=-1) / (scores.seeds - 1)
    return np.maximum(between - EXPLAINED * explained, 0)
