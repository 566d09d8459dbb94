"""The paired table as a paper prints it: a row for each method, and the scores across."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import pandas as pd

from workbench.analysis.across import MEANING, OVERALL
from workbench.analysis.columns import decimals, plain_subset, spelt
from workbench.analysis.judging import KEYS
from workbench.analysis.panel import FALSE_PIXELS
from workbench.analysis.wording import listed, name_test, scored_on, span, unit_of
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
from workbench.tables.table import Row, Table

MARKS = {"better": "*", "worse": DAGGER, "higher": "+", "lower": "-", "equivalent": "="}
MARKS |= {"mixed": DOUBLE_DAGGER, "unstable": "!", "needs seeds": "?"}
MEANINGS = {
    "mixed": "the score and the false alarms disagree",
    "unstable": "some runs failed or collapsed, so never the best",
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
    tuned = [key for key in frame if key not in (*KEYS, "dataset")]
    for (dataset, rows), key in product(frame.groupby("dataset", sort=False), tuned):
        chosen = dict(zip(rows["arm"], rows[key], strict=True))
        headings.append((str(dataset) * by_data, key))
        columns.append([Cell(chosen.get(arm, "")) for arm in arms])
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
        called = {row["arm"]: _overall(row) for row in rows.to_dict("records")}
        headings.append((OVERALL.capitalize(), spelt(str(metric))))
        columns.append([Cell(called.get(arm, "")) for arm in arms])
    body = list(map(list, zip(*columns, strict=True)))
    caption = _caption(frame, table.facts, any(cell.best for row in body for cell in row))
    if tuned:
        caption += f" The validation cases chose each method's {listed(tuned)}."
    caption += f" {MEANING}" * bool(len(overall))
    return ResultsTable(table.frame, caption, notes=table.cautions, headings=headings, body=body)


def _overall(row: Row) -> str:
    """A count such as `better on 1 of 2` says more than `unresolved`, in a narrow column."""
    is_counted = row["verdict"] == "unresolved" and isinstance(row["remark"], str)
    return row["remark"] if is_counted else row["verdict"]


def _unstable(rows: pd.DataFrame) -> pd.Series:
    has_remark = rows["remark"].notna()
    return (rows["verdict"] == "unstable") | (rows["verdict"] == "baseline") & has_remark


def _cells(rows: pd.DataFrame, direction: int) -> dict[str, Cell]:
    size = rows["mean"].abs().median()
    spec = f".{decimals(size) - (size <= 10)}f"  # a paper prints 0.812 and 8.12
    unstable = _unstable(rows)  # the runs that survive flatter it, so it is never the best
    best = (rows["mean"][~unstable] * direction).max() * direction
    cells = {}
    for row, doubtful in zip(rows.to_dict("records"), unstable, strict=True):
        mean = format(row["mean"], spec) if pd.notna(row["mean"]) else ""
        text = mean + f" {PLUS_MINUS} {row['sd']:{spec}}" * bool(pd.notna(row["sd"]))
        is_best = bool(direction) and len(rows) > 1 and not doubtful and mean == format(best, spec)
        mark = MARKS.get("unstable" if doubtful else row["verdict"], "")
        cells[row["arm"]] = Cell(text, is_best, mark)
    return cells


def _caption(frame: pd.DataFrame, facts: Mapping[str, Any], has_best: bool) -> str:
    scored = frame[frame["mean"].notna()]
    text = f"Mean {PLUS_MINUS} SD over {scored_on(frame)} {unit_of(frame)} (n = {_sizes(scored)})"
    repeats = []
    if seeds := sorted(set(scored["seeds"]) - {1}):
        repeats.append(listed([*seeds[:-1], count(seeds[-1], "seed")], "or"))
    of_test = scored["folds"].where(scored["split"] != "cv")  # each fold's run scored every case
    if folds := sorted(set(of_test.dropna())):
        repeats.append(f"the runs of {listed(folds, 'or')} folds")
    if repeats:
        text += f", each averaged over {listed(repeats)}"
        alone = (scored["seeds"] == 1) & of_test.isna()
        text += " where a method has several" * bool(alone.any())
    sentences = [f"{text}.", *[BEST] * has_best]
    # Rows that were chosen for print keep the q that they have among all.
    if test := frame["p"].notna().any() and name_test(facts.get("family", frame)):
        sentences.append(f"Each method was compared with {facts['baseline']} by {test}.")
    if _reads_some_seeds(scored):
        sentences.append(
            "Means are over all of a method's seeds, and tests over those that it shares with "
            "the baseline."
        )
    called = {*frame["verdict"], *["unstable"] * bool(_unstable(frame).any())}
    meanings = MEANINGS | {"equivalent": f"equivalent within {PLUS_MINUS}{facts['margin']}"}
    marks = [f"{mark} {meanings.get(word, word)}" for word, mark in MARKS.items() if word in called]
    if "unresolved" in called:
        marks.append("no mark: these runs cannot tell it from the baseline")
    if marks:
        sentences.append(f"Marks: {'; '.join(marks)}.")
    return " ".join(sentences)


def _reads_some_seeds(scored: pd.DataFrame) -> bool:
    """As after `seed=auto`, where a mark can go against the gap between two means."""
    by_seed = (scored["paired_by"] == "seed") | (scored["verdict"] == "baseline")
    by_seed |= (scored["paired_by"] == "fold") & scored["max_seeds"].notna()
    return bool((scored[by_seed].groupby("dataset")["seeds"].nunique() > 1).any())


def _sizes(scored: pd.DataFrame) -> str:
    """Subsets, metrics and false alarms may each rest on cases of their own."""
    units = scored["subjects"].fillna(scored["cases"]).groupby(scored["dataset"], sort=False)
    return listed(span(sorted(own)) + f" in {name}" * (len(units) > 1) for name, own in units)
