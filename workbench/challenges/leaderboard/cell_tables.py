"""The two tables of cells by participants."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.panel import FALSE_ALARMS
from workbench.challenges.leaderboard.means import Means, Rules, cell_name, disagreements
from workbench.tables.table import Column, Row, Table

NOT_ENTERED = "-"
PARTICIPANT = "participant="  # starts the key of a participant's column


class CellTable(Table):
    """Shown as cells by participants, while `frame` has a row for each of both."""

    def shown_rows(self) -> list[dict[str, Any]]:
        if not any(column.key.startswith(PARTICIPANT) for column in self.columns):
            return self.records()
        keys = list(self.frame.loc[:, :"structure"])
        rows: dict[tuple[str, ...], dict[str, Any]] = {}
        for row in self.frame.to_dict("records"):
            cell = rows.setdefault(tuple(row[key] for key in keys), {**row, "entries": {}})
            cell["entries"][row["participant"]] = row
        return list(rows.values())


def cell_tables(
    means: Means, distances: Means | None, rules: Rules, alarms: Means | None = None
) -> dict[str, Table]:
    won = rules.winners(means)
    legend = [rules.describe(means)]
    legend += ["A dash means that nothing was delivered."] * (not means.entered.all(axis=None))
    tables: dict[str, Table] = {"winners": _cell_table(means, won, f"Mean {means.heading}", legend)}
    if alarms:
        notes = [
            "Of the cases whose reference lacks the structure, the share in which it was marked "
            "all the same. Lower is better.",
        ]
        marks = alarms.entered & False
        tables["false_alarms"] = _cell_table(alarms, marks, "False alarms", notes)
    if distances:
        differ = disagreements(won, distances.values)
        names = "; ".join(map(cell_name, differ.index[differ]))
        notes = [
            f"* marks the winners by {means.metric}, not the lowest distance.",
            "Lower is better." + f" No winner has the lowest distance in: {names}." * bool(names),
        ]
        tables["distances"] = _cell_table(
            distances, won, f"Mean {distances.heading}", notes, differ
        )
    return tables


def _cell_table(
    means: Means, won: pd.DataFrame, title: str, notes: list[str], differ: pd.Series | None = None
) -> CellTable:
    cells, values = means.values.index.to_frame(index=False), means.values.to_numpy()
    entered, marks = means.entered.to_numpy(), won.to_numpy()
    rows, places = np.nonzero(entered)
    frame = cells.iloc[rows].assign(
        participant=means.values.columns[places],
        metric=means.metric,
        value=values[entered],
        winner=marks[entered],
    )
    digits = 3 if np.array_equal(values.round(3), values, equal_nan=True) else 4  # as published

    def show(name: str, row: Row) -> str:
        own = row["entries"].get(name)
        if not own:
            return NOT_ENTERED
        is_share = means.metric == FALSE_ALARMS
        return "*" * own["winner"] + (
            share(own["value"]) if is_share else number(own["value"], digits)
        )

    columns = [Column(key, key) for key in cells]
    columns += [Column(PARTICIPANT + name, name, partial(show, name)) for name in means.values]
    if differ is not None:
        frame["disagrees"] = differ.to_numpy()[rows]
        if differ.any():
            columns.append(Column("note", "note", lambda row: "disagrees" * row["disagrees"]))
    return CellTable(frame.reset_index(drop=True), title, columns, notes)


def share(value: float | None) -> str:
    if value is None or np.isnan(value):
        return ""
    return "<1%" if 0 < value < 0.01 else f"{value:.0%}"


def number(value: float | None, digits: int = 4) -> str:
    if value is None or np.isnan(value):
        return "undefined"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.{digits}f}"
