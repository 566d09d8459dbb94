"""The labels that a picture's greys, colours or palette stand for."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from workbench.formats import colours as colouring
from workbench.formats.grey_levels import looks_antialiased, present_values
from workbench.messages import UserError

JPEG_TINT = 32  # how far JPEG may push the channels of a grey pixel apart
BORDER_SHARE = 0.75  # of the border, which marks a colour as the background


def of_pixels(
    pixels: np.ndarray, path: Path, colours: Mapping[str, int] | None, lossy: bool = False
) -> np.ndarray:
    """The last axis holds grey or RGB, and then alpha if there is any."""
    pixels = _drop_alpha(pixels, path)
    if pixels.shape[-1] == 1:
        grey = pixels[..., 0]
        named = colours and any(len(set(_channels(colour))) == 1 for colour in colours)
        if not named or grey.dtype != np.uint8 or grey.max() < 128:  # labels already
            return grey
    if colours:
        return colouring.map_colours(colouring.pack(pixels), colours, path)
    red, green, blue = np.moveaxis(pixels, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    tint = (brightest - np.minimum(np.minimum(red, green), blue)).max()
    if tint <= (JPEG_TINT if lossy else 0):
        return brightest
    return colouring.keep_one_colour(colouring.pack(pixels), path)


def of_palette(
    indices: np.ndarray, listed: np.ndarray, path: Path, gif: bool = False
) -> np.ndarray:
    """The indices, unless the palette is only a way of storing a picture."""
    palette = np.pad(listed[:256], ((0, 256 - len(listed[:256])), (0, 0)))
    used = np.array([0] * (not indices.all()) + [*present_values(indices)])
    inverting = np.array_equal(palette[:, 0], np.arange(255, -1, -1))  # ImageJ's inverting LUT
    if inverting or used[-1] > 255:
        return indices
    # A program that makes a palette numbers the colours as it likes, and black seldom first.
    made = palette[0].any() and used[-1] == len(used) - 1
    if made and np.mean(~palette[_border(indices)].any(axis=1)) >= BORDER_SHARE:
        return of_pixels(palette[indices], path, None)
    if (palette[used] != palette[used, :1]).any():
        return indices
    levels, grey = palette[used, 0], palette[:, 0][indices]
    all_grey = (palette == palette[:, :1]).all()
    if gif and all_grey and levels.min() in (0, 255):
        return grey  # GIF writers number only the greys in use, so each file has other indices
    if levels.tolist() == [255, 0] and all_grey:
        return off_the_border(grey, path) if used[0] == 0 else grey
    return grey if looks_antialiased(grey, present_values(grey)) else indices


def off_the_border(grey: np.ndarray, path: Path) -> np.ndarray:
    """0 and 255, from a file that shows its 0 as white.

    Some programs keep a mask's numbers that way, and others its looks, so only the border tells.
    """
    lit = np.mean(_border(grey) != 0)
    if 1 - BORDER_SHARE < lit < BORDER_SHARE:
        raise UserError(
            f"{path} shows its 0 as white, and both colours line its border, so either could be "
            "the foreground. Say which: --colours '#ffffff=1' or --colours '#000000=1,#ffffff=0'."
        )
    return ~grey if lit > 0.5 else grey


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]], axis=None)


def _channels(colour: str) -> list[str]:
    digits = str(colour).lower().lstrip("#")
    return [digits[:2], digits[2:4], digits[4:]]


def _drop_alpha(pixels: np.ndarray, path: Path) -> np.ndarray:
    if pixels.shape[-1] in (1, 3):
        return pixels
    colour, alpha = pixels[..., :-1], pixels[..., -1]
    if alpha.min() != alpha.max() and (colour == colour[(0,) * alpha.ndim]).all():
        raise UserError(
            f"{path} is one flat colour, and only its transparency has a shape. Transparency is "
            "not read as foreground: save the mask as white on black."
        )
    return colour
