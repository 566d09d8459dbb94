"""The columns of a paired table, and choosing among any table's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import floor, log10

import pandas as pd

from workbench.analysis.panel import ALL, FALSE_ALARMS, FALSE_PIXELS
from workbench.messages import UserError, some
from workbench.metrics.catalogue import find_metric
from workbench.tables.table import Column, Row, Table, plain_columns

SPELLINGS = {"dice": "Dice", "cldice": "clDice", "iou": "IoU"}
SPELLINGS |= {name: name.upper() for name in ("hd", "hd95", "assd", "nsd")}
SPELLINGS |= {FALSE_ALARMS: "false alarms", FALSE_PIXELS: "false pixels"}
DEFAULT = ["arm", "subset", "seeds", "folds", "cases", "mean", "difference", "interval", "q"]
DEFAULT += ["verdict"]
TOLERANCE = "tolerance in "


def spelt(metric: str, unit: str | None = None) -> str:
    name, bracket, parameters = metric.partition("(")
    if unit and unit.startswith(TOLERANCE) and (known := find_metric(metric)):
        size = dict(known.arguments)["tolerance"]  # the name leaves a default out
        unit = f"tolerance {size:g} {unit.removeprefix(TOLERANCE)}"
        if len(known.arguments) == 1:
            bracket = parameters = ""
    return SPELLINGS.get(name, name) + bracket + parameters + (f" ({unit})" if unit else "")


def plain_subset(subset: str) -> str:
    attribute, _, value = subset.partition("=")
    if subset == ALL:
        return "overall"
    return value if attribute == "structure" and not value.isdigit() else f"{attribute}: {value}"


def metric_column() -> Column:
    def label(row: Row) -> str:
        return spelt(row["metric"], row["unit"])

    return Column("metric", "metric", label, group=label, text=True)


def decimals(size: float) -> int:
    """Enough for a typical score of this size: 0.8123, 8.123, 81.23, and 0.000812."""
    size = abs(size)
    if 0 < size < 0.01:
        return 2 - floor(log10(size))
    return sum(size <= limit for limit in (1, 10, 100, 1000))


def _cases(row: Row) -> str:
    return f"{row['cases'] or ''}" + (f" ({row['subjects']})" if row["subjects"] else "")


def _verdict(row: Row) -> str:
    remark = row.get("remark")
    return (row["verdict"] or "") + (f" ({remark})" if isinstance(remark, str) else "")


def _chance(value: float | None) -> str:
    if value is None or pd.isna(value):
        return ""
    if 0.0495 <= value < 0.05:  # rounding must not cross the line that the verdict rests on
        return "0.049"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def paired_columns(sizes: Mapping[str, float]) -> dict[str, Column]:
    """`sizes` has a typical value of each metric. Larger ones get fewer decimals."""

    def score(heading: str, key: str, *ends: str, sign: str = "") -> Column:
        def show(row: Row) -> str:
            spec = f"{sign}.{decimals(sizes.get(row.get('metric', ''), 0))}f"
            values = (row[end] for end in ends or [key])
            return " to ".join(format(value, spec) for value in values if pd.notna(value))

        return Column(key, heading, show)

    columns = (
        Column("arm", "arm"),
        Column("subset", "subset", group=lambda row: plain_subset(row["subset"])),
        Column("seeds", "seeds", "d"),
        Column("folds", "folds", "d"),
        Column("cases", "cases", _cases),
        score("mean", "mean"),
        score("SD", "sd"),
        *(score(key, key, sign="+") for key in ("difference", "low", "high")),
        score("95% interval", "interval", "low", "high", sign="+"),
        Column("p", "p", lambda row: _chance(row["p"])),
        Column("q", "q", lambda row: _chance(row["q"])),
        Column("multiple", "x floor", ".1f"),
        Column("verdict", "verdict", _verdict, text=True),
        score("floor", "floor"),
        score("seed gap", "own_pair"),
    )
    return {column.key: column for column in columns}


def find_column(table: Table, key: str) -> Column:
    """A column as the table shows it, or as `compare` would."""
    known = {column.key: column for column in plain_columns(table.frame, table.frame.columns)}
    if {"low", "high", "p", "q", "subjects"} <= known.keys():
        known |= {k: c for k, c in paired_columns({}).items() if k in known or k == "interval"}
    known |= {column.key: column for column in (*table.unshown, *table.columns)}
    # Headings repeat, so they name no number; but a reader's label for an arm is its name.
    if table.columns[0].heading == "arm":
        known["arm"] = table.columns[0]
    key = key if key in known else {"x": "multiple"}.get(key, key.lower())
    if key not in known:
        raise UserError(f"The table has no column '{key}'. It has {some(known, 60)}.")
    return known[key]


def with_columns(table: Table, keys: str | Sequence[str]) -> Table:
    """Show these columns, and those that tell groups of rows apart. The legend follows suit."""
    named = (keys if isinstance(keys, str) else ",".join(keys)).split(",")
    chosen = [find_column(table, key.strip()) for key in named]
    groups = [c for c in table.columns if c.group and table.frame[c.key].nunique() > 1]
    columns = [*(column for column in groups if column not in chosen), *chosen]
    old, new = (table.legend([c.key for c in each]) for each in (table.columns, columns))
    notes = new + [note for note in table.notes if note not in old]
    return replace(table, columns=columns, notes=notes)
