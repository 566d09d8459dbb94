"""Which files make up each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.data.labels import Labels
from workbench.data.pairing import list_files, match_names, name_files, partners_in, refuse_orphans
from workbench.formats.extensions import is_series, stem
from workbench.messages import UserError, count, note, some
from workbench.scoring.anatomy3 import Slot, StructureFile, is_anatomy3, structure_files

CHOOSE_ANNOTATOR = "Say whose to use with --annotator, which is the end of the name."
FOR_SOME = (
    "Add what is missing, or pass --only-predicted to leave these out, or --partial to score them "
    "as missed."
)
STRUCTURES = "segmentations"  # beside the image, in each case's folder of TotalSegmentator's data


Selection = str | tuple[int, ...] | None  # of a file: a segment's name, some labels, or all of it


@dataclass(frozen=True)
class FilePair:
    """A reference and its prediction."""

    case: str
    structure: str | None  # named where the pair is binary masks of this structure alone
    reference: Path
    prediction: Path | None  # None is scored as an empty prediction
    attributes: Mapping[str, str] = field(default_factory=dict)
    split: str = "test"
    fold: str | None = None
    parts: tuple[Selection, Selection] = (None, None)  # where the structure lies in each file
    within: Path | None = None

    @property
    def key(self) -> str:
        return mask_key(self.case, self.structure)

    def own_labels(self, declared: Labels) -> Labels | None:
        """None where the whole set decides."""
        if self.structure is None:
            return None
        return Labels({1: self.structure}, True, ignore=() if self.parts[0] else declared.ignore)


@dataclass(frozen=True)
class Pairing:
    reference_pattern: str | None = None
    prediction_pattern: str | None = None
    annotator: str | None = None
    partial: bool = False  # a reference without a prediction counts as missed
    only_predicted: bool = False  # or is left out


def mask_key(case: str, structure: str | None) -> str:
    return case if structure is None else f"{case}/{structure}"


def find_cases(reference: Path, predictions: Sequence[Path], how: Pairing) -> list[FilePair]:
    """Pair two masks, or a folder of references with folders that hold each case once."""
    for path in (reference, *predictions):
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    alone = [path.is_file() or is_series(path) for path in (reference, *predictions)]
    if any(alone) and len(predictions) == 1:
        return [_single(reference, predictions[0])]
    if any(alone):
        raise UserError(
            f"{some([reference, *predictions], 3)}: give two files, or a folder of references and "
            "then one or more folders of predictions."
        )
    patterns = how.reference_pattern or how.prediction_pattern
    if not patterns and is_anatomy3(list_files(reference)):
        return _anatomy3_cases(reference, predictions, how)
    truths = _name_cases(reference, how.reference_pattern)
    predicted = _join_folds([_name_cases(folder, how.prediction_pattern) for folder in predictions])
    both = set(truths.values()) & set(predicted.values())
    if both and (patterns or _mixes_kinds(truths)):
        raise UserError(
            f"{min(both)} would be both a reference and a prediction. Tell them apart by their "
            "names, as in --reference-pattern '*_1stHO' --prediction-pattern '*_2ndHO'."
        )
    truths, predicted = match_names(truths, predicted)
    if not (how.partial or how.only_predicted):
        refuse_orphans(truths, predicted, some(predictions), FOR_SOME)
    refuse_orphans(predicted, truths, reference)
    if how.only_predicted and (rest := sorted(truths.keys() - predicted.keys())):
        note(f"Left out {count(len(rest), 'reference')} without a prediction: {some(rest, 3)}.")
    names = sorted(predicted if how.only_predicted else truths)
    return [FilePair(name, None, truths[name], predicted.get(name)) for name in names]


def with_views(cases: Sequence[FilePair], within: Path) -> list[FilePair]:
    """Each case with its field of view: the one file, or its own from a folder."""
    if not within.exists():
        raise UserError(f"--within {within} does not exist. Check the path.")
    if within.is_file() or is_series(within):
        return [replace(files, within=within) for files in cases]
    view_of = partners_in(within, {files.case: Path(files.case) for files in cases})
    return [replace(files, within=view_of[Path(files.case)]) for files in cases]


def _name_cases(folder: Path, pattern: str | None) -> dict[str, Path]:
    """Its masks or, lacking those, its bare arrays or its folders of structures."""
    if pattern or list_files(folder):
        return name_files(folder, pattern)
    shown = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    arrays = {stem(Path(path.stem)): path for path in shown if path.suffix in (".npz", ".npy")}
    inner = {
        stem(path): path / STRUCTURES if (path / STRUCTURES).is_dir() else path for path in shown
    }
    folders = {name: path for name, path in inner.items() if path.is_dir() and list_files(path)}
    return arrays or folders or name_files(folder)


def entered_cases(
    truths: Mapping[Slot, StructureFile], predicted: Mapping[Slot, StructureFile]
) -> list[FilePair]:
    """Every reference of the structures and modalities for which something was delivered."""
    entered = {file.cell for file in predicted.values()}
    return [
        FilePair(
            truth.case,
            truth.structure,
            truth.path,
            predicted[slot].path if slot in predicted else None,
            {"subject": truth.patient, "modality": truth.modality},
        )
        for slot, truth in truths.items()
        if truth.cell in entered
    ]


def _anatomy3_cases(reference: Path, predictions: Sequence[Path], how: Pairing) -> list[FilePair]:
    truths = structure_files(list_files(reference), how.annotator, CHOOSE_ANNOTATOR)
    predicted = structure_files(
        path for folder in predictions for path in name_files(folder).values()
    )
    if truths.keys().isdisjoint(predicted):
        raise UserError(
            f"No file in {some(predictions)} names a volume and structure that {reference} has. "
            "Check both paths."
        )
    lacking = [truth.path.name for slot, truth in truths.items() if slot not in predicted]
    if lacking and not (how.partial or how.only_predicted):
        raise UserError(
            f"{some(predictions)} has no partner for {count(len(lacking), 'reference')}: "
            f"{some(lacking, 3)}. Add what is missing, or pass --partial to score a challenge's "
            "entry on the structures and modalities that it delivers."
        )
    if spare := [file.path.name for slot, file in predicted.items() if slot not in truths]:
        note(f"Not scored, since they have no reference: {some(spare, 3)}.")
    cases = entered_cases(truths, predicted)
    return [files for files in cases if files.prediction or not how.only_predicted]


def _mixes_kinds(files: Mapping[str, Path]) -> bool:
    """Whether some files are named as another plus a suffix, like a mask beside its image."""
    return any(name.rpartition("_")[0] in files for name in files)


def _single(reference: Path, prediction: Path) -> FilePair:
    if is_anatomy3([reference]) and is_anatomy3([prediction]):
        truths, predicted = structure_files([reference]), structure_files([prediction])
        if truths.keys() != predicted.keys():
            raise UserError(
                f"{reference} and {prediction} name different volumes or structures. "
                "Give the matching prediction, or rename it."
            )
        return entered_cases(truths, predicted)[0]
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
