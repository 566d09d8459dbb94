"""The tables and numbers that markers name."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.columns import find_column
from workbench.analysis.compare import compare, laid_out
from workbench.analysis.panel import ALL, FALSE_ALARMS, FALSE_PIXELS, canonical
from workbench.analysis.readers import load_reader
from workbench.files import value_digest
from workbench.messages import UserError, some
from workbench.report.paper.places import Marker
from workbench.store.pseudonyms import without_details
from workbench.store.store import Store
from workbench.tables.table import Column, Table

COMPARE_OPTIONS: tuple[str, ...] = (
    "baseline",
    "arms",
    "metric",
    "by",
    "split",
    "margin",
    "trust_imports",
)
COMPARE_OPTIONS += ("tune", "rename")
NUMERIC_OPTIONS = {"margin": float, "width": float, "count": int, "seed": int}
SCORE_KEYS = ["arm", "seed", "split", "case", "structure", "metric", "grid", "value"]
DIGEST_LENGTH = 12
ALARMS = (FALSE_ALARMS, FALSE_PIXELS)  # rows that `compare` adds to any metric's
ESTIMATES = ("mean", "sd", "difference", "interval", "low", "high", "p", "q", "multiple")


class Records:
    """The store that a document last named. Each of its tables is computed once."""

    def __init__(self) -> None:
        self._store: Store | None = None
        self._tables: dict[str, dict[str, Table]] = {}

    @property
    def store(self) -> Store:
        if self._store is None:
            raise UserError("No store is named yet. Put a marker `workbench: store PATH` above.")
        return self._store

    def open(self, marker: Marker) -> str:
        """Turn to a store, and digest its scores: rounding would hide a small change in one."""
        path, attributes = marker.word("a path"), marker.option("attributes")
        marker.refuse_spare()
        self._store, self._tables = _opened(path, attributes), {}
        scores = self.store.scores(self.store.select(self.store.versions), grid=None)
        return frame_digest(scores[SCORE_KEYS])[:DIGEST_LENGTH]

    def table(self, marker: Marker) -> Table:
        table = self._source(marker)
        keys, notes = marker.option("columns"), marker.flag("notes", True)
        layout = marker.option("layout") or "paired"
        table = _chosen_rows(table, marker.options)
        if keys and _doubts(table) and "verdict" not in keys.lower():
            keys += ",verdict"
        table = laid_out(table, layout, keys)
        return replace(table, notes=table.notes * notes)

    def number(self, marker: Marker) -> str:
        key = marker.word("a column, such as difference, interval, floor or verdict")
        table = self._source(marker)
        column = find_column(table, key)
        if spec := marker.option("format"):
            column = _formatted(table, column, spec)
        if ALL in set(table.frame.get("subset", [])):
            marker.options.setdefault("subset", [ALL])
        if "metric" in table.frame and "metric" not in marker.options:
            table = replace(table, frame=table.frame[~table.frame["metric"].isin(ALARMS)])
        table = _chosen_rows(table, marker.options)
        texts = {text for (text,) in replace(table, columns=[column]).cells()[1:]}
        if len(texts) > 1:
            frame = table.frame.select_dtypes(exclude="floating")
            keys = [f"{key}=" for key in frame if frame[key].nunique() > 1]
            raise UserError(f"{len(frame)} rows have a {key}. Choose one by {some(keys, 3)}.")
        if texts == {""}:
            reasons = table.frame.get("reason", pd.Series()).dropna()
            why = f", since {reasons.iloc[0]}" if len(reasons) else ""
            raise UserError(f"That row has no {key}{why}. Name another row or column.")
        doubts = _doubts(table)[:1] if column.key in ESTIMATES else []
        return texts.pop() + "".join(f" ({word})" for word in doubts)

    def _source(self, marker: Marker) -> Table:
        if not marker.words:
            metrics = marker.options.pop("metric", ["dice"])
            options = take_options(marker, COMPARE_OPTIONS)
            metrics = [part for text in metrics for part in re.split(r",(?![^()]*\))", text)]
            options["metric"] = [name for name in metrics if name not in ALARMS] or ["dice"]
            if set(metrics) & set(ALARMS):
                marker.options["metric"] = list(map(canonical, metrics))
            subsets = [name for name in marker.options.get("subset", []) if name != ALL]
            if by := ",".join(dict.fromkeys(name.partition("=")[0] for name in subsets)):
                options.setdefault("by", by)
            others = marker.options.pop("with", [])
            if (key := repr([options, others])) not in self._tables:
                self._tables[key] = {"": compare([self.store, *map(_opened, others)], **options)}
            return self._tables[key][""]
        reader, _, name = marker.word("a reader").partition(":")
        marker.refuse_spare_words()
        if reader not in self._tables:
            store = self.store
            self._tables[reader] = load_reader(reader)(store)
        tables = self._tables[reader]
        if not name and len(tables) == 1:
            return next(iter(tables.values()))
        if name not in tables:
            choices = some((f"'{reader}:{each}'" for each in tables), 12)
            raise UserError(f"Name one of the reader's tables: {choices}.")
        return tables[name]


def _opened(path: str, attributes: str | None = None) -> Store:
    store = Store(path, attributes)
    for arm in store.versions:
        arm.unfinished = [without_details(attempt) for attempt in arm.unfinished]
    return store


def _doubts(table: Table) -> list[str]:
    """The words that must stay beside these rows' numbers."""
    words = []
    for row in table.records() if "verdict" in table.frame else ():
        unstable_baseline = row["verdict"] == "baseline" and row.get("remark")
        words.append("unstable" if unstable_baseline else row["verdict"])
    return [word for word in ("unstable", "mixed") if word in words]


