"""The tables, numbers and methods that markers name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.columns import find_column
from workbench.analysis.compare import baseline_first, compare, laid_out, metric_names
from workbench.analysis.effects import effects
from workbench.analysis.methods import Methods, methods
from workbench.analysis.panel import ALL, FALSE_ALARMS, FALSE_PIXELS
from workbench.analysis.readers import load_reader
from workbench.analysis.view import View, open_views
from workbench.files import value_digest
from workbench.messages import UserError, some
from workbench.report.paper.places import Marker
from workbench.store.pseudonyms import without_details
from workbench.store.store import Store
from workbench.tables.table import Column, Table

METHODS_OPTIONS = ("baseline", "arms", "metric", "split", "trust_imports", "tune", "rename")
COMPARE_OPTIONS = (*METHODS_OPTIONS, "by", "margin")
NUMERIC_OPTIONS = {"margin": float, "width": float, "count": int, "seed": int}
SCORE_KEYS = ["arm", "seed", "split", "case", "structure", "metric", "grid", "value"]
DIGEST_LENGTH = 12
ALARMS = (FALSE_ALARMS, FALSE_PIXELS)  # rows that `compare` adds to any metric's
ESTIMATES = ("mean", "sd", "difference", "interval", "low", "high", "p", "q", "multiple")


class Records:
    """The store that a document last named. Each of its tables is computed once."""

    def __init__(self) -> None:
        self._store: Store | None = None
        self._renames: list[str] = []
        self._compared: dict[str, tuple[Table, list[View]]] = {}
        self._read: dict[str, dict[str, Table]] = {}

    @property
    def store(self) -> Store:
        if self._store is None:
            raise UserError("No store is named yet. Put a marker `workbench: store PATH` above.")
        return self._store

    def open(self, marker: Marker) -> str:
        """Turn to a store, and digest its scores: rounding would hide a small change in one."""
        path, attributes = marker.word("a path"), marker.option("attributes")
        self._renames = marker.options.pop("rename", [])
        marker.refuse_spare()
        self._store, self._compared, self._read = _opened(path, attributes), {}, {}
        scores = self.store.scores(self.store.select(self.store.versions), grid=None)
        return frame_digest(scores[SCORE_KEYS])[:DIGEST_LENGTH]

    def options(self, marker: Marker, keys: Iterable[str]) -> dict[str, Any]:
        """The marker's values of these keys, after the names that the store's marker gave."""
        options = _take_options(marker, keys)
        # The name of one value of a setting would be false of the arm that is tuned over it.
        tuned = [f"{key.strip()}=" for key in options.get("tune", "").split(",") if key]
        if names := [text for text in self._renames if not any(key in text for key in tuned)]:
            options["rename"] = names + options.get("rename", [])
        return options

    def methods(self, marker: Marker) -> Methods:
        options = self.options(marker, METHODS_OPTIONS)
        marker.refuse_spare()
        return methods(self.store, **options)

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
        metrics = metric_names(marker.options.get("metric", ["dice"]))
        table = self._source(marker)
        if len(metrics) > 1:  # as where `tune` chooses by the first
            marker.options["metric"] = metrics[-1:]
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
            return self._comparison(marker)
        reader, _, name = marker.word("a reader").partition(":")
        marker.refuse_spare_words()
        if reader not in self._read:
            store = self.store  # a missing one is told before a missing reader
            self._read[reader] = load_reader(reader)(store)
        tables = self._read[reader]
        if not name and len(tables) == 1:
            return next(iter(tables.values()))
        if name not in tables:
            choices = some((f"'{reader}:{each}'" for each in tables), 12)
            raise UserError(f"Name one of the reader's tables: {choices}.")
        return tables[name]

    def _comparison(self, marker: Marker) -> Table:
        """The table of `compare`, or with `factors=` that of `effects`."""
        options = self.options(marker, (*COMPARE_OPTIONS, "factors", "with"))
        metrics = metric_names(options.get("metric", "dice"))
        options["metric"] = [name for name in metrics if name not in ALARMS] or ["dice"]
        if set(metrics) & set(ALARMS):
            marker.options["metric"] = metrics
        subsets = [name for name in marker.options.get("subset", []) if name != ALL]
        if by := ",".join(dict.fromkeys(name.partition("=")[0] for name in subsets)):
            options.setdefault("by", by)
        if {"factors", "tune"} <= options.keys():
            raise UserError("A table of effects takes no tune=. Keep one of factors= and tune=.")
        if (key := repr(options)) not in self._compared:
            stores = [self.store, *map(_opened, options.pop("with", []))]
            seen = options.pop("tune", None), options.pop("rename", None), options["metric"][0]
            views = open_views(stores, *seen, options.get("trust_imports", False))
            make = effects if "factors" in options else compare
            self._compared[key] = make(views, **options), views
        table, views = self._compared[key]
        if "arm" in marker.options and "arm" in table.frame:
            shown = set(table.frame["arm"])
            marker.options["arm"] = [
                name if name in shown else _shown_name(name, views, options)
                for name in marker.options["arm"]
            ]
        return table


def _shown_name(name: str, views: Sequence[View], options: dict[str, Any]) -> str:
    """`loss=focal` keeps meaning its row, when new arms in the store lengthen the row's name."""
    for view in views:
        if arm := view.find(name):
            arms = baseline_first(view, *map(options.get, ("baseline", "arms", "split")))
            return view.own_names.get(arm.id) or view.names(arms).get(arm.id, name)
    return name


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


def _take_options(marker: Marker, keys: Iterable[str]) -> dict[str, Any]:
    """As `compare` and the figures take them."""
    options: dict[str, Any] = {}
    for key in sorted(marker.options.keys() & keys):
        if key in ("arms", "rename", "with"):
            options[key] = marker.options.pop(key)
        elif key in ("metric", "tune", "factors"):
            options[key] = ",".join(marker.options.pop(key))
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
    return replace(table, frame=frame, facts=table.facts and {**table.facts, "family": table.frame})
