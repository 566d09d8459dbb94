"""Checking a store's files against the digests that were taken when they were written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.files import file_digest
from workbench.messages import UserError
from workbench.store import layout
from workbench.store.attempts import ATTEMPT_FILE, Attempt
from workbench.store.manifests import (
    Addition,
    NewerFormatError,
    RunInfo,
    SeedRule,
    StoreInfo,
    StudyInfo,
    read_manifest,
)
from workbench.store.record import ADDITION_FILE, ARTIFACTS, RUN_FILE, SCORES_FILE, describe_run

LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # what file managers leave behind


@dataclass(frozen=True)
class Fault:
    file: Path
    problem: str


def store_faults(store: Path) -> Iterator[Fault]:
    for record in layout.record_folders(store):
        yield from record_faults(record)
    kinds = {
        f"[!.]*/unfinished-*/{ATTEMPT_FILE}": Attempt,
        f"[!.]*/{layout.SEED_RULE_FILE}": SeedRule,
        layout.STORE_FILE: StoreInfo,
        layout.STUDY_FILES: StudyInfo,
    }
    for pattern, kind in kinds.items():
        for path in sorted(store.glob(pattern)):
            try:
                read_manifest(path, kind)
            except UserError as error:
                yield _unreadable(path, error)


def record_faults(record: Path) -> Iterator[Fault]:
    yield from _part_faults(record / RUN_FILE, RunInfo)
    for addition in sorted(record.glob("added-*")):
        yield from _part_faults(addition / ADDITION_FILE, Addition)


def file_fault(path: Path, digest: str | None) -> Fault | None:
    if not path.is_file():
        return Fault(path, "missing")
    try:
        return None if file_digest(path) == digest else Fault(path, "changed or truncated")
    except OSError as error:
        return Fault(path, f"unreadable: {error.strerror}")


def _unreadable(manifest: Path, error: UserError) -> Fault:
    if isinstance(error, NewerFormatError):
        return Fault(manifest, f"{error.problem}: upgrade workbench")
    return Fault(manifest, "damaged" if manifest.exists() else "missing")


def _part_faults(manifest: Path, kind: type[RunInfo | Addition]) -> Iterator[Fault]:
    folder = manifest.parent
    try:
        info = read_manifest(manifest, kind)
    except UserError as error:
        yield _unreadable(manifest, error)
        return
    if isinstance(info, RunInfo):
        arm, seed, fold = info.arm.id, info.seed, info.fold
        if layout.key_of_folder(folder) != layout.run_key(arm, seed, fold):
            yield Fault(manifest, f"misplaced: it is {describe_run(seed, fold)} of arm {arm}")
    listed = {SCORES_FILE: None} | info.files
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
