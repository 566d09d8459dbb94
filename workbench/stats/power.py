"""The chance that `paired` and the verdict rule resolve a difference, and what would raise it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from scipy.special import chdtri, ndtr

from workbench.stats.noise import (
    EXPLAINED,
    Noise,
    Runs,
    Scores,
    Term,
    between_folds,
    fold_freedom,
    of_mean,
    run_noise,
)
from workbench.stats.significance import LEVEL, threshold

FEWEST_SEEDS = 3  # with two, only a very large difference gets a verdict
MOST_SEEDS, MOST_SEEDS_OF_FOLDS = 50, 10  # beyond these nobody would follow the advice
MOST_CASES = 10_000_000
# Evenly spread quantiles for the interval's variance estimates, in place of random draws.
_QUANTILES = (np.arange(1, 513) * np.sqrt([2, 3, 5, 7, 11, 13, 17])[:, None]) % 1


@dataclass(frozen=True)
class Side:
    """The noise of an arm, or of a difference between paired runs, as variances within one seed."""

    seeds: int
    of_seed: float = 0.0  # a seed's shift of all cases at once
    residual: float = 0.0  # a seed's shift of one case
    of_folds: float = 0.0  # what the folds do at every seed
    fold_freedom: float = 0.0  # the degrees of freedom, where folds measure the noise

    @classmethod
    def measure(cls, scores: np.ndarray) -> "Side":
        """From two or more seeds by cases, or a deterministic arm's cases."""
        if scores.ndim == 1:
            return cls(1)
        seeds, cases = scores.shape
        between, residual = map(float, run_noise(scores))
        return cls(seeds, max(between - residual, 0.0) * seeds, residual * seeds * cases)

    @classmethod
    def measure_folds(cls, scores: Scores) -> "Side":
        """What one seed cannot tell from a run's luck, such as a fold's effect, counts as luck."""
        held_out, (seeds, folds, cases) = scores.held_out, scores.values.shape

        def noise(values: np.ndarray) -> tuple[float, float]:
            if held_out is None:
                between, within = run_noise(values)
            else:
                between, within = between_folds(values, held_out[0]), of_mean(values)
            return max(float(between.mean() - within.mean()), 0.0), float(within.mean()) * cases

        freedom = folds - 1 if held_out is None else fold_freedom(held_out[0])
        mean = scores.values.mean(axis=0)
        of_runs, residual = noise(mean)
        if seeds == 1:
            return cls(1, of_runs, residual, 0.0, freedom)
        of_seed, residual = noise((scores.values - mean) * sqrt(seeds / (seeds - 1)))
        return cls(seeds, of_seed, residual, max(of_runs - of_seed / seeds, 0.0), freedom)

    def of_mean(self, cases: int) -> float:
        return self.of_folds + (self.of_seed + self.residual / cases) / self.seeds


@dataclass(frozen=True)
class Design:
    """One arm against the baseline, in a table of `family` such arms."""

    arm: Side
    baseline: Side
    of_case: float  # the variance of the true difference between cases, which no seed removes
    cases: int
    family: int = 1
    paired: bool = False  # `arm` is the difference between paired runs, and `baseline` is empty
    cross_validated: bool = False
    outside_arms: int = 0  # those with folds whose seeds may each move all the folds at once

    @property
    def standard_error(self) -> float:
        of_seeds = self.arm.of_mean(self.cases) + self.baseline.of_mean(self.cases)
        return sqrt(of_seeds + self.of_case / self.cases)

    @property
    def seed_choices(self) -> range:
        """From the seeds that are stored already."""
        noisy = (side.seeds for side in (self.arm, self.baseline) if side.of_mean(self.cases))
        stored = min(noisy, default=1)
        fewest, most = (
            (1, MOST_SEEDS_OF_FOLDS) if self.arm.fold_freedom else (FEWEST_SEEDS, MOST_SEEDS)
        )
        return range(max(fewest, stored), max(most, stored) + 1)

    def with_seeds(self, seeds: int) -> "Design":
        """A side that has more seeds already keeps them."""
        arm, baseline = (replace(s, seeds=max(s.seeds, seeds)) for s in (self.arm, self.baseline))
        return replace(self, arm=arm, baseline=baseline)


