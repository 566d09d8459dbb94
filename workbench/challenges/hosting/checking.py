"""The format check.

It is free, so its outcome rests only on what participants know: the names and grids of the cases,
and the labels. Its messages speak of the submitted files alone.
"""

import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from PIL import Image

from workbench.challenges.archives import unpacked
from workbench.challenges.hosting.folder import Challenge
from workbench.data.labels import WHITES, Labels
from workbench.data.pairing import list_files, match_names, name_files, named_by_stem
from workbench.formats.extensions import NIFTI, extension, is_tiff, stem
from workbench.formats.geometry import spell_sides
from workbench.formats.grey_levels import present_values
from workbench.formats.masks import whole_numbers
from workbench.formats.pictures import page_count
from workbench.formats.rasters import Raster, read_raster
from workbench.formats.tiffs import open_tiff
from workbench.messages import UserError, count, some
from workbench.scoring.aligning import align
from workbench.scoring.anatomy3 import structure_files
from workbench.scoring.case_files import FilePair, entered_cases
from workbench.scoring.workers import map_cases
from workbench.tables.escaping import one_line

# NRRD and MetaImage headers can name another file, and Pillow hands EPS to an interpreter.
PICTURES = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".gif": "GIF", ".bmp": "BMP"}
MAX_BYTES = 5_000_000_000
MAX_FILES = 20_000
HEADER_BYTES = 1 << 20
UNREADABLE = "cannot be read as a mask of its case's size. Save it again, as PNG or NIfTI"

Grids = dict[Path, Path]  # for each submitted file, a reference on its case's grid


@contextmanager
def checked_cases(
    challenge: Challenge, submission: Path, jobs: int | None = None
) -> Iterator[list[FilePair]]:
    """Yield the cases to score, or refuse with the faults that were found."""
    refuse_overlap(challenge, submission)
    if not (submission.is_file() or submission.is_dir()):
        raise UserError(f"{submission} is neither a folder nor a zip. Check the path.")
    with unpacked(submission, MAX_BYTES, MAX_FILES) as folder:  # so that it cannot change
        try:
            cases = _check(challenge, _mask_files(folder), jobs)
        except UserError as error:
            if str(challenge.references) in str(error):
                raise challenge.failure(submission, error) from error
            faults = one_line(str(error).replace(f"{folder}/", ""))
            raise UserError(
                f"{submission} fails the format check, which costs no attempt. {faults}"
            ) from error
        yield cases


def refuse_overlap(challenge: Challenge, submission: Path) -> None:
    private, given = challenge.private.resolve(), submission.resolve()
    if given.is_relative_to(private) or private.is_relative_to(given):
        raise UserError(f"{submission} overlaps the challenge's own files. Keep it elsewhere.")


def require_formats(files: Sequence[Path]) -> None:
    if wrong := [f for f in files if f.is_symlink() or extension(f) not in (*NIFTI, *PICTURES)]:
        raise UserError(f"{some(wrong)}: masks are taken only as NIfTI, PNG, TIFF, GIF or BMP.")


def check_mask(reference: Raster, file: Path, labels: Labels | None) -> bool:
    """Returns whether it marks anything."""
    try:
        return _draws_something(reference, file, labels)
    except UserError as error:
        raise UserError(f"{file} {error}.") from error


def _mask_files(folder: Path) -> list[Path]:
    """At any depth, without hidden files and what macOS adds to a zip."""
    return sorted(
        path
        for path in folder.rglob("*")
        if extension(path)
        and not path.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def _check(challenge: Challenge, files: Sequence[Path], jobs: int | None) -> list[FilePair]:
    if not files:
        raise UserError("It holds no masks. Submit NIfTI or PNG files.")
    require_formats(files)
    labels = challenge.labels
    cases, grids = (_label_maps if labels else _structure_masks)(challenge.references, files)
    if unknown := [file for file in files if file not in grids]:
        raise UserError(f"{some(unknown)}: no case has that name. Name each mask as its image.")

    def examine(file: Path) -> str | bool:
        reference = read_raster(grids[file])
        try:
            return check_mask(reference, file, labels)
        except UserError as error:
            return str(error)

    findings = map_cases(examine, files, jobs)
    if faults := [each for each in findings if isinstance(each, str)]:
        more = f" And {count(len(faults) - 5, 'more file')}." * (len(faults) > 5)
        raise UserError(" ".join(faults[:5]) + more)
    if not any(findings):
        raise UserError("Every mask is empty. Check how they were saved.")
    if not cases:
        raise UserError("The challenge scores none of these structures in these modalities.")
    return cases


def _label_maps(references: Path, files: Sequence[Path]) -> tuple[list[FilePair], Grids]:
    truths, drawn = match_names(name_files(references), named_by_stem(files))
    cases = [FilePair(stem(path), None, path, drawn.get(name)) for name, path in truths.items()]
    return cases, {path: truths[name] for name, path in drawn.items() if name in truths}


def _structure_masks(references: Path, files: Sequence[Path]) -> tuple[list[FilePair], Grids]:
    """A structure that a volume has no reference for is checked like any other."""
    truths, drawn = structure_files(list_files(references)), structure_files(files)
    volumes = {volume: file.path for (volume, _), file in truths.items()}
    grids = {file.path: volumes[name] for (name, _), file in drawn.items() if name in volumes}
    return entered_cases(truths, drawn), grids


def _draws_something(reference: Raster, file: Path, labels: Labels | None) -> bool:
    prediction = _read_bounded(file, reference.values.size)
    try:
        align(reference, prediction)
    except UserError:
        spacing = f" of {prediction.geometry.describe('spacing')}" if prediction.geometry else ""
        raise UserError(
            f"has {spell_sides(prediction.values.shape)} voxels{spacing}, and is not on the grid "
            "of its case. Give it the shape, spacing, direction and origin of the image"
        ) from None
    values = whole_numbers(replace(prediction, source="as saved"))
    if values is None:
        raise UserError("holds fractions. Submit whole labels, not probabilities")
    stored = present_values(values)
    if labels and not labels.binary:
        ground = labels.background
        named = {0 if value == ground else value: name for value, name in labels.names.items()}
        held = set(stored) if values.all() else {0, *stored}
        if strays := sorted(held - {ground, *named}):
            known = some((f"{value} ({name})" for value, name in named.items()), 30)
            raise UserError(f"holds the values {some(strays)}. Use only {ground} and {known}")
        return held != {ground}
    if len(stored) > 1 or min(stored, default=1) < 0 or (labels and set(stored) - WHITES):
        raise UserError(f"holds the values {some(stored)}. Use only 0 and 1")
    return bool(stored)


def _read_bounded(file: Path, voxels: int) -> Raster:
    """Never inflate much more than the case's own voxels."""
    try:
        if is_tiff(file):
            with open_tiff(file) as tiff:
                fits = math.prod(tiff.shape) <= 4 * voxels + HEADER_BYTES  # with colour and alpha
        elif extension(file) in PICTURES:
            with Image.open(file, formats=sorted(set(PICTURES.values()))) as picture:
                fits = math.prod(picture.size) * page_count(picture) <= voxels + HEADER_BYTES
        elif extension(file).endswith(".gz"):
            with gzip.open(file) as stream:
                stream.seek(8 * voxels + HEADER_BYTES)
                fits = not stream.read(1)
        else:
            fits = True
        if fits:
            return read_raster(file)
    except Exception as error:  # untrusted bytes can make a decoder raise anything
        raise UserError(UNREADABLE) from error
    raise UserError("is far larger than its case. Give it the shape of the image")
