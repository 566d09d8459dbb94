"""Structures that go by name: Slicer's segments, DICOM's, and a folder with a file for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.data.labels import Labels, labels_of, name_key
from workbench.data.pairing import name_files
from workbench.formats.extensions import NRRD, dicom_files, extension
from workbench.formats.rasters import segment_names
from workbench.formats.volumes import read_segments
from workbench.messages import UserError, count, note, some
from workbench.scoring.case_files import FilePair, Pairing, Selection


class Named(NamedTuple):
    name: str
    file: Path
    part: Selection


Side = dict[str, Named]  # by its name, whatever the spelling


def by_structure(cases: list[FilePair], declared: Labels, how: Pairing) -> list[FilePair]:
    """A pair for each structure of each case, where some files name their structures."""
    paths = {path for files in cases for path in (files.reference, files.prediction) if path}
    named = {path: found for path in sorted(paths) if (found := _named_in(path))}
    if not named or cases[0].structure is not None:
        return cases
    names = {key: each.name for side in named.values() for key, each in side.items()}
    numbers: dict[str, Selection] = {name: labels_of(s) for s, name in declared.structures.items()}
    if numbers and names.keys().isdisjoint(map(name_key, numbers)):
        if _numbering(named):
            return cases  # the labels rename these values
        raise _unmatched("--labels names", list(numbers), names)
    if not numbers and paths - named.keys():
        numbers, lone = _numbering(named), len(names) == 1 and not any(map(_is_folder, named))
        if lone and set(numbers.values()) <= {(1,)}:
            numbers = dict.fromkeys(names.values())  # its partner may be white, or probabilities
        elif numbers and (lone or not any(files.reference in named for files in cases)):
            return cases  # as label maps, so that the references alone say what is scored
        if not numbers:
            raise UserError(
                f"{min(named)} names its structures ({some(names.values())}), and "
                f"{min(paths - named.keys())} numbers them. Say which number is which: --labels "
                f"'1={next(iter(names.values()))},...'. Otherwise give two files, or two folders."
            )

    def side(path: Path | None) -> Side:
        if path is None:
            return {}
        return named.get(path) or {name_key(n): Named(n, path, part) for n, part in numbers.items()}

    sides = [(side(files.reference), side(files.prediction)) for files in cases]
    wanted, offered = ({k: n.name for each in sides for k, n in each[at].items()} for at in (0, 1))
    partners = {key: key for key in wanted}
    if len(wanted) == len(offered) == 1:
        partners = dict(zip(wanted, offered, strict=True))
        if wanted.keys() != offered.keys():
            note(
                f"Scored {some(offered.values())} as {some(wanted.values())}, since the "
                "predictions and the references hold only one structure each."
            )
    elif wanted.keys().isdisjoint(offered):
        raise _unmatched("The predictions name", list(offered.values()), wanted)
    if declared.ignore and (ours := [f.reference for f in cases if segment_names(f.reference)]):
        raise UserError(
            f"The segments of {ours[0]} go by name, so no value can be ignored. Give a mask of "
            "the pixels that count with --within."
        )
    asked = {name_key(name): name for name in numbers if declared.names}
    if spare := [n for key, n in (asked | offered).items() if key not in partners.values()]:
        note(f"Not scored, since they have no reference: {some(spare)}.")
    if asked:
        wanted = {key: name for key, name in asked.items() if key in wanted}
    pairs = [
        _pair(files, name, truths.get(key), predicted.get(partners[key]))
        for files, (truths, predicted) in zip(cases, sides, strict=True)
        for key, name in wanted.items()
        if key in truths or not _is_folder(files.reference)  # there, no file means no reference
        if partners[key] in offered or not how.only_predicted
    ]
    return _with_all_files(pairs, how)


def _pair(files: FilePair, name: str, truth: Named | None, predicted: Named | None) -> FilePair:
    """A segment that a file lacks is an empty one."""
    truth = truth or Named(name, files.reference, name)
    if not predicted and files.prediction and segment_names(files.prediction):
        predicted = Named(name, files.prediction, name)
    file, part = (predicted.file, predicted.part) if predicted else (None, None)
    parts = truth.part, part
    return replace(files, structure=name, reference=truth.file, prediction=file, parts=parts)


def _with_all_files(pairs: list[FilePair], how: Pairing) -> list[FilePair]:
    lacking = [files.key for files in pairs if files.prediction is None]
    if lacking and not (how.partial or how.only_predicted):
        raise UserError(
            f"There is no prediction for {count(len(lacking), 'structure')}: {some(lacking, 3)}. "
            "Add what is missing, or pass --only-predicted to leave them out, or --partial to "
            "score them as missed."
        )
    return [files for files in pairs if files.prediction or not how.only_predicted]


def _named_in(path: Path) -> Side:
    if _is_folder(path):
        found = [Named(name, file, None) for name, file in name_files(path).items()]
    else:
        found = [Named(name, path, name) for name in segment_names(path)]
    side = {name_key(each.name): each for each in found}
    if len(side) < len(found):
        twice = [each.name for each in found if side[name_key(each.name)] != each]
        raise UserError(f"{path} spells {some(twice)} in two ways. Give each structure one name.")
    return side


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not dicom_files(path)


def _numbering(named: Mapping[Path, Side]) -> dict[str, Selection]:
    """Each segment's value, if all these files are plain label maps that agree on them."""
    if any(extension(path) not in NRRD for path in named):
        return {}
    segments = {segment for path in named for segment in read_segments(path)[0]}
    numbers: dict[str, Selection] = {
        s.name: (s.label,) for s in sorted(segments, key=str) if s.label
    }
    plain = len(segments) == len(set(numbers.values())) and not any(s.layer for s in segments)
    return numbers if plain else {}


def _unmatched(who: str, theirs: Sequence[str], ours: Mapping[str, str]) -> UserError:
    return UserError(
        f"{who} the structures {some(theirs)}, and the other files {some(ours.values())}. "
        "Structures are matched by name: give both sides the same names."
    )
