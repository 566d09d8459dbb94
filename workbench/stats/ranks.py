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
    weights: Sequence[np.ndarray] | None = None,
    last: Sequence[bool] | None = None,
    folds: np.ndarray | None = None,
) -> Ranking:
    """Rank arrays of seeds by items, where an item is one unit's score in one cell.

    `cells` and `units` number each item's cell and its case or subject, from 0. Cells weigh
    alike, and `weights`, shaped as `arms`, say how much an item counts within its cell. The arms
    marked in `last` come after all others. The bootstrap draws units, the same for all arms and
    cells, and each arm's seeds. If `folds` numbers each unit's fold, it draws the folds too, since
    each was scored by a training of its own.
    """
    random = np.random.default_rng(0)
    size, shares = units.max() + 1, weights or [np.ones_like(arm) for arm in arms]
    always = np.min([share.min(axis=0) for share in shares], axis=0) > 0

    def table(seeds: Sequence[np.ndarray | slice]) -> tuple[np.ndarray, np.ndarray]:
        means, counts = (
            np.stack([arm[own].mean(axis=0) for arm, own in zip(each, seeds, strict=True)])
            for each in (arms, shares)
        )
        return places(means * direction, shared=0.5) if rank_first else means, counts

    def overall(items: np.ndarray, counts: np.ndarray, uses: np.ndarray) -> np.ndarray:
        # A cell that a sample misses keeps all its units, so that no cell drops out.
        counts = counts * np.where(np.bincount(cells, uses[units] * always)[cells], uses[units], 1)
        sums, totals = (
            [np.bincount(cells, row) for row in rows] for rows in (items * counts, counts)
        )
        return np.divide(sums, totals).mean(axis=1)

    def drawn(number: int) -> np.ndarray:
        return np.bincount(random.integers(number, size=number), minlength=number)

    def sample() -> np.ndarray:
        uses = drawn(size) * (1 if folds is None else drawn(folds.max() + 1)[folds])
        if all(len(arm) == 1 for arm in arms):
            return overall(*observed, uses)
        return overall(*table([random.choice(len(arm), len(arm)) for arm in arms]), uses)

    observed = table([slice(None)] * len(arms))
    scores = np.column_stack([overall(*observed, np.ones(size)), *(sample() for _ in range(draws))])
    ranks = places(scores * (-1 if rank_first else direction))
    if last and any(last):
        ranks = places(-ranks - len(arms) * np.array(last)[:, None])
    return Ranking(scores[:, 0], ranks[:, 0].astype(int), ranks[:, 1:].T.astype(int))
