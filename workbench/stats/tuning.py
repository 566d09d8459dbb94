"""Choosing a setting on validation scores, and how much of the winner's lead may be luck.

`merits` is values x seeds x folds: each run's mean, higher for better, and NaN for a seed that a
value lacks. Further axes may stand in front.
"""

import numpy as np
from scipy.special import stdtrit

from workbench.stats.noise import of_mean

CLEARLY = 0.975  # the quantile of t beyond which a value is out of the running


def best_values(merits: np.ndarray) -> np.ndarray:
    """Each fold chooses alone: its validation cases are the other folds' held-out ones."""
    return np.nanmean(merits, axis=-2).argmax(axis=-2)


def lucky_lead(merits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How far the chosen runs lie above the median of the values that are not clearly worse.

    Among equal values the luckiest runs win, and they bring that luck to the test cases.
    """
    merits = np.where(np.isnan(merits), np.nanmean(merits, axis=-2, keepdims=True), merits)
    runs = merits.reshape(*merits.shape[:-2], -1)
    leader = runs.mean(axis=-1).argmax(axis=-1)[..., None, None]
    gaps = np.take_along_axis(runs, leader, axis=-2) - runs
    if (freedom := runs.shape[-1] - 1) < 1:
        return np.zeros(runs.shape[:-2])  # one run gets no verdict anyway
    beaten = gaps.mean(axis=-1) > stdtrit(freedom, CLEARLY) * np.sqrt(of_mean(gaps))
    won = np.take_along_axis(merits.mean(axis=-2), chosen[..., None, :], axis=-2).mean(
        axis=(-2, -1)
    )
    return np.maximum(won - np.nanmedian(np.where(beaten, np.nan, runs.mean(axis=-1)), axis=-1), 0)
