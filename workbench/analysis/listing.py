"""The table of a store's runs."""

from typing import Any

import pandas as pd

from workbench.analysis.cautions import run_cautions
from workbench.messages import count, duration
from workbench.store.store import Store
from workbench.tables.table import Column, Table

COLUMNS = [
    Column("arm", "arm"),
    Column("id", "id"),
    Column("seed", "seed", "d"),
    Column("fold", "fold"),
    Column("state", "state"),
    Column("steps", "steps", "d"),
    Column("kept_epoch", "kept epoch", ".3g"),
    Column("stop_reason", "stop"),
    Column("seconds", "seconds", ".0f"),
]
KEYS = [*(column.key for column in COLUMNS), "kind", "device", "precision", "threads", "failure"]


def list_runs(store: Store) -> Table:
    arms = store.select(store.versions)
    names = store.names(arms)
    rows: list[dict[str, Any]] = []
    for arm in arms:
        own: list[dict[str, Any]] = []
        for run in arm.runs:
            state = "collapsed" if run.info.collapsed else "done"
            facts = vars(run.info.training) if run.info.training else {}
            own.append(facts | {"seed": run.seed, "fold": run.fold, "state": state})
        own += [
            vars(each) | {"state": each.state(store.path), "threads": None}
            for each in arm.unfinished
        ]
        shared = {"arm": names[arm.id], "id": arm.id, "kind": arm.info.kind}
        rows += [row | shared for row in sorted(own, key=lambda row: row["seed"])]
    frame = pd.DataFrame(rows, columns=KEYS).astype({"steps": "Int64", "threads": "Int64"})
    seconds = frame["seconds"].sum()
    notes = [f"The runs took {duration(seconds)} in all."] if seconds else []
    if store.baseline:
        notes.append(f"Baseline: {names[store.baseline.id]}.")
    notes += [text.replace("Not in the table", "No record") for text in run_cautions(store, arms)]
    title = f"{count(len(arms), 'arm')} and {count(len(frame), 'run')} in {store.path}"
    if frame["fold"].isna().all():
        frame = frame.drop(columns="fold")
    return Table(frame, title, [column for column in COLUMNS if column.key in frame], notes)
