"""The rule of `seed=auto`: what looking after every seed costs, and when to give an arm up.

As in `noise`, arrays may have further axes in front. See docs/howto-seeds.md.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, log

import numpy as np
from scipy.special import ndtr

from workbench.stats.noise import Contrast, Noise, Term, noise_of
from workbench.stats.paired import Paired
from workbench.stats.significance import LEVEL, threshold

HOPELESS = 0.1  # the chance of a verdict under which an arm gets no more seeds
RAISE_PENALTY = 6  # on p, for each raise of the limit: the earlier looks have used up the 5%


def penalty(seeds: int, first: int, last: int, share: np.ndarray | float = 1.0) -> np.ndarray:
    """What p is multiplied by, so that 5% of equal arms get a verdict at any look at all.

    `share` is the runs' part of the variance. The cases' part is the same at every look, so it
    gives no second chance. The constants are fitted to t-tests that are repeated up to 50 values.
    """
    last = max(last, seeds)
    full = last / seeds * (1 + 1.7 * log(last / first) ** 0.7)
    return 1 + (full - 1) * np.cbrt(share)


@dataclass(frozen=True)
class Look:
    """A contrast at `seeds` seeds, in a sweep that could stop anywhere from `first` to `last`."""

    contrast: Contrast
    seeds: int
    first: int
    last: int
    raised: int = 0  # how often `last` was raised after some looks

    @cached_property
    def noise(self) -> Noise:
        return noise_of(self.contrast)

    @property
    def penalty(self) -> np.ndarray:
        return self._penalty(self.seeds, self.noise)

    @property
    def chance(self) -> np.ndarray:
        """Of a verdict at the last look, given no more than these seeds show."""
        final = self._final_noise()
        needed = threshold(final, LEVEL / self._penalty(self.last, final))
        difference = sum(weight * scores.by_unit.mean(axis=-1) for weight, scores in self.contrast)
        still_to_move = np.maximum(self.noise.total.variance - final.total.variance, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return ndtr((abs(difference) - needed) / np.sqrt(still_to_move))

    def widen(self, result: Paired, span: float) -> Paired:
        """These seeds' result, with a p and an interval that hold over all the looks."""
        if isnan(result.low):
            return result
        factor = float(self.penalty)
        p, half = min(result.strict_p * factor, 1.0), float(threshold(self.noise, LEVEL / factor))
        limit = span * sum(abs(weight) for weight, _ in self.contrast) / 2
        low, high = max(result.difference - half, -limit), min(result.difference + half, limit)
        return replace(result, low=low, high=high, p=p, strict_p=p)

    @property
    def _has_folds(self) -> bool:
        return any(scores.has_folds for _, scores in self.contrast)

    def _of_cases(self, noise: Noise) -> np.ndarray:
        """What no seed averages away. One seed of folds cannot tell, so there it counts as none."""
        lasting = noise.units.variance - sum(each.residual for each in noise.runs)
        return np.maximum(lasting, 0) * (not self._has_folds)

    def _penalty(self, seeds: int, noise: Noise) -> np.ndarray:
        share = 1 - self._of_cases(noise) / noise.total.variance
        factor = penalty(seeds, self.first, self.last, np.maximum(share, 0))
        return factor * RAISE_PENALTY**self.raised

    def _final_noise(self) -> Noise:
        left, lasting = min(self.seeds / self.last, 1), self._of_cases(self.noise)
        more = 0 if self._has_folds else max(self.last - self.seeds, 0)
        runs = [
            each._replace(
                variance=left * each.variance,
                freedom=each.freedom + more,
                residual=left * each.residual,
            )
            for each in self.noise.runs
        ]
        variance, freedom = self.noise.units
        return Noise(runs, Term(lasting + left * (variance - lasting), freedom))
