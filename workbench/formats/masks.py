"""Masks as labels, whichever way they were saved."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from workbench.formats.geometry import Geometry
from workbench.formats.grey_levels import (
    full_scale,
    has_middle_region,
    looks_antialiased,
    present_values,
    slabs,
)
from workbench.formats.raster import Raster
from workbench.messages import UserError

ROUNDING_SLACK = 0.2  # how far NIfTI scaling may leave a label from a whole number


@dataclass(frozen=True)
class Mask:
    values: np.ndarray
    present: tuple[int, ...]  # the values but 0, in order
    cut: bool = False  # it held grey levels, and now holds 0 and 255
    geometry: Geometry | None = None


def as_mask(raster: Raster, known: Collection[int] = ()) -> Mask:
    values = whole_numbers(raster)
    if values is None:
        return _cut_grey_levels(raster, probability_scale(raster))
    present = present_values(values)
    if all(value in known for value in present) or not (
        raster.lossy or looks_antialiased(values, present)
    ):
        return Mask(values, present, geometry=raster.geometry)
    return _cut_grey_levels(raster, full_scale(present[-1]))


def whole_numbers(raster: Raster) -> np.ndarray | None:
    """The values as integers, rounded, or None where they are truly fractions."""
    values = raster.values
    if values.dtype.kind in "biu":
        return values.view(np.uint8) if values.dtype == bool else values
    if values.dtype.kind != "f":
        raise UserError(f"{raster.source} holds {values.dtype} values. Save labels as integers.")
    low, high = float(values.min()), float(values.max())
    if not -(2.0**62) < low <= high < 2.0**62:
        raise UserError(f"{raster.source} holds NaN or infinite values. Set them to 0.")
    kind = np.min_scalar_type(round(high) if low > -0.5 else -round(max(-low, high)) - 1)
    values = values if values.flags.forc else values.copy("K")
    rounded = np.empty_like(values, kind)
    for slab, out in zip(slabs(values), slabs(rounded), strict=True):
        whole = np.rint(slab)
        if (off := slab != whole).any():
            if np.abs(slab - whole).max() > ROUNDING_SLACK:
                return None
            if high < 0.5 or (high < 1.5 and (slab[off] != high).any()):
                return None  # confident probabilities, not a scaled label
        out[:] = whole
    return rounded


def probability_scale(raster: Raster) -> int:
    """What stands for certainty among fractions: 1, or 255 for a picture held as floats."""
    low, high = float(raster.values.min()), float(raster.values.max())
    if low >= -ROUNDING_SLACK and high <= 1 + ROUNDING_SLACK:
        return 1
    if low >= 0 and 250 < high <= 255:
        return 255
    raise UserError(
        f"{raster.source} holds fractions from {low:g} to {high:g}, which are neither labels nor "
        "probabilities. If they are logits, pass --threshold 0. If they are resampled labels, "
        "resample them by nearest neighbour."
    )


def cut(raster: Raster, level: float) -> Mask:
    values = (raster.values > level).view(np.uint8)
    values *= 255
    return Mask(values, (255,) if values.any() else (), True, raster.geometry)


def _cut_grey_levels(raster: Raster, scale: int) -> Mask:
    mask = cut(raster, scale / 2)
    if not mask.present or has_middle_region(raster.values, scale):
        cause = (
            "JPEG has blurred its labels" if raster.lossy else "its labels are blurred or scaled"
        )
        raise UserError(
            f"{raster.source} is neither a label map nor black and white: {cause}, and a cut at "
            "mid-range would lose some. Save whole numbers as PNG or NIfTI, and resize only by "
            "nearest neighbour. If each value is a label, name them all with --labels (in a sweep, "
            "data.structures)."
        )
    return mask
