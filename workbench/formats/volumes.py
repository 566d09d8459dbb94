"""Reading and writing NIfTI, NRRD and MetaImage as x, y, z arrays with their place in space."""

import math
import re
import zlib
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from workbench.formats.extensions import ITK, NIFTI, NRRD, extension
from workbench.formats.geometry import (
    Geometry,
    Grid,
    from_lps,
    millimetres,
    refuse_oversized,
    spell_sides,
)
from workbench.formats.raster import Segment
from workbench.messages import UserError

CHUNK = 1 << 20  # voxels
NIFTI_UNITS = {1: 1000.0, 3: 0.001}  # in millimetres, by their codes; any other means 1
GZIP_ERROR: Any = isal_zlib.error  # its stubs call it an instance
NO_UNITS = ("pixel", "pixels", "px", "voxel", "voxels")  # as ImageJ saves an uncalibrated stack


def read_volume(path: Path) -> tuple[np.ndarray, Geometry]:
    """x, y, z, channel."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    try:
        values, geometry = _read_nifti(path) if extension(path) in NIFTI else read_itk(path)
    except (OSError, ValueError, EOFError, RuntimeError, GZIP_ERROR) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(
            f"{path} is damaged or is not a volume ({cause}). Copy or export it again."
        ) from error
    if not _is_sound(geometry.affine):
        raise UserError(f"The header of {path} gives its voxels no size. Set its spacing.")
    return values, geometry


def write_volume(path: Path, values: np.ndarray, geometry: Geometry | None) -> None:
    """In the format that the extension names."""
    geometry = geometry or Geometry(np.eye(4))
    path.parent.mkdir(parents=True, exist_ok=True)
    (_write_itk if extension(path) in ITK else _write_nifti)(path, values, geometry)


def read_segments(path: Path, layers: int | None = None) -> tuple[tuple[Segment, ...], Grid | None]:
    """3D Slicer's segments, and the grid of the image that they were drawn on."""
    header = _nrrd_header(path)
    segments: list[Segment] = []
    try:
        while (name := header.get(f"Segment{len(segments)}_Name")) is not None:
            # Before version 4.11, each segment had a layer to itself.
            at = len(segments)
            label, layer = header.get(f"Segment{at}_LabelValue"), header.get(f"Segment{at}_Layer")
            name = name or f"Segment_{at + 1}"
            segments.append(Segment(name, int(label) if label else None, int(layer or at)))
        if layers and any(not 0 <= segment.layer < layers for segment in segments):
            raise ValueError("a segment lies in a layer that it lacks")
        told = header.get("Segmentation_ConversionParameters", "")
        if not (found := re.search(r"Reference image geometry\|([^|]+);\|", told)):
            return tuple(segments), None
        numbers = np.array(found[1].split(";"), float)
        affine, (first, last) = numbers[:16].reshape(4, 4), numbers[16:].reshape(3, 2).T
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Save it again from Slicer.") from error
    affine[:, 3] = affine @ [*first, 1]
    whole = Grid(path, tuple(map(int, last - first + 1)), Geometry(affine))
    return tuple(segments), whole if _is_sound(affine) and min(whole.shape) > 0 else None


def _is_sound(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.det(affine) != 0)


def _with_channels(shape: tuple[int, ...], path: Path) -> tuple[int, ...]:
    refuse_oversized(shape, path)
    if min(shape, default=0) < 1 or sum(side > 1 for side in shape[3:]) > 1:
        raise UserError(
            f"{path} has the shape {spell_sides(shape)}, which is more than one 2-D or 3-D image "
            "with its channels. Save one time point."
        )
    return (*(*shape, 1, 1)[:3], math.prod(shape[3:]))


