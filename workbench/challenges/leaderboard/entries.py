"""A store's arms as entries, which may be partial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis import comparable
from workbench.analysis.panel import (
    Panel,
    Subset,
    canonical,
    group_rows,
    line_up,
)
from workbench.challenges.leaderboard.means import GROUP, Means, cell_name
from workbench.messages import UserError, some
from workbench.metrics.catalogue import find_metric, unit_of
from workbench.store.arms import Arm
from workbench.store.record import SCORE_COLUMNS
from workbench.store.store import Store

ROW = ["case", "structure"]


@dataclass(frozen=True)
class CellScores:
    """One metric in every cell that someone entered. What an entry lacks counts as missed."""

    panel: Panel
    subsets: list[Subset]  # one for each cell
    entered: pd.DataFrame  # cells by participants
    unit: str
    missed: pd.DataFrame  # how many cases, as `entered`

    @cached_property
    def means(self) -> Means:
        panel, entered = self.panel, self.entered
        means = [[panel.matrix(arm, cell).mean() for arm in panel.arms] for cell in self.subsets]
        values = pd.DataFrame(means, entered.index, entered.columns, dtype=float).where(entered)
        return Means(panel.metric, panel.direction, values, entered, self.unit)


@dataclass
class Entries:
    """`participants` names the arms by their ids, in place of the store's names."""

    store: Store
    arms: Sequence[Arm]
    by: str | None = None
    split: str = "test"
    trust_imports: bool = False
    participants: Mapping[str, str] | None = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self.store.scores(self.arms, split=self.split)

    @property
    def shared_metrics(self) -> list[str]:
        holders = self.scores.groupby("metric", sort=False)["arm"].nunique()
        return list(holders.index[holders == len(self.arms)])

    @cached_property
    def keys(self) -> list[str]:
        """The columns that make a cell."""
        group = self.by or (GROUP if GROUP in self.scores else "structure")
        if "," in group:
            raise UserError(f"--by {group} names several attributes. A leaderboard takes one.")
        group_rows(self.scores.head(0), group)  # refuses an unknown attribute
        return list(dict.fromkeys([group, "structure"]))

    def cells(self, metric: str) -> CellScores:
        metric, arms = canonical(metric), list(self.arms)
        scores = self._completed(metric)
        # Where a value is undefined, the cell's mean is too, and the other cells stand.
        known = scores.fillna({"value": 0.0})
        notes = comparable.check(self.store, arms, known, self.trust_imports, True)
        attributes = self.scores.reindex(scores["source"]).set_axis(scores.index)
        names = dict(self.participants or self.store.names(arms))
        panel = replace(line_up(arms, names, scores, attributes), notes=notes)
        panel.refuse_disputed(self.keys)
        facts = attributes[self.keys].groupby(scores["row"].to_numpy()).first()
        return self._by_cell(panel, scores, facts.fillna("(none)"))

    def _by_cell(self, panel: Panel, scores: pd.DataFrame, facts: pd.DataFrame) -> CellScores:
        """`facts` has the keys of each row's cell, also for rows that the references lack."""
        cell_of_row = facts.groupby(self.keys, sort=False).ngroup()
        cells = pd.MultiIndex.from_frame(facts.drop_duplicates())
        tally = scores.groupby([scores["row"].map(cell_of_row), "id"])[["delivered", "missed"]]
        ids = [arm.id for arm in panel.arms]
        delivered, missed = (tally.sum()[key].unstack()[ids] for key in ("delivered", "missed"))
        counted = cell_of_row[np.unique(scores.loc[scores["status"] != "absent", "row"])].to_numpy()
        shown = [cell for cell in pd.unique(counted) if delivered.loc[cell].any()]
        shown.sort(key=lambda cell: (cells[cell][:-1], cell))
        subsets = [panel.subset(cell_name(cells[at]), panel.rows[counted == at]) for at in shown]
        unit = unit_of(" ".join(scores["definition"].dropna().unique())) or ""

        def frame(counts: pd.DataFrame) -> pd.DataFrame:
            names = [panel.names[each] for each in ids]
            return pd.DataFrame(counts.loc[shown].to_numpy(), cells[shown], names)

        entered = frame(delivered) > 0
        return CellScores(panel, subsets, entered, unit, frame(missed).where(entered, 0))

    def _completed(self, metric: str) -> pd.DataFrame:
        """A row for every run on every case and structure that any run was scored on."""
        names = self.store.names(self.arms)
        held = self.scores[self.scores["metric"] == metric]
        runs = pd.DataFrame(
            {"arm": names[arm.id], "seed": run.seed, "fold": run.fold or ""}
            | {"id": arm.id, "trained": bool(arm.trainer)}
            for arm in self.arms
            for run in arm.runs
        )
        comparable.refuse_lacking(self.store, self.arms, held, metric, self.split)
        _refuse_unshared_cases(held)
        held = held[list(SCORE_COLUMNS)].reset_index(names="source")
        rows = held.assign(absent=held["status"] == "absent").groupby(ROW, sort=False)["absent"]
        grid = runs.reset_index(names="run").merge(
            rows.all().reset_index().reset_index(names="row"), how="cross"
        )
        scores = grid.merge(held, how="left", on=["arm", "seed", "fold", *ROW])
        lacks = scores["status"].isna()
        _refuse_gaps(scores, lacks)
        drawn = (scores["tp"] + scores["fp"]).fillna((scores["status"] == "ok") * 1) > 0
        status = scores["status"].fillna(scores["absent"].map({True: "absent", False: "missed"}))
        return scores.assign(
            metric=metric,
            split=self.split,
            value=scores["value"].mask(lacks, _missed_values(scores, metric)),
            status=status,
            definition=scores.groupby("run")["definition"].transform(lambda d: d.ffill().bfill()),
            # A network that predicts nothing has failed, and has not stayed away.
            delivered=drawn | scores["trained"],
            missed=~drawn & (status != "absent"),
        )


