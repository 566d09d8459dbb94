"""Runs that have no record yet: who holds them, how far they came, and why they failed."""

import dataclasses
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.files import read_json, write_json
from workbench.store.layout import ID_LENGTH, LOCAL, arm_folder, find_record
from workbench.store.record import ArmInfo, now

if TYPE_CHECKING:
    from filelock import BaseFileLock

ATTEMPT_FILE = "attempt.json"
TRACEBACK_FILE = "traceback.txt"
CHECKPOINT_FILE = "checkpoint.pt"
PROGRESS_FILE = "progress"


@dataclass(frozen=True)
class Attempt:
    """The contents of attempt.json."""

    arm: ArmInfo
    seed: int
    sweep: str = ""
    threads: int = 1  # CPU arithmetic depends on it, so a resumed run keeps it
    failure: str | None = None
    starts: int = 0  # in this sweep, since the last checkpoint
    checkpoint_time: int = 0  # of the checkpoint that those starts found
    created: str = field(default_factory=now)

    def save(self, store: Path) -> None:
        folder = attempt_folder(store, self.arm, self.seed)
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / ATTEMPT_FILE, dataclasses.asdict(self))

    def state(self, store: Path) -> str:
        if is_claimed(store, self.arm.id, self.seed):
            return "running"
        return "failed" if self.failure else "unfinished"


def attempt_folder(store: Path, arm: ArmInfo, seed: int) -> Path:
    return arm_folder(store, arm) / f"unfinished-{seed}"


def read_attempt(folder: Path) -> Attempt | None:
    try:
        stored = read_json(folder / ATTEMPT_FILE)
    except FileNotFoundError:  # never started, or finished this instant
        return None
    return Attempt(**stored | {"arm": ArmInfo(**stored["arm"])})


def clear_attempt(store: Path, arm: ArmInfo, seed: int) -> None:
    shutil.rmtree(attempt_folder(store, arm, seed), ignore_errors=True)


def clear_leftovers(store: Path) -> None:
    """Remove the checkpoints of runs that were killed just after their record was written."""
    for folder in store.glob("[!.]*/unfinished-*"):
        arm_id, seed = folder.parent.name[-ID_LENGTH:], folder.name.removeprefix("unfinished-")
        if seed.isdigit() and find_record(store, arm_id, int(seed)):
            with suppress(TimeoutError), claim(store, arm_id, int(seed)).acquire(blocking=False):
                shutil.rmtree(folder, ignore_errors=True)


def _claim_file(store: Path, arm_id: str, seed: int) -> Path:
    return store / LOCAL / "claims" / f"{arm_id}-{seed}.lock"


def claim(store: Path, arm_id: str, seed: int) -> "BaseFileLock":
    """A lock on one run. The system drops it when its holder dies, however that happens."""
    from filelock import FileLock

    path = _claim_file(store, arm_id, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def is_claimed(store: Path, arm_id: str, seed: int) -> bool:
    if not _claim_file(store, arm_id, seed).exists():
        return False
    try:
        with claim(store, arm_id, seed).acquire(blocking=False):
            return False
    except TimeoutError:
        return True
    except OSError:  # a store that we may only read
        return False
