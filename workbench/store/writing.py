"""Writing records: whole or not at all, and never over another."""

import dataclasses
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.files import file_digest, flush_to_disk, replacing
from workbench.messages import UserError, some
from workbench.store.arms import Arm
from workbench.store.attempts import lock
from workbench.store.layout import (
    LOCAL,
    PENDING_FILE,
    SEED_RULE_FILE,
    arm_folder,
    record_folder,
    study_file,
)
from workbench.store.manifests import Addition, RunInfo, SeedRule, StudyInfo, write_manifest
from workbench.store.prune import IMPORT, withdraw_pending
from workbench.store.record import (
    ADDITION_FILE,
    CASE_FOLD,
    RUN_FILE,
    SCORE_COLUMNS,
    SCORES_FILE,
    Run,
    describe_run,
)

ROWS_AT_ONCE = 2**16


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
    schema = pa.schema(list((SCORE_COLUMNS | dict.fromkeys(attributes, "string")).items()))
    of_the_run = {"arm": arm, "seed": seed, "fold": fold or ""}

    def column(rows: pd.DataFrame, field: pa.Field) -> pa.Array:
        if field.name in of_the_run or field.name not in rows:
            return pa.repeat(pa.scalar(of_the_run.get(field.name), field.type), len(rows))
        return pa.array(rows[field.name], from_pandas=True).cast(field.type)

    with pq.ParquetWriter(draft / SCORES_FILE, schema, compression="zstd") as file:
        for start in range(0, len(scores), ROWS_AT_ONCE):
            rows = scores.iloc[start : start + ROWS_AT_ONCE]
            file.write_table(pa.table([column(rows, field) for field in schema], schema=schema))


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


@contextmanager
def sole_importer(store: Path) -> Iterator[None]:
    """Wait for any other import to end, and clear what a killed one left."""
    create_store(store)
    with lock(store, IMPORT):
        withdraw_pending(store)
        yield


def publish_together(store: Path, drafts: Sequence[tuple[Path, RunInfo]]) -> None:
    """Within `sole_importer`, turn drafts into records: all or none, even under a kill."""
    arms = {id: arm_folder(store, arm) for id, arm in {i.arm.id: i.arm for _, i in drafts}.items()}
    folders = [record_folder(arms[info.arm.id], info.seed, info.fold) for _, info in drafts]
    if taken := [folder for folder in folders if folder.exists()]:
        raise UserError(f"{taken[0]} exists, and a record is never overwritten.")
    for draft, info in drafts:
        _seal(draft, info, RUN_FILE)
    with replacing(store / PENDING_FILE) as listing:
        listing.write_text("\n".join(f.relative_to(store).as_posix() for f in folders), "utf-8")
    try:
        for (draft, _), folder in zip(drafts, folders, strict=True):
            folder.parent.mkdir(exist_ok=True)
            draft.rename(folder)
        (store / PENDING_FILE).unlink()  # with this one step, they all appear
    finally:
        withdraw_pending(store)


def publish_addition(run: Run, draft: Path, addition: Addition) -> None:
    """Set a draft's scores beside a record, whose own files stay as they are."""
    _seal(draft, addition, ADDITION_FILE)
    draft.rename(run.folder / f"added-{uuid.uuid4().hex[:12]}")


def publish_study(store: Path, study: StudyInfo) -> None:
    write_manifest(study_file(store, study), study)


def publish_seed_rule(arm: Arm, rule: SeedRule) -> None:
    write_manifest(arm.runs[0].folder.parent / SEED_RULE_FILE, rule)
    arm.seed_rule = rule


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
