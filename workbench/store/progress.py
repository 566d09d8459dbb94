"""How far an unfinished run has come: its trainer reports it, and any process may read it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isnan
from numbers import Real
from pathlib import Path
from typing import Protocol

PROGRESS_FILE = "progress"
LIVE_HISTORY_FILE = "progress-history"  # a row a line, in JSON

History = Sequence[Mapping[str, float]]


class Report(Protocol):
    def __call__(
        self, step: int, steps: int | None = None, loss: float | None = None, history: History = ()
    ) -> None:
        """Steps taken, steps at most, the recent loss, and all the history's rows so far.

        A trainer calls it about once a second, and after each validation.
        """


@dataclass(frozen=True)
class RunProgress:
    step: int = 0
    steps: int | None = None
    loss: float | None = None
    val_dice: float | None = None  # the latest

    @property
    def share(self) -> float:
        return min(self.step / self.steps, 1.0) if self.steps else 0.0

    def __str__(self) -> str:
        if not self.step:
            return "running"
        parts = [f"step {self.step:,}" + (f" of {self.steps:,}" if self.steps else "")]
        if self.loss is not None:
            parts.append(f"loss {self.loss:.4g}")
        if self.val_dice is not None:
            parts.append(f"validation Dice {self.val_dice:.3f}")
        return ", ".join(parts)


class ProgressWriter:
    """A `Report` that writes into the folder of an unfinished run."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.rows = folder, 0
        self.latest: dict[str, float] = {}

    def __call__(
        self, step: int, steps: int | None = None, loss: float | None = None, history: History = ()
    ) -> None:
        if len(history) > self.rows:
            # A restarted run reports its history from the first row, which replaces the old one.
            with (self.folder / LIVE_HISTORY_FILE).open("a" if self.rows else "w") as file:
                for row in map(numbers_of, history[self.rows :]):
                    file.write(json.dumps(row) + "\n")
                    self.latest |= row
            self.rows = len(history)
        loss = self.latest.get("loss") if loss is None else float(loss)
        dice, steps = self.latest.get("val_dice"), int(steps) if steps else None
        draft = self.folder / f".{PROGRESS_FILE}"
        draft.write_text(json.dumps(asdict(RunProgress(int(step), steps, loss, dice))))
        draft.replace(self.folder / PROGRESS_FILE)


def numbers_of(row: Mapping[str, object]) -> dict[str, float]:
    """A row's numbers as plain ones, without its gaps."""
    given = {key: float(value) for key, value in row.items() if isinstance(value, Real)}
    known = {key: value for key, value in given.items() if not isnan(value)}
    return known | ({"step": int(known["step"])} if "step" in known else {})


def read_progress(folder: Path) -> RunProgress:
    try:
        return RunProgress(**json.loads((folder / PROGRESS_FILE).read_text()))
    except (OSError, ValueError, TypeError):  # not started, or just finished
        return RunProgress()


def read_live_history(folder: Path) -> list[dict[str, float]]:
    try:
        *lines, _unfinished = (folder / LIVE_HISTORY_FILE).read_text().split("\n")
        return list(map(json.loads, lines))
    except (OSError, ValueError):  # as above, or torn by a crash of the machine
        return []
