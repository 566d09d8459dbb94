"""nnU-Net's per-case scores: the summary.json of either version, and a trainer's folds."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from workbench.files import read_json
from workbench.messages import UserError, note, some
from workbench.scoring.nnunet import ALL, begun_folds, fold_of
from workbench.store.record import UNDECLARED

# The same for every summary, so that they compare freely; with our own scores only on request.
DEFINITION = f"{UNDECLARED}, as nnU-Net v2 computes it"
SUMMARY = "summary.json"
COLUMNS = {"Dice": "dice", "IoU": "iou", "Jaccard": "iou", "TP": "tp", "FP": "fp", "FN": "fn"}
COLUMNS |= {"n_ref": "n_ref", "Total Positives Reference": "n_ref"}


def find_summaries(folder: Path) -> tuple[list[Path], list[str]]:
    """The summaries in a folder, and the folds that have begun, with or without one."""
    if (folder / SUMMARY).is_file():
        return [folder / SUMMARY], []
    folds = {fold: each / SUMMARY for fold, each in begun_folds(folder) if fold != ALL}
    if not (found := list(filter(Path.is_file, folds.values()))):
        trainers = sorted({each.parent for each in folder.glob("*/fold_*")})
        raise UserError(
            f"{folder} holds no fold_N/validation/{SUMMARY}. Name "
            + (f"trainers' folders, such as {some(trainers, 3)}." if trainers else "a file.")
        )
    if unfinished := [fold for fold, summary in folds.items() if summary not in found]:
        note(f"{folder}: fold {some(unfinished)} has no {SUMMARY} yet. Import again once it has.")
    return found, list(folds)


def held_out_fold(path: Path) -> str | None:
    """The fold whose held-out cases a summary scores, where its place says so."""
    fold = fold_of(path.parent) if path.name == SUMMARY else None
    if fold == ALL:
        raise UserError(
            f"{path} scores the cases that its network was trained on, which flatters it. Import "
            "the numbered folds or, to keep these scores anyway, pass --split train."
        )
    return fold


def read_summary(path: Path) -> pd.DataFrame:
    """A wide table of text, like `read_table`'s, indexed by each case's place in the file."""
    try:
        rows = [
            {"place": place, "case": case_of(file), "structure": _structure(key), **_cells(scores)}
            for place, (file, labels) in enumerate(_cases(read_json(path)), 1)
            for key, scores in labels.items()
            if key != "0"  # nnU-Net's background
        ]
        frame = pd.DataFrame(rows).fillna("").set_index("place")
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise UserError(
            f"{path} is not a summary.json of nnU-Net, which lists the cases under "
            f"`metric_per_case` or `results.all` ({type(error).__name__}: {error}). Write one "
            "with nnUNetv2_evaluate_folder, or give the scores as CSV."
        ) from error
    return frame.assign(definition=DEFINITION)


def case_of(file: str) -> str:
    return PureWindowsPath(file.removesuffix(".gz")).stem  # parts at either kind of slash


def _cases(summary: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if "results" not in summary:
        yield from (
            (case["reference_file"], case["metrics"]) for case in summary["metric_per_case"]
        )
        return
    for case in summary["results"]["all"]:
        labels = {key: scores for key, scores in case.items() if isinstance(scores, dict)}
        yield case.get("reference") or case["test"], labels


def _cells(scores: dict[str, Any]) -> dict[str, str]:
    row = {ours: scores[theirs] for theirs, ours in COLUMNS.items() if theirs in scores}
    if "TN" in scores:
        row["n_pixels"] = sum(scores[key] for key in ("TP", "FP", "FN", "TN"))
    elif (drawn := scores.get("Total Positives Test")) is not None and "n_ref" in row:
        # Version 1 keeps the two sizes, from which Dice gives back the overlap.
        tp = round(row["dice"] * (drawn + row["n_ref"]) / 2) if drawn and row["n_ref"] else 0
        row |= {"tp": tp, "fp": drawn - tp, "fn": row["n_ref"] - tp}
        if (rate := scores.get("False Positive Rate") or 0) > 0:
            row["n_pixels"] = row["n_ref"] + round(row["fp"] / rate)
    return {name: str(value) for name, value in row.items()}


def _structure(key: str) -> str:
    """A label is "1", and a region "(1, 2)", which becomes "1+2". Version 1 may give names."""
    return "+".join(re.findall(r"\d+", key)) if re.fullmatch(r"[\d\s,()[\]]+", key) else key
