"""Reading 2-D pictures at their full depth."""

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
            if picture.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
                raise UserError(
                    f"{path} has an EXIF rotation, which some programs apply and others ignore, "
                    "so image and mask may not line up. Save it upright, without that tag."
                )
            yield picture
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} is too large ({error}) Cut it into smaller pictures.") from error
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist. Check the path.") from error
    except _DAMAGE as error:
        raise UserError(
            f"{path} is damaged or is not a picture ({error}). Copy or export it again."
        ) from error


def page_count(picture: Image.Image) -> int:
    return 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)  # MPO: a JPEG preview


def read_image(path: Path) -> np.ndarray:
    """Height x width x (1 or RGB), as uint8, uint16 or float32."""
    with open_picture(path) as picture:
        if (pages := page_count(picture)) > 1:
            raise UserError(f"{path} holds {pages} pages. Save each as a picture of its own.")
        pixels = decode(picture, path)
    pixels = pixels[..., : 1 if pixels.shape[2] < 3 else 3]
    if pixels.dtype not in (np.uint8, np.uint16):
        fits = pixels.dtype.kind in "iu" and pixels.min() >= 0 and pixels.max() < 2**16
        pixels = pixels.astype(np.uint16 if fits else np.float32)
        if not np.isfinite(pixels).all():
            raise UserError(f"{path} holds NaN or infinite values. Replace them with numbers.")
    return np.require(pixels, requirements=["C", "W"])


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
    if picture.format == "TIFF":
        return bool(np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 8)) > 8)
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
