"""Freshly scored cases as a table."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.messages import count
from workbench.metrics.catalogue import unit_of
from workbench.scoring.cases import Scored
from workbench.stats.units import unit_means
from workbench.tables.table import Column, Table, plain_columns

KEYS = ["case", "structure"]
MOST_COLUMNS = 7  # more metrics than this get a row each
MOST_CASES = 10  # of more cases than this, once recorded, only the means are shown


def scored_table(scored: Scored, for_reading: bool = False, store: Path | None = None) -> Table:
    """A row for each case, structure and metric. For reading, metrics stand side by side."""
    everything = pd.DataFrame(scored.rows())
    frame = everything[[*KEYS, "metric", "value", "status", "definition"]]
    if not for_reading:
        return Table(frame)
    notes = _notes(everything)
    if frame["case"].nunique() > 1:
        subjects = {files.case: files.attributes.get("subject") for files, _ in scored.cases}
        frame["subject"] = frame["case"].map(subjects)
        splits = frame["case"].map({files.case: files.split for files, _ in scored.cases})
        names = "(" + splits + " mean)" if splits.nunique() > 1 else "(mean)"
        means = _means(frame.assign(mean=names))
        if store and frame["case"].nunique() > MOST_CASES:
            notes.append(f"Each case's scores: workbench cases {shlex.quote(str(store))}")
            frame = means
        else:
            frame = pd.concat([frame, means])
        if len(known := list(filter(None, subjects.values()))) > len(set(known)):
            notes.append("In the means, each subject counts once.")
    metrics = list(frame["metric"].unique())
    if len(metrics) > MOST_COLUMNS:
        columns = [*plain_columns(frame, [*KEYS, "metric"]), _score_column("value", "status")]
        return Table(frame, columns=columns, notes=notes)
    rows: list[dict[str, Any]] = []
    for row in frame.to_dict("records"):
        if row["metric"] == metrics[0]:
            rows.append({key: row[key] for key in KEYS})
        rows[-1] |= {row["metric"]: row["value"], f"{row['metric']} status": row["status"]}
    scores = [_score_column(metric, f"{metric} status") for metric in metrics]
    return Table(pd.DataFrame(rows), columns=plain_columns(frame, KEYS) + scores, notes=notes)


def _score_column(key: str, status: str) -> Column:
    def show(row: Mapping[str, Any]) -> str:
        return row[status] if row[key] is None else f"{row[key]:.4f}"

    return Column(key, key, show)


def _means(frame: pd.DataFrame) -> pd.DataFrame:
    """Over the cases that have a score. One undefined score leaves no mean."""
    keys = ["mean", "structure", "metric"]
    gap = frame.assign(gap=frame["status"] == "undefined").groupby(keys, sort=False)["gap"].any()
    status = gap.map({True: "undefined", False: "absent"})
    means = unit_means(frame, keys).mask(gap).to_frame()
    return means.assign(status=status).reset_index().rename(columns={"mean": "case"})


def _notes(frame: pd.DataFrame) -> list[str]:
    notes = []
    for unit in ("mm", "pixels"):
        measured = frame.loc[frame["definition"].map(unit_of) == unit, "metric"].unique()
        if len(measured):
            notes.append(f"Distances in {unit}: {', '.join(measured)}.")
    if missed := len(frame[frame["status"] == "missed"].drop_duplicates(KEYS)):
        notes.append(f"{count(missed, 'structure')} missed altogether, and scored as such.")
    if (frame["status"] == "absent").any():
        notes.append("absent: the reference lacks the structure, so the case is not in this mean.")
    empty = frame[frame["tp"] + frame["fn"] == 0].drop_duplicates(KEYS)
    for structure, alarms in empty.groupby("structure", sort=False)["fp"]:
        if alarms.any():
            notes.append(
                f"False alarms for {structure}: {count(int(alarms.sum()), 'pixel')}, in "
                f"{(alarms > 0).sum()} of {count(len(alarms), 'case')} without it."
            )
    return notes
