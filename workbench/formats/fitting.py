"""Laying a mask on another file's grid, by turning and padding it. Nothing is resampled."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from workbench.formats.geometry import Geometry, Grid, refuse_oversized, spell_sides
from workbench.formats.raster import Raster
from workbench.messages import UserError

SPACING_SLACK = 1e-3  # relative
DRIFT_SLACK = 0.1  # in voxels, at the origin
SKEW_SLACK = 2e-3  # in radians
REMEDY = "Save both on one grid."
SAME_GRID = f"{REMEDY} If they are, and only a header is wrong, score with --same-grid."


class Misfit(UserError):
    def __init__(self, what: str, grids: tuple[Grid, Grid], *found: str, remedy: str) -> None:
        self.difference = (
            f"The {what} differs: {grids[0].source} has {found[0]}, and {grids[1].source} has "
            f"{found[1]}."
        )
        super().__init__(f"{self.difference} {remedy}")


@dataclass(frozen=True)
class Placement:
    """Where a volume lies among a grid's voxels."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]
    start: tuple[int, ...]
    shape: tuple[int, ...]  # once turned
    reading: Geometry = field(compare=False)  # of the grid's header, by which it was placed

    @property
    def is_turned(self) -> bool:
        return bool(self.flipped) or self.order != (0, 1, 2)

    @property
    def stop(self) -> np.ndarray:
        return np.add(self.start, self.shape)

    def lies_within(self, shape: tuple[int, ...]) -> bool:
        return min(self.start) >= 0 and bool((self.stop <= shape).all())


def fit(raster: Raster, grid: Grid, any_size: bool = False) -> Raster:
    """The raster on the grid. With `any_size`, a picture may keep a size of its own."""
    grids, wanted, found = (grid, raster.grid), grid.shape, raster.shape
    placed = [bool(each.geometry and each.geometry.placed) for each in grids]
    if all(placed):
        placement = place(raster, grid, cropped=bool(raster.segments))
        if not placement.lies_within(wanted):
            raise _other_extent(grids, placement)
        return _on_grid(raster, placement, wanted)
    if any(placed):
        kinds = ("a place in space" if each else "only pixels" for each in placed)
        remedy = "Save both as pictures or both as volumes, or score with --same-grid."
        raise Misfit("kind of file", grids, *kinds, remedy=remedy)
    resizable = len(wanted) == len(found) == 2 and wanted != found[::-1]
    if wanted != found and not (any_size and resizable):
        remedy = "Save both at one size, or score with --resize." if resizable else REMEDY
        raise Misfit("shape", grids, spell_sides(wanted), spell_sides(found), remedy=remedy)
    return raster


def on_one_grid(
    reference: Raster, other: Raster, any_size: bool = False, cropped: bool = False
) -> tuple[Raster, Raster]:
    """Both with the reference's axes. Either may have been `cropped`, as segments often are."""
    if not all(each.geometry and each.geometry.placed for each in (reference, other)):
        return reference, fit(other, reference.grid, any_size)
    cropped = cropped or bool(reference.segments or other.segments)
    placement = place(other, reference.grid, cropped)
    first, last = np.minimum(placement.start, 0), np.maximum(placement.stop, reference.shape)
    shape = tuple((last - first).tolist())
    if shape not in (reference.shape, placement.shape) and not cropped:
        raise _other_extent((reference.grid, other.grid), placement)
    refuse_oversized(shape, other.source)
    affine = placement.reading.affine.copy()
    affine[:, 3] = affine @ [*first, 1]
    reading = Geometry(affine) if first.any() else placement.reading
    own = Placement((0, 1, 2), (), tuple(-first), reference.shape, reading)
    moved = replace(placement, start=tuple(placement.start - first), reading=reading)
    return _on_grid(reference, own, shape), _on_grid(other, moved, shape)


