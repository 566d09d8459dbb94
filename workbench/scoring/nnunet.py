"""nnU-Net's results: each fold_N holds its held-out cases' predictions in `validation`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.messages import UserError, note, some
from workbench.scoring.case_files import FilePair

FOLD = re.compile(r"fold_(\d+|all)")
VALIDATIONS = ("validation", "validation_raw")  # the second is version 1's
MERGED = re.compile(r"crossval_results_folds_[\d_]+")  # every fold's predictions in one folder
ENSEMBLE = re.compile(r"ensemble___(.+?)___.+___[\d_]+")  # the same, of two configurations
ALL = "all"  # the fold that is scored on the cases that it trained on


def fold_of(validation: Path) -> str | None:
    """The fold whose predictions lie in this folder, where its place says so."""
    real = validation.resolve()
    if real.parent.name == ALL and real.name.startswith(VALIDATIONS[1]):
        return ALL
    fold = FOLD.fullmatch(real.parent.name)
    return fold[1] if fold and real.name.startswith(VALIDATIONS) else None


def begun_folds(path: Path) -> list[tuple[str, Path]]:
    """Each fold here, with the folder that holds its predictions once it has finished."""
    if fold := fold_of(path):
        return [(fold, path)]
    if found := FOLD.fullmatch(path.resolve().name):
        folders = [path / name for name in VALIDATIONS]
        return [(found[1], next(filter(Path.is_dir, folders), folders[0]))]
    return [fold for inner in sorted(path.glob("fold_*/")) for fold in begun_folds(inner)]


def fold_folders(given: Sequence[Path]) -> dict[str, Path]:
    """Each fold's predictions, if these are a trainer's folder, its folds or their validations."""
    folds = [fold for path in given for fold in _folds_in(path)]
    if not folds:
        _refuse_several_trainers(given)
        return {}
    if strange := [path for path in given if not _folds_in(path)]:
        raise UserError(f"{some(strange)} holds no fold_N/validation, unlike the other folders.")
    if len(dict(folds)) < len(folds):
        raise UserError(
            f"{some(given)} hold the same fold twice. Score each trainer's folder on its own, with "
            "its own --arm or --seed."
        )
    if seen := dict(folds).get(ALL):
        if len(folds) == 1:
            raise UserError(
                f"{seen} holds predictions for the very cases that fold_all trained on, so their "
                "scores would flatter it. Predict cases that it has not seen, and score those."
            )
        note(f"Left out {seen}: fold_all trained on those cases.")
    return {name: folder for name, folder in folds if name != ALL}


def merged_folds(given: Sequence[Path]) -> dict[str, Path]:
    """The folds behind a folder that nnUNetv2_find_best_configuration has made of them."""
    folder = given[0].resolve()
    folder = folder.parent if folder.name == "postprocessed" else folder
    if ensemble := ENSEMBLE.fullmatch(folder.name):
        trainer = folder.parents[1] / ensemble[1]
    elif MERGED.fullmatch(folder.name):
        trainer = folder.parent
    else:
        return {}
    return {name: path for name, path in _folds_in(trainer) if name != ALL}


def check_reference(reference: Path) -> None:
    if _folds_in(reference):
        raise UserError(
            f"{reference} holds nnU-Net's predictions. Give the references first, as in "
            "`workbench score labelsTr RESULTS`."
        )
    if (reference / "labelsTr").is_dir():
        raise UserError(
            f"{reference} is a whole data set. Give its references: {reference / 'labelsTr'}."
        )


def in_folds(cases: Sequence[FilePair], folds: Mapping[str, Path]) -> list[FilePair]:
    """Each case in the fold that predicted it."""
    if lacking := [files.case for files in cases if not files.prediction]:
        raise UserError(
            f"No fold predicts {some(lacking, 3)}, so there is no fold to count them against. "
            "Pass --only-predicted in place of --partial."
        )
    placed = []
    for files in cases:
        name = files.prediction.name if files.prediction else ""
        own = [
            k for k, path in folds.items() if files.prediction and path in files.prediction.parents
        ]
        own = own or [k for k, path in folds.items() if (path / name).exists()]
        if len(own) != 1:
            raise UserError(
                f"Cannot tell which fold held out {files.case}: {len(own)} of the folders "
                f"fold_N/validation hold {name}. Restore them as nnU-Net left them."
            )
        placed.append(replace(files, split="cv", fold=own[0]))
    return placed


def declared_labels(folds: Iterable[Path]) -> Path | None:
    """The copy of dataset.json that version 2 leaves beside the folds."""
    files = (folder.resolve().parents[1] / "dataset.json" for folder in folds)
    return next((path for path in files if path.exists()), None)


def _folds_in(path: Path) -> list[tuple[str, Path]]:
    return [(fold, folder) for fold, folder in begun_folds(path) if folder.is_dir()]


def _refuse_several_trainers(given: Sequence[Path]) -> None:
    for path in given:
        if trainers := [inner.name for inner in sorted(path.glob("*__*/")) if _folds_in(inner)]:
            raise UserError(
                f"{path} holds a folder for each configuration: {some(trainers)}. Score each on "
                "its own, with its own --arm."
            )
