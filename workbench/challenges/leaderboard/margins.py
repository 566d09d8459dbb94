"""Whether each win and tie survives the paired interval."""

import math
from operator import itemgetter

import numpy as np
import pandas as pd

from workbench.analysis.columns import spelt
from workbench.analysis.compare import COLUMNS
from workbench.analysis.judging import paired_frame
from workbench.analysis.looks import look_notes
from workbench.analysis.panel import FALSE_ALARMS
from workbench.challenges.leaderboard.cell_scores import CellScores
from workbench.challenges.leaderboard.means import Rules
from workbench.messages import count
from workbench.stats.ranks import SLACK
from workbench.tables.table import Column, Table

FACTS = ["difference", "low", "high", "p", "q", "verdict", "survives", "remark", "metric", "reason"]
DOUBTFUL = ["worse", "mixed", "unstable"]


def margin_table(scores: CellScores, rules: Rules) -> Table | None:
    """In each cell that has a winner, the best entry against each of the others."""
    won = rules.winners(scores.means).to_numpy()
    cells = np.flatnonzero(won.any(axis=1)).tolist()
    frames = [_margins(scores, cell, won[cell], rules) for cell in cells]
    if not (frames := [frame for frame in frames if len(frame)]):
        return None
    cell = list(map(str, scores.entered.index.names))
    frame = pd.concat(frames, ignore_index=True)[[*cell, "best", "participant", "outcome", *FACTS]]
    several = frame["metric"].nunique() > 1
    words = {True: "yes", False: "no"}
    columns = [
        *(Column(key, key, group=itemgetter(key)) for key in cell),
        Column("best", "best", group=itemgetter("best")),
        Column("participant", "against"),
        Column("outcome", "outcome"),
        *[Column("metric", "metric", lambda row: spelt(row["metric"]), text=True)] * several,
        *(COLUMNS[key] for key in ("difference", "interval", "verdict")),
        Column("survives", "survives", lambda row: words.get(row["survives"], "")),
    ]
    tested = frame.dropna(subset="survives").groupby("outcome")["survives"]
    tally = [f"{int(each.sum())} of {count(len(each), str(outcome))}" for outcome, each in tested]
    notes = [
        "Each row sets the best entry, which is named first, against another. A win survives if "
        "the best is better, significantly at 5% and "
        "adjusted for all pairs of entries. A tie survives if the whole interval lies within "
        f"+-{rules.tie:g}. 'no' beside unresolved means that these cases cannot tell."
    ]
    notes += look_notes(scores.panel)
    if several:
        notes.append(
            f"Here {scores.panel.metric} and false alarms are tested apart. Better on one and "
            "worse on the other is mixed, and does not survive."
        )
    notes += [f"Some rows have no interval: {why}." for why in frame["reason"].dropna().unique()]
    notes += [f"Surviving: {' and '.join(tally)}."] * bool(tally)
    return Table(frame, "Wins and ties against the paired interval", columns, notes)


def _margins(scores: CellScores, cell: int, won: np.ndarray, rules: Rules) -> pd.DataFrame:
    panel, names, subset = scores.panel, scores.entered.columns, scores.subsets[cell]
    merit = scores.means.values.iloc[cell].to_numpy() * panel.direction
    order = np.lexsort((-merit, ~won))
    best, *others = order[np.isfinite(merit[order])].tolist()
    if not others:
        return pd.DataFrame()
    pairs = [(panel.arms[best], panel.arms[other]) for other in others]
    # These very cases picked the best, so any pair could have been tested: all are in the family.
    untested = math.comb(len(others), 2)
    rows = paired_frame(panel, subset, pairs, rules.tie or None, untested)
    alarms = [
        paired_frame(each, own, pairs, None, untested)
        for each, own in panel.alarms_in(subset)
        if each.metric == FALSE_ALARMS and not panel.uncounted
    ]
    ahead = rows["verdict"] == "better"
    level = rows[["low", "high"]].abs().max(axis=1) <= rules.tie + SLACK
    if alarms and rules.count_false_alarms:
        ahead |= alarms[0]["verdict"] == "better"
        level &= ~alarms[0]["verdict"].isin(["better", *DOUBTFUL])
    survives = level.where(won[others], ahead) & ~rows["verdict"].isin(DOUBTFUL)
    rows["survives"] = survives.astype(object).where(rows["p"].notna() | survives, None)
    facts = dict(zip(scores.entered.index.names, scores.entered.index[cell], strict=True))
    facts |= {"best": names[best], "participant": names[others]}
    facts["outcome"] = np.where(won[others], "tie", "win")
    return pd.concat(each.assign(**facts) for each in (rows, *alarms)).sort_index(kind="stable")
