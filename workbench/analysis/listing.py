"""The table of a store's runs."""

from typing import Any

import pandas as pd

from workbench.analysis.cautions import run_cautions
from workbench.analysis.runs import collapsed_runs
from workbench.messages import count, duration
from workbench.store.store import Store
from workbench.tables.table import Column, Row, Table


def _stop(row: Row) -> str:
    return "budget" if row["stop_reason"] == "cap" else row["stop_reason"] or ""


COLUMNS = [
    Column("arm", "arm"),
    Column("id", "id"),
    Column("seed", "seed", "d"),
    Column("fold", "fold"),
    Column("state", "state"),
    Column("steps", "steps", "d"),
    Column("kept_step", "best at step", "d"),
    Column("stop_reason", "stopped by", _stop, text=True),
    Column("seconds", "seconds", ".0f"),
]
KEYS = ["arm", "id", "seed", "fold", "state", "steps", "kept_epoch", "stop_reason", "seconds"]
KEYS += ["kind", "device", "precision", "threads", "failure", "kept_step"]


def list_runs(store: Store) -> Table:
    arms = store.select(store.versions)
    names = store.names(arms)
    rows: list[dict[str, Any]] = []
    for arm in arms:
        own: list[dict[str, Any]] = []
        for run in arm.runs:
            state = "collapsed" if run in collapsed_runs(arm) else "done"
            facts = vars(run.info.training) if run.info.training else {}
            own.append(facts | {"seed": run.seed, "fold": run.fold, "state": state})
        own += [
            vars(each) | {"state": each.state(store.path), "threads": None}
            for each in arm.unfinished
        ]
        shared = {"arm": names[arm.id], "id": arm.id, "kind": arm.info.kind}
        rows += [row | shared for row in sorted(own, key=lambda row: row["seed"])]
    frame = pd.DataFrame(rows, columns=KEYS)
    frame = frame.astype(dict.fromkeys(["steps", "kept_step", "threads"], "Int64"))
    seconds = frame["seconds"].sum()
    notes = [f"The runs took {duration(seconds)} in all."] if seconds else []
    if store.baseline:
        notes.append(f"Baseline: {names[store.baseline.id]}.")
    notes += [text.replace("Not in the table", "No record") for text in run_cautions(store, arms)]
    title = f"{count(len(arms), 'arm')} and {count(len(frame), 'run')} in {store.path}"
    if frame["fold"].isna().all():
        frame = frame.drop(columns="fold")
    return Table(frame, title, [column for column in COLUMNS if column.key in frame], notes)
