"""The labels that a picture's greys, colours or palette stand for."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from workbench.formats.grey_levels import looks_antialiased, present_values
from workbench.messages import UserError, some

# A colour with no label is carried as this plus 0xRRGGBB, until the whole set has been seen.
UNMAPPED = 0xFF000000
JPEG_TINT = 32  # how far JPEG may push the channels of a grey pixel apart
BORDER_SHARE = 0.75  # of the border, which marks a colour as the background
ENTRY = re.compile(r"\s*(?:#?([0-9a-f]{6})|([a-z]+))\s*[:=]\s*(\d{1,5})\s*")
REMEDY = (
    "Give each colour a label: --colours '#ff0000=1,#00ff00=2', or in a sweep "
    "'data.colours={ff0000:1,00ff00:2}'."
)


def parse_colours(given: object, key: str = "data.colours") -> dict[str, int]:
    """Labels by "#rrggbb", from a mapping or from text such as `#ff0000=1,blue=2`."""
    from PIL import ImageColor

    if isinstance(given, dict):
        entries = [f"{colour}:{label}" for colour, label in given.items()]
    else:
        entries = list(filter(str.strip, str(given).strip("{}").split(",")))
    colours: dict[str, int] = {}
    for entry in entries:
        found = ENTRY.fullmatch(entry.lower())
        if not found or (found[2] and found[2] not in ImageColor.colormap) or int(found[3]) > 65535:
            quoting = " If Hydra reads a colour as a number: \"data.colours='#800e00=1'\"."
            raise UserError(
                f"{key} has '{entry}'. A colour is six hex digits or a CSS name, and a label is a "
                f"whole number up to 65535. {REMEDY}{quoting * key.startswith('data')}"
            )
        colour = "#" + (found[1] or bytes(ImageColor.getrgb(found[2])).hex())
        if colours.setdefault(colour, int(found[3])) != int(found[3]):
            raise UserError(f"{key} gives {colour} two labels. Keep one.")
    return colours


def spell(code: int) -> str:
    return f"#{code & 0xFFFFFF:06x}"


def _pack(pixels: np.ndarray) -> np.ndarray:
    """0xRRGGBB for each pixel, or for each entry of a palette."""
    pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    codes = np.zeros(pixels.shape[:-1], np.uint32)
    for channel in range(3):
        codes <<= 8
        codes |= pixels[..., channel % pixels.shape[-1]].astype(np.uint8, copy=False)
    return codes


def _map_colours(codes: np.ndarray, colours: Mapping[str, int], source: object) -> np.ndarray:
    """Black is the background unless the map says otherwise."""
    labels = {0: 0} | {_code(colour): label for colour, label in colours.items()}
    present = present_values(codes)
    if unknown := [spell(code) for code in present if code not in labels]:
        raise UserError(
            f"{source} holds colours that the colour map lacks: {some(unknown)}. Add them, with "
            "the label 0 for background. Blended edges need the mask saved again without smoothing."
        )
    values = np.full(codes.shape, labels[0], np.min_scalar_type(max(labels.values())))
    for code in present:
        values[codes == code] = labels[code]
    return values


def _keep_one_colour(codes: np.ndarray, source: object) -> np.ndarray:
    """One colour on black needs no map."""
    if len(present := present_values(codes)) > 1:
        raise UserError(f"{source} holds several colours: {some(map(spell, present))}. {REMEDY}")
    return np.where(codes != 0, codes | UNMAPPED, codes)


def _code(colour: str) -> int:
    return int(colour.lstrip("#"), 16)


def of_pixels(
    pixels: np.ndarray, path: Path, colours: Mapping[str, int] | None, lossy: bool = False
) -> np.ndarray:
    """The last axis holds grey or RGB, and then alpha if there is any."""
    pixels = _drop_alpha(pixels, path)
    if pixels.shape[-1] == 1:
        grey = pixels[..., 0]
        names_a_grey = colours and any(_code(colour) % 0x010101 == 0 for colour in colours)
        if not names_a_grey or grey.dtype != np.uint8 or grey.max() < 128:  # labels already
            return grey
    if colours:
        return _map_colours(_pack(pixels), colours, path)
    red, green, blue = np.moveaxis(pixels, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    tint = (brightest - np.minimum(np.minimum(red, green), blue)).max()
    if tint <= (JPEG_TINT if lossy else 0):
        return brightest
    return _keep_one_colour(_pack(pixels), path)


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