def _missed_values(scores: pd.DataFrame, metric: str) -> pd.Series | float:
    """What an empty prediction scores: a constant, or else what another run got for one."""
    if (known := find_metric(metric)) and known.formula.missed.isdigit():
        return float(known.formula.missed)
    missed = scores["value"].where(scores["status"] == "missed")
    return missed.groupby(scores["row"]).transform("first")


def _refuse_gaps(scores: pd.DataFrame, lacks: pd.Series) -> None:
    """An entry may leave cases out. A trained arm, or one seed of an arm, was never given them."""
    in_every_seed = lacks.groupby([scores["id"], scores["row"]]).transform("all")
    gaps = scores[lacks & ~scores["absent"] & (~in_every_seed | scores["trained"])]
    if len(gaps):
        own = gaps[gaps["run"] == gaps["run"].iloc[0]]
        raise UserError(
            f"{own['arm'].iloc[0]} (seed {own['seed'].iloc[0]}) lacks "
            f"{some(own['structure'] + ' in ' + own['case'])}, unlike other runs. Score all on the "
            "same cases, give the folds of a cross-validation one seed, or choose other --arms."
        )


def _refuse_unshared_cases(scores: pd.DataFrame) -> None:
    """Arms that share a structure but none of its cases were not scored on one test set."""
    groups = [scores[GROUP].fillna("")] if GROUP in scores else []
    for _, cell in scores.groupby([*groups, "structure"]):
        cases = cell.groupby("arm")["case"].agg(set)
        fullest = cases.map(len).idxmax()
        if apart := [arm for arm, own in cases.items() if own.isdisjoint(cases[fullest])]:
            raise UserError(
                f"{some(apart)} and {fullest} share no case of {cell['structure'].iloc[0]}: "
                f"{min(cases[apart[0]])} against {min(cases[fullest])}. Name the cases alike, "
                "or choose other --arms."
            )
