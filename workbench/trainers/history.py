"""Other people's training curves, as the rows of a record's history."""

from pathlib import Path

import numpy as np
import pandas as pd

from workbench.formats.tables import read_table, respell
from workbench.store.record import HISTORY_COLUMNS

History = list[dict[str, float]]


def read_history(path: Path) -> History:
    return as_history(read_table(path, [])) if path.exists() else []


def as_history(table: pd.DataFrame) -> History:
    """Its numbers. Without a column of steps, the epochs or else the rows count as steps."""
    numbers = respell(table.rename(columns=str), HISTORY_COLUMNS).apply(
        pd.to_numeric, errors="coerce"
    )
    numbers = numbers.dropna(axis=1, how="all").dropna(how="all").astype(float)
    if "loss" not in numbers:
        numbers = numbers.rename(columns={"train_loss": "loss"})
    if "step" not in numbers:
        numbers["step"] = numbers.get("epoch", np.arange(1, len(numbers) + 1))
    rows = numbers[np.isfinite(numbers["step"])].astype({"step": int}).to_dict("records")
    return [{key: value for key, value in row.items() if value == value} for row in rows]
