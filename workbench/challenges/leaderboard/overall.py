"""What per-case scores add: an overall ranking."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.analysis.panel import FALSE_ALARMS, Panel
from workbench.challenges.leaderboard.cell_scores import CellScores
from workbench.challenges.leaderboard.cell_tables import number, share
from workbench.challenges.leaderboard.means import Rules
from workbench.messages import UserError, some
from workbench.stats.ranks import Ranking, rank_arms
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
    panel, rank_first, each = scores.panel, METHODS[method], range(len(scores.subsets))
    items = [[scores.items(arm, cell, True, rank_first) for cell in each] for arm in panel.arms]
    arms, weights = ([np.hstack([pair[n] for pair in own]) for own in items] for n in (0, 1))
    by_cell = list(map(scores.units, each))
    cells = np.repeat(each, list(map(len, by_cell)))
    units, names = pd.factorize(np.concatenate(by_cell))
    last = [arm in panel.unstable for arm in panel.arms]
    ranking = rank_arms(
        arms,
        cells,
        units,
        panel.direction,
        rank_first,
        weights=weights,
        last=last,
        folds=_folds(panel, names),
    )
    return Overall(scores, rank_first, ranking, len(names))


def _folds(panel: Panel, units: np.ndarray) -> np.ndarray | None:
    """Each unit's fold, under cross-validation."""
    for arm in panel.arms:
        folds = {
            unit: fold
            for each in (*(own for own in panel.alarms[:1] if arm in own.arms), panel)
            if (held_out := each.layouts[arm.id].held_out) is not None
            for unit, fold in zip(
                np.take(each.everything.units, each.everything.unit_of_row),
                held_out[0],
                strict=True,
            )
        }
        if folds:
            return pd.factorize(np.array([folds.get(unit, "") for unit in units]))[0]
    return None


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
    cell = " and ".join(reversed(scores.entered.index.names))
    better = "higher" if panel.direction > 0 and not overall.rank_first else "lower"
    notes = [
        ("Entries are ranked on each case. Those ranks" if overall.rank_first else "The scores")
        + f" are averaged for each {cell}, and then over all of these. "
        + f"{better.capitalize()} is better."
    ]
    if not scores.entered.all(axis=None):
        notes[0] += " What an entry left out counts as missed on every case"
        notes[0] += ", and ranks last without a value." if frame["value"].isna().any() else "."
    notes += scores.false_alarm_rule
    more = []
    if scores.unreferenced and scores.count_false_alarms:
        notes.append(
            f"No reference has {some(scores.unreferenced)}. Each mark of it counts as one "
            f"missed case here, shared evenly over every {cell}."
        )
    if panel.alarms and not panel.uncounted:
        frame[FALSE_ALARMS] = [panel.alarms[0].matrix(arm).mean() for arm in panel.arms]
        more.append(Column(FALSE_ALARMS, "false alarms", lambda row: share(row[FALSE_ALARMS])))
        notes.append("False alarms: the share of empty references on which something was marked.")
    if unstable := scores.means.unstable:
        frame["remark"] = frame["participant"].map(
            {k: f"unstable ({v})" for k, v in unstable.items()}
        )
        more.append(Column("remark", "remark"))
        notes.append(
            "An unstable entry ranks after all others: its mean is of the runs that survived."
        )
    if overall.units < 2:
        frame[["best_rank", "worst_rank", "first_share"]] = None
        notes.append("The ranks rest on one case or subject, so they have no range.")
    else:
        drawn = f"{panel.unit}s"
        drawn += ", and of each arm's runs" * any(len(arm.runs) > 1 for arm in panel.arms)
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
        *more,
        Column("range", "rank range", _range),
        Column("first_share", "first", ".0%"),
        Column("entered", "entered", lambda row: f"{row['entered']} of {len(scores.subsets)}"),
        Column("wins", "wins", "d"),
    ]
    frame = frame.sort_values("rank", kind="stable", ignore_index=True)
    return Table(frame, overall.title, columns, notes)


def _range(row: Row) -> str:
    ends = dict.fromkeys([row["best_rank"], row["worst_rank"]])
    return " to ".join(str(end) for end in ends if end)
