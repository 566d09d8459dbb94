"""How far a difference must stand out from its noise. See docs/statistics.md.

A few runs or cases often agree by luck. The t-test on the total noise then borrows its degrees of
freedom from the other source, and calls 8% of equal arms different at three seeds. So the
difference must also stand out from each source alone, at that source's own degrees of freedom.

As in `noise`, arrays may have further axes in front.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from workbench.stats.noise import Noise, Runs, Term, combined

LEVEL = 0.05
# Both give back power, and are as large as keeps benchmarks/false_verdicts.py under 6.5%.
LENIENCE = 1.2  # a source alone is tested at this multiple of the level
CREDIT = 2  # for this multiple of the residuals, whose size is known better than the runs'


class PValues(NamedTuple):
    total: np.ndarray
    runs: np.ndarray  # each source alone, scaled to be read at the same level
    units: np.ndarray

    @property
    def strict(self) -> np.ndarray:
        """The p that a verdict rests on."""
        return np.maximum(self.total, np.maximum(self.runs, self.units))


def p_values(noise: Noise, difference: np.ndarray | float) -> PValues:
    def p(term: Term, credit: np.ndarray | float = 0.0) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.sqrt((difference**2 + credit) / term.variance)
        return np.where(term.variance > 0, 2 * stdtr(term.freedom, -t), 0)

    total = p(noise.total)
    of_runs = p(*_alone(noise.runs)) / LENIENCE if noise.runs else 0 * total
    # Two arms' seeds lend each other degrees of freedom too, so each arm's have a veto.
    for each in noise.runs:
        own = p(*_alone([each])) / LENIENCE
        of_runs = np.maximum(of_runs, np.where(own < LEVEL, 0, own))
    return PValues(total, of_runs, p(noise.units) / LENIENCE)


def threshold(noise: Noise, level: np.ndarray | float = LEVEL) -> np.ndarray:
    """The size of difference at which the strict p falls to `level`, which is 0.05 or less."""
    sizes = [half_width(noise.total, level), half_width(noise.units, LENIENCE * level)]
    tests = [(noise.runs, level), *(([each], LEVEL) for each in noise.runs)]
    for runs, own_level in tests if noise.runs else ():
        term, credit = _alone(runs)
        sizes.append(np.sqrt(np.maximum(half_width(term, LENIENCE * own_level) ** 2 - credit, 0)))
    return np.max(sizes, axis=0)


def half_width(term: Term, level: np.ndarray | float = LEVEL) -> np.ndarray:
    """Of the t interval."""
    return -stdtrit(term.freedom, level / 2) * np.sqrt(term.variance)


def _alone(runs: Sequence[Runs]) -> tuple[Term, np.ndarray | float]:
    return combined(runs), CREDIT * sum(each.residual for each in runs)
