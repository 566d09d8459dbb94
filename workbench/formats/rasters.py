"""The numbers that a mask's file holds, before anyone decides what they mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.formats import colours as colouring
from workbench.formats.extensions import ITK, NIFTI, extension
from workbench.formats.geometry import Geometry, refuse_oversized
from workbench.formats.grey_levels import looks_antialiased, present_values
from workbench.messages import UserError

if TYPE_CHECKING:
    from PIL.Image import Image

JPEG_TINT = 32  # how far JPEG may push the channels of a grey pixel apart


@dataclass(frozen=True)
class Raster:
    source: Path | str
    values: np.ndarray
    geometry: Geometry | None = None  # pictures have none
    lossy: bool = False


def read_raster(path: Path, colours: Mapping[str, int] | None = None) -> Raster:
    if extension(path) in (*NIFTI, *ITK):
        from workbench.formats.volumes import read_volume

        return Raster(path, *read_volume(path))
    from workbench.formats.pictures import open_picture, page_count

    with open_picture(path) as picture:
        if (pages := page_count(picture)) == 1:
            lossy = picture.format in ("JPEG", "MPO") and not colours
            return Raster(path, _read_page(picture, path, colours), lossy=lossy)
        return Raster(path, _read_stack(picture, pages, path, colours))


def _read_stack(
    picture: "Image", pages: int, path: Path, colours: Mapping[str, int] | None
) -> np.ndarray:
    """A multi-page TIFF as x, y, z, like any other volume."""
    refuse_oversized((*picture.size, pages), path)
    if picture.format != "TIFF":
        raise UserError(f"{path} is an animation. Save one picture, or a volume as TIFF or NIfTI.")
    kind, read = (picture.size, picture.mode), []
    for page in range(pages):
        picture.seek(page)
        if (picture.size, picture.mode) != kind:
            raise UserError(f"The pages of {path} differ in size or depth. Save the mask alone.")
        read.append(_read_page(picture, path, colours, alone=False))
    return np.stack(read).T


def _read_page(
    picture: "Image", path: Path, colours: Mapping[str, int] | None, alone: bool = True
) -> np.ndarray:
    from workbench.formats.pictures import decode, netpbm_ceiling

    if picture.mode == "P" and not colours:
        return _read_palette(picture) if alone else np.asarray(picture)
    ceiling = netpbm_ceiling(picture)
    if picture.mode == "RGB" and not alone and np.max(picture.getexif().get(258, 8)) > 8:
        raise UserError(f"{path} is a stack of 16-bit colours. Save it in grey.")
    pixels = _drop_alpha(decode(picture, path), path)
    if pixels.shape[2] == 1:
        grey = pixels[..., 0]
        if ceiling:
            return np.rint(grey * (ceiling / (255 if ceiling < 256 else 65535))).astype(grey.dtype)
        named = colours and any(len(set(_channels(colour))) == 1 for colour in colours)
        if not named or grey.dtype != np.uint8 or grey.max() < 128:  # labels already
            return grey
    if colours:
        return colouring.map_colours(colouring.pack(pixels), colours, path)
    red, green, blue = np.moveaxis(pixels, 2, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    tint = (brightest - np.minimum(np.minimum(red, green), blue)).max()
    if tint <= (JPEG_TINT if picture.format == "JPEG" else 0):
        return brightest
    return colouring.keep_one_colour(colouring.pack(pixels), path)


def _channels(colour: str) -> list[str]:
    digits = str(colour).lower().lstrip("#")
    return [digits[:2], digits[2:4], digits[4:]]


def _drop_alpha(pixels: np.ndarray, path: Path) -> np.ndarray:
    if pixels.shape[2] in (1, 3):
        return pixels
    colour, alpha = pixels[..., :-1], pixels[..., -1]
    if alpha.min() != alpha.max() and (colour == colour[0, 0]).all():
        raise UserError(
            f"{path} is one flat colour, and only its transparency has a shape. Transparency is "
            "not read as foreground: save the mask as white on black."
        )
    return colour


def _read_palette(picture: "Image") -> np.ndarray:
    """The indices, unless the palette is only a way of storing a grey picture."""
    indices = np.asarray(picture)
    listed = np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3)[:256]
    palette = np.pad(listed, ((0, 256 - len(listed)), (0, 0)))
    used = np.flatnonzero(np.bincount(indices.ravel()))
    if (palette[used] != palette[used, :1]).any():
        return indices
    levels, grey = palette[used, 0], palette[:, 0][indices]
    all_grey = (palette == palette[:, :1]).all()
    # GIF writers number only the greys in use, so one grey has another index in each file.
    renumbered = picture.format == "GIF" and all_grey and levels.min() in (0, 255)
    reordered = levels.tolist() == [255, 0] and all_grey
    return (
        grey
        if renumbered or reordered or looks_antialiased(grey, present_values(grey))
        else indices
    )
