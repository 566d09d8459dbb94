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
LENIENCE = 1.2  # a source of three values or fewer is tested at this multiple of the level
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

    def alone(term: Term, credit: np.ndarray | float = 0.0) -> np.ndarray:
        return p(term, credit) / _lenience(term)

    total = p(noise.total)
    of_runs = alone(*_together(noise.runs)) if noise.runs else 0 * total
    # Two arms' seeds lend each other degrees of freedom too, so each arm's have a veto.
    for each in noise.runs:
        own = p(*_together([each])) / _lenience(each)
        of_runs = np.maximum(of_runs, np.where(own < LEVEL, 0, own))
    return PValues(total, of_runs, alone(noise.units))


def threshold(noise: Noise, level: np.ndarray | float = LEVEL) -> np.ndarray:
    """The size of difference at which the strict p falls to `level`, which is 0.05 or less."""

    def alone(
        level: np.ndarray | float, term: Term | Runs, credit: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return np.sqrt(np.maximum(half_width(term, level * _lenience(term)) ** 2 - credit, 0))

    sizes = [half_width(noise.total, level), alone(level, noise.units)]
    if noise.runs:
        sizes.append(alone(level, *_together(noise.runs)))
    sizes += [alone(LEVEL, each, CREDIT * each.residual) for each in noise.runs]
    return np.max(sizes, axis=0)


def half_width(term: Term | Runs, level: np.ndarray | float = LEVEL) -> np.ndarray:
    """Of the t interval."""
    return -stdtrit(term.freedom, level / 2) * np.sqrt(term.variance)


def _lenience(term: Term | Runs) -> np.ndarray | float:
    if isinstance(term, Runs) and term.excess:  # taking off a part is lenience enough
        return 1.0
    return np.interp(term.freedom, [2, 4], [LENIENCE, 1])


def _together(runs: Sequence[Runs]) -> tuple[Term, np.ndarray | float]:
    """Their variance, and the credit for their residuals."""
    return combined(runs), CREDIT * sum(each.residual for each in runs)
