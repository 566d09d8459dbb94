"""Writing records: whole or not at all, and never over another."""

import dataclasses
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.files import file_digest, flush_to_disk, replacing
from workbench.messages import UserError, some
from workbench.store.layout import LOCAL, arm_folder, record_folder, study_file
from workbench.store.manifests import Addition, RunInfo, StudyInfo, write_manifest
from workbench.store.record import (
    ADDITION_FILE,
    CASE_FOLD,
    RUN_FILE,
    SCORE_COLUMNS,
    SCORES_FILE,
    Run,
    describe_run,
)


def create_store(store: Path) -> None:
    """Make a working store, which keeps itself out of git: its cases may be patients."""
    (store / LOCAL).mkdir(parents=True, exist_ok=True)
    if not (store / ".gitignore").exists():
        with replacing(store / ".gitignore") as draft:
            draft.write_text("*\n")


@contextmanager
def drafting(store: Path, name: str | None = None) -> Iterator[Path]:
    """Yield an empty folder to fill and publish. Reusing a name clears what a kill left there."""
    create_store(store)
    draft = store / LOCAL / "drafts" / (name or uuid.uuid4().hex)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def refuse_reserved(attributes: Iterable[str], source: object) -> None:
    if taken := [name for name in attributes if name in SCORE_COLUMNS and name != "fold"]:
        raise UserError(
            f"{source}: records already use the column {some(taken)}. Give it another name."
        )


def write_scores(
    draft: Path, scores: pd.DataFrame, arm: str, seed: int, fold: str | None = None
) -> None:
    """Write a run's rows. Any column that the format does not name is an attribute."""
    if "fold" in scores and (scores["fold"].fillna("") != (fold or "")).any():
        scores = scores.rename(columns={"fold": CASE_FOLD})
    attributes = [name for name in scores.columns if name not in SCORE_COLUMNS]
    types = SCORE_COLUMNS | dict.fromkeys(attributes, "string")
    scores = scores.assign(arm=arm, seed=seed, fold=fold or "")
    scores = scores.assign(**{name: None for name in SCORE_COLUMNS if name not in scores})
    columns = {
        name: pa.array(scores[name], from_pandas=True).cast(pa.type_for_alias(kind))
        for name, kind in types.items()
    }
    pq.write_table(pa.table(columns), draft / SCORES_FILE, compression="zstd")


def publish(store: Path, draft: Path, info: RunInfo) -> Run:
    """Turn a draft into the record of a run."""
    folder = record_folder(arm_folder(store, info.arm), info.seed, info.fold)
    folder.parent.mkdir(exist_ok=True)
    _seal(draft, info, RUN_FILE)
    try:
        draft.rename(folder)  # refuses a folder that holds anything
    except OSError as error:
        if not folder.exists():
            raise
        raise UserError(
            f"{store} already holds {info.arm.label} at {describe_run(info.seed, info.fold)}, and "
            "a record is never overwritten. Choose another name or seed, or remove the arm with "
            "`workbench prune`."
        ) from error
    return Run.open(folder)


def publish_addition(run: Run, draft: Path, addition: Addition) -> None:
    """Set a draft's scores beside a record, whose own files stay as they are."""
    _seal(draft, addition, ADDITION_FILE)
    draft.rename(run.folder / f"added-{uuid.uuid4().hex[:12]}")


def publish_study(store: Path, study: StudyInfo) -> None:
    write_manifest(study_file(store, study), study)


def _seal(draft: Path, info: RunInfo | Addition, manifest: str) -> None:
    files = {}
    for path in sorted(draft.rglob("*")):
        if path.is_file():
            flush_to_disk(path)
            files[path.relative_to(draft).as_posix()] = file_digest(path)
    write_manifest(draft / manifest, dataclasses.replace(info, files=files))


def library_versions(*more: str) -> dict[str, str]:
    names = ("workbench", "numpy", "scipy", "pandas", "pyarrow", "pillow", *more)
    return {name: metadata.version(name) for name in names}
