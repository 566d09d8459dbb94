"""The paired table as a paper prints it: a row for each method, and the scores across."""

from collections.abc import Mapping

import pandas as pd

from workbench.analysis.across import MEANING, OVERALL
from workbench.analysis.columns import plain_subset, spelt
from workbench.analysis.panel import FALSE_PIXELS
from workbench.analysis.wording import listed, name_test, scored_on, unit_of
from workbench.messages import UserError, count
from workbench.tables.results import (
    BEST,
    DAGGER,
    DOUBLE_DAGGER,
    DOWN,
    PLUS_MINUS,
    UP,
    Cell,
    ResultsTable,
)
from workbench.tables.table import Table

MARKS = {"better": "*", "worse": DAGGER, "higher": "+", "lower": "-", "equivalent": "="}
MARKS |= {"mixed": DOUBLE_DAGGER, "unstable": "!", "needs seeds": "?"}
MEANINGS = {
    "mixed": "the score and the false alarms disagree",
    "unstable": "some runs failed or collapsed",
    "needs seeds": "one run, so not tested",
}
ARROWS = {1: f" {UP}", -1: f" {DOWN}", 0: ""}


def paper_layout(table: Table) -> ResultsTable:
    """From a table of `compare`, whose `facts` have each metric's direction and the baseline."""
    frame = table.frame[table.frame["metric"] != FALSE_PIXELS]
    frame = frame.assign(dataset=frame.get("dataset", ""), unit=frame["unit"].fillna(""))
    overall = frame[frame["split"].isna()]
    frame = frame.drop(overall.index)
    if frame["mean"].isna().all():
        raise UserError("These rows hold no score to print. Choose others.")
    arms, directions = list(frame["arm"].unique()), table.facts["directions"]
    by_data, by_subset = (frame[key].nunique() > 1 for key in ("dataset", "subset"))
    headings, columns = [("", "Method")], [[Cell(arm) for arm in arms]]
    for _, rows in frame.groupby(["dataset", "metric", "subset"], sort=False):
        first = rows.iloc[0]
        direction = directions[first["metric"]]
        parts = [first["dataset"]] * by_data
        parts.append(spelt(first["metric"], first["unit"]) + ARROWS[direction])
        if by_subset or first["subset"] != "all":
            parts.append(plain_subset(first["subset"]))
        headings.append((", ".join(parts[:-1]), parts[-1]))
        cells = _cells(rows, direction)
        columns.append([cells.get(arm, Cell()) for arm in arms])
    for metric, rows in overall.groupby("metric", sort=False):
        called = dict(zip(rows["arm"], rows["verdict"], strict=True))
        headings.append((OVERALL.capitalize(), spelt(str(metric))))
        columns.append([Cell(called.get(arm, "")) for arm in arms])
    caption = _caption(frame, table.facts) + f" {MEANING}" * bool(len(overall))
    body = list(map(list, zip(*columns, strict=True)))
    return ResultsTable(table.frame, caption, notes=table.cautions, headings=headings, body=body)


def _cells(rows: pd.DataFrame, direction: int) -> dict[str, Cell]:
    size = rows["mean"].abs().median()
    spec = f".{3 if size <= 1 else 2 if size <= 100 else 1 if size <= 1000 else 0}f"
    # The runs that survive flatter an unstable arm, so it is never the best.
    unstable = (rows["verdict"] == "unstable") | (rows["verdict"] == "baseline") & rows[
        "remark"
    ].notna()
    best = (rows["mean"][~unstable] * direction).max() * direction
    cells = {}
    for row, doubtful in zip(rows.to_dict("records"), unstable, strict=True):
        mean = format(row["mean"], spec) if pd.notna(row["mean"]) else ""
        text = mean + f" {PLUS_MINUS} {row['sd']:{spec}}" * bool(pd.notna(row["sd"]))
        is_best = bool(direction) and len(rows) > 1 and not doubtful and mean == format(best, spec)
        mark = MARKS.get("unstable" if doubtful else row["verdict"], "")
        cells[row["arm"]] = Cell(text, is_best, mark)
    return cells


def _caption(frame: pd.DataFrame, facts: Mapping[str, object]) -> str:
    scored, unit = frame[frame["mean"].notna()], unit_of(frame)
    whole = scored.drop_duplicates("dataset")
    sizes = listed(
        f"{row['subjects'] if pd.notna(row['subjects']) else row['cases']}"
        + f" in {row['dataset']}" * (len(whole) > 1)
        for row in whole.to_dict("records")
    )
    text = f"Mean {PLUS_MINUS} SD over {scored_on(frame)} {unit} (n = {sizes})"
    if seeds := sorted(set(scored["seeds"]) - {1}):
        text += f", each averaged over {listed([*seeds[:-1], count(seeds[-1], 'seed')], 'or')}"
        text += " where a method has several" * bool((scored["seeds"] == 1).any())
    sentences = [f"{text}.", BEST]
    called = set(frame["verdict"])
    if ((frame["verdict"] == "baseline") & frame["remark"].notna()).any():
        called.add("unstable")
    if test := name_test(frame):
        meanings = MEANINGS | {"equivalent": f"equivalent within {PLUS_MINUS}{facts['margin']}"}
        sentences.append(f"Each method was compared with {facts['baseline']} by {test}.")
    else:
        meanings = MEANINGS
    marks = [f"{mark} {meanings.get(word, word)}" for word, mark in MARKS.items() if word in called]
    if test and "unresolved" in called:
        marks.append("no mark: these runs cannot tell it from the baseline")
    if marks:
        sentences.append(f"Marks: {'; '.join(marks)}.")
    return " ".join(sentences)
