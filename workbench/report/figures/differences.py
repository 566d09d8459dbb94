"""The numbers behind a figure: the rows of the paired table, with their seeds and cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.report.compare import SPLIT_NAMES, paired_table
from workbench.report.figures.style import SLATE, VERDICTS
from workbench.report.panel import Panel, load_panel
from workbench.report.table import Row, Table
from workbench.stats.paired import case_means
from workbench.store.arms import Arm
from workbench.store.store import Store

Arms = Sequence[str | Arm] | None


@dataclass(frozen=True)
class Difference:
    """An arm against the baseline, on one subset."""

    arm: Arm
    row: Row  # of the paired table
    by_seed: np.ndarray  # each seed's mean less the baseline's; none for a deterministic arm
    by_case: np.ndarray

    @property
    def is_baseline(self) -> bool:
        return self.row["verdict"] == "baseline"

    @property
    def resolved(self) -> bool:
        return self.row["verdict"] in VERDICTS

    @property
    def colour(self) -> str:
        return VERDICTS.get(self.row["verdict"], SLATE)


@dataclass(frozen=True)
class Comparison:
    panel: Panel
    table: Table
    subsets: dict[str, list[Difference]]  # by name, with the baseline first in each

    @property
    def rows(self) -> list[Row]:
        """Those of the table, subset by subset, with None where a value is missing."""
        frame = self.table.frame
        return frame.astype(object).where(frame.notna(), None).to_dict("records")

    @property
    def label(self) -> str:
        panel = self.panel
        split = SPLIT_NAMES.get(panel.split, panel.split)
        return f"Difference in {split} {panel.metric} from {panel.names[panel.arms[0].id]}"

    @property
    def has_floor(self) -> bool:
        return any(each[0].row["floor"] > 0 for each in self.subsets.values())


def load_comparison(
    store: Store,
    arms: Sequence[Arm],
    metric: str,
    by: str | None,
    split: str,
    margin: float | None,
    trust_imports: bool,
) -> Comparison:
    """Compare arms with the first, by the steps that `compare` takes."""
    return comparison_of(load_panel(store, arms, metric, split, trust_imports), by, margin)


def comparison_of(panel: Panel, by: str | None, margin: float | None) -> Comparison:
    table = paired_table(panel, by, margin)
    rows = iter(table.frame.to_dict("records"))
    subsets: dict[str, list[Difference]] = {}
    for subset in panel.subsets(by):
        baseline = case_means(panel.matrix(panel.arms[0], subset))
        subsets[subset.name] = []
        for arm in panel.arms:
            gaps = panel.matrix(arm, subset) - baseline
            by_seed = gaps.mean(axis=1) if gaps.ndim == 2 else np.empty(0)
            subsets[subset.name].append(Difference(arm, next(rows), by_seed, case_means(gaps)))
    return Comparison(panel, table, subsets)


def case_scores(panel: Panel, arm: Arm) -> pd.DataFrame:
    """A row per case and a column per run: the mean over the case's structures."""
    return pd.DataFrame(panel.values[arm.id].T).groupby(panel.rows["case"].to_numpy()).mean()
