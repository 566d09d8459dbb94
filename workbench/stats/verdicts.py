"""From a family of paired differences to verdicts."""

from collections.abc import Mapping
from math import inf

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workbench.messages import UserError, some
from workbench.stats.paired import Paired, paired
from workbench.stats.significance import LEVEL


def adjust(p: ArrayLike) -> np.ndarray:
    """Benjamini-Hochberg q values. A NaN was no test, and is not counted in the family."""
    p = np.asarray(p, dtype=np.float64)
    tested = np.argsort(p)[: np.isfinite(p).sum()]
    scaled = p[tested] * len(tested) / np.arange(1, len(tested) + 1)
    q = np.full_like(p, np.nan)
    q[tested] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def verdict(result: Paired, strict_q: float, direction: int, margin: float | None = None) -> str:
    """`strict_q` is its strict p, adjusted for the family.

    `direction` is +1 where higher is better, -1 where lower is, and 0 for counts.
    """
    if result.needs_seeds:
        return "needs seeds"
    if strict_q < LEVEL:
        if direction == 0:
            return "higher" if result.difference > 0 else "lower"
        return "better" if result.difference * direction > 0 else "worse"
    if margin is not None and -margin < result.low and result.high < margin:
        return "equivalent"
    return "unresolved"


def check_margin(margin: float | None) -> None:
    if margin is not None and not margin > 0:
        raise UserError(f"The margin is {margin}. Give a positive one, in the metric's unit.")


def verdicts(
    arms: Mapping[str, ArrayLike],
    baseline: str | None = None,
    shared_seeds: bool = False,
    higher_is_better: bool = True,
    margin: float | None = None,
    bounds: tuple[float, float] = (-inf, inf),
) -> pd.DataFrame:
    """A row for each arm but the baseline, which is the first unless named.

    Each arm is an array of seeds by cases, as for `paired`.
    """
    check_margin(margin)
    baseline = next(iter(arms), "") if baseline is None else baseline
    if baseline not in arms:
        raise UserError(f"There is no arm '{baseline}'. The arms are: {some(arms) or 'none'}.")
    results = {}
    for name in (name for name in arms if name != baseline):
        try:
            results[name] = paired(arms[name], arms[baseline], shared_seeds, bounds)
        except UserError as error:
            raise UserError(f"{name} against {baseline}: {error}") from error
    family, direction = list(results.values()), 2 * higher_is_better - 1
    strict = zip(family, adjust([each.strict_p for each in family]), strict=True)
    frame = pd.DataFrame(map(vars, family), columns=["difference", "low", "high", "p"])
    frame.insert(0, "arm", list(results))
    called = [verdict(each, q, direction, margin) for each, q in strict]
    return frame.assign(q=adjust(frame["p"]), verdict=called)
