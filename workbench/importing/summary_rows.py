"""Rows of means and totals, which must not pass for cases."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.messages import UserError, note, some

_WORD = (
    r"(grand |sub|foreground.)?(mean|average|avg|median|total|sum|overall|std|stdev|sd|"
    r"standard deviation)s?"
)
_COUNT = r"(\s*(\(.*\)|n\s*=\s*\d+|(of|over|across) .*))?"
# SD.001 is a case, and the median nerve a structure.
_SUMMARY = re.compile(rf"{_WORD}([ :.±]\D*?)?{_COUNT}", re.IGNORECASE)
_BARE_SUMMARY = re.compile(rf"{_WORD}(\W+({_WORD}|dev|dice|score|all))*\W*{_COUNT}", re.IGNORECASE)
_BESIDE_SUMMARY = re.compile(r"min(imum)?|max(imum)?|count|n|all|\d\d%", re.IGNORECASE)


def without_summaries(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Leave out rows of means and totals, and the background, which no mean may count."""

    def matches(cells: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
        return cells.isin([cell for cell in cells.unique() if pattern.fullmatch(cell)])

    dropped = matches(table["case"].where(table["case"] != "", table.iloc[:, 0]), _SUMMARY)
    if dropped.any():  # alone, Max is a name
        dropped |= matches(table["case"], _BESIDE_SUMMARY)
    for name in table.columns.intersection(["structure", "seed"]):
        dropped |= matches(table[name], _SUMMARY if name == "seed" else _BARE_SUMMARY)
    if "reference" in table:  # scored here, against a mask: a real case, whatever its name
        dropped &= table["reference"] == ""
    if "structure" in table:
        dropped |= table["structure"].str.lower().isin(["0", "background"])
    if dropped.all():
        raise UserError(f"{path} holds only summaries or background. Import per-case scores.")
    if dropped.any():
        note(f"{path}: left out as a summary or background: line {some(table.index[dropped])}.")
    return table[~dropped]


def refuse_unnamed_summary(scores: pd.DataFrame, path: Path) -> None:
    """Catch a foot row in any language: the one name with no digit, holding a mean or a sum."""
    last = scores.iloc[-1]
    others = scores[(scores["metric"] == last["metric"]) & (scores["case"] != last["case"])]
    odd = not re.search(r"\d", last["case"]) and others["case"].str.contains(r"\d").all()
    if odd and len(others) > 1 and pd.isna(last["reference"]):
        summaries = [others["value"].mean(), others["value"].sum()]
        if np.isclose(last["value"], summaries, rtol=0.005, atol=0.005).any():
            raise UserError(
                f"{path}, line {last.name}: '{last['case']}' holds the mean or sum of the rows "
                "above it. Remove the row or, if it is a case, move it up."
            )
