"""A store's arms as entries, which may be partial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis import comparable
from workbench.analysis.loading import canonical, fold_notes, line_up
from workbench.analysis.panel import Panel, Subset, attribute_names
from workbench.analysis.runs import default_split, read_scores
from workbench.challenges.leaderboard.cell_scores import CellScores, missed_value
from workbench.challenges.leaderboard.means import GROUP, cell_name
from workbench.formats.tables import find_name
from workbench.messages import UserError, some
from workbench.store.arms import Arm
from workbench.store.store import Store


@dataclass
class Entries:
    """`participants` names the arms by their ids, in place of the store's names."""

    store: Store
    arms: Sequence[Arm]
    by: str | None = None
    split: str | None = None
    trust_imports: bool = False
    participants: Mapping[str, str] | None = None

    @cached_property
    def _read(self) -> tuple[pd.DataFrame, list[str]]:
        self.split = default_split(self.store, self.arms, self.split)
        scores, notes = read_scores(self.store, self.arms, None, self.split)
        if notes and scores["arm"].nunique() < len(self.arms):
            raise UserError(f"{notes[0]} Record those folds, or choose other --arms.")
        return scores, notes

    @property
    def scores(self) -> pd.DataFrame:
        return self._read[0]

    @property
    def shared_metrics(self) -> list[str]:
        holders = self.scores.groupby("metric", sort=False)["arm"].nunique()
        return list(holders.index[holders == len(self.arms)])

    @cached_property
    def keys(self) -> list[str]:
        """The columns that make a cell."""
        group = self.by or find_name(GROUP, self.scores) or "structure"
        if "," in group:
            raise UserError(f"--by {group} names several attributes. A leaderboard takes one.")
        return attribute_names(f"{group},structure", self.scores)

    def cells(self, metric: str) -> CellScores:
        metric, arms = canonical(metric), list(self.arms)
        scores = self._completed(metric)
        # Where a value is undefined, the cell's mean is too, and the other cells stand.
        known = scores.fillna({"value": 0.0})
        notes = comparable.check(self.store, arms, known, self.trust_imports, True)
        attributes = self.scores.reindex(scores["source"]).set_axis(scores.index)
        names = dict(self.participants or self.store.names(arms))
        panel = line_up(arms, names, scores, attributes)
        panel.notes = self._read[1] + notes + fold_notes(panel)
        panel.refuse_disputed(self.keys)
        # Fixed masks have no training to fail, though one small structure alone looks collapsed.
        for each in panel, *panel.alarms:
            each.unstable = {a: why for a, why in each.unstable.items() if not a.info.deterministic}
        facts = attributes[self.keys].groupby(scores["row"].to_numpy()).first()
        return self._by_cell(panel, scores, facts.fillna("(none)"))

    def _by_cell(self, panel: Panel, scores: pd.DataFrame, facts: pd.DataFrame) -> CellScores:
        """`facts` has the keys of each row's cell, also for rows that the references lack."""
        cell_of_row = facts.groupby(self.keys, sort=False).ngroup()
        cells = pd.MultiIndex.from_frame(facts.drop_duplicates())
        tally = scores.groupby([scores["row"].map(cell_of_row), "id"])[
            ["delivered", "missed"]
        ].sum()
        ids = [arm.id for arm in panel.arms]
        delivered, missed = (tally[key].unstack()[ids] for key in ("delivered", "missed"))
        counted = cell_of_row[np.unique(scores.loc[scores["status"] != "absent", "row"])].to_numpy()
        shown = [cell for cell in pd.unique(counted) if delivered.loc[cell].any()]
        shown.sort(key=lambda cell: (cells[cell][:-1], cell))
        subsets = [
            panel.subset(
                cell_name(cells[at]),
                panel.rows[counted == at],
                where=dict(zip(self.keys, cells[at], strict=True)),
            )
            for at in shown
        ]
        empty = self._empty_references(panel, cells[shown])
        definition = " ".join(scores["definition"].dropna().unique())

        def frame(counts: pd.DataFrame) -> pd.DataFrame:
            names = [panel.names[each] for each in ids]
            return pd.DataFrame(counts.loc[shown].to_numpy(), cells[shown], names)

        entered = frame(delivered) > 0
        return CellScores(
            panel, subsets, empty, entered, frame(missed).where(entered, 0), definition
        )

    def _empty_references(self, panel: Panel, cells: pd.MultiIndex) -> list[Subset | None]:
        """Those of a group that never has the structure count in each group that does."""
        if not panel.alarms or panel.uncounted:
            return [None] * len(cells)
        alarms = panel.alarms[0]
        own = pd.MultiIndex.from_frame(alarms.rows[self.keys].fillna("(none)"))
        without_cell = alarms.rows["structure"].where(~own.isin(cells))
        chosen = [alarms.rows[own.isin([cell]) | (without_cell == cell[-1])] for cell in cells]
        return [alarms.subset("", rows) if len(rows) else None for rows in chosen]

    def _completed(self, metric: str) -> pd.DataFrame:
        """A row for every run on every case and structure that any run was scored on."""
        names = self.store.names(self.arms)
        held = self.scores[self.scores["metric"] == metric]
        comparable.refuse_lacking(self.store, self.arms, held, metric, self.split or "test")
        found = comparable.numbered(held).reset_index(names="source")
        found["row"] = pd.factorize(found["row"])[0]
        arms = pd.DataFrame(
            {"arm": names[arm.id], "id": arm.id, "trained": bool(arm.trainer)} for arm in self.arms
        )
        runs = found.drop_duplicates("run")[["run", *comparable.RUN]].merge(arms)
        rows = found.drop_duplicates("row")[["row", "case", "structure"]].set_index("row")
        rows["absent"] = (found["status"] == "absent").groupby(found["row"]).all()
        rows["size"] = (found["tp"] + found["fn"]).groupby(found["row"]).max()
        found = found.drop(columns=["arm", "seed", "case", "structure"])
        grid = runs.merge(rows.reset_index(), how="cross")
        scores = grid.merge(found, how="left", on=["run", "row"], suffixes=("_of_run", ""))
        if (lacks := scores["status"].isna()).any():
            _refuse_unshared_cases(held)
            _refuse_gaps(scores, lacks)
        drawn = (scores["tp"] + scores["fp"]).fillna((scores["status"] == "ok") * 1) > 0
        status = scores["status"].fillna(scores["absent"].map({True: "absent", False: "missed"}))
        return scores.assign(
            metric=metric,
            split=self.split,
            value=scores["value"].mask(lacks, _missed_values(scores, metric)),
            status=status,
            fold=scores["fold"].fillna(scores["fold_of_run"]),
            tp=scores["tp"].mask(lacks, 0),
            fp=scores["fp"].mask(lacks, 0),
            fn=scores["fn"].mask(lacks, scores["size"]),
            definition=scores.groupby("run")["definition"].transform(lambda d: d.ffill().bfill()),
            # A network that predicts nothing has failed, and has not stayed away.
            delivered=drawn | scores["trained"],
            missed=~drawn & (status != "absent") & (scores["size"] != 0),
        )


def _missed_values(scores: pd.DataFrame, metric: str) -> pd.Series | float:
    """What an empty prediction scores: a constant, or else what another run got for one."""
    if (value := missed_value(metric)) is not None:
        return value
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
            "same cases, record a cross-validation as folds of one seed, or choose other --arms."
        )


def _refuse_unshared_cases(scores: pd.DataFrame) -> None:
    """Arms that share a structure but none of its cases were not scored on one test set."""
    groups = [scores[group].fillna("")] if (group := find_name(GROUP, scores)) else []
    for _, cell in scores[["arm", "case", "structure"]].groupby([*groups, "structure"]):
        cases = cell.groupby("arm")["case"].unique().map(set)
        fullest = cases.map(len).idxmax()
        if apart := [arm for arm, own in cases.items() if own.isdisjoint(cases[fullest])]:
            raise UserError(
                f"{some(apart)} and {fullest} share no case of {cell['structure'].iloc[0]}: "
                f"{min(cases[apart[0]])} against {min(cases[fullest])}. Name the cases alike, "
                "or choose other --arms."
            )
