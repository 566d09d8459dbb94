"""Which files make up each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.data.formats import stem
from workbench.data.pairing import match_names, name_files, refuse_orphans
from workbench.messages import UserError, some


@dataclass(frozen=True)
class CaseFiles:
    case: str
    structure: str | None  # named where the files are binary masks of this structure alone
    reference: Path
    prediction: Path | None  # None is scored as an empty prediction
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.case if self.structure is None else f"{self.case}/{self.structure}"


def find_cases(
    reference: Path,
    predictions: Sequence[Path],
    reference_pattern: str | None = None,
    prediction_pattern: str | None = None,
) -> list[CaseFiles]:
    """Pair two files, or a folder of references with folders that hold each case once."""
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
    truths = name_files(reference, reference_pattern)
    drawn = _join_folds([name_files(folder, prediction_pattern) for folder in predictions])
    both = set(truths.values()) & set(drawn.values())
    if both and (reference_pattern or prediction_pattern or _mixes_kinds(truths)):
        raise UserError(
            f"{min(both)} would be both a reference and a prediction. Tell them apart by their "
            "names, as in --reference-pattern '*_1stHO' --prediction-pattern '*_2ndHO'."
        )
    truths, drawn = match_names(truths, drawn)
    refuse_orphans(truths, drawn, some(predictions))
    refuse_orphans(drawn, truths, reference)
    return [CaseFiles(name, None, truths[name], drawn[name]) for name in sorted(truths)]


def _mixes_kinds(files: Mapping[str, Path]) -> bool:
    """Whether some files are named as another plus a suffix, like a mask beside its image."""
    return any(name.rpartition("_")[0] in files for name in files)


def _single(reference: Path, prediction: Path) -> CaseFiles:
    truth, _ = match_names({stem(reference): reference}, {stem(prediction): prediction})
    return CaseFiles(next(iter(truth)), None, reference, prediction)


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
