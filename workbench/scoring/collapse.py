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
    counts = rows.loc[own, [*places, *columns]].drop_duplicates(places)[columns]
    tp, fp, fn = counts.sum()
    flooded = pixels and pixels - (tp + fp) < (pixels - (tp + fn)) / 10
    beside = counts["fp"][counts["tp"] + counts["fn"] > 0].sum()  # empty references have no Dice
    return bool(2 * tp < NO_OVERLAP * (2 * tp + beside + fn) or flooded)


def ended_collapsed(val_dice: Iterable[float]) -> bool:
    """Whether a training lost what it had learnt, though earlier weights may have been kept.

    A network that marks everything keeps some Dice, but exactly the same from then on.
    """
    course = pd.Series(list(val_dice), dtype=float).dropna().tolist()
    if len(course) < 2:
        return False
    best, (before, last) = max(course), course[-2:]
    return last < max(NO_OVERLAP, best / 10) or (last == before and last < best / 2)
