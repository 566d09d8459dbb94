"""Filling planar contours: a voxel is inside if its centre is."""

from collections.abc import Iterator, Sequence

import numpy as np

PLANE_SLACK = 0.25  # in slices
CENTRE_SLACK = 0.02  # in voxels: files round their millimetres

Contours = Sequence[np.ndarray]  # each is points x 3, in voxel indices


def fill_contours(
    structures: Sequence[Contours], shape: tuple[int, ...], clip: bool
) -> Iterator[np.ndarray]:
    """A mask for each structure. The ValueError says how the contours do not fit the grid."""
    contours = [contour for structure in structures for contour in structure]
    axis = 2
    if contours:
        astray = np.max([np.abs(each - np.rint(each[0])).max(axis=0) for each in contours], axis=0)
        axis = 2 - int(astray[::-1].argmin())
        planes = np.unique([round(each[0, axis]) for each in contours])
        if not astray[axis] <= PLANE_SLACK:
            raise ValueError("do not lie in the slices of")
        if len(planes) > 2 and np.diff(planes).min() > 1:
            raise ValueError("lie further apart than the slices of")
        points = np.concatenate(contours)
        beyond = (points < -1).any() or (points > shape).any()
        if planes[0] < 0 or planes[-1] >= shape[axis] or (beyond and not clip):
            raise ValueError("reach beyond")
    return (_fill_structure(structure, shape, axis) for structure in structures)


def _fill_structure(contours: Contours, shape: tuple[int, ...], axis: int) -> np.ndarray:
    mask = np.zeros(shape, bool, order="F")
    planes, outlines = np.moveaxis(mask, axis, 0), []
    for contour in contours:
        plane, points = planes[round(contour[0, axis])], np.delete(contour, axis, axis=1)
        centres = np.rint(points)
        points = np.where(np.abs(points - centres) < CENTRE_SLACK, centres, points)
        _toggle(plane, points)  # so a contour within another is a hole
        outlines.append((plane, points))
    for plane, points in outlines:
        _mark_outline(plane, points)
    return mask


def _toggle(plane: np.ndarray, points: np.ndarray) -> None:
    """Flip the pixels that have an odd number of edges before them in their row."""
    start, end = points, np.roll(points, -1, axis=0)
    low, high = np.ceil(np.sort([start[:, 0], end[:, 0]], axis=0)).clip(0, len(plane)).astype(int)
    edge, step = _each(high - low)
    rows = low[edge] + step
    share = (rows - start[edge, 0]) / (end - start)[edge, 0]
    columns = np.ceil(start[edge, 1] + share * (end - start)[edge, 1]).clip(0, plane.shape[1])
    if len(rows):
        crossings = np.zeros((np.ptp(rows) + 1, plane.shape[1] + 1), bool)
        np.logical_xor.at(crossings, (rows - rows.min(), columns.astype(int)), True)
        plane[rows.min() : rows.max() + 1] ^= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _mark_outline(plane: np.ndarray, points: np.ndarray) -> None:
    """Some programs trace a mask through the centres of its outer pixels, which are inside."""
    if (points % 1).any():
        return
    start = points.astype(int)
    move = np.roll(start, -1, axis=0) - start
    strides = np.gcd(*move.T).clip(1)
    edge, step = _each(strides)
    centres = start[edge] + (move // strides[:, None])[edge] * step[:, None]
    plane[tuple(centres[((centres >= 0) & (centres < plane.shape)).all(axis=1)].T)] = True


def _each(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the counts 2 and 3, the places 0 0 1 1 1 and the steps 0 1 0 1 2."""
    place = np.repeat(np.arange(len(counts)), counts)
    return place, np.arange(len(place)) - (np.cumsum(counts) - counts)[place]
