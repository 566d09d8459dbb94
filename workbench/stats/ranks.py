"""Winners by a fixed margin, and overall ranks with their bootstrap ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SLACK = 1e-9  # 0.973 - 0.963 is a little over 0.01 in floating point
DRAWS = 1000


def winners(means: np.ndarray, direction: int, tie: float, cutoff: float | None) -> np.ndarray:
    """In each row, who is within `tie` of the best and no worse than `cutoff`. NaN never wins."""
    merit = means * direction
    least = np.fmax.reduce(merit, axis=-1, keepdims=True) - tie
    return merit >= np.maximum(least, -np.inf if cutoff is None else cutoff * direction) - SLACK


def places(merit: np.ndarray, shared: float = 0.0) -> np.ndarray:
    """Ranks along the first axis: 1 is the highest, and NaN comes last.

    Equals all take the best of their places or, with `shared` at 0.5, the mean of them.
    """
    merit = np.where(np.isnan(merit), -np.inf, merit.round(12))
    return np.stack(
        [1 + (merit > own).sum(axis=0) + shared * ((merit == own).sum(axis=0) - 1) for own in merit]
    )


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray  # each arm's mean score, or its mean rank
    ranks: np.ndarray
    draws: np.ndarray  # bootstrap samples by arms: the ranks again

    @property
    def ranges(self) -> np.ndarray:
        """Two rows: the best and the worst rank in the central 95% of the samples."""
        return np.quantile(self.draws, [0.025, 0.975], axis=0, method="inverted_cdf")

    @property
    def shares(self) -> np.ndarray:
        """Arms by ranks: how often each arm took each."""
        counts = [np.bincount(arm - 1, minlength=len(self.ranks)) for arm in self.draws.T]
        return np.array(counts) / len(self.draws)


def rank_arms(
    arms: Sequence[np.ndarray],
    cells: np.ndarray,
    units: np.ndarray,
    direction: int = 1,
    rank_first: bool = False,
    draws: int = DRAWS,
) -> Ranking:
    """Rank arrays of seeds by items, where an item is one unit's score in one cell.

    `cells` and `units` number each item's cell and its case or subject, from 0. Cells weigh
    alike. The bootstrap draws units, the same for all arms and cells, and each arm's seeds.
    """
    random = np.random.default_rng(0)
    size = units.max() + 1

    def table(arms: Sequence[np.ndarray]) -> np.ndarray:
        means = np.stack([arm.mean(axis=0) for arm in arms])
        return places(means * direction, shared=0.5) if rank_first else means

    def overall(items: np.ndarray, uses: np.ndarray) -> np.ndarray:
        # A cell that a sample misses keeps all its units, so that no cell drops out.
        weights = np.where(np.bincount(cells, uses[units])[cells] > 0, uses[units], 1)
        return items @ (weights / np.bincount(cells, weights)[cells]) / (cells.max() + 1)

    def sample() -> np.ndarray:
        uses = np.bincount(random.integers(size, size=size), minlength=size)
        if all(len(arm) == 1 for arm in arms):
            return overall(observed, uses)
        return overall(table([random.choice(arm, len(arm)) for arm in arms]), uses)

    observed = table(arms)
    scores = np.column_stack([overall(observed, np.ones(size)), *(sample() for _ in range(draws))])
    ranks = places(scores * (-1 if rank_first else direction)).astype(int)
    return Ranking(scores[:, 0], ranks[:, 0], ranks[:, 1:].T)
