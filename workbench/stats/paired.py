"""The paired difference between arms, with an interval that carries run and case noise."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import inf, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workbench.messages import UserError, some
from workbench.stats.noise import Contrast, Scores, noise_of
from workbench.stats.significance import half_width, p_values, threshold

ROUNDING = 1e-12  # spreads below this share of the scores' size are arithmetic, not data
NOTHING_VARIES = "the difference is the same everywhere"


@dataclass(frozen=True)
class Paired:
    """What could not be measured is NaN, and `reason` says why there is no interval."""

    difference: float
    floor: float = nan
    multiple: float = nan
    low: float = nan
    high: float = nan
    p: float = nan
    degrees_of_freedom: float = nan
    needs_seeds: bool = False
    reason: str | None = None
    strict_p: float = nan  # what a verdict rests on: p itself, except on unrelated seeds
    too_few: str = "seeds"  # or "cases": the source that holds up a verdict, if one does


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


def estimate(contrast: Contrast, span: float = inf) -> Paired:
    """A weighted sum of arms' means. `span` is the width of the metric's range."""
    by_unit = np.sum([weight * scores.by_unit for weight, scores in contrast], axis=0)
    value = float(by_unit.mean())
    if any(scores.is_one_run for _, scores in contrast):
        return Paired(value, needs_seeds=True, reason="a side has one run")
    if len(by_unit) < 2:
        return Paired(value, reason="it rests on one case or subject")
    noise = noise_of(contrast)
    if sqrt(noise.total.variance) <= _resolution(contrast):
        return Paired(value, reason=NOTHING_VARIES)
    tests = p_values(noise, value)
    if noise.has_unrelated_seeds:  # Welch's familiar interval; only the verdict is stricter
        p, half = float(tests.total), float(half_width(noise.total))
    else:
        p, half = float(tests.strict), float(threshold(noise))
    limit = span * sum(abs(weight) for weight, _ in contrast) / 2
    return Paired(
        value,
        low=max(value - half, -limit),
        high=min(value + half, limit),
        p=p,
        degrees_of_freedom=float(noise.total.freedom),
        strict_p=float(tests.strict),
        too_few="cases" if tests.units > tests.runs else "seeds",
    )


def difference(
    arm: Scores, baseline: Scores, span: float = inf, floor_from: Scores | None = None
) -> Paired:
    """`floor_from` has all the baseline's seeds, where the difference reads only some."""
    contrast = [(1.0, arm), (-1.0, baseline)]
    result, floor = estimate(contrast, span), seed_floor((floor_from or baseline).by_seed)
    multiple = abs(result.difference) / floor if floor > _resolution(contrast) else nan
    return replace(result, floor=floor, multiple=multiple)


def paired(
    arm: ArrayLike,
    baseline: ArrayLike,
    shared_seeds: bool = False,
    bounds: tuple[float, float] = (-inf, inf),
) -> Paired:
    """Compare two arrays of seeds by cases. A 1-D array is an arm without seed noise.

    With `shared_seeds`, row k of both came from the same random numbers. `bounds` is the
    metric's range, such as (0, 1), which the interval then keeps to.
    """
    streams = "shared" if shared_seeds else None
    arm = _in_order_of(baseline, arm, shared_seeds)
    ours, theirs = (
        _checked(arm, "arm", streams, bounds),
        _checked(baseline, "baseline", streams, bounds),
    )
    if len(ours.by_unit) != len(theirs.by_unit):
        raise UserError(
            f"The arm has {len(ours.by_unit)} cases and the baseline {len(theirs.by_unit)}. "
            "Give both the same cases, one a column, in the same order."
        )
    if (
        shared_seeds
        and ours.seeds != theirs.seeds
        and not (ours.deterministic or theirs.deterministic)
    ):
        raise UserError(
            f"The arm has {ours.seeds} seeds and the baseline {theirs.seeds}. To share seeds, give "
            "both the same ones, one a row, in the same order."
        )
    return difference(ours, theirs, bounds[1] - bounds[0])


def _in_order_of(baseline: Any, arm: Any, shared_seeds: bool) -> ArrayLike:
    """Frames and series name their cases and seeds, so those are matched by name."""
    if not all(isinstance(each, pd.DataFrame | pd.Series) for each in (arm, baseline)):
        return arm
    axes = {"case": -1} | ({"seed": 0} if shared_seeds and arm.ndim == baseline.ndim == 2 else {})
    for kind, axis in axes.items():
        own, theirs = arm.axes[axis], baseline.axes[axis]
        if own.equals(theirs) or own.intersection(theirs).empty:  # such as 0, 1, 2 and 3, 4, 5
            continue
        if len(odd := own.symmetric_difference(theirs, sort=False)):
            raise UserError(f"Only one side has the {kind} {some(odd)}. Give both the same ones.")
        if own.has_duplicates or theirs.has_duplicates:
            raise UserError(f"A {kind}'s name occurs twice. Give each a name of its own.")
        arm = arm.take(own.get_indexer(theirs), axis=axis % arm.ndim)
    return arm


def _resolution(contrast: Contrast) -> float:
    return ROUNDING * max(np.abs(scores.values).max() for _, scores in contrast)


def _checked(given: ArrayLike, side: str, streams: Hashable, bounds: tuple[float, float]) -> Scores:
    try:
        scores = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"The {side} has no table of numbers: {error}") from error
    if scores.ndim not in (1, 2) or not scores.size:
        raise UserError(f"The {side} has shape {scores.shape}. Give an array of seeds by cases.")
    if not np.isfinite(scores).all():
        raise UserError(f"The {side} has scores that are not finite. Every case needs a value.")
    if scores.min() < bounds[0] or scores.max() > bounds[1]:
        raise UserError(f"The {side} has scores outside the bounds {bounds}. Check their unit.")
    return Scores.of(scores, streams)
