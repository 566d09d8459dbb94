"""Checking a store's files against the digests that were taken when they were written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.files import file_digest, read_json
from workbench.messages import UserError
from workbench.store.attempts import ATTEMPT_FILE, read_attempt
from workbench.store.layout import MEMORY_FILE, record_folders
from workbench.store.record import (
    ADDITION_FILE,
    ARTIFACTS,
    FORMAT,
    RUN_FILE,
    SCORES_FILE,
    Run,
)

LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # what file managers leave behind
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Fault:
    file: Path
    problem: str


def store_faults(store: Path) -> Iterator[Fault]:
    for record in record_folders(store):
        yield from record_faults(record)
    for folder in sorted(store.glob("[!.]*/unfinished-*")):
        try:
            read_attempt(folder)
        except _UNREADABLE:
            yield Fault(folder / ATTEMPT_FILE, "damaged")
    if (memory := store / MEMORY_FILE).exists():
        try:
            read_json(memory).keys()
        except _UNREADABLE:
            yield Fault(memory, "damaged")


def record_faults(record: Path) -> Iterator[Fault]:
    yield from _part_faults(record / RUN_FILE)
    for addition in sorted(record.glob("added-*")):
        yield from _part_faults(addition / ADDITION_FILE)


def file_fault(path: Path, digest: str | None) -> Fault | None:
    if not path.is_file():
        return Fault(path, "missing")
    try:
        return None if file_digest(path) == digest else Fault(path, "changed or truncated")
    except OSError as error:
        return Fault(path, f"unreadable: {error.strerror}")


def _part_faults(manifest: Path) -> Iterator[Fault]:
    folder = manifest.parent
    try:
        stored = read_json(manifest)
        if stored["format"] > FORMAT:
            newer = f"in record format {stored['format']}, and this release reads up to {FORMAT}"
            yield Fault(manifest, f"{newer}: upgrade workbench")
            return
        listed = {SCORES_FILE: None} | dict(stored["files"])
        run = Run.open(folder) if manifest.name == RUN_FILE else None
    except (*_UNREADABLE, UserError):
        yield Fault(manifest, "damaged" if manifest.exists() else "missing")
        return
    if run and not folder.match(f"*-{run.info.arm.id}/seed-{run.seed}"):
        yield Fault(manifest, f"misplaced: it is seed {run.seed} of arm {run.info.arm.id}")
    present = {
        name
        for path in folder.rglob("*")
        if path.is_file() and path.name not in LITTER and path != manifest
        if not (name := path.relative_to(folder).as_posix()).startswith("added-")
    }
    pruned = not any(name.startswith(f"{ARTIFACTS}/") for name in present)
    for name in sorted(present | listed.keys()):
        if name not in listed:
            yield Fault(folder / name, f"stray: {manifest.name} does not list it")
        elif name in present:
            yield from filter(None, [file_fault(folder / name, listed[name])])
        elif not (pruned and name.startswith(f"{ARTIFACTS}/")):
            yield Fault(folder / name, "missing")
