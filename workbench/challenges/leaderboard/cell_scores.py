"""One metric's scores in each cell, and how false alarms count among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.panel import ALL, FALSE_ALARMS, Panel, Subset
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

    @property
    def penalised(self) -> bool:
        """Whether false alarms add to the scores. A metric such as specificity has them already."""
        known = find_metric(self.panel.metric)
        return (
            self.count_false_alarms
            and any(self.empty)
            and not (known and known.formula.counts_empty)
        )

    @cached_property
    def unreferenced(self) -> dict[str, Subset]:
        """The empty references of each structure that has no cell, if some entry marks it."""
        if not self.panel.alarms or self.panel.uncounted:
            return {}
        alarms = self.panel.alarms[0]
        marked = alarms.rows["structure"][np.vstack(list(alarms.values.values())).any(axis=0)]
        names = sorted(set(marked) - set(self.entered.index.get_level_values("structure")))
        return {n: alarms.subset(n, alarms.rows[alarms.rows["structure"] == n]) for n in names}

    def _counted(self, cell: int, overall: bool) -> list[tuple[Subset, float]]:
        """The empty references that count in a cell, and what each weighs."""
        empty = self.empty[cell]
        unreferenced = self.unreferenced.values() if overall and self.count_false_alarms else ()
        own = [(empty, 1.0)] if empty and self.penalised else []
        return own + [(each, 1 / len(self.subsets)) for each in unreferenced]

    def units(self, cell: int) -> list[str]:
        """The case or subject of each of the overall `items`."""
        subsets = [self.subsets[cell], *(each for each, _ in self._counted(cell, True))]
        return [unit for subset in subsets for unit in subset.units]

    def items(
        self, arm: Arm, cell: int, overall: bool = False, by_case: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores and their weights, runs by units. A false alarm is one more missed case.

        A rightly empty prediction weighs nothing, or predicting nothing at all would score well.
        `by_case` is for ranking within each case, where it beats a false alarm.
        """
        panel = self.panel
        scores = [np.concatenate(panel.scores(arm, self.subsets[cell]).values)]
        weights = [np.ones_like(scores[0])]
        for empty, weight in self._counted(cell, overall):
            alarms = np.concatenate(panel.alarms[0].scores(arm, empty).values)
            if by_case:
                entered = self.entered[panel.names[arm.id]].iloc[cell]
                scores.append(alarms * (-panel.direction if entered else np.nan))
                weights.append(np.full_like(alarms, weight))
            else:
                scores.append(np.full_like(alarms, self._penalties[cell]))
                weights.append(alarms * weight)
        return np.hstack(scores), np.hstack(weights)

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
        """Wherever there are empty references, the share of them that an entry marked."""
        if not (empty := [*filter(None, self.empty), *self.unreferenced.values()]):
            return None
        entered, panel = self.entered[[bool(each) for each in self.empty]], self.panel.alarms[0]
        groups = (ALL,) * (entered.index.nlevels - 1)
        cells = [*entered.index, *((*groups, name) for name in self.unreferenced)]
        index = pd.MultiIndex.from_tuples(cells, names=entered.index.names)
        entered = entered.reindex(index, fill_value=True)
        shares = [[panel.matrix(arm, each).mean() for arm in panel.arms] for each in empty]
        values = pd.DataFrame(shares, entered.index, entered.columns).where(entered)
        return Means(FALSE_ALARMS, -1, values, entered)

    @property
    def false_alarm_rule(self) -> list[str]:
        """A sentence on them, where there can be any."""
        if not self.penalised:
            left_out = bool(self.false_alarms) and not self.count_false_alarms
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
