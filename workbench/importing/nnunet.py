"""The per-case scores in the summary.json of nnU-Net v2."""

import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from workbench.files import read_json
from workbench.messages import UserError
from workbench.store.record import UNDECLARED

# The same for every summary, so that they compare freely; with our own scores only on request.
DEFINITION = f"{UNDECLARED}, as nnU-Net v2 computes it"
COLUMNS = {"Dice": "dice", "IoU": "iou", "TP": "tp", "FP": "fp", "FN": "fn", "n_ref": "n_ref"}


def read_summary(path: Path) -> pd.DataFrame:
    """A wide table of text, like `read_table`'s, indexed by each case's place in the file."""
    try:
        entries = read_json(path)["metric_per_case"]
        rows = [
            {"place": place, "case": _case(entry["reference_file"]), "structure": _structure(key)}
            | {ours: str(scores[theirs]) for theirs, ours in COLUMNS.items() if theirs in scores}
            for place, entry in enumerate(entries, 1)
            for key, scores in entry["metrics"].items()
        ]
        frame = pd.DataFrame(rows).fillna("").set_index("place")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not a summary.json of nnU-Net v2, which lists `metric_per_case` "
            f"({type(error).__name__}: {error}). Write one with nnUNetv2_evaluate_folder, "
            "or give the scores as CSV."
        ) from error
    return frame.assign(definition=DEFINITION)


def _case(file: str) -> str:
    return PureWindowsPath(file.removesuffix(".gz")).stem  # parts at either kind of slash


def _structure(key: str) -> str:
    """A label is "1", and a region "(1, 2)", which becomes "1+2"."""
    return "+".join(re.findall(r"\d+", key)) or key