def place(raster: Raster, grid: Grid, cropped: bool) -> Placement:
    """By any reading of the two headers, as long as that leaves no doubt."""
    assert raster.geometry and grid.geometry
    found, misfits, grids = [], [], (grid, raster.grid)
    for ours, theirs in product(grid.geometry.readings, raster.geometry.readings):
        try:
            placement = _place(grids, ours, theirs)
            # Cropping an array and keeping its header gives the same origin, wherever the cut was.
            unmoved = not any(placement.start) or np.allclose(ours.origin, theirs.origin)
            if unmoved and placement.shape != grid.shape and not cropped:
                raise _other_extent(grids, placement)
            found.append(placement)
        except Misfit as misfit:
            misfits.append(misfit)
    if not found:
        raise misfits[0]
    exact = [each for each in found if each.shape == grid.shape and not any(each.start)]
    # A program that copies one of two transforms leaves the voxels as they were.
    best = [each for each in exact if not each.is_turned] or exact or found
    if len(set(best)) > 1:
        raise UserError(
            f"The qform and sform of {(grid if grid.geometry.other else raster).source} disagree, "
            f"and {raster.source} fits {grid.source} by either, in different places. Set both "
            "transforms alike, or score voxel against voxel with --same-grid."
        )
    return best[0]


def _place(grids: tuple[Grid, Grid], ours: Geometry, theirs: Geometry) -> Placement:
    cosines = ours.directions.T @ theirs.directions
    order = np.abs(cosines).argmax(axis=1).tolist()
    order = order if len(set(order)) == 3 else [0, 1, 2]
    flipped = np.flatnonzero(cosines[range(3), order] < 0).tolist()
    affine, shape = theirs.affine[:, [*order, 3]], tuple(grids[1].shape[axis] for axis in order)
    for axis in flipped:
        affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
        affine[:, axis] *= -1
    turned = Geometry(affine)
    start = np.linalg.solve(ours.affine[:3, :3], turned.origin - ours.origin)
    differences = {
        "spacing": not np.allclose(ours.steps, turned.steps, rtol=SPACING_SLACK, atol=0),
        "direction": np.abs(ours.directions - turned.directions).max() > SKEW_SLACK,
        "origin": np.abs(start - np.rint(start)).max() > DRIFT_SLACK,
    }
    for what in filter(differences.get, differences):
        remedy = SAME_GRID if grids[0].shape == grids[1].shape else REMEDY
        raise Misfit(what, grids, ours.describe(what), turned.describe(what), remedy=remedy)
    whole = tuple(round(each) for each in start)
    return Placement(tuple(order), tuple(flipped), whole, shape, ours)


def _other_extent(grids: tuple[Grid, Grid], placement: Placement) -> Misfit:
    if placement.shape != grids[0].shape:
        sides = spell_sides(grids[0].shape), spell_sides(placement.shape)
        remedy = f"{REMEDY} A cropped mask needs the origin of its own first voxel."
        return Misfit("shape", grids, *sides, remedy=remedy)
    origins = (each.geometry.describe("origin") for each in grids if each.geometry)
    return Misfit("origin", grids, *origins, remedy=SAME_GRID)


def uncropped(raster: Raster, whole: Grid | None) -> Raster:
    """On the grid of its image, so that a reference is the same whichever prediction it meets."""
    if whole is None:
        return raster
    refuse_oversized(whole.shape, raster.source)
    try:
        return replace(fit(raster, whole), whole=None)
    except Misfit:  # it was drawn on a finer grid
        return raster


def _on_grid(raster: Raster, placement: Placement, shape: tuple[int, ...]) -> Raster:
    rest = range(3, raster.values.ndim)
    values = np.flip(raster.values.transpose(*placement.order, *rest), placement.flipped)
    if placement.shape != shape:
        if raster.layered and not raster.segments:
            raise UserError(f"{raster.source} is cropped. Save its channels on the whole grid.")
        values, part = np.zeros((*shape, *values.shape[3:]), values.dtype, order="F"), values
        values[tuple(map(slice, placement.start, placement.stop))] = part
    padded = raster.padded or placement.shape != shape
    return replace(raster, values=values, geometry=placement.reading, padded=padded)
