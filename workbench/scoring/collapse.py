"""Telling a run that learnt nothing from one that is merely weak."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from workbench.store.record import SOURCE_GRID

NO_OVERLAP = 0.01  # Dice


def is_collapsed(rows: pd.DataFrame, pixels: int | None = None) -> bool:
    """Whether a run's scores show next to no overlap, or nine tenths of the background marked."""
    own, columns = rows["grid"] == SOURCE_GRID, ["tp", "fp", "fn"]
    if not (own.any() and all(key in rows and rows.loc[own, key].notna().all() for key in columns)):
        metric, values = rows["metric"], rows["value"].to_numpy(float)
        chosen = (own & ((metric == "dice") | (metric == "iou"))).to_numpy() & ~np.isnan(values)
        return bool(chosen.any() and values.mean(where=chosen) < NO_OVERLAP)
    places = ["split", "case", "structure"]
    counts = rows.loc[own, [*places, *columns]].drop_duplicates(places)
    tp, fp, fn = counts[columns].sum()
    flooded = pixels and pixels - (tp + fp) < (pixels - (tp + fn)) / 10
    # Empty references have no Dice. By structure, since an arm may deliver only a small one.
    sums = (
        counts[counts["tp"] + counts["fn"] > 0].groupby("structure", observed=True)[columns].sum()
    )
    dice = 2 * sums["tp"] / (2 * sums["tp"] + sums["fp"] + sums["fn"])
    return bool(dice.max() < NO_OVERLAP if len(dice) and not flooded else flooded)


def ended_collapsed(val_dice: Iterable[float]) -> bool:
    """Whether a training lost what it had learnt, though earlier weights may have been kept.

    A network that marks everything keeps some Dice, but exactly the same from then on.
    """
    history = pd.Series(list(val_dice), dtype=float).dropna().tolist()
    if len(history) < 2:
        return False
    best, (before, last) = max(history), history[-2:]
    return last < max(NO_OVERLAP, best / 10) or (last == before and last < best / 2)
