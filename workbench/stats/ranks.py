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

    def drawn(number: int) -> np.ndarray:
        return np.bincount(random.integers(number, size=number), minlength=number)

    def sample() -> list[np.ndarray]:
        uses = drawn(size) * (1 if folds is None else drawn(folds.max() + 1)[folds])
        return [uses, *(drawn(len(arm)) / len(arm) for arm in arms)]

    def by_unit(rows: np.ndarray) -> np.ndarray:
        """Rows of items as rows by cells by units."""
        sums = [np.bincount(cells * size + units, row, (cells.max() + 1) * size) for row in rows]
        return np.reshape(sums, (len(rows), -1, size))

    def totals(rows: np.ndarray, at: slice) -> np.ndarray:
        """Rows by cells by samples. A cell that a sample misses keeps all its units."""
        table = by_unit(rows)
        sums = np.einsum("rcu,du->rcd", table, uses[at])
        return np.where(sampled[:, at], sums, table.sum(axis=2, keepdims=True))

    def mean_ranks(at: int) -> np.ndarray:
        means, counts = (
            np.stack([own[at] @ arm for arm, own in zip(each, seeds, strict=True)])
            for each in (arms, shares)
        )
        ranks, one = places(means * direction, shared=0.5), slice(at, at + 1)
        return (totals(ranks * counts, one) / totals(counts, one)).mean(axis=1)

    def mean_scores(arm: np.ndarray, share: np.ndarray, own: np.ndarray) -> np.ndarray:
        sums, counts = (own.T[:, None] * totals(rows, slice(None)) for rows in (arm * share, share))
        return (sums.sum(axis=0) / counts.sum(axis=0)).mean(axis=0)

    observed = [np.ones(size), *(np.full(len(arm), 1 / len(arm)) for arm in arms)]
    uses, *seeds = map(np.array, zip(observed, *(sample() for _ in range(draws)), strict=True))
    sampled = np.einsum("cu,du->cd", by_unit(always[None])[0], uses) > 0
    if rank_first and any(len(arm) > 1 for arm in arms):  # each draw of seeds has its own ranks
        scores = np.hstack([mean_ranks(at) for at in range(len(uses))])
    else:
        items = places(np.stack(arms) * direction, shared=0.5) if rank_first else arms
        scores = np.stack(list(map(mean_scores, items, shares, seeds)))
    ranks = places(scores * (-1 if rank_first else direction))
    if last and any(last):
        ranks = places(-ranks - len(arms) * np.array(last)[:, None])
    return Ranking(scores[:, 0], ranks[:, 0].astype(int), ranks[:, 1:].T.astype(int))
