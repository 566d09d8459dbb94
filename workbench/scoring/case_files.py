"""Which files make up each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.data.pairing import list_files, match_names, name_files, refuse_orphans
from workbench.formats.extensions import stem
from workbench.messages import UserError, count, note, some
from workbench.scoring.anatomy3 import Slot, StructureFile, is_anatomy3, structure_files

CHOOSE_ANNOTATOR = "Say whose to use with --annotator, which is the end of the name."


@dataclass(frozen=True)
class FilePair:
    """A reference and its prediction."""

    case: str
    structure: str | None  # named where the files are binary masks of this structure alone
    reference: Path
    prediction: Path | None  # None is scored as an empty prediction
    attributes: Mapping[str, str] = field(default_factory=dict)
    split: str = "test"

    @property
    def key(self) -> str:
        return mask_key(self.case, self.structure)


def mask_key(case: str, structure: str | None) -> str:
    return case if structure is None else f"{case}/{structure}"


def find_cases(
    reference: Path,
    predictions: Sequence[Path],
    reference_pattern: str | None = None,
    prediction_pattern: str | None = None,
    annotator: str | None = None,
    partial: bool = False,
) -> list[FilePair]:
    """Pair two files, or a folder of references with folders that hold each case once.

    In a `partial` entry to a challenge, a case without a file counts as missed.
    """
    for path in (reference, *predictions):
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    if reference.is_file() and len(predictions) == 1 and predictions[0].is_file():
        return [_single(reference, predictions[0])]
    if not all(path.is_dir() for path in (reference, *predictions)):
        raise UserError(
            f"{some([reference, *predictions], 3)}: give two files, or a folder of references and "
            "then one or more folders of predictions."
        )
    if not (reference_pattern or prediction_pattern) and is_anatomy3(list_files(reference)):
        return _anatomy3_cases(reference, predictions, annotator, partial)
    truths = name_files(reference, reference_pattern)
    drawn = _join_folds([name_files(folder, prediction_pattern) for folder in predictions])
    both = set(truths.values()) & set(drawn.values())
    if both and (reference_pattern or prediction_pattern or _mixes_kinds(truths)):
        raise UserError(
            f"{min(both)} would be both a reference and a prediction. Tell them apart by their "
            "names, as in --reference-pattern '*_1stHO' --prediction-pattern '*_2ndHO'."
        )
    truths, drawn = match_names(truths, drawn)
    if not partial:
        refuse_orphans(truths, drawn, some(predictions))
    refuse_orphans(drawn, truths, reference)
    return [FilePair(name, None, truths[name], drawn.get(name)) for name in sorted(truths)]


def entered_cases(
    truths: Mapping[Slot, StructureFile], drawn: Mapping[Slot, StructureFile]
) -> list[FilePair]:
    """Every reference of the structures and modalities for which something was delivered."""
    entered = {file.cell for file in drawn.values()}
    return [
        FilePair(
            truth.case,
            truth.structure,
            truth.path,
            drawn[slot].path if slot in drawn else None,
            {"subject": truth.patient, "modality": truth.modality},
        )
        for slot, truth in truths.items()
        if truth.cell in entered
    ]


def _anatomy3_cases(
    reference: Path, predictions: Sequence[Path], annotator: str | None, partial: bool
) -> list[FilePair]:
    truths = structure_files(list_files(reference), annotator, CHOOSE_ANNOTATOR)
    drawn = structure_files(path for folder in predictions for path in name_files(folder).values())
    if truths.keys().isdisjoint(drawn):
        raise UserError(
            f"No file in {some(predictions)} names a volume and structure that {reference} has. "
            "Check both paths."
        )
    lacking = [truth.path.name for slot, truth in truths.items() if slot not in drawn]
    if lacking and not partial:
        raise UserError(
            f"{some(predictions)} has no partner for {count(len(lacking), 'reference')}: "
            f"{some(lacking, 3)}. Add what is missing, or pass --partial to score a challenge's "
            "entry on the structures and modalities that it delivers."
        )
    if spare := [file.path.name for slot, file in drawn.items() if slot not in truths]:
        note(f"Not scored, for want of a reference: {some(spare, 3)}.")
    return entered_cases(truths, drawn)


def _mixes_kinds(files: Mapping[str, Path]) -> bool:
    """Whether some files are named as another plus a suffix, like a mask beside its image."""
    return any(name.rpartition("_")[0] in files for name in files)


def _single(reference: Path, prediction: Path) -> FilePair:
    if is_anatomy3([reference]) and is_anatomy3([prediction]):
        truths, drawn = structure_files([reference]), structure_files([prediction])
        if truths.keys() != drawn.keys():
            raise UserError(
                f"{reference} and {prediction} name different volumes or structures. "
                "Give the matching prediction, or rename it."
            )
        return entered_cases(truths, drawn)[0]
    truth, _ = match_names({stem(reference): reference}, {stem(prediction): prediction})
    return FilePair(next(iter(truth)), None, reference, prediction)


def _join_folds(folds: Sequence[Mapping[str, Path]]) -> dict[str, Path]:
    joined: dict[str, Path] = {}
    for fold in folds:
        if repeated := sorted(joined.keys() & fold.keys()):
            raise UserError(
                f"{joined[repeated[0]]} and {fold[repeated[0]]} predict the same case, and folds "
                "share none. If the folders are seeds, score each with its own --seed."
            )
        joined |= fold
    return joined
