"""Recorded runs beside their repeats: did the scores come out the same?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.data.dataset import Dataset
from workbench.files import value_digest
from workbench.messages import UserError, count, some
from workbench.store.arms import Arm
from workbench.store.manifests import Training
from workbench.store.record import SOURCE_GRID, Part, Run, describe_run
from workbench.store.store import Store
from workbench.tables.table import Column, Table
from workbench.trainers.recorded_data import DataFinder, has_pseudonyms

COLUMNS = [
    Column("arm", "arm"),
    Column("seed", "seed", "d"),
    Column("fold", "fold"),
    Column("recorded", "recorded", ".4f"),
    Column("retrained", "retrained", ".4f"),
    Column("difference", "difference", "+.1e"),
    Column("largest", "largest", ".1e"),
    Column("identical", "scores", lambda row: "identical" if row["identical"] else "DIFFERENT"),
]


@dataclass(frozen=True)
class Repeat:
    """A recorded run, and the data on which it was trained and scored."""

    name: str
    run: Run
    part: Part
    dataset: Dataset

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.part.scores()["metric"].to_pylist()))


def repeats_table(store: Store, outcomes: Sequence[tuple[Repeat, Run | None, str | None]]) -> Table:
    """Each repeat comes with its new record, or with the reason why it failed."""
    rows = [_row(repeat, again) | {"failure": failure} for repeat, again, failure in outcomes]
    keys = [*(column.key for column in COLUMNS), "changes", "failure"]
    frame = pd.DataFrame(rows, columns=keys)
    folded = frame["fold"].notna().any()
    columns = [column for column in COLUMNS if folded or column.key != "fold"]
    mean = "Mean Dice of the held-out fold" if folded else "Mean test Dice"
    notes = [f"{mean}; largest is the greatest change in any one stored score."]
    notes += [
        f"{each.name} {describe_run(each.run.seed, each.run.fold)} failed: {failure.rstrip('.')}."
        for each, _, failure in outcomes
        if failure
    ]
    for changes, alike in frame.groupby("changes", sort=False):
        said = f"changed since the record: {changes}"
        said = said if changes else "the same code, device, precision and library versions"
        notes.append(f"{some(alike['arm'].unique(), 12)}: {said}.")
    return Table(frame, f"{count(len(frame), 'run')} of {store.path}, retrained", columns, notes)


def find_repeats(
    store: Store, arms: Sequence[Arm], seed: int | None, data: Path | None
) -> list[Repeat]:
    names, finder = store.names(arms), DataFinder(store, data)
    repeats = [
        Repeat(names[arm.id], run, *finder.find(arm, run))
        for arm in arms
        for run in arm.runs
        if arm.trainer and seed in (None, run.seed)
    ]
    if not repeats:
        raise UserError(
            f"{store.path} holds no trained run of {some(names.values())}"
            + ("" if seed is None else f" at seed {seed}")
            + ". `workbench list` shows its runs."
        )
    return repeats


def _row(repeat: Repeat, again: Run | None) -> dict[str, Any]:
    before = _scores(repeat.part)
    row: dict[str, Any] = {"arm": repeat.name, "seed": repeat.run.seed, "fold": repeat.run.fold}
    row["recorded"] = _mean_dice(before)
    if again is None:
        return row | {"identical": False}
    after = _scores(again.all_parts()[0])
    both = [before, after]
    if has_pseudonyms(repeat.part):  # cases can only be told apart by their scores
        both = [scores.assign(case="") for scores in both]
    order = ["split", "grid", "structure", "metric", "case", "size", "tp", "fp", "value"]
    old, new = (scores.sort_values(order, ignore_index=True)[order] for scores in both)
    was, now = _circumstances(repeat.run), _circumstances(again)
    return row | {
        "retrained": _mean_dice(after),
        "difference": _mean_dice(after) - _mean_dice(before),
        "largest": (new["value"] - old["value"]).abs().max(),
        "identical": old.equals(new),
        "changes": ", ".join(
            f"{key} {was[key]} to {now[key]}" for key in was if now.get(key, was[key]) != was[key]
        ),
    }


def _scores(part: Part) -> pd.DataFrame:
    scores = part.scores().to_pandas()
    return scores.assign(size=scores["tp"] + scores["fn"])


def _mean_dice(scores: pd.DataFrame) -> float:
    split = "cv" if (scores["split"] == "cv").any() else "test"
    rows = scores.query(f"split == '{split}' and metric == 'dice' and grid == '{SOURCE_GRID}'")
    return rows.groupby("case")["value"].mean().sort_values().mean()


def _circumstances(run: Run) -> dict[str, str | None]:
    training = run.info.training or Training()
    code = value_digest([training.code_digest, training.source_digest])[:6]
    facts = {"code": code, "device": training.device, "precision": training.precision}
    return {**facts, **run.info.versions}
