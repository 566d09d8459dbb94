"""Laying a prediction on its reference's grid, or saying why it does not fit."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from workbench.formats.geometry import spell_sides
from workbench.formats.rasters import Raster
from workbench.messages import UserError


def align(reference: Raster, prediction: Raster, resize: bool = False) -> Raster:
    """The prediction with the reference's axes. With `resize`, a picture's size may differ."""
    ours, theirs = reference.geometry, prediction.geometry

    def refuse(what: str, expected: str, found: str, remedy: str = "") -> NoReturn:
        raise UserError(
            f"The {what} differs: {reference.source} has {expected}, and {prediction.source} has "
            f"{found}. {remedy or 'Bring the prediction back to the grid of the reference.'}"
        )

    if (ours is None) != (theirs is None):
        one, other = ("a place in space" if each else "only pixels" for each in (ours, theirs))
        refuse("kind of file", one, other, "Save both as pictures, or both as volumes.")
    if ours and theirs:
        prediction = Raster(prediction.source, *theirs.turned_like(ours, prediction.values))
    wanted, found = reference.values.shape, prediction.values.shape
    resizable = len(wanted) == len(found) == 2 and wanted != found[::-1]
    if wanted != found and not (resize and resizable):
        remedy = "Predict at the full size, or pass --resize." if resizable else ""
        refuse("shape", spell_sides(wanted), spell_sides(found), remedy)
    if ours and prediction.geometry and (what := ours.difference(prediction.geometry)):
        refuse(what, ours.describe(what), prediction.geometry.describe(what))
    return replace(prediction, values=_stored_like(reference.values, prediction.values))


def _stored_like(model: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Every later pass is quickest when both arrays run through memory alike."""
    return np.asarray(values, order="F" if model.flags.f_contiguous else "C")


def resized(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel takes the label under its centre."""
    if labels.shape == shape:
        return labels
    sides = zip(labels.shape, shape, strict=True)
    return labels[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))]
