"""Runs that have no record yet: who holds them, how far they came, and why they failed."""

import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.messages import UserError
from workbench.store import layout
from workbench.store.manifests import ArmInfo, now, read_manifest, write_manifest

if TYPE_CHECKING:
    from filelock import BaseFileLock

ATTEMPT_FILE = "attempt.json"
TRACEBACK_FILE = "traceback.txt"
CHECKPOINT_FILE = "checkpoint.pt"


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
    fold: str | None = None
    blame: Literal["run", "machine"] | None = None  # for a failure, such as divergence or a kill

    def save(self, store: Path) -> None:
        folder = attempt_folder(store, self.arm, self.seed, self.fold)
        folder.mkdir(parents=True, exist_ok=True)
        write_manifest(folder / ATTEMPT_FILE, self)

    def state(self, store: Path) -> str:
        if is_claimed(store, self.arm.id, self.seed, self.fold):
            return "running"
        return "failed" if self.failure else "unfinished"


def attempt_folder(store: Path, arm: ArmInfo, seed: int, fold: str | None = None) -> Path:
    return layout.arm_folder(store, arm) / f"unfinished-{layout.run_name(seed, fold)}"


def read_attempt(folder: Path) -> Attempt | None:
    try:
        return read_manifest(folder / ATTEMPT_FILE, Attempt)
    except UserError as error:
        if isinstance(error.__cause__, FileNotFoundError):  # not started, or finished this instant
            return None
        raise


def clear_attempt(store: Path, arm: ArmInfo, seed: int, fold: str | None = None) -> None:
    shutil.rmtree(attempt_folder(store, arm, seed, fold), ignore_errors=True)


def clear_leftovers(store: Path) -> None:
    """Remove the checkpoints of runs that were killed just after their record was written."""
    recorded = set(map(layout.key_of_folder, layout.record_folders(store)))
    for folder in layout.attempt_folders(store):
        if (key := layout.key_of_folder(folder)) in recorded:
            with suppress(TimeoutError), lock(store, key).acquire(blocking=False):
                shutil.rmtree(folder, ignore_errors=True)


def claim(store: Path, arm_id: str, seed: int, fold: str | None = None) -> "BaseFileLock":
    """A lock on one run. The system drops it when its holder dies, however that happens."""
    return lock(store, layout.run_key(arm_id, seed, fold))


def is_claimed(store: Path, arm_id: str, seed: int, fold: str | None = None) -> bool:
    return is_locked(store, layout.run_key(arm_id, seed, fold))


def _lock_file(store: Path, key: str) -> Path:
    return store / layout.LOCAL / "claims" / f"{key}.lock"


def lock(store: Path, key: str) -> "BaseFileLock":
    from filelock import FileLock

    path = _lock_file(store, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    require_flock(store)
    return FileLock(path)


class NoFlockError(UserError, OSError):
    """The machine's fault, not a run's."""


@cache
def require_flock(store: Path) -> None:
    """Without it, filelock would leave a marker that blocks a killed run for ever."""
    if sys.platform == "win32":  # which has locks of its own
        return
    import fcntl

    with tempfile.TemporaryFile(dir=store / layout.LOCAL) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise NoFlockError(
                f"{store} is on a file system without file locks (flock: {error.strerror}), which "
                "keep two workers off one run. Put the store elsewhere or, on Lustre, have it "
                "mounted with the option `flock`."
            ) from error


def is_locked(store: Path, key: str) -> bool:
    if not _lock_file(store, key).exists():
        return False
    try:
        with lock(store, key).acquire(blocking=False):
            return False
    except TimeoutError:
        return True
    except OSError:  # a store that we may only read
        return False
