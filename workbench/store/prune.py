"""Freeing a store's space: artifacts, whole arms, and drafts that their writers abandoned."""

import re
import shutil
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.store.arms import Arm
from workbench.store.attempts import is_locked, lock
from workbench.store.layout import (
    ID_LENGTH,
    LOCAL,
    PENDING_FILE,
    SEED_RULE_FILE,
    key_of_folder,
    pending_folders,
)
from workbench.store.record import ARTIFACTS

ABANDONED_AFTER = 24 * 3600  # seconds: a draft without a claim may still have a writer
IMPORT = "import"  # the lock that an import holds, and the name of its draft
_DISCARDED = "discarded-"


@dataclass(frozen=True)
class Removal:
    folder: Path
    run: str | None  # the key of the run whose claim guards it
    seed: int | None = None

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def is_in_use(self, store: Path) -> bool:
        return self.run is not None and is_locked(store, self.run)

    def carry_out(self, store: Path) -> bool:
        """Remove the folder under its run's claim. False if another process holds that."""
        with ExitStack() as held:
            if self.run:
                try:
                    held.enter_context(lock(store, self.run).acquire(blocking=False))
                except TimeoutError:
                    return False
            discard(store, self.folder)
        return True


def runs_of(store: Path, arms: Sequence[Arm], seeds: Sequence[int] | None = None) -> list[Removal]:
    """Records and unfinished runs, in every folder of an id: merged stores may have several."""
    return [
        Removal(folder, key_of_folder(folder), int(match[1]))
        for arm in arms
        for folder in sorted(store.glob(f"*-{arm.id}/*"))
        if (match := re.fullmatch(r"(?:seed|unfinished)-(-?\d+)(-fold-.+)?", folder.name))
        if not seeds or int(match[1]) in seeds
    ]


def artifacts_of(
    store: Path, arms: Sequence[Arm], seeds: Sequence[int] | None = None
) -> list[Removal]:
    return [
        Removal(folder, record.run, record.seed)
        for record in runs_of(store, arms, seeds)
        if record.folder.name.startswith("seed-")
        for pattern in (ARTIFACTS, f"added-*/{ARTIFACTS}")
        for folder in sorted(record.folder.glob(pattern))
    ]


def dead_drafts(store: Path) -> list[Removal]:
    dead = []
    for draft in sorted((store / LOCAL / "drafts").glob("*")):
        named = re.fullmatch(rf"[0-9a-f]{{{ID_LENGTH}}}-\d+(-fold-.+)?|{IMPORT}", draft.name)
        removal = Removal(draft, draft.name if named else None)
        with suppress(FileNotFoundError):  # published this instant
            ownerless = named or draft.name.startswith(_DISCARDED) or _is_stale(draft)
            if ownerless and not removal.is_in_use(store):
                dead.append(removal)
    return dead


def _is_stale(draft: Path) -> bool:
    touched = max(path.stat().st_mtime for path in (draft, *draft.rglob("*")))
    return time.time() - touched > ABANDONED_AFTER


def withdraw_pending(store: Path) -> None:
    """Under the IMPORT lock, remove what an import has published of a table that it did not end."""
    if pending := pending_folders(store):
        for folder in pending.intersection(store.glob("[!.]*/seed-*")):
            discard(store, folder)
    (store / PENDING_FILE).unlink(missing_ok=True)


def discard(store: Path, folder: Path) -> None:
    """Move a folder out of sight in one step, so that no reader meets half of it; then delete."""
    hidden = store / LOCAL / "drafts" / f"{_DISCARDED}{uuid.uuid4().hex}"
    hidden.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # another process was first
        folder.rename(hidden)
        if hidden.is_symlink():  # what it points to lies outside the store
            hidden.unlink()
        else:
            shutil.rmtree(hidden)
    if folder.parent.parent == store:
        with suppress(OSError):  # an arm's folder goes with its last run
            if not any(each.is_dir() for each in folder.parent.iterdir()):
                (folder.parent / SEED_RULE_FILE).unlink(missing_ok=True)
            folder.parent.rmdir()