def case_variance(gaps: np.ndarray, *sides: Side) -> float:
    """How much the difference varies between cases, beyond what the sides' seeds explain."""
    variance = np.atleast_2d(gaps).mean(axis=0).var(ddof=1)
    return max(float(variance) - sum(side.residual / side.seeds for side in sides), 0.0)


def power(design: Design, difference: float) -> float:
    """The chance of the right verdict on an arm that differs, when no other in the family does."""
    return float(_power_curve(design, np.array([difference]))[0])


def detectable(design: Design, target: float) -> float:
    """The smallest difference that is resolved with this power."""
    differences = design.standard_error * np.geomspace(0.1, 10_000, 400)
    return float(np.interp(target, _power_curve(design, differences), differences))


def seeds_needed(design: Design, difference: float, target: float) -> int | None:
    """Seeds on each side, or None where it would take too many."""
    return _fewest(
        lambda seeds: power(design.with_seeds(seeds), difference) >= target,
        design.seed_choices,
    )


def cases_needed(design: Design, difference: float, target: float) -> int | None:
    return _fewest(
        lambda cases: power(replace(design, cases=cases), difference) >= target,
        range(2, MOST_CASES + 1),
    )


def seeds_beside_more_cases(design: Design, difference: float, target: float) -> int | None:
    """Seeds that use up half of the variance allowed, and leave the other half to the cases."""
    return seeds_needed(replace(design, cases=MOST_CASES), difference / sqrt(2), target)


def at_upper_bounds(design: Design, seeds: int, cases: int, confidence: float) -> Design:
    """The design if the variances that this many seeds and cases showed were underestimates."""

    def raised(variance: float, mixed_in: float, measurements: int) -> float:
        factor = (measurements - 1) / float(chdtri(measurements - 1, confidence))
        return (variance + mixed_in) * factor - mixed_in

    arm, baseline = (
        replace(side, of_seed=raised(side.of_seed, side.residual / cases, seeds))
        for side in (design.arm, design.baseline)
    )
    of_case = raised(design.of_case, (arm.residual + baseline.residual) / seeds, cases)
    return replace(design, arm=arm, baseline=baseline, of_case=of_case)


def _fewest(enough: Callable[[int], bool], choices: range) -> int | None:
    if enough(choices[0]):  # one seed of folds can resolve what two do not
        return choices[0]
    return choices[bisect_left(choices, True, key=enough)] if enough(choices[-1]) else None


def _power_curve(design: Design, differences: np.ndarray) -> np.ndarray:
    error = design.standard_error
    if not error:  # with no noise there is no interval, and so no verdict
        return np.zeros_like(differences)
    return ndtr((differences[:, None] - _thresholds(design)) / error).mean(axis=1)


def _thresholds(design: Design) -> np.ndarray:
    """The observed difference that a verdict needs, over the ways its variances may come out.

    With few seeds the estimated degrees of freedom vary too much for a noncentral t to serve.
    """
    cases, quantiles = design.cases, iter(_QUANTILES)

    def estimate(variance: float, freedom: float) -> np.ndarray:
        return variance * chdtri(float(freedom), next(quantiles)) / freedom

    sides = [side for side in (design.arm, design.baseline) if side.of_mean(cases)]
    residuals = [side.residual / side.seeds / cases for side in sides]
    of_cases = estimate(design.of_case / cases + sum(residuals), cases - 1)
    runs = []
    if design.cross_validated:
        between = estimate(design.standard_error**2, design.arm.fold_freedom)
        units = Term(np.maximum(between, of_cases), design.arm.fold_freedom)
    else:
        units = Term(of_cases, cases - 1)
        for side, residual in zip(sides, residuals, strict=True):
            freedom = side.fold_freedom or side.seeds - 1
            between = estimate(side.of_mean(cases), freedom)
            within = estimate(residual, freedom * (cases - 1))
            runs.append(Runs(between, freedom, within, not design.paired))
    if freedom := design.arm.seeds - 1:
        for _ in range(design.outside_arms):
            own = (design.arm.of_mean(cases) - design.arm.of_folds) / design.outside_arms
            explained = estimate(own, freedom * design.arm.fold_freedom)
            excess = estimate(own, freedom) - EXPLAINED * explained
            runs.append(Runs(np.maximum(excess, 0), freedom, 0.0, excess=True))
    # Benjamini-Hochberg asks this much of a family's only real difference.
    return threshold(Noise(runs, units), LEVEL / design.family)
