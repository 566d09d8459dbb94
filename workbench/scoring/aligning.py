"""Reading a reference and its prediction onto one grid, or saying why they do not fit."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.formats.extensions import DICOM, extension, is_dicom, is_tiff
from workbench.formats.fitting import SPACING_SLACK, Misfit, fit, on_one_grid, uncropped
from workbench.formats.geometry import spell_sides
from workbench.formats.rasters import Colours, Raster, read_layers
from workbench.messages import UserError


def read_pair(
    reference: Path,
    prediction: Path | None,
    colours: Colours = None,
    resize: bool = False,
    same_grid: bool = False,
    parallel: bool = False,
) -> tuple[Raster, Raster | None]:
    """Both on the reference's axes. With `resize`, a picture's size may differ."""
    if prediction is None:
        return _whole(read_layers(reference, colours)), None
    if _is_contours(reference) and not _is_contours(prediction):
        predicted = read_layers(prediction, colours)
        truth = read_layers(reference, colours, predicted.grid)
    elif parallel and _stands_alone(prediction):
        with ThreadPoolExecutor(2) as pool:
            truth, predicted = pool.map(
                lambda path: read_layers(path, colours), (reference, prediction)
            )
    else:
        truth = read_layers(reference, colours)
        predicted = read_layers(prediction, colours, _whole(truth).grid)
    if same_grid:
        predicted = _voxel_for_voxel(truth, predicted)
    else:
        truth, predicted = on_one_grid(_whole(truth), predicted, resize)
    return truth, _stored_like(truth, predicted)


def reference_like(reference: Path, kept: Path, colours: Colours = None) -> Raster:
    """The reference on the grid on which a kept mask was scored."""
    predicted = read_layers(kept) if _is_contours(reference) else None
    truth = read_layers(reference, colours, predicted.grid if predicted else None)
    if not (truth.geometry and truth.geometry.placed):
        return truth
    predicted = predicted or read_layers(kept)
    truth = truth if truth.shape == predicted.shape else _whole(truth)
    return on_one_grid(truth, predicted, cropped=True)[0]


def align(reference: Raster, prediction: Raster, resize: bool = False) -> Raster:
    """The prediction on the grid of the reference, which stays as it is."""
    return _stored_like(reference, fit(prediction, reference.grid, resize))


def spacing_of(reference: Raster, given: Sequence[float] | None) -> tuple[float, ...] | None:
    """In millimetres, for each axis of the array: a picture's rows run along y."""
    geometry, axes = reference.geometry, len(reference.shape)
    if given is None:
        return geometry.spacing if geometry else None
    if axes == 3 and len(given) == 2 and reference.shape[2] == 1:
        given = (*given, 1.0)
    if len(given) not in (1, axes):
        raise UserError(f"{reference.source} has {axes} axes. Give --spacing one size for each.")
    sizes = tuple(given) * (axes // len(given))
    own = (
        geometry.spacing if geometry and geometry.placed and not geometry.is_placeholder else sizes
    )
    if not np.allclose(own, sizes, rtol=SPACING_SLACK, atol=0):
        raise UserError(
            f"{reference.source} has a spacing of its own, {spell_sides(own)} mm. Drop --spacing."
        )
    return sizes[::-1] if axes == 2 else sizes


def _whole(raster: Raster) -> Raster:
    cropped = raster.whole and raster.whole.shape != raster.shape
    return uncropped(raster, raster.whole) if cropped else raster


def _is_contours(path: Path) -> bool:
    if not is_dicom(path):
        return False
    from workbench.formats.dicom_files import SORTING_TAGS, read_header

    return read_header(path, SORTING_TAGS).get("Modality") == "RTSTRUCT"


def _stands_alone(path: Path) -> bool:
    """Whether it can be read without knowing its reference's grid."""
    return extension(path) not in ("", DICOM) and not is_tiff(path)


def _voxel_for_voxel(reference: Raster, prediction: Raster) -> Raster:
    if reference.shape != prediction.shape:
        sides = spell_sides(reference.shape), spell_sides(prediction.shape)
        remedy = "--same-grid needs equal shapes."
        raise Misfit("shape", (reference.grid, prediction.grid), *sides, remedy=remedy)
    return replace(prediction, geometry=reference.geometry)


def _stored_like(model: Raster, raster: Raster) -> Raster:
    """Every later pass is quickest when both arrays run through memory alike."""
    if raster.layered:
        return raster
    fortran = model.layered or model.values.flags.f_contiguous
    return replace(raster, values=np.asarray(raster.values, order="F" if fortran else "C"))


def resized(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel takes the label under its centre."""
    if labels.shape == shape:
        return labels
    sides = zip(labels.shape, shape, strict=True)
    return labels[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))]
