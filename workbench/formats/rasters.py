"""Reading a mask's file, whatever its format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.formats import volumes
from workbench.formats.colours import of_palette, of_pixels, off_the_border
from workbench.formats.extensions import ITK, NIFTI, NRRD, extension, is_dicom, is_tiff
from workbench.formats.geometry import Grid
from workbench.formats.raster import Raster
from workbench.messages import UserError

__all__ = ["Colours", "Raster", "read_layers", "read_raster", "segment_names"]

Colours = Mapping[str, int] | None


def read_raster(path: Path) -> Raster:
    """One value for each voxel."""
    return read_layers(path).flattened()


def read_layers(
    path: Path, colours: Colours = None, like: Grid | None = None, whole: bool = False
) -> Raster:
    """With all its layers or channels.

    Contours and bare arrays need the grid of their partner, `like`, which may be a `whole` image.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if extension(path) in (*NIFTI, *ITK):
        values, geometry = volumes.read_volume(path)
        segments, drawn_on = volumes.read_segments(path, values.shape[-1])
        return replace(
            Raster.of_channels(path, values, geometry), segments=segments, whole=drawn_on
        )
    if path.suffix.lower() in (".npz", ".npy"):
        from workbench.formats.arrays import read_array

        return read_array(path, like)
    if path.is_dir() or is_dicom(path):
        from workbench.formats.dicom import read_dicom_mask

        return read_dicom_mask(path, like, whole)
    return _read_tiff(path, colours, like) if is_tiff(path) else _read_picture(path, colours)


def segment_names(path: Path) -> tuple[str, ...]:
    """From the header alone. Most files have none."""
    if extension(path) in NRRD:
        return tuple(dict.fromkeys(each.name for each in volumes.read_segments(path)[0]))
    if path.is_dir() or is_dicom(path):
        from workbench.formats.dicom import structure_names

        return structure_names(path)
    return ()


def mask_dimensions(path: Path) -> int:
    """2 for a picture and 3 for a volume, from the header alone."""
    if is_tiff(path):
        from workbench.formats.tiffs import open_tiff

        with open_tiff(path) as tiff:
            return 3 if "Z" in tiff.axes(dims=3) else 2
    return 3 if extension(path) in (*NIFTI, *ITK) or path.is_dir() or is_dicom(path) else 2


def _read_picture(path: Path, colours: Colours) -> Raster:
    from workbench.formats.pictures import decode, netpbm_ceiling, open_picture, refuse_animation

    with open_picture(path) as picture:
        refuse_animation(picture, path)
        if picture.mode == "P" and not colours:
            palette = np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3)
            gif = picture.format == "GIF"
            return Raster(path, of_palette(np.asarray(picture), palette, path, gif))
        ceiling, pixels = netpbm_ceiling(picture), decode(picture, path)
        lossy = picture.format in ("JPEG", "MPO") and not colours
    if ceiling and pixels.shape[2] == 1:
        grey = pixels[..., 0] * (ceiling / (255 if ceiling < 256 else 65535))
        return Raster(path, np.rint(grey).astype(pixels.dtype))
    return Raster(path, of_pixels(pixels, path, colours, lossy), lossy=lossy)


def _read_tiff(path: Path, colours: Colours, like: Grid | None) -> Raster:
    from workbench.formats.tiffs import open_tiff

    with open_tiff(path) as tiff:
        array, axes = tiff.read(), tiff.axes(dims=2 if colours and tiff.is_colour else 3)
        if like and not tiff.declares_axes and not (colours and tiff.is_colour):
            axes = like.axes_of(array.shape) or axes
        elif like and axes == "CYX" and like.axes_of(array.shape) == "ZYX":
            axes = "ZYX"  # ImageJ's format takes a first axis for channels unless told otherwise
        pixels, geometry = tiff.arranged(array, axes), tiff.geometry(axes)
        colour, palette = "S" in axes and tiff.is_colour, tiff.palette
        if colour and pixels.dtype.kind == "f":  # probabilities, unless it is grey
            colour = bool((pixels[..., 1:3] == pixels[..., :1]).all())
        if pixels.shape[-1] > 1 and not colour:
            return Raster(path, pixels, geometry, layered=True)
        if palette is not None and not colours:
            indices = pixels[..., 0]
            as_stored = indices.ndim == 3 or tiff.file.is_imagej
            values = indices if as_stored else of_palette(indices, palette, path)
        elif tiff.is_fax and not colours:
            values = off_the_border(pixels[..., 0], path)
        else:
            pixels = pixels if palette is None else palette[pixels[..., 0]]
            values = of_pixels(~pixels if tiff.is_fax else pixels, path, colours)
    return Raster(path, values, geometry)
