"""The rows of the paired table, with their runs and cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis.across import RESOLVED
from workbench.analysis.cautions import threshold_cautions
from workbench.analysis.columns import spelt
from workbench.analysis.compare import baseline_first, paired_table
from workbench.analysis.loading import load_panel
from workbench.analysis.looks import contrasted
from workbench.analysis.panel import ALL, Panel
from workbench.stats.noise import Scores, pairing
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Row, Table

Arms = Sequence[str | Arm] | None


@dataclass(frozen=True)
class Difference:
    """An arm against the baseline, on one subset."""

    arm: Arm
    row: Row  # of the paired table
    by_run: np.ndarray  # each run's mean less the baseline's; empty for a deterministic arm
    by_case: np.ndarray

    @property
    def is_baseline(self) -> bool:
        return self.row["verdict"] == "baseline"

    @property
    def resolved(self) -> bool:
        return self.row["verdict"] in RESOLVED


@dataclass(frozen=True)
class Comparison:
    panel: Panel
    table: Table
    subsets: dict[str, list[Difference]]  # by name, with the baseline first in each
    remarks: Sequence[str] = ()  # what a figure must say, since it has no notes

    @property
    def label(self) -> str:
        panel = self.panel
        baseline = panel.names[panel.arms[0].id]
        metric = spelt(panel.metric, panel.measured_in)
        label = f"Difference in {panel.split_name} {metric} from {baseline}"
        return ". ".join([label, *self.remarks])

    @property
    def rows(self) -> list[Row]:
        """Each arm's row on all cases."""
        return [each.row for each in self.subsets[ALL]]

    @property
    def has_floor(self) -> bool:
        return any(each[0].row["floor"] > 0 for each in self.subsets.values())


def load_comparison(
    store: Store,
    baseline: str | Arm | None = None,
    arms: Arms = None,
    metric: str = "dice",
    by: str | None = None,
    split: str | None = None,
    margin: float | None = None,
    trust_imports: bool = False,
) -> Comparison:
    """The arms, and so the family and the verdicts, are those of `compare`."""
    view = baseline_first(store, baseline, arms, split)
    return comparison_of(store, load_panel(store, view, metric, split, trust_imports), by, margin)


def comparison_of(store: Store, panel: Panel, by: str | None, margin: float | None) -> Comparison:
    table = paired_table([panel], by, margin, store)
    own = table.frame[table.frame["metric"] == panel.metric].to_dict("records")
    rows = {(row["subset"], row["arm"]): row for row in own}
    subsets: dict[str, list[Difference]] = {}
    for subset in panel.subsets(by):
        base, scores = panel.arms[0], {arm: panel.scores(arm, subset) for arm in panel.arms}
        subsets[subset.name] = []
        for arm in [*panel.arms, *panel.failed]:
            by_run = by_case = np.empty(0)
            if arm in panel.arms:
                read, _ = contrasted(panel, scores, {arm: 1.0, base: -1.0})
                by_run = _run_gaps(read[arm], read[base])
                by_case = read[arm].by_unit - read[base].by_unit
            row = rows[subset.name, panel.names[arm.id]]
            subsets[subset.name].append(Difference(arm, row, by_run, by_case))
    remarks = ["Intervals allow for seed=auto"] * bool(table.frame["max_seeds"].notna().any())
    return Comparison(panel, table, subsets, remarks + threshold_cautions(store, panel.arms))


def _run_gaps(scores: Scores, baseline: Scores) -> np.ndarray:
    """Runs that the interval subtracts one from the other are subtracted so here too."""
    paired = pairing(scores) == pairing(baseline) and scores.seeds == baseline.seeds
    rivals = baseline.values if paired and scores is not baseline else baseline.by_unit
    gaps = scores.values - rivals
    if scores.deterministic:
        return np.empty(0)
    if scores.held_out is None:
        return gaps.mean(axis=-1).ravel()
    seeds = zip(scores.held_out, gaps[:, 0], strict=True)
    return np.concatenate([np.bincount(fold, gap) / np.bincount(fold) for fold, gap in seeds])
