"""Turning a mask's colours into labels."""

import re
from collections.abc import Mapping

import numpy as np

from workbench.formats.grey_levels import present_values
from workbench.messages import UserError, some

# A colour with no label is carried as this plus 0xRRGGBB, until the whole set has been seen.
UNMAPPED = 0xFF000000
REMEDY = (
    "Give each colour a label: --colours '#ff0000=1,#00ff00=2', or in a sweep "
    "'data.colours={ff0000:1,00ff00:2}'."
)


def spell(code: int) -> str:
    return f"#{code & 0xFFFFFF:06x}"


def pack(pixels: np.ndarray) -> np.ndarray:
    """0xRRGGBB for each pixel, or for each entry of a palette."""
    pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    codes = np.zeros(pixels.shape[:-1], np.uint32)
    for channel in range(3):
        codes <<= 8
        codes |= pixels[..., channel % pixels.shape[-1]].astype(np.uint8, copy=False)
    return codes


def map_colours(codes: np.ndarray, colours: Mapping[str, int], source: object) -> np.ndarray:
    """Black is the background unless the map says otherwise."""
    labels = {0: 0} | {_code(colour, label): label for colour, label in colours.items()}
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


def keep_one_colour(codes: np.ndarray, source: object) -> np.ndarray:
    """One colour on black needs no map."""
    if len(present := present_values(codes)) > 1:
        raise UserError(f"{source} holds several colours: {some(map(spell, present))}. {REMEDY}")
    return np.where(codes != 0, codes | UNMAPPED, codes)


def _code(colour: str, label: int) -> int:
    digits = re.fullmatch(r"#?([0-9a-fA-F]{6})", str(colour).strip())
    if not digits or not isinstance(label, int) or not 0 <= label < 2**16:
        raise UserError(
            f"The colour map has '{colour}' for '{label}'. Write a colour as #rrggbb, and its "
            "label as a whole number from 0 to 65535."
        )
    return int(digits[1], 16)