def _read_nifti(path: Path) -> tuple[np.ndarray, Geometry]:
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    try:
        image: Any = nibabel.load(path)
    except (ImageFileError, HeaderDataError, zlib.error) as error:
        raise ValueError(error) from error
    header, stored = image.header, image.dataobj
    shape = _with_channels(stored.shape, path)
    kind = stored.dtype.newbyteorder("=")
    scaled = (stored.slope, stored.inter) != (1, 0)
    values = np.empty(math.prod(shape), np.result_type(kind, np.float32) if scaled else kind)
    # In pieces and to the end: read whole, the voxels are held twice and the checksum is skipped.
    with igzip.open(path) if extension(path).endswith(".gz") else path.open("rb") as file:
        layout = values.shape, stored.dtype, stored.offset, stored.slope, stored.inter
        voxels = nibabel.arrayproxy.ArrayProxy(file, layout, mmap=False)
        for start in range(0, len(values), CHUNK):
            values[start : start + CHUNK] = voxels[start : start + CHUNK]
        file.read(1)
    values = values.reshape(shape, order="F")
    if kind.names:  # RGB
        values = np.concatenate([values[name] for name in kind.names[:3]], axis=3)
    unit = np.diag([NIFTI_UNITS.get(int(header["xyzt_units"]) % 8, 1.0)] * 3 + [1])
    geometry, second = Geometry(unit @ image.affine), _second_reading(header)
    if second is None or not _is_sound(second) or np.allclose(second, image.affine, atol=1e-4):
        return values, geometry
    code = int(header["sform_code"]) or 2
    return values, replace(geometry, other=Geometry(unit @ second), sform_code=code)


def _second_reading(header: Any) -> np.ndarray | None:
    """nibabel prefers the sform, and ITK may take the qform. With neither, they differ too."""
    if not header["qform_code"] and not header["sform_code"]:
        return from_lps(np.diag([*header["pixdim"][1:4], 1]))
    try:
        return header.get_qform(coded=True)[0]
    except ValueError:  # an impossible quaternion
        return None


def _write_nifti(path: Path, values: np.ndarray, geometry: Geometry) -> None:
    import nibabel

    kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    image = kind(values, geometry.affine, dtype=values.dtype)
    if geometry.other:  # so that every program lays it where it lays the source
        image.set_sform(geometry.affine, geometry.sform_code)
        image.set_qform(geometry.other.affine, 1, update_affine=False)
    with path.open("wb") as file:
        packed = extension(path).endswith(".gz")  # without a name or a time, so that digests repeat
        with igzip.GzipFile("", "wb", 1, file, mtime=0) if packed else file as stream:
            image.to_stream(stream)


def read_itk(path: Path, decoder: str = "") -> tuple[np.ndarray, Geometry]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(decoder)
    reader.ReadImageInformation()
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    shape = _with_channels((*size, *[1] * (3 - len(size)), channels), path)
    values = SimpleITK.GetArrayFromImage(reader.Execute()).T
    values = np.moveaxis(values, 0, -1) if channels > 1 else values
    axes = min(len(size), 3)
    steps = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:axes, :axes], affine[:axes, 3] = steps[:axes, :axes], reader.GetOrigin()[:axes]
    units = _nrrd_units(path, axes)
    if reader.HasMetaDataKey("ITK_VoxelUnits"):
        units = [reader.GetMetaData("ITK_VoxelUnits")] * axes
    for axis, unit in enumerate(units):
        uncalibrated = unit.lower() in NO_UNITS and np.allclose(reader.GetSpacing()[:axes], 1)
        if not (length := 1.0 if uncalibrated or not unit else millimetres(unit)):
            raise UserError(
                f"{path} gives its spacing in '{unit}', so distances in millimetres are unknown. "
                "Correct the unit in its header to nm, um, mm, cm or m."
            )
        affine[axis] *= length
    return values.reshape(shape, order="A"), Geometry(from_lps(affine))


def _nrrd_units(path: Path, axes: int) -> list[str]:
    """One for each axis in space, which ITK does not pass on. Blank where none is given."""
    header = _nrrd_header(path)
    stated = header.get("space units") or header.get("spaceunits") or header.get("units", "")
    units = [unit.strip() for unit in re.findall(r'"([^"]*)"', stated)]
    if len(units) > axes and not millimetres(units[0]) and millimetres(units[-1]):
        return units[-axes:]  # the channels come first
    return units[:axes]


def _nrrd_header(path: Path) -> dict[str, str]:
    if extension(path) not in NRRD:
        return {}
    with path.open(encoding="utf-8", errors="replace") as file:
        lines = (re.match(r"([^#:][^:]*):=?(.*)", line) for line in takewhile(str.strip, file))
        return {line[1]: line[2].strip() for line in lines if line}


def _write_itk(path: Path, values: np.ndarray, geometry: Geometry) -> None:
    import SimpleITK

    image = SimpleITK.GetImageFromArray(np.atleast_3d(values).T, isVector=False)
    placed = Geometry(from_lps(geometry.affine))
    image.SetSpacing(placed.steps.tolist())
    image.SetDirection(placed.directions.ravel().tolist())
    image.SetOrigin(placed.origin.tolist())
    SimpleITK.WriteImage(image, path, useCompression=True)
