"""A copy of a store that is fit to share. It is built from what is known to be harmless."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from workbench.files import file_digest
from workbench.formats.tables import find_name
from workbench.messages import UserError, some
from workbench.store.attributes import join_attributes
from workbench.store.layout import SEED_RULE_FILE, STORE_FILE, arm_folder, record_folder
from workbench.store.manifests import RunInfo, write_manifest
from workbench.store.pseudonyms import Pseudonyms, Redaction
from workbench.store.record import (
    ADDITION_FILE,
    HISTORY_COLUMNS,
    HISTORY_FILE,
    RUN_FILE,
    SCORE_COLUMNS,
    SCORES_FILE,
    Part,
    Run,
    read_parquet,
)
from workbench.store.store import Store
from workbench.store.verify import file_fault
from workbench.store.writing import publish_study, write_scores


def export_store(
    store: Store, destination: Path, attributes: Sequence[str] = (), keep_names: bool = False
) -> list[str]:
    """Write the copy, whole or not at all, and return the attributes that it leaves out."""
    if destination.exists():
        raise UserError(f"{destination} exists, and is never overwritten. Name a new folder.")
    if destination.resolve().is_relative_to(store.path.resolve()):
        raise UserError(f"{destination} lies inside the store. Name a folder outside it.")
    arms = store.select(store.versions)
    cases, subjects, held = _survey(store)
    if "subject" not in held:
        store.scores()  # asks about a column that may be the subject, which the copy would lose
    if unknown := [name for name in attributes if not find_name(name, held)]:
        raise UserError(
            f"--keep-attributes: the cases have no attribute {some(unknown)}. "
            f"They have {some(held, 20) or 'none'}."
        )
    dropped = [name for name in held if not find_name(name, ["subject", *attributes])]
    folds = {fold for arm in arms for fold in arm.folds}
    redaction = Redaction(None if keep_names else Pseudonyms(cases, subjects, folds))
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".export-") as scratch:
        copy = Path(scratch) / "store"
        copy.mkdir()
        for arm in arms:
            for run in arm.runs:
                _export_run(store, run, copy, dropped, redaction)
            if arm.seed_rule:
                write_manifest(arm_folder(copy, arm.info) / SEED_RULE_FILE, arm.seed_rule)
            for attempt in arm.unfinished:
                redaction.attempt(attempt).save(copy)
        for study in store.studies:
            publish_study(copy, redaction.study(study))
        if (store.path / STORE_FILE).exists():
            evaluation = store.info.evaluation and redaction.digest(store.info.evaluation)
            write_manifest(
                copy / STORE_FILE, dataclasses.replace(store.info, evaluation=evaluation)
            )
        copy.rename(destination)
    return dropped


def _survey(store: Store) -> tuple[set[str], set[str], list[str]]:
    """Every case, subject and attribute, once the files to be copied prove unchanged."""
    cases: set[str] = set()
    subjects: set[str] = set()
    columns: set[str] = set()
    for part in (part for arm in store.versions for run in arm.runs for part in run.all_parts()):
        for name in _shared_files(part):
            # The copy gets new digests, which would vouch for the damage.
            if fault := file_fault(part.folder / name, part.info.files.get(name)):
                raise UserError(
                    f"{fault.file} is {fault.problem}, so nothing was exported. "
                    "`workbench verify` checks the whole store."
                )
        scores = _scores(store, part)
        cases.update(scores["case"].unique())
        subjects.update(scores["subject"].dropna().unique() if "subject" in scores else ())
        columns.update(scores.columns)
    return cases, subjects, sorted(columns - SCORE_COLUMNS.keys())


def _shared_files(part: Part) -> list[str]:
    return [HISTORY_FILE, SCORES_FILE] if HISTORY_FILE in part.info.files else [SCORES_FILE]


def _scores(store: Store, part: Part) -> pd.DataFrame:
    scores = part.scores().to_pandas()
    return join_attributes(scores, store.attributes) if store.attributes else scores


def _export_run(
    store: Store, run: Run, copy: Path, dropped: Sequence[str], redaction: Redaction
) -> None:
    arm, fold = redaction.arm(run.info.arm), redaction.fold(run.fold)
    record = record_folder(arm_folder(copy, arm), run.seed, fold)
    for part in run.all_parts():
        folder = record / part.folder.relative_to(run.folder)
        folder.mkdir(parents=True)
        scores = _scores(store, part).drop(columns=["fold", *dropped], errors="ignore")
        if redaction.pseudonyms:
            scores = redaction.pseudonyms.scores(scores)
        write_scores(folder, scores, arm.label, run.seed, fold)
        if HISTORY_FILE in part.info.files:
            # A trainer's own columns may name cases or files.
            history = read_parquet(part.folder / HISTORY_FILE).replace_schema_metadata()
            usual = [name for name in history.column_names if name in HISTORY_COLUMNS]
            pq.write_table(history.select(usual), folder / HISTORY_FILE)
        info = dataclasses.replace(
            part.info,
            evaluation=redaction.digest(part.info.evaluation),
            files={name: file_digest(folder / name) for name in _shared_files(part)},
        )
        if isinstance(info, RunInfo):
            training = redaction.training(info.training)
            info = dataclasses.replace(info, arm=arm, fold=fold, training=training)
            write_manifest(folder / RUN_FILE, info)
        else:
            write_manifest(folder / ADDITION_FILE, info)
