"""One metric's scores in each cell, and how false alarms count among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.panel import FALSE_ALARMS, Panel, Subset
from workbench.challenges.leaderboard.means import Means
from workbench.metrics.catalogue import find_metric, unit_of
from workbench.store.arms import Arm


@dataclass(frozen=True)
class CellScores:
    """One metric in every cell that someone entered. What an entry lacks counts as missed."""

    panel: Panel
    subsets: list[Subset]  # one for each cell
    empty: list[Subset | None]  # likewise, of the first of `panel.alarms`: its empty references
    entered: pd.DataFrame  # cells by participants
    missed: pd.DataFrame  # how many cases, as `entered`
    definition: str
    count_false_alarms: bool = False
    uncounted: Sequence[str] = ()  # whose false alarms are unknown: imports without counts

    @property
    def penalised(self) -> bool:
        """Whether false alarms add to the scores. A metric such as specificity has them already."""
        known = find_metric(self.panel.metric)
        return (
            self.count_false_alarms
            and any(self.empty)
            and not (known and known.formula.counts_empty)
        )

    def units(self, cell: int) -> list[str]:
        """The case or subject of each of `items`."""
        empty = self.empty[cell]
        return self.subsets[cell].units + (empty.units if empty and self.penalised else [])

    def items(self, arm: Arm, cell: int, by_case: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Scores and their weights, runs by units. A false alarm is one more missed case.

        A rightly empty prediction weighs nothing, or predicting nothing at all would score well.
        `by_case` is for ranking within each case, where it beats a false alarm.
        """
        panel, empty = self.panel, self.empty[cell]
        scores = np.concatenate(panel.scores(arm, self.subsets[cell]).values)
        if not (empty and self.penalised):
            return scores, np.ones_like(scores)
        alarms = np.concatenate(panel.alarms[0].scores(arm, empty).values)
        if by_case:
            entered = self.entered[panel.names[arm.id]].iloc[cell]
            added = -panel.direction * alarms if entered else np.full_like(alarms, np.nan)
            alarms = np.ones_like(alarms)
        else:
            added = np.full_like(alarms, self._penalties[cell])
        return np.hstack([scores, added]), np.hstack([np.ones_like(scores), alarms])

    @cached_property
    def _penalties(self) -> list[float]:
        """What a miss scores or, where that depends on the case, the worst score in the cell."""
        panel = self.panel
        if (value := missed_value(panel.metric)) is not None:
            return [value] * len(self.subsets)
        merit = np.vstack([panel.values[arm.id] for arm in panel.arms]) * panel.direction
        return [np.nanmin(merit[:, cell.rows]) * panel.direction for cell in self.subsets]

    @cached_property
    def means(self) -> Means:
        def mean(arm: Arm, cell: int) -> float:
            scores, weights = self.items(arm, cell)
            return float(np.average(scores, weights=weights))

        panel, entered = self.panel, self.entered
        means = [[mean(arm, cell) for arm in panel.arms] for cell in range(len(self.subsets))]
        values = pd.DataFrame(means, entered.index, entered.columns, dtype=float).where(entered)
        unstable = {panel.names[arm.id]: why for arm, why in panel.unstable.items()}
        unit = "" if "tolerance" in self.definition else unit_of(self.definition) or ""
        return Means(panel.metric, panel.direction, values, entered, unit, unstable)

    @cached_property
    def false_alarms(self) -> Means | None:
        """In the cells that have empty references, the share of them that an entry marked."""
        if not any(self.empty):
            return None
        entered, panel = self.entered[[bool(each) for each in self.empty]], self.panel.alarms[0]
        shares = [[panel.matrix(a, each).mean() for a in panel.arms] for each in self.empty if each]
        values = pd.DataFrame(shares, entered.index, entered.columns).where(entered)
        return Means(FALSE_ALARMS, -1, values, entered)

    @property
    def false_alarm_rule(self) -> list[str]:
        """A sentence on them, where there can be any."""
        if not self.penalised:
            left_out = any(self.empty) and not self.count_false_alarms
            return ["By Anatomy3's rules, false alarms are shown and do not count."] * left_out
        value = missed_value(self.panel.metric)
        score = (
            "the worst score of any entry there"
            if value is None
            else f"{self.panel.metric} {value:g}"
        )
        return [
            "A false alarm, which marks a structure that the reference lacks, counts as one more "
            f"case, with {score}."
        ]


def missed_value(metric: str) -> float | None:
    """What an empty prediction scores, where that is a constant."""
    known = find_metric(metric)
    return float(known.formula.missed) if known and known.formula.missed.isdigit() else None
