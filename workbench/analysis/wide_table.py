"""A paired table with a row an arm: subsets and other facts stand in columns of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.cautions import difference_cautions, still_improving
from workbench.analysis.columns import paired_columns, spelt
from workbench.analysis.judging import Pair, alarm_frames, paired_frame
from workbench.analysis.legend import legend
from workbench.analysis.overview import run_seconds
from workbench.analysis.panel import FALSE_ALARMS, Panel, on_common_rows
from workbench.formats.tables import find_name, folded
from workbench.messages import UserError, count, some
from workbench.store.arms import Arm
from workbench.tables.table import Column, Row, Table

TRUTHS = {"1": "true", "yes": "true", "0": "false", "no": "false"}
PER_SUBSET = [
    *("cases", "subjects", "mean", "difference", "low", "high", "p", "q", "floor", "multiple"),
    *("verdict", "own_pair", "remark"),
]
ALARM_COLUMNS = [f"{FALSE_ALARMS}_mean", f"{FALSE_ALARMS}_verdict"]


def wide_table(
    panel: Panel,
    pairs: Sequence[Pair],
    labels: Mapping[str, str],
    columns: Sequence[str],
    subsets: Mapping[str, str],
    beside: Panel | None = None,
) -> Table:
    """`subsets` maps a column prefix to `attribute=value`; one that no case has is left out."""
    if not pairs:
        return Table(pd.DataFrame(columns=["arm"]), notes=["There are no two arms to compare."])
    asked = (find_name(subset.partition("=")[0], panel.rows) for subset in subsets.values())
    attributes = set(filter(None, asked))
    held = {_plain(subset.name): subset for subset in panel.subsets(",".join(sorted(attributes)))}
    frame = paired_frame(panel, panel.everything, pairs)
    parts = {
        prefix: paired_frame(panel, held[_plain(name)], pairs)
        for prefix, name in subsets.items()
        if _plain(name) in held
    }
    stacked = pd.concat([frame, *parts.values()], ignore_index=True)
    gaps = _gaps(panel, beside) if beside else {}
    extras = pd.DataFrame(_facts(arm, against, labels, gaps.get(arm)) for arm, against in pairs)
    more = [part[PER_SUBSET].add_prefix(f"{prefix}_") for prefix, part in parts.items()]
    if alarms := next(alarm_frames(panel, panel.everything, pairs), None):
        more.append(alarms[1][PER_SUBSET].add_prefix(f"{FALSE_ALARMS}_"))
        subsets, columns = {**subsets, FALSE_ALARMS: ""}, [*columns, *ALARM_COLUMNS]
    frame = pd.concat([frame, extras.astype({"capped": "Int64"}), *more], axis="columns")

    known = _columns(panel, beside, subsets)
    if unknown := [key for key in columns if key not in known]:
        raise UserError(f"There is no column {some(unknown)}. Choose from {some(known, 40)}.")
    keys = [each for key in columns for each in (key, "folds")[: 1 + (key == "seeds")]]
    shown = [known[key] for key in dict.fromkeys(["label", *keys]) if _has_data(frame, known[key])]
    explain = partial(legend, [panel], stacked, None, pairs[0][0] is pairs[0][1])
    notes = explain([column.key for column in shown])
    for prefix, part in parts.items():
        cases = count(part["cases"].iloc[0], "case")
        notes.append(f"{prefix}: the {cases} with {subsets[prefix]}.")
    notes += [MEANINGS[column.key] for column in shown if column.key in MEANINGS]
    notes += panel.notes
    for _, rows in stacked.groupby(np.tile(extras["against"], 1 + len(parts)), sort=False):
        notes += difference_cautions(rows)
    return Table(frame, "", shown, list(dict.fromkeys(notes)), legend=explain)


def _gaps(panel: Panel, other: Panel) -> dict[Arm, float]:
    """Each arm's mean of another metric less the panel's, on the cases that have both."""
    panel, other = on_common_rows(panel, other)
    return {arm: (other.matrix(arm) - panel.matrix(arm)).mean() for arm in other.arms}


def _plain(subset: str) -> str:
    attribute, _, value = folded(subset).partition("=")
    return f"{attribute}={TRUTHS.get(value, value)}"


MEANINGS = {
    "capped": "cut short: how many runs ran out of steps while still improving.",
    "minutes": "minutes: the mean training time of a run.",
}


def _facts(arm: Arm, against: Arm, labels: Mapping[str, str], gap: float | None) -> dict[str, Any]:
    seconds = run_seconds(arm)
    return {
        "label": labels[arm.id],
        "against": labels[against.id],
        "gap": gap,
        "capped": sum(map(still_improving, arm.runs)) if seconds else None,
        "minutes": sum(seconds) / len(seconds) / 60 if seconds else None,
    }


def _columns(panel: Panel, beside: Panel | None, subsets: Mapping[str, str]) -> dict[str, Column]:
    metric = spelt(panel.metric)
    plain = paired_columns({})
    plain |= {
        "mean": replace(plain["mean"], heading=spelt(panel.metric, panel.measured_in)),
        "difference": replace(plain["difference"], heading="diff."),
        "interval": replace(plain["interval"], spare=True),
    }
    more = [
        Column("label", "arm"),
        Column("against", "against"),
        Column("gap", f"{spelt(beside.metric) if beside else ''} - {metric}", "+.4f"),
        Column("capped", "cut short", lambda row: str(row["capped"] or "")),
        Column("minutes", "minutes", ".1f"),
    ]
    for prefix in subsets:
        for key in filter(plain.__contains__, (*PER_SUBSET, "interval")):
            column = plain[key]
            style = column.style
            if callable(style):
                style = partial(_show_subset, column, prefix)
            heading = f"{spelt(prefix)} {column.heading}"
            if key == "multiple":
                heading = column.heading
            elif (prefix, key) == (FALSE_ALARMS, "mean"):
                heading = spelt(prefix)
            more.append(replace(column, key=f"{prefix}_{key}", heading=heading, style=style))
    return plain | {column.key: column for column in more}


def _show_subset(column: Column, prefix: str, row: Row) -> str:
    return column.show({key: row[f"{prefix}_{key}"] for key in PER_SUBSET})


def _has_data(frame: pd.DataFrame, column: Column) -> bool:
    key = column.key.replace("interval", "low")
    if key not in frame:
        return False
    return bool(frame[key].any() if key == "capped" else frame[key].notna().any())
