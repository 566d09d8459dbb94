"""Refusing one run under two seeds, which would understate the seeds' noise."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import isclose
from pathlib import Path

import pandas as pd

from workbench.messages import UserError
from workbench.store.record import SCORES_FILE, Run, describe_run, read_parquet

PLACE = ["split", "case", "grid"]
COUNTS = ["tp", "fp", "fn"]
FEWEST_SCORES = 3  # without counts, one or two rounded scores may agree by chance


def refuse_copies(
    arm: str, held: Sequence[Run], drafts: Mapping[tuple[int, str | None], Path]
) -> None:
    """Check an arm's drafts, by seed and fold, against its records and each other."""
    if len(held) + len(drafts) < 2:
        return
    files = {(run.seed, run.fold): run.folder / SCORES_FILE for run in held}
    files |= {key: draft / SCORES_FILE for key, draft in drafts.items()}
    means = {key: _means(path) for key, path in files.items()}
    records = {(run.seed, run.fold): run.all_parts()[0] for run in held}

    def rows(key: tuple[int, str | None]) -> pd.DataFrame:
        return (records[key].scores() if key in records else read_parquet(files[key])).to_pandas()

    for first, second in combinations(files, 2):
        one, other = means[first], means[second]  # these part most runs, at little cost
        alike = all(isclose(one[metric], other[metric]) for metric in one.keys() & other.keys())
        if second in drafts and alike and _is_copy(rows(first), rows(second)):
            raise UserError(
                f"{arm} at {describe_run(*second)} scores exactly as at {describe_run(*first)}, on "
                "every case, so nothing was recorded: one run counted twice would overstate the "
                "evidence. Check that the files are this seed's. A method without seed noise has "
                "one run, with --deterministic."
            )


def _means(scores: Path) -> dict[str, float]:
    rows = read_parquet(scores, ["metric", "value"]).to_pandas(strings_to_categorical=True)
    return rows.groupby("metric", observed=True)["value"].mean().dropna().to_dict()


def _is_copy(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    if not _same(first, second, PLACE):
        return False
    shared = set(first["metric"]) & set(second["metric"])
    scores = [rows[rows["metric"].isin(shared)] for rows in (first, second)]
    if not _same(scores[0], scores[1], [*PLACE, "metric", "value"]):
        return False
    if first["tp"].notna().any() and second["tp"].notna().any():
        # Separate runs do agree where they mark nothing, everything or just the reference.
        tp, fp, fn = (first[key] for key in COUNTS)
        inevitable = (tp + fp == 0) | ((fn == 0) & ((fp == 0) | (fp >= tp)))
        return _same(first, second, [*PLACE, *COUNTS]) and not inevitable[tp.notna()].all()
    rows = scores[0]
    extreme = rows["metric"].isin(["dice", "iou"]) & rows["value"].isin([0, 1])
    extreme = (extreme | (rows["status"] != "ok")).groupby([rows["case"], rows["structure"]])
    return rows.loc[~extreme.transform("any"), "value"].nunique() >= FEWEST_SCORES


def _same(first: pd.DataFrame, second: pd.DataFrame, keys: list[str]) -> bool:
    one, other = (
        rows[keys].drop_duplicates().sort_values(keys, ignore_index=True)
        for rows in (first, second)
    )
    return one.equals(other)
