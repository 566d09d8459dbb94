"""One case as pictures: its image, its two masks, and where they disagree."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_rgba_array
from PIL import Image

from workbench.messages import UserError
from workbench.report.figures import style
from workbench.scoring.replay import CaseArrays

RIGHT, MISSED, EXTRA = 1, 2, 4  # bits of an error map
SWAPPED = MISSED | EXTRA
ERRORS = {
    RIGHT: ("right", "#9a9a9a"),
    MISSED: ("missed", style.SKY),
    EXTRA: ("false alarm", style.VERMILION),
    SWAPPED: ("wrong structure", "#F0E442"),
}
# Paul Tol's light scheme, less the hues that the errors use
STRUCTURES = ["#44BB99", "#FFAABB", "#EEDD88", "#77AADD", "#BBCC33", "#DDDDDD", "#AAAA00"]
LONGEST_SIDE = 1024  # pixels


@dataclass(frozen=True)
class CaseView:
    """Planes of one shape. The masks number their structures from 1."""

    image: np.ndarray | None
    reference: np.ndarray
    prediction: np.ndarray
    errors: np.ndarray
    structures: int
    stretch: float = 1.0  # a pixel's height over its width
    where: str = ""  # which slice of a volume

    def pictures(self) -> dict[str, np.ndarray]:
        """Red, green and blue pixels, by heading."""
        colours = ["white"] if self.structures == 1 else STRUCTURES
        palette = np.resize(_bytes(colours), (self.structures, 3))
        palette = np.vstack([_bytes(["black"]), palette])
        shown = {"truth": palette[self.reference], "prediction": palette[self.prediction]}
        overlay = np.zeros_like(shown["truth"])
        if self.image is not None:
            shown = {"image": _displayable(self.image)} | shown
            overlay[:] = 0.35 * shown["image"].mean(axis=2, keepdims=True)
        for kind, (_, colour) in ERRORS.items():
            overlay[self.errors == kind] = _bytes([colour])
        return {name: _shrunk(pixels) for name, pixels in (shown | {"errors": overlay}).items()}


def case_view(parts: Iterable[CaseArrays]) -> CaseView:
    """Join a case's structures, which may have a file each, and cut a volume to one slice."""
    image, planes, structures = None, None, 0
    for part in parts:
        truth, drawn, image = part.reference, part.prediction, part.image
        if planes is None:
            planes = np.zeros((3, *truth.shape), np.uint8)
        if truth.shape != planes.shape[1:]:
            raise UserError("A case's structures lie on different grids, so it has no one picture.")
        for mask, numbered in zip((truth, drawn), planes, strict=False):
            inside = mask != 0
            places = np.searchsorted(sorted(part.labels.names), mask[inside])
            numbered[inside] = (structures + places) % 252 + 1  # a multiple of the palette's length
        structures += len(part.labels.names)
        wrong = truth != drawn
        planes[2][~wrong & (truth != 0)] |= RIGHT
        planes[2][wrong & (truth != 0)] |= MISSED
        planes[2][wrong & (drawn != 0)] |= EXTRA
    assert planes is not None
    planes[2][planes[2] > RIGHT] &= SWAPPED  # where structures overlap, an error shows
    structures = max(structures, int(planes[:2].max()))
    if planes.ndim == 3:
        return CaseView(image, planes[0], planes[1], planes[2], structures)
    return _telling_slice(planes, structures, part.spacing or (1.0, 1.0, 1.0))


def _telling_slice(volumes: np.ndarray, structures: int, spacing: tuple[float, ...]) -> CaseView:
    """The slice with most wrong voxels, across the coarsest axis, cropped to what is drawn."""
    axis = max(range(3), key=lambda n: (volumes.shape[n + 1] == 1, round(spacing[n], 3), n))
    volumes = np.moveaxis(volumes, axis + 1, 1)
    wrong = np.count_nonzero(volumes[2] > RIGHT, axis=(1, 2))
    place = int(np.lexsort((np.count_nonzero(volumes[0], axis=(1, 2)), wrong))[-1])
    planes = volumes[:, place].swapaxes(1, 2)  # a volume's first axis runs across the page
    rows, columns = np.nonzero(planes[2])
    if len(rows):
        rim = 2 + max(np.ptp(rows), np.ptp(columns)) // 10
        top, left = max(0, rows.min() - rim), max(0, columns.min() - rim)
        planes = planes[:, top : rows.max() + rim + 1, left : columns.max() + rim + 1]
    across, down = (step for n, step in enumerate(spacing) if n != axis)
    where = f"slice {place + 1} of {len(wrong)}"
    return CaseView(None, planes[0], planes[1], planes[2], structures, down / across, where)


def _bytes(colours: list[str]) -> np.ndarray:
    return (to_rgba_array(colours)[:, :3] * 255).round().astype(np.uint8)


def _displayable(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8:
        low, high = np.percentile(image, [0.5, 99.5])
        image = (255 * np.clip((image - low) / (high - low or 1), 0, 1)).astype(np.uint8)
    return np.broadcast_to(image, (*image.shape[:2], 3))


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    """Averaging, so that a thin vessel fades and does not break."""
    picture = Image.fromarray(np.ascontiguousarray(pixels))
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
    return np.asarray(picture)
