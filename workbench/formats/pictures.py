"""Reading PNG, JPEG, GIF, BMP and PGM at their full depth."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from workbench.messages import UserError

# Pillow warns at half the size at which it refuses a picture, and only the refusal matters here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Open a picture. Whatever goes wrong in decoding it names the file."""
    try:
        with Image.open(path) as picture:
            refuse_rotation(picture.getexif().get(ExifTags.Base.Orientation, 1), path)
            yield picture
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} is too large ({error}) Cut it into smaller pictures.") from error
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist. Check the path.") from error
    except _DAMAGE as error:
        raise UserError(
            f"{path} is damaged or is not a picture ({error}). Copy or export it again."
        ) from error


def refuse_rotation(orientation: int, path: Path) -> None:
    if orientation in range(2, 9):
        raise UserError(
            f"{path} has an EXIF rotation, which some programs apply and others ignore, "
            "so image and mask may not line up. Save it upright, without that tag."
        )


def refuse_animation(picture: Image.Image, path: Path) -> None:
    if page_count(picture) > 1:
        raise UserError(f"{path} is an animation. Save one picture, or a volume as TIFF or NIfTI.")


def page_count(picture: Image.Image) -> int:
    return 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)  # MPO: a JPEG preview


def decode(picture: Image.Image, path: Path) -> np.ndarray:
    """Height x width x channels: grey or RGB, and then alpha if there is any."""
    if picture.mode in ("RGB", "RGBA") and _is_deep(picture, path):
        picture.load()  # Pillow tells of damage, but keeps only 8 bits of a colour
        return _decode_deep(path)
    if picture.mode in ("1", "P", "PA", "CMYK", "YCbCr", "LAB", "HSV", "RGBX"):
        picture = picture.convert("L" if picture.mode == "1" else "RGBA")
    return np.atleast_3d(np.asarray(picture))


def _is_deep(picture: Image.Image, path: Path) -> bool:
    if picture.format == "PNG":
        with path.open("rb") as file:
            return file.read(25)[24] == 16  # the bit depth in the header
    return (netpbm_ceiling(picture) or 0) > 255


def netpbm_ceiling(picture: Image.Image) -> int | None:
    """The highest value that a PGM or PPM declares, where Pillow stretches it to full scale."""
    if picture.format != "PPM" or picture.mode == "1":
        return None
    codec, _, _, arguments = picture.tile[0]  # type: ignore[attr-defined]
    return None if codec == "raw" else arguments[-1]


def _decode_deep(path: Path) -> np.ndarray:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its 16-bit colours cannot be decoded")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
