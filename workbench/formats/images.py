"""Reading the images that a network sees, and writing its label maps to go with them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.formats import volumes
from workbench.formats.extensions import ITK, NIFTI, NRRD, extension, is_dicom, is_tiff
from workbench.formats.geometry import Geometry
from workbench.messages import UserError


class Scan(NamedTuple):
    values: np.ndarray  # y, x, channel or x, y, z, channel
    geometry: Geometry | None


def read_image(path: Path, dims: int | None = None) -> Scan:
    """As uint8, uint16, float32 or, for a volume, int16: by the file's type, not its values.

    `dims` is 2 or 3, and tells slices from channels in a TIFF that does not name its axes.
    """
    if extension(path) in (*NIFTI, *ITK):
        values, geometry = Scan(*volumes.read_volume(path))
    elif path.is_dir() or is_dicom(path):
        from workbench.formats.dicom import read_dicom_image

        values, geometry = read_dicom_image(path)
    else:
        values, geometry = _read_tiff(path, dims) if is_tiff(path) else (_read_picture(path), None)
    if values.dtype.kind not in "biuf":
        raise UserError(f"{path} holds {values.dtype} values. Save real numbers.")
    depths = ("uint8", "uint16", "int16") if values.ndim > 3 else ("uint8", "uint16")
    depth = next((each for each in depths if np.can_cast(values.dtype, each)), "float32")
    values = values.astype(depth, copy=False)
    if depth == "float32" and not np.isfinite([values.min(), values.max()]).all():
        raise UserError(f"{path} holds NaN or infinite values. Replace them with numbers.")
    values = np.ascontiguousarray(values) if values.ndim == 3 else values
    return Scan(np.require(values, requirements="W"), geometry)


def label_extension(source: Path, dims: int) -> str:
    """The format in which a label map opens on top of this image."""
    if dims == 2:
        return ".png"
    if extension(source) in ITK:
        return ".nrrd" if extension(source) in NRRD else ".mha"
    return ".tif" if is_tiff(source) else ".nii.gz"


def write_labels(
    path: Path, labels: np.ndarray, geometry: Geometry | None, white: bool = False
) -> None:
    """In the format that the extension names. With `white`, a picture's 1 is saved as 255."""
    if white and labels.ndim == 2:
        labels = labels.astype(np.uint8, copy=False) * np.uint8(255)
    if extension(path) in (*NIFTI, *ITK):
        return volumes.write_volume(path, labels, geometry)
    path.parent.mkdir(parents=True, exist_ok=True)
    fits = 0 <= labels.min() <= labels.max() < 2**16
    pixels = labels.astype(np.min_scalar_type(int(labels.max())) if fits else "f", copy=False)
    if extension(path) in (".tif", ".tiff"):
        from workbench.formats.tiffs import write_tiff

        return write_tiff(path, pixels, geometry)
    if not fits:
        raise UserError(f"{path}: a PNG holds only the labels 0 to 65535. Renumber the labels.")
    import cv2

    path.write_bytes(cv2.imencode(".png", np.ascontiguousarray(pixels))[1].tobytes())


def _read_picture(path: Path) -> np.ndarray:
    from workbench.formats.pictures import decode, open_picture, refuse_animation

    with open_picture(path) as picture:
        refuse_animation(picture, path)
        pixels = decode(picture, path)
    pixels = pixels[..., : 1 if pixels.shape[2] < 3 else 3]
    return pixels.astype(np.uint16) if pixels.dtype == np.int32 else pixels  # a 16-bit PGM


def _read_tiff(path: Path, dims: int | None) -> Scan:
    from workbench.formats.tiffs import open_tiff

    with open_tiff(path) as tiff:
        axes = tiff.axes(dims)
        values = tiff.arranged(tiff.read(), axes)
        if (palette := tiff.palette) is not None and not tiff.file.is_imagej:  # there, only a LUT
            values = palette[values[..., 0]]
        elif "S" in axes and tiff.is_colour and values.shape[-1] != 3:
            # tifffile calls the last of any four channels alpha.
            opaque = (
                values.dtype.kind == "u" and values[..., -1].min() == np.iinfo(values.dtype).max
            )
            values = values[..., :-1] if opaque or not tiff.file.is_shaped else values
        return Scan(values, tiff.geometry(axes))
