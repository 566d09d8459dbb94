"""The rows of the paired table, with their seeds and cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis.compare import baseline_first, paired_table
from workbench.analysis.panel import Panel, load_panel
from workbench.stats.paired import case_means
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Row, Table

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
        return self.row["verdict"] not in ("baseline", "unresolved", "needs seeds")


@dataclass(frozen=True)
class Comparison:
    panel: Panel
    table: Table
    subsets: dict[str, list[Difference]]  # by name, with the baseline first in each

    @property
    def label(self) -> str:
        panel = self.panel
        baseline = panel.names[panel.arms[0].id]
        return f"Difference in {panel.split_name} {panel.metric} from {baseline}"

    @property
    def has_floor(self) -> bool:
        return any(each[0].row["floor"] > 0 for each in self.subsets.values())


def load_comparison(
    store: Store,
    baseline: str | Arm | None = None,
    arms: Arms = None,
    metric: str = "dice",
    by: str | None = None,
    split: str = "test",
    margin: float | None = None,
    trust_imports: bool = False,
) -> Comparison:
    """The arms, and so the family and the verdicts, are those of `compare`."""
    view = baseline_first(store, baseline, arms, split)
    return comparison_of(load_panel(store, view, metric, split, trust_imports), by, margin)


def comparison_of(panel: Panel, by: str | None, margin: float | None) -> Comparison:
    table = paired_table([panel], by, margin)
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
