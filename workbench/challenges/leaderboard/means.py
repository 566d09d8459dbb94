"""Each participant's mean in each cell, and who wins."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from workbench.messages import UserError, some
from workbench.stats.ranks import winners

GROUP = "modality"
STANDARD, ANATOMY3 = "standard", "anatomy3"
DICE_TIE, DICE_CUTOFF = 0.01, 0.6
DISTANCES = ("avg_hausdorff", "assd", "hd95", "hd", "distance")  # in order of preference


@dataclass(frozen=True)
class Means:
    """Both frames are cells by participants. A cell is a structure, within any group."""

    metric: str
    direction: int
    values: pd.DataFrame  # NaN where nothing was entered, or where a case has no value
    entered: pd.DataFrame
    unit: str = ""
    unstable: Mapping[str, str] = field(default_factory=dict)  # why, by participant

    @property
    def heading(self) -> str:
        return f"{self.metric} in {self.unit}" if self.unit else self.metric


@dataclass(frozen=True)
class Rules:
    tie: float
    cutoff: float | None
    name: str = STANDARD

    @property
    def count_false_alarms(self) -> bool:
        return self.name != ANATOMY3

    @classmethod
    def of(
        cls,
        metric: str,
        direction: int,
        tie: float | None,
        cutoff: float | None,
        name: str = STANDARD,
    ) -> "Rules":
        """Anatomy3's margins are meant for Dice, so another metric has none unless given."""
        if name not in (STANDARD, ANATOMY3):
            raise UserError(f"There are no rules '{name}'. Choose {STANDARD} or {ANATOMY3}.")
        if not direction:
            raise UserError(f"{metric} has no better or worse. Rank by another metric.")
        if tie is not None and not 0 <= tie < math.inf:
            raise UserError(f"--tie is {tie}. Give a margin of 0 or more, such as 0.01.")
        if cutoff is not None and not math.isfinite(cutoff):
            raise UserError(f"--cutoff is {cutoff}. Give a number, such as 0.6.")
        if metric != "dice":
            return cls(tie or 0.0, cutoff, name)
        if max(tie or 0, cutoff or 0) > 1:
            raise UserError("Dice runs from 0 to 1. Give --tie and --cutoff as 0.01 and 0.6 are.")
        tie = DICE_TIE if tie is None else tie
        return cls(tie, DICE_CUTOFF if cutoff is None else cutoff, name)

    def winners(self, means: Means) -> pd.DataFrame:
        stable = np.where(means.values.columns.isin(means.unstable), np.nan, means.values)
        won = winners(stable, means.direction, self.tie, self.cutoff)
        return pd.DataFrame(won, means.values.index, means.values.columns)

    def describe(self, means: Means) -> str:
        text = f"* wins: the {'highest' if means.direction > 0 else 'lowest'} {means.metric}"
        text += f", and any within {self.tie:g} of it" if self.tie else ""
        if self.cutoff is not None:
            text += f"; nobody {'below' if means.direction > 0 else 'above'} {self.cutoff:g} wins"
        each = some((f"{name} ({why})" for name, why in means.unstable.items()), 12)
        return f"{text}." + f" Unstable, and so no winner: {each}." * bool(each)


def disagreements(won: pd.DataFrame, distances: pd.DataFrame) -> pd.Series:
    """The cells that have winners, none of whom has the lowest distance."""
    lowest = winners(distances.to_numpy(), -1, 0.0, None)
    return won.any(axis=1) & ~(won & (lowest | distances.isna())).any(axis=1)


def find_distance(names: Iterable[str]) -> str | None:
    """The companion distance among metrics or headings, such as `avg_hausdorff_voxels`."""
    stems = {name: name.lower().replace("(", "_").replace(" ", "_") + "_" for name in names}
    return next(
        (n for d in DISTANCES for n, stem in stems.items() if stem.startswith(f"{d}_")), None
    )


def cell_name(cell: tuple[str, ...]) -> str:
    return " ".join(cell)
