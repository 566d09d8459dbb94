"""The paired difference between two arms, with an interval that carries seed and case noise."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from workbench.messages import UserError

LEVEL = 0.05
ROUNDING = 1e-12  # spreads below this share of the scores' size are arithmetic, not data


@dataclass(frozen=True)
class Paired:
    """What could not be measured is NaN, and `reason` says why there is no interval."""

    difference: float
    floor: float
    multiple: float
    low: float = nan
    high: float = nan
    p: float = nan
    degrees_of_freedom: float = nan
    needs_seeds: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class SeedNoise:
    """What an arm's seeds add to the variance of its mean."""

    of_mean: float  # the variance of the seed means, over the number of seeds
    residual: float  # the share of that which also shows up as variation between cases
    degrees_of_freedom: int


def seed_noise(scores: np.ndarray) -> SeedNoise:
    if scores.ndim == 1:
        return SeedNoise(0.0, 0.0, 0)
    seeds, cases = scores.shape
    seed_means = scores.mean(axis=1)
    residuals = scores - seed_means[:, None] - scores.mean(axis=0) + scores.mean()
    mean_square = np.square(residuals).sum() / ((seeds - 1) * (cases - 1))
    return SeedNoise(seed_means.var(ddof=1) / seeds, mean_square / scores.size, seeds - 1)


def case_means(scores: np.ndarray) -> np.ndarray:
    return np.atleast_2d(scores).mean(axis=0)


def _seed_pairs(scores: np.ndarray) -> np.ndarray:
    scores = np.atleast_2d(scores)
    first, second = np.triu_indices(len(scores), 1)
    return scores[first] - scores[second]


def seed_floor(scores: np.ndarray) -> float:
    """How far two seeds sit apart: their gap or its standard error, whichever is larger."""
    pairs = _seed_pairs(scores)
    if not len(pairs):
        return nan
    cases = pairs.shape[1]
    error = pairs.std(axis=1, ddof=1) / sqrt(cases) if cases > 1 else 0.0
    return float(np.maximum(np.abs(pairs.mean(axis=1)), error).mean())


def own_pair(scores: np.ndarray) -> float:
    """The mean gap between two of an arm's own seeds."""
    pairs = _seed_pairs(scores)
    return float(np.abs(pairs.mean(axis=1)).mean()) if len(pairs) else nan


def paired(arm: ArrayLike, baseline: ArrayLike) -> Paired:
    """Compare two arrays of seeds by cases. A 1-D array is an arm without seed noise."""
    arm, baseline = _checked(arm, "arm"), _checked(baseline, "baseline")
    cases = arm.shape[-1]
    if cases != baseline.shape[-1]:
        raise UserError(
            f"The arm has {cases} cases and the baseline {baseline.shape[-1]}. "
            "Give both the same cases, one a column, in the same order."
        )
    by_case = case_means(arm) - case_means(baseline)
    difference, floor = float(by_case.mean()), seed_floor(baseline)
    resolution = ROUNDING * max(np.abs(arm).max(), np.abs(baseline).max())
    multiple = abs(difference) / floor if floor > resolution else nan
    if (1, cases) in (arm.shape, baseline.shape):
        return Paired(difference, floor, multiple, needs_seeds=True, reason="a side has one run")
    if cases < 2:
        return Paired(difference, floor, multiple, reason="it rests on one case or subject")

    noises = seed_noise(arm), seed_noise(baseline)
    of_cases = max(by_case.var(ddof=1) / cases - sum(noise.residual for noise in noises), 0.0)
    terms = [(noise.of_mean, noise.degrees_of_freedom) for noise in noises]
    terms.append((of_cases, cases - 1))
    variance = sum(part for part, _ in terms)
    if sqrt(variance) <= resolution:
        return Paired(difference, floor, multiple, reason="neither seeds nor cases vary")
    freedom = float(1 / sum((part / variance) ** 2 / df for part, df in terms if part > 0))
    half = float(stdtrit(freedom, 1 - LEVEL / 2)) * sqrt(variance)
    p = float(2 * stdtr(freedom, -abs(difference) / sqrt(variance)))
    return Paired(difference, floor, multiple, difference - half, difference + half, p, freedom)


def _checked(scores: ArrayLike, side: str) -> np.ndarray:
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim not in (1, 2) or not scores.size:
        raise UserError(f"The {side} has shape {scores.shape}. Give an array of seeds by cases.")
    if not np.isfinite(scores).all():
        raise UserError(f"The {side} has scores that are not finite. Every case needs a value.")
    return scores
