"""One comparison on several data sets, and whether it holds on all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.analysis.columns import metric_column, paired_columns
from workbench.analysis.factors import choices, level
from workbench.analysis.legend import MEANINGS
from workbench.analysis.panel import ALL, FALSE_ALARMS, FALSE_PIXELS, SPLIT_NAMES
from workbench.analysis.view import View
from workbench.store.arms import Arm, key_of
from workbench.tables.table import Column, Table

OVERALL = "overall"
RESOLVED = ("better", "worse", "higher", "lower", "equivalent")
MEANING = (
    "An overall verdict holds on every one of these data sets, and says nothing of others. What "
    "is better on one and worse on another is mixed."
)


def name_alike(views: Sequence[View], arms: Sequence[Sequence[Arm]]) -> None:
    """Give one name to the arms that make the same change to their store's baseline."""
    named: dict[tuple[str, ...], str] = {}
    for view, own in zip(views, arms, strict=True):
        names = view.names(own)
        for arm in own:
            change, name = _change(view.method(arm), view.method(own[0])), names[arm.id]
            if change not in named:
                named[change] = f"{name} ({view.title})" if name in named.values() else name
            version = name[name.rindex("@") :] if "@" in name and arm not in view.arms else ""
            view.own_names[arm.id] = named[change].removesuffix(version) + version


def _change(arm: Arm, base: Arm) -> tuple[str, ...]:
    if arm is base or not arm.trainer:
        return () if arm is base else (arm.info.label,)
    keys = {key_of(word) for each in (arm, base) if each.trainer for word in choices(each)}
    keys.add("budget")  # it can come from the machine, unchosen
    if not base.trainer:  # then nothing cancels the choice of data
        keys = {key for key in keys if key.partition(".")[0] not in ("data", "folds", "budget")}
    own = (f"{k}={level(arm, k)}" for k in sorted(keys) if level(arm, k) != level(base, k))
    return "trained", *own


def stacked(tables: dict[str, Table], key: str = "arm") -> Table:
    """Each data set's table under its name, and then a row for each `key` on all of them."""
    frames = [table.frame.assign(dataset=name) for name, table in tables.items()]
    frame, first = pd.concat(frames, ignore_index=True), next(iter(tables.values()))
    whole = frame[(frame["subset"] == ALL) & (frame["verdict"] != "baseline")]
    # False alarms have had their say in each verdict, and few data sets have empty references.
    whole = whole[~whole["metric"].isin([FALSE_ALARMS, FALSE_PIXELS])]
    overall = [
        _overall(rows, key, len(tables))
        for _, of_metric in whole.groupby("metric", sort=False)
        for _, rows in of_metric.groupby(key, sort=False)
    ]
    frame = pd.concat([frame, pd.DataFrame(overall)], ignore_index=True)
    counts = frame.columns.intersection(["seeds", "cases", "subjects", "folds"])
    frame = frame.astype(dict.fromkeys(counts, "Int64"))

    known = {column.key: column for table in tables.values() for column in table.unshown}
    if "mean" in frame:
        known |= paired_columns(frame["mean"].abs().groupby(frame["metric"]).min().to_dict())
    known["dataset"] = Column("dataset", "data set", group=lambda row: row["dataset"])
    known["metric"] = metric_column()
    fullest = max(tables.values(), key=lambda table: len(table.columns))
    shown = {column.key for table in tables.values() for column in table.columns}
    order = ["metric", *(column.key for column in fullest.columns), *sorted(shown)]
    several = frame["metric"].nunique() > 1 or frame["unit"].nunique() > 1
    keys = ["dataset", *(key for key in dict.fromkeys(order) if key != "metric" or several)]

    def legend(keys: Any) -> list[str]:
        return [*_merged({name: table.legend(keys) for name, table in tables.items()}), MEANING]

    cautions = {name: table.cautions for name, table in tables.items()}
    splits = [each["split"].iloc[0] for each in frames]
    notes = legend(keys) + _merged(cautions)
    title = first.title
    for unit in frames[0]["unit"].dropna().unique() if several else ():  # the rows have their own
        title = title.replace(f" ({unit})", "")
    if len(set(splits)) > 1:
        title = title.replace(" on test cases", "").replace(" on cross-validation cases", "")
        scored = (f"{name}, {SPLIT_NAMES[s]}" for name, s in zip(tables, splits, strict=True))
        notes.append(f"The cases that were scored: {'; '.join(scored)}.")
    facts = first.facts
    if facts:
        ways = [table.facts["directions"] for table in tables.values()]
        facts = facts | {"directions": {name: way for own in ways for name, way in own.items()}}
    return replace(
        first,
        facts=facts,
        frame=frame,
        title=title,
        columns=[known[key] for key in keys],
        notes=notes,
        measure="" if several else first.measure,
        unshown=list(known.values()),
        legend=legend,
    )


def _overall(rows: pd.DataFrame, key: str, data_sets: int) -> dict[str, Any]:
    """To hold everywhere, a verdict needs no further adjusting: its q is the largest."""
    called = rows["verdict"].fillna("unresolved").value_counts()
    row = rows.iloc[0].filter([key, "subset", "metric", "kind"]).to_dict() | {"dataset": OVERALL}
    if rows["unit"].nunique() == 1:
        row["unit"] = rows["unit"].iloc[0]
    if len(called) == 1 and len(rows) == data_sets:
        (word,) = called.index
        return row | {"verdict": word, "q": rows["q"].max() if word in RESOLVED[:4] else None}
    opposed = {"better", "worse"} <= set(called.index) or {"higher", "lower"} <= set(called.index)
    word = "unstable" if "unstable" in called else "unresolved"
    word = "mixed" if word != "unstable" and (opposed or "mixed" in called) else word
    told = (*RESOLVED, "unstable", "needs seeds")
    tally = [f"{each} on {called[each]}" for each in told if each in called]
    remark = ", ".join(tally) + f" of {data_sets}" * (len(tally) == 1) or None
    if len(rows) < data_sets:
        remark = f"run on {len(rows)} of {data_sets}"
    return row | {"verdict": word, "remark": remark}


def _merged(notes: dict[str, list[str]]) -> list[str]:
    """Each once, behind the names of its data sets unless all have it or it explains a word."""
    holders: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            holders.setdefault(note, []).append(name)
    words = tuple(f"{word}: " for word in (*MEANINGS, "equivalent"))
    return [
        note if len(own) == len(notes) or note.startswith(words) else f"{', '.join(own)}: {note}"
        for note, own in holders.items()
    ]
