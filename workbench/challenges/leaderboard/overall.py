"""What per-case scores add: an overall ranking, and a test of each win and tie."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.compare import COLUMNS
from workbench.challenges.leaderboard.cell_tables import number
from workbench.challenges.leaderboard.entries import CellScores
from workbench.challenges.leaderboard.means import Rules
from workbench.messages import UserError, count, some
from workbench.stats.paired import paired
from workbench.stats.ranks import SLACK, Ranking, rank_arms
from workbench.stats.verdicts import adjust, verdict
from workbench.tables.table import Column, Row, Table

METHODS = {"mean-then-rank": False, "rank-then-mean": True}


@dataclass(frozen=True)
class Overall:
    scores: CellScores
    rank_first: bool
    ranking: Ranking
    units: int

    @property
    def title(self) -> str:
        method = "rank then mean" if self.rank_first else "mean then rank"
        return f"Overall ranking by {self.scores.panel.metric}, {method}"


def rank_overall(scores: CellScores, method: str = "mean-then-rank") -> Overall:
    if method not in METHODS:
        raise UserError(f"There is no ranking '{method}'. Choose from {some(METHODS)}.")
    panel, subsets = scores.panel, scores.subsets
    arms = [np.hstack([cell.fold(panel.values[arm.id]) for cell in subsets]) for arm in panel.arms]
    cells = np.repeat(np.arange(len(subsets)), [len(cell.units) for cell in subsets])
    units, names = pd.factorize(np.array([unit for cell in subsets for unit in cell.units]))
    ranking = rank_arms(arms, cells, units, panel.direction, METHODS[method])
    return Overall(scores, METHODS[method], ranking, len(names))


def ranking_table(overall: Overall, rules: Rules) -> Table:
    scores, ranking, panel = overall.scores, overall.ranking, overall.scores.panel
    frame = pd.DataFrame(
        {
            "rank": ranking.ranks,
            "participant": scores.entered.columns,
            "metric": "rank" if overall.rank_first else panel.metric,
            "value": ranking.scores,
            "best_rank": ranking.ranges[0],
            "worst_rank": ranking.ranges[1],
            "first_share": ranking.shares[:, 0],
            "entered": scores.entered.sum().to_numpy(),
            "wins": rules.winners(scores.means).sum().to_numpy(),
        }
    )
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("integer"), "Int64"))  # when stacked
    notes = [
        "Each participant is ranked on each case, and its ranks are averaged within a cell and "
        "then over cells."
        if overall.rank_first
        else "Scores are averaged within a cell, and then over cells."
    ]
    if not scores.entered.all(axis=None):
        notes[0] += " Here a cell that was not entered counts as missed"
        notes[0] += ", and ranks last without a value." if frame["value"].isna().any() else "."
    if overall.units < 2:
        frame[["best_rank", "worst_rank", "first_share"]] = None
        notes.append("The ranks rest on one case or subject, so they have no range.")
    else:
        drawn = f"{panel.unit}s"
        drawn += ", and of each arm's seeds" * any(len(arm.runs) > 1 for arm in panel.arms)
        notes.append(
            f"The range holds 95% of the ranks in {len(ranking.draws):,} bootstrap samples of the "
            f"{drawn}. First: the share of samples in which it comes first."
        )
    if lone := panel.with_one_run:
        notes.append(
            f"One run of {some(panel.names[arm.id] for arm in lone)}, so the ranges leave out its "
            "seed noise. An entry that has none is recorded with --deterministic."
        )
    columns = [
        Column("rank", "rank", "d"),
        Column("participant", "participant"),
        Column("value", f"mean {frame['metric'][0]}", lambda row: number(row["value"])),
        Column("range", "rank range", _range),
        Column("first_share", "first", ".0%"),
        Column("entered", "cells", lambda row: f"{row['entered']} of {len(scores.subsets)}"),
        Column("wins", "wins", "d"),
    ]
    frame = frame.sort_values("rank", kind="stable", ignore_index=True)
    return Table(frame, overall.title, columns, notes)


def _range(row: Row) -> str:
    ends = dict.fromkeys([row["best_rank"], row["worst_rank"]])
    return " to ".join(str(end) for end in ends if end)


def margin_table(scores: CellScores, rules: Rules) -> Table | None:
    """In each cell that has a winner, the best entry against each of the others."""
    won = rules.winners(scores.means).to_numpy()
    rows = [
        row
        for cell in np.flatnonzero(won.any(axis=1)).tolist()
        for row in _margins(scores, cell, won[cell], rules.tie)
    ]
    if not rows:
        return None
    keys = [*scores.entered.index.names, "best", "participant", "outcome"]
    columns = [
        *(Column(key, "against" if key == "participant" else key) for key in keys),
        *(COLUMNS[key] for key in ("difference", "interval", "verdict")),
        Column(
            "survives", "survives", lambda row: {True: "yes", False: "no"}.get(row["survives"], "")
        ),
    ]
    frame = pd.DataFrame(rows)
    tested = frame.dropna(subset="survives").groupby("outcome")["survives"]
    tally = [f"{int(each.sum())} of {count(len(each), str(outcome))}" for outcome, each in tested]
    notes = [
        "The verdict is on the best entry. A win survives if that is better: q < 0.05, adjusted "
        "for all pairs in the cell. A tie survives if the whole interval lies within "
        f"+-{rules.tie:g}. 'no' beside unresolved means that these cases cannot tell."
    ]
    notes += [f"Surviving: {' and '.join(tally)}."] * bool(tally)
    return Table(frame, "Wins and ties against the paired interval", columns, notes)


def _margins(scores: CellScores, cell: int, won: np.ndarray, tie: float) -> list[dict[str, Any]]:
    panel, names = scores.panel, scores.entered.columns
    merit = scores.means.values.iloc[cell].to_numpy() * panel.direction
    best, *others = np.argsort(-merit, kind="stable")[: np.isfinite(merit).sum()]
    matrices = [panel.matrix(panel.arms[at], scores.subsets[cell]) for at in (best, *others)]
    results = [paired(matrices[0], matrix) for matrix in matrices[1:]]
    # These very cases picked the best, so any pair could have been tested: all are in the family.
    family = adjust([*(result.p for result in results), *[1.0] * math.comb(len(others), 2)])
    rows = []
    for other, result, q in zip(others, results, family, strict=False):
        called = verdict(result, q, panel.direction, tie)
        within = max(abs(result.low), abs(result.high)) <= tie + SLACK
        survives = within if won[other] else called == "better"
        rows.append(
            dict(zip(scores.entered.index.names, scores.entered.index[cell], strict=True))
            | {"best": names[best], "participant": names[other]}
            | {"outcome": "tie" if won[other] else "win", "difference": result.difference}
            | {"low": result.low, "high": result.high, "p": result.p, "q": q, "verdict": called}
            | {"survives": None if np.isnan(result.p) else bool(survives)}
        )
    return rows
