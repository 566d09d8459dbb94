"""Reading a mask's file, whatever its format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.formats import volumes
from workbench.formats.extensions import ITK, NIFTI, NRRD, extension, is_dicom, is_tiff
from workbench.formats.geometry import Grid, spell_sides
from workbench.formats.raster import Raster
from workbench.messages import UserError

__all__ = ["Raster", "read_layers", "read_raster", "segment_names"]

Colours = Mapping[str, int] | None


def read_raster(path: Path, colours: Colours = None) -> Raster:
    """One value for each voxel."""
    return read_layers(path, colours).flattened()


def read_layers(
    path: Path, colours: Colours = None, like: Grid | None = None, whole: bool = False
) -> Raster:
    """With all its layers or channels.

    Contours and bare arrays need the grid of their partner, `like`, which may be a `whole` image.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if extension(path) in (*NIFTI, *ITK):
        values, geometry = volumes.read_channels(path)
        raster = _of_channels(path, values)
        segments, drawn_on = volumes.read_segments(path, values.shape[-1])
        return replace(raster, geometry=geometry, segments=segments, whole=drawn_on)
    if path.suffix.lower() in (".npz", ".npy"):
        return _read_array(path, like)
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


def _of_channels(path: Path, values: np.ndarray) -> Raster:
    layered = values.shape[-1] > 1
    return Raster(path, values if layered else values[..., 0], layered=layered)


def _read_picture(path: Path, colours: Colours) -> Raster:
    from workbench.formats import picture_labels as labels
    from workbench.formats.pictures import decode, netpbm_ceiling, open_picture, refuse_animation

    with open_picture(path) as picture:
        refuse_animation(picture, path)
        if picture.mode == "P" and not colours:
            palette = np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3)
            gif = picture.format == "GIF"
            return Raster(path, labels.of_palette(np.asarray(picture), palette, path, gif))
        ceiling, pixels = netpbm_ceiling(picture), decode(picture, path)
        lossy = picture.format in ("JPEG", "MPO") and not colours
    if ceiling and pixels.shape[2] == 1:
        grey = pixels[..., 0] * (ceiling / (255 if ceiling < 256 else 65535))
        return Raster(path, np.rint(grey).astype(pixels.dtype))
    return Raster(path, labels.of_pixels(pixels, path, colours, lossy), lossy=lossy)


def _read_tiff(path: Path, colours: Colours, like: Grid | None) -> Raster:
    from workbench.formats import picture_labels as labels
    from workbench.formats.tiffs import open_tiff

    with open_tiff(path) as tiff:
        array, axes = tiff.read(), tiff.axes(dims=2 if colours and tiff.is_colour else 3)
        if like and not tiff.declares_axes and not (colours and tiff.is_colour):
            axes = _axes_to_fit(array.shape, like) or axes
        elif like and axes == "CYX" and _axes_to_fit(array.shape, like) == "ZYX":
            axes = "ZYX"  # ImageJ's format takes a first axis for channels unless told otherwise
        pixels, geometry = tiff.arranged(array, axes), tiff.geometry(axes)
        palette, alike = tiff.palette, (pixels[..., 1:3] == pixels[..., :1]).all()
        colour = "S" in axes and tiff.is_colour and (pixels.dtype.kind != "f" or alike)
        if pixels.shape[-1] > 1 and not colour:
            return Raster(path, pixels, geometry, layered=True)
        if palette is not None and not colours:
            indices = pixels[..., 0]
            as_stored = indices.ndim == 3 or tiff.file.is_imagej
            values = indices if as_stored else labels.of_palette(indices, palette, path)
        elif tiff.is_fax and not colours:
            values = labels.off_the_border(pixels[..., 0], path)
        else:
            pixels = pixels if palette is None else palette[pixels[..., 0]]
            values = labels.of_pixels(~pixels if tiff.is_fax else pixels, path, colours)
    return Raster(path, values, geometry)


def _axes_to_fit(shape: tuple[int, ...], like: Grid) -> str | None:
    """How an array that does not name its axes lies on a grid, with its channels first or last."""
    space = like.shape if len(like.shape) == 2 else like.shape[::-1]
    letters = "ZYX"[-len(space) :]
    fitting = {shape[:-1]: f"{letters}C", shape[1:]: f"C{letters}", shape: letters}
    return fitting.get(space)


def _read_array(path: Path, like: Grid | None) -> Raster:
    """nnU-Net saves probabilities as class, z, y, x, with one slice for a picture."""
    from zipfile import BadZipFile
    from zlib import error as ZlibError

    if like is None:
        raise UserError(f"{path} is a bare array. Save a reference as a picture or a volume.")
    try:
        saved = np.load(path)
        if not isinstance(saved, np.ndarray):
            with saved:
                keys = [key for key in ("probabilities", "softmax") if key in saved] or saved.files
                if len(keys) != 1:
                    raise UserError(f"{path} holds no array called probabilities. Name it so.")
                saved = saved[keys[0]]
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise UserError(
            f"{path} is damaged or holds no array of numbers. Save it again."
        ) from error
    array = saved[:, 0] if len(like.shape) == 2 and saved.shape[1:-2] == (1,) else saved
    axes = _axes_to_fit(array.shape, like)
    if axes is None:
        raise UserError(
            f"{path} has the shape {spell_sides(saved.shape)}, and {like.source} has "
            f"{spell_sides(like.shape)}. Save it as class, z, y, x on the grid of the reference."
        )
    array = np.moveaxis(array, axes.index("C"), -1) if "C" in axes else array[..., None]
    values = array.swapaxes(0, 2) if "Z" in axes else array
    return replace(_of_channels(path, values), geometry=like.geometry)
