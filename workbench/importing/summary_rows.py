"""Rows of means and totals, which must not pass for scores."""

import re
from pathlib import Path
from shlex import quote

import numpy as np
import pandas as pd

from workbench.formats.tables import folded
from workbench.importing.columns import where
from workbench.messages import UserError, note, some

NO_BACKGROUND = "none"

_BACKGROUND = re.compile(r"(0\W*)?(background|bg)(\W*0\W*)?", re.IGNORECASE)
_ZERO = re.compile(r"((class|label|structure|channel)[-_ .]*)?0+([.,]0+)?", re.IGNORECASE)
_WORD = (
    r"(grand |sub|foreground.)?(mean|average|avg|median|total|sum|overall|std|stdev|sd|"
    r"standard deviation)s?"
)
_COUNT = r"(\s*(\(.*\)|n\s*=\s*\d+|(of|over|across) .*))?"
# SD.001 is a case, and the median nerve a structure.
_SUMMARY = re.compile(rf"{_WORD}([ :.±]\D*?)?{_COUNT}", re.IGNORECASE)
_OF = r"dev|dice|dsc|iou|hd\d*|assd|nsd|score|all|fg|foreground|class(es)?|organs?"
_BARE_SUMMARY = re.compile(
    rf"(({_OF}|macro|micro|weighted)\W+)*{_WORD}(\W*({_WORD}|{_OF}))*\W*{_COUNT}|m(dice|dsc|iou)",
    re.IGNORECASE,
)
_BESIDE_SUMMARY = re.compile(r"min(imum)?|max(imum)?|count|n|all|\d\d%", re.IGNORECASE)


def is_summary(name: str) -> bool:
    """Whether a structure's name, or a column's, is that of a mean or a total."""
    return bool(_BARE_SUMMARY.fullmatch(name.replace("_", " ")))


def without_summaries(table: pd.DataFrame, path: Path, background: str | None) -> pd.DataFrame:
    """Leave out rows of means and totals, and the background, which no mean may count."""
    dropped = where(table["case"], _SUMMARY.fullmatch)
    if (nameless := where(table["case"], lambda case: not case)).any():
        dropped[nameless] = where(table.iloc[nameless, 0], _SUMMARY.fullmatch)
    if dropped.any():  # alone, Max is a name
        dropped |= where(table["case"], _BESIDE_SUMMARY.fullmatch)
    for name in table.columns.intersection(["structure", "seed", "fold"]):
        dropped |= where(table[name], is_summary if name == "structure" else _SUMMARY.fullmatch)
    if "reference" in table:  # scored here, against a mask: a real case, whatever its name
        dropped &= where(table["reference"], lambda digest: not digest)
    if dropped.any():
        note(f"{path}: left out as a summary: line {some(table.index[dropped].unique())}.")
    if "structure" in table:
        structures = table["structure"][~dropped].unique()
        # A table with definitions is our own, which holds no background.
        if names := _backgrounds(list(structures), path, background, "definition" not in table):
            note(f"{path}: left out as the background: {some(names)}.")
            dropped |= where(table["structure"], names.__contains__)
    if dropped.all():
        raise UserError(f"{path} holds only summaries or background. Import per-case scores.")
    return table[~dropped] if dropped.any() else table


def _backgrounds(structures: list[str], path: Path, given: str | None, ask: bool) -> list[str]:
    if given is not None:
        named = [name for name in structures if folded(name) == folded(given)]
        if not named and folded(given) != NO_BACKGROUND and any(map(_ZERO.fullmatch, structures)):
            raise UserError(f"--background: {path} has no {given}, only {some(structures, 12)}.")
        return named + [name for name in structures if _BACKGROUND.fullmatch(name)]
    named = [name for name in structures if _BACKGROUND.fullmatch(name)]
    zeros = [name for name in structures if _ZERO.fullmatch(name)]
    if ask and zeros and not named and len(structures) > 1:
        raise background_question(path, zeros[0])
    return named


def background_question(path: Path, structure: str) -> UserError:
    return UserError(
        f"{path}: is the structure '{structure}' the background? If it is, pass --background "
        f"{quote(structure)}, which leaves it out. If it was segmented like the others, pass "
        f"--background {NO_BACKGROUND}."
    )


def refuse_unnamed_summary(cases: pd.Series, values: np.ndarray, path: Path) -> None:
    """Catch a foot row in any language: the one name with no digit, holding a mean or a sum."""
    last = cases.iloc[-1]
    others = where(cases, lambda case: case != last)
    if others.sum() > 1 and (where(cases, re.compile(r"\d").search) == others).all():
        above = pd.Series(values[others])
        if np.isclose(values[-1], [above.mean(), above.sum()], rtol=0.005, atol=0.005).any():
            raise UserError(
                f"{path}, line {cases.index[-1]}: '{last}' holds the mean or sum of the rows "
                "above it. Remove the row or, if it is a case, move it up."
            )
