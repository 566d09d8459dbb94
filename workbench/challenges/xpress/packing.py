"""Making a submission from a segmentation at full resolution."""

import tempfile
import zipfile
from itertools import pairwise, product
from pathlib import Path

import h5py
import numpy as np

from workbench.challenges.xpress.region import REGIONS, SOURCE_NM, SUBMISSION_NM, Triple, VoxelGrid
from workbench.challenges.xpress.submission import DATASET, MEMBER
from workbench.challenges.xpress.volumes import Volume, open_hdf5
from workbench.files import replacing
from workbench.messages import UserError, some

WHOLE_SCAN = (1200,) * 3  # voxels: the test region and its margins


def pack(
    source: Path, out: Path, mode: str, dataset: str | None = None, offset: Triple | None = None
) -> None:
    """Crop a volume to the mode's region, keep a voxel every 99 nm, and zip it."""
    if out.suffix.lower() != ".zip" or not out.parent.is_dir():
        raise UserError(f"--out {out}: give a name that ends in .zip, in a folder that exists.")
    with open_hdf5(source, source) as (file, names), tempfile.TemporaryDirectory() as folder:
        chosen = [name for name in names if dataset is None or name == dataset.strip("/")]
        if len(chosen) != 1:
            raise UserError(
                f"{source} has the datasets {some(map(repr, names), 12) or '(none)'}. "
                "Name the segmentation with --dataset."
            )
        volume = Volume(file[chosen[0]], source)
        inner = Path(folder) / MEMBER
        _write(volume, _source_grid(volume, offset), mode, inner)
        with replacing(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(inner, MEMBER)


def _source_grid(volume: Volume, offset: Triple | None) -> VoxelGrid:
    attributes, shape = volume.dataset.attrs, volume.dataset.shape
    resolution: Triple = (SOURCE_NM,) * 3
    if "resolution" in attributes:
        resolution = volume.nanometres("resolution", least=1)
    if any(SUBMISSION_NM % nm for nm in resolution):
        raise UserError(
            f"{volume.source} has resolution {resolution}, which does not divide "
            f"{SUBMISSION_NM} nm. Give the segmentation at {SOURCE_NM} nm."
        )
    if offset is None and "offset" in attributes:
        offset = volume.nanometres("offset")
    known = {region.size: region.offset for region in REGIONS.values()}
    known[tuple(side * SOURCE_NM for side in WHOLE_SCAN)] = (0, 0, 0)
    offset = offset or known.get(VoxelGrid((0, 0, 0), resolution, shape).extent.size)
    if offset is None:
        raise UserError(
            f"{volume.source} has no attribute 'offset', and its shape, {shape}, does not tell "
            "where it lies. Give its first voxel's place in nm with --offset Z Y X."
        )
    return VoxelGrid(offset, resolution, shape)


def _write(volume: Volume, grid: VoxelGrid, mode: str, path: Path) -> None:
    region = grid.region(mode, volume.source)
    shape = tuple(nm // SUBMISSION_NM for nm in region.size)
    first, step = grid.voxels(region.offset), SUBMISSION_NM // np.array(grid.resolution)
    slabs, rows, columns = map(_spans, first, step, shape, volume.piece)
    with h5py.File(path, "w") as file:
        packed = file.create_dataset(
            DATASET, shape, np.uint64, chunks=(1, *shape[1:]), compression="gzip"
        )
        packed.attrs["resolution"] = (SUBMISSION_NM,) * 3
        packed.attrs["offset"] = region.offset
        for z in slabs:
            slab = np.empty((z[1] - z[0], *shape[1:]), np.uint64)
            for y, x in product(rows, columns):
                start, stop = np.transpose([z, y, x])
                box = volume.read(first + start * step, first + (stop - 1) * step + 1)
                kept = box[:: step[0], :: step[1], :: step[2]]
                if kept.min() < 0:
                    raise UserError(f"{volume.source} has negative labels. Number them from 0.")
                slab[:, slice(*y), slice(*x)] = kept
            packed[slice(*z)] = slab


def _spans(first: int, step: int, length: int, piece: int) -> list[tuple[int, int]]:
    """Cut an axis of the output wherever the input passes into another piece."""
    pieces = (first + step * np.arange(length)) // piece
    return list(pairwise([0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), length]))
