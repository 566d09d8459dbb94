"""Reading NIfTI, NRRD and MetaImage files as x, y, z arrays with their place in space."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from workbench.formats.extensions import NIFTI, extension
from workbench.formats.geometry import Geometry, refuse_oversized, spell_sides
from workbench.messages import UserError

CHUNK = 1 << 22
MILLIMETRES = {1: 1000.0, 3: 0.001}  # in NIfTI's units, by their codes; any other means 1


def read_volume(path: Path) -> tuple[np.ndarray, Geometry]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    try:
        values, affine = _read_nifti(path) if extension(path) in NIFTI else _read_itk(path)
    except (OSError, ValueError, EOFError, RuntimeError, zlib.error) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(
            f"{path} is damaged or is not a volume ({cause}). Copy or export it again."
        ) from error
    if not np.isfinite(affine).all() or np.linalg.det(affine) == 0:
        raise UserError(f"The header of {path} gives its voxels no size. Set its spacing.")
    return values.reshape((*values.shape, 1, 1)[:3], order="F"), Geometry(affine)


def write_volume(path: Path, values: np.ndarray, geometry: Geometry | None) -> None:
    import nibabel

    affine = geometry.affine if geometry else np.eye(4)
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    kind(values, affine, dtype=values.dtype).to_filename(path)


def _check_shape(shape: tuple[int, ...], path: Path) -> None:
    refuse_oversized(shape, path)
    if min(shape, default=0) < 1 or any(side > 1 for side in shape[3:]):
        raise UserError(
            f"{path} has the shape {spell_sides(shape)}, and a mask is one 2-D or 3-D image. "
            "If it has a channel for each class, save the label of the highest."
        )


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import nibabel

    try:
        image: Any = nibabel.load(path)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise ValueError(error) from error
    stored, header = image.dataobj, image.header
    _check_shape(stored.shape, path)
    values = _read_voxels(path, stored.offset, stored.shape, stored.dtype)
    if (stored.slope, stored.inter) != (1, 0):
        values = values.astype(np.result_type(values.dtype, np.float32))
        values *= stored.slope
        values += stored.inter
    affine = image.affine.copy()
    affine[:3] *= MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return values, affine


def _read_voxels(path: Path, offset: int, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
    """Read in pieces and to the end: nibabel would hold the voxels twice, and skip the checksum."""
    values = np.empty(shape, kind, order="F")
    space = values.ravel("F").view(np.uint8).data
    with gzip.open(path) if extension(path).endswith(".gz") else path.open("rb") as file:
        file.seek(offset)
        for start in range(0, len(space), CHUNK):
            piece = space[start : start + CHUNK]
            if file.readinto(piece) < len(piece):
                raise EOFError("it ends before its last voxel")
        file.read(1)
    return values if kind.isnative else values.byteswap(inplace=True).view(kind.newbyteorder())


def _read_itk(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    _check_shape((*size, *[1] * (3 - len(size)), channels), path)
    values = SimpleITK.GetArrayFromImage(reader.Execute()).T
    axes = min(len(size), 3)
    steps = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:axes, :axes], affine[:axes, 3] = steps[:axes, :axes], reader.GetOrigin()[:axes]
    affine[:2] *= -1  # ITK counts to the left and to the back
    return values, affine
