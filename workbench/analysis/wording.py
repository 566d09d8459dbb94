"""The test behind a paired table, in the words of a paper."""

from collections.abc import Iterable

import pandas as pd

from workbench.analysis.panel import SPLIT_NAMES
from workbench.stats.significance import LEVEL


def listed(things: Iterable[object], joint: str = "and") -> str:
    *rest, last = dict.fromkeys(map(str, things))
    return f"{', '.join(rest)} {joint} {last}" if rest else last


def span(ordered: Iterable[object]) -> str:
    """From the first to the last, as in `3 to 5`, or the one value."""
    texts = list(map(str, ordered))
    return " to ".join(dict.fromkeys(texts[:1] + texts[-1:]))


def unit_of(frame: pd.DataFrame) -> str:
    scored = frame[frame["mean"].notna()]
    return listed(("subjects" if pd.notna(n) else "cases" for n in scored["subjects"]), "or")


def scored_on(frame: pd.DataFrame) -> str:
    return listed((SPLIT_NAMES[split] for split in frame["split"].dropna()), "or")


def name_test(frame: pd.DataFrame) -> str:
    """What follows "compared by", less the last full stop. Empty if no row was tested."""
    tested = frame[frame["p"].notna()]
    if tested.empty:
        return ""
    scored = frame[frame["mean"].notna()]
    sources = ["seeds"] * bool((scored["seeds"] > 1).any())
    sources += ["folds"] * bool(scored["folds"].notna().any())
    units = unit_of(frame)
    unit = " or ".join(each[:-1] for each in units.split(" or "))
    text = f"a two-sided t-test on differences paired by {unit}"
    if len(runs := tested["paired_by"][tested["paired_by"] != "case"]):
        where = ", where methods share them," * (len(runs) < len(tested))
        text += f" and{where} by {listed(runs, 'or')}"
    if "max_seeds" in tested and tested["max_seeds"].notna().any():
        text += ", with p corrected for testing again after each added seed"
    family = [key for key in ("dataset", "metric", "subset") if key in tested]
    apart = [key.replace("dataset", "data set") for key in family if tested[key].nunique() > 1]
    if tested.groupby(family).size().max() > 1:
        text += f", at a Benjamini-Hochberg false discovery rate of {LEVEL} over the methods"
        text += f", within each {listed(apart)}" if apart else ""
    else:
        text += f", at a level of {LEVEL}"
        text += f" for each {listed(apart)}, with no correction for their number" if apart else ""
    if sources:
        text += f". The standard error included the variance between {listed([*sources, units])}, "
        text += "and a verdict also had to hold against each of these alone"
    return text
