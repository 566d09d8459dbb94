"""What counts once in a mean: a subject where cases have one, or else a case."""

import pandas as pd


def unit_labels(rows: pd.DataFrame) -> pd.Series:
    """A first letter keeps a subject apart from a case of the same name."""
    subjects = rows.get("subject", pd.Series(None, rows.index, dtype=object))
    return ("s" + subjects.astype("string")).fillna("c" + rows["case"].astype("string"))


def unit_means(cases: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The mean `value` of each group, from a row for each of its cases."""
    by_unit = cases.assign(unit=unit_labels(cases)).groupby([*keys, "unit"], sort=False)
    return by_unit["value"].mean().groupby(keys, sort=False).mean()