def frame_digest(frame: pd.DataFrame) -> str:
    return value_digest(frame.to_csv(index=False, lineterminator="\n"))


def take_options(marker: Marker, keys: tuple[str, ...]) -> dict[str, Any]:
    """The marker's values of these keys, as `compare` and the figures take them."""
    options: dict[str, Any] = {}
    for key in sorted(marker.options.keys() & keys):
        if key in ("arms", "rename"):
            options[key] = marker.options.pop(key)
        elif key == "trust_imports":
            options[key] = marker.flag(key, False)
        else:
            text = marker.option(key)
            try:
                options[key] = (NUMERIC_OPTIONS | {"data": Path}).get(key, str)(text)
            except ValueError as error:
                raise UserError(f"{key}={text}: give a number.") from error
    return options


def _formatted(table: Table, column: Column, spec: str) -> Column:
    keys = ["low", "high"] if column.key == "interval" else [column.key]

    def show(row: Any) -> str:
        try:
            return " to ".join(format(row[key], spec) for key in keys if row[key] is not None)
        except (KeyError, ValueError) as error:
            raise UserError(
                f"format={spec} does not fit {column.key}. Give a number a format such as +.3f."
            ) from error

    return replace(column, style=show)


def _chosen_rows(table: Table, wanted: dict[str, list[str]]) -> Table:
    """The rows with these values, as stored or else as shown."""
    frame = table.frame.reset_index(drop=True)
    for key, values in wanted.items():
        if key not in frame:
            raise UserError(
                f"{key}= is neither an option here nor a column. Rows are chosen by "
                f"{some(frame.select_dtypes(exclude='floating'), 12)}."
            )
        shown = replace(table, frame=frame, columns=[find_column(table, key)]).cells()[1:]
        texts = pd.Series([text for (text,) in shown], frame.index)
        stored = frame[key].astype("string")
        chosen = [stored == value if value in set(stored) else texts == value for value in values]
        for value, rows in zip(values, chosen, strict=True):
            if not rows.any():
                held = some((f"'{text}'" for text in texts.unique()), 20)
                raise UserError(f"No row has {key} '{value}'. There are {held}.")
        frame = frame[pd.concat(chosen, axis=1).any(axis=1)]
    return replace(table, frame=frame)
