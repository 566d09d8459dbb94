"""Reading TIFF pictures and stacks: the stored numbers, however a viewer would show them."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from workbench.formats.geometry import Geometry, millimetres, refuse_oversized, spell_sides
from workbench.formats.pictures import decode, open_picture, refuse_rotation
from workbench.messages import UserError

FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
LOST_PIXELS = re.compile(
    r"corrupted (file|tag list)|page offset|offset to|circular|zeroed|Strip|segments"
    r"|TiffTag 270 .* offset"  # the description, which names the axes
)
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _collect(record: logging.LogRecord) -> bool:
    """tifffile only logs that pages are lost, and reads on."""
    if (complaints := _complaints.get()) is not None:
        complaints += LOST_PIXELS.findall(record.getMessage())
    return complaints is None


logging.getLogger("tifffile").addFilter(_collect)


def _refuse_lost_pixels() -> None:
    if _complaints.get():
        raise ValueError("a part of it is missing")


@contextmanager
def open_tiff(path: Path) -> Iterator["Tiff"]:
    """Whatever goes wrong in decoding it names the file. No other file is ever opened."""
    token = _complaints.set([])
    try:
        with tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False) as file:
            yield Tiff(path, file)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own
        raise UserError(
            f"{path} is damaged or is not a picture ({error}). Copy or export it again."
        ) from error
    finally:
        _complaints.reset(token)


class Tiff:
    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file, self.page = path, file, file.pages.first
        pages = len(file.pages)
        if file.is_ome and math.prod(int(self._ome(f"Size{a}") or 1) for a in "ZT") > pages:
            raise UserError(f"{path} holds only a part of its OME image. Save it as one file.")
        first, *others = file.series
        self.shape, self.letters = first.shape, first.axes
        self.by_page = bool(others)  # a writer that appends pages may make a series of each
        if others:
            if file.is_ome or len({(each.shape, each.dtype) for each in file.pages}) > 1:
                raise UserError(f"{path} holds several images that differ. Save each alone.")
            self.shape, self.letters = (pages, *self.page.shape), "I" + self.page.axes
        kept = [at for at, side in enumerate(self.shape) if side > 1 or self.letters[at] in "YX"]
        self.shape = tuple(self.shape[at] for at in kept)
        self.letters = "".join(self.letters[at] for at in kept)
        _refuse_lost_pixels()
        refuse_oversized(self.shape, path)
        refuse_rotation(self.page.tags.valueof("Orientation", 1), path)

    @property
    def is_colour(self) -> bool:
        """Whether its samples are RGB or grey with alpha, rather than plain channels."""
        extra = self.page.extrasamples
        if self.page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
            return len(extra) == 1 and extra[0] in ALPHA
        return "S" in self.letters and self.page.samplesperpixel <= 4

    @property
    def is_fax(self) -> bool:
        """Picture editors write these, and keep the looks: white is 0 there."""
        return self.page.compression in FAX and self.page.photometric == PHOTOMETRIC.MINISWHITE

    @property
    def declares_axes(self) -> bool:
        """tifffile saves a bare array with 3 or 4 planes as if they were colours."""
        return not (set(self.letters) & set("QI") or self._is_bare_planes)

    @property
    def _is_bare_planes(self) -> bool:
        return self.file.is_shaped and self.letters.endswith("SYX")

    @property
    def palette(self) -> np.ndarray | None:
        if self.page.photometric != PHOTOMETRIC.PALETTE:
            return None
        colours = self.page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def axes(self, dims: int | None = None) -> str:
        """Z, Y, X, C for channels and S for colours. `dims` settles what the file leaves open."""
        if len(self.shape) == 3 and not self.declares_axes:
            if dims == 2 and not self._is_bare_planes:
                return "CYX" if self.shape[0] <= self.shape[2] else "YXC"
            if dims == 3 or not self._is_bare_planes:
                return "ZYX"
        if self.letters == "QQYX" and self.shape[-1] < min(self.shape[:-1]):
            return "ZYXC"
        if self.letters == "QQYX" and self.shape[0] <= min(4, self.shape[1] - 1):
            return "CZYX"
        return re.sub("[^YXCS]", "Z", self.letters)

    def read(self) -> np.ndarray:
        if self.page.photometric > PHOTOMETRIC.PALETTE and self.letters == "YXS":
            with open_picture(self.path) as picture:  # CMYK and the like, which Pillow makes RGB
                return decode(picture, self.path)[..., :3]
        if self.by_page:
            array = np.stack([page.asarray(maxworkers=1) for page in self.file.pages])
        else:
            array = self.file.asarray(maxworkers=1)
        _refuse_lost_pixels()
        array = array.reshape(self.shape)
        return array * np.uint8(255) if array.dtype == bool else array

    def arranged(self, array: np.ndarray, axes: str) -> np.ndarray:
        """y, x, channel for a picture, and x, y, z, channel for a stack."""
        axes = axes.replace("S", "C")
        if len(set(axes)) < len(axes):
            raise UserError(
                f"{self.path} has the shape {spell_sides(self.shape)} ({self.letters}), which is "
                "more than slices and channels. Save one time point, with its axes named ZCYX."
            )
        if "C" not in axes:
            array, axes = array[..., None], axes + "C"
        return array.transpose([axes.index(each) for each in ("XYZC" if "Z" in axes else "YXC")])

    def geometry(self, axes: str) -> Geometry | None:
        """The spacing of a stack that ImageJ or OME has calibrated."""
        if "Z" not in axes or "T" in self.letters:
            return None
        if self.file.is_ome:
            sizes = [float(self._ome(f"PhysicalSize{axis}") or 0) for axis in "XYZ"]
            units = [self._ome(f"PhysicalSize{axis}Unit") or "um" for axis in "XYZ"]
        else:
            told = self.file.imagej_metadata or {}
            sizes = [1 / (each or math.inf) for each in self.page.resolution]
            sizes.append(abs(float(told.get("spacing", 1))))
            units = [told.get(f"{axis}unit", told.get("unit", "")) for axis in "xyz"]
        steps = [size * (millimetres(str(u)) or 0) for size, u in zip(sizes, units, strict=True)]
        known = all(0 < step < math.inf for step in steps)
        return Geometry(np.diag([*steps, 1]), placed=False) if known else None

    def _ome(self, attribute: str) -> str | None:
        from html import unescape

        found = re.search(rf"""Pixels\b[^>]*\s{attribute}=["']([^"']*)""", self.file.ome_metadata)
        return unescape(found[1]) if found else None


def write_tiff(path: Path, values: np.ndarray, geometry: Geometry | None) -> None:
    """Labels of 8 or 16 bits, as ImageJ reads them."""
    told: dict[str, Any] = {"axes": "ZYX"[-values.ndim :]}
    resolution = None
    if geometry:
        x, y, z = geometry.steps * 1000
        resolution, told = (1 / x, 1 / y), told | {"spacing": z, "unit": "um"}
    pixels = values.T if values.ndim == 3 else values
    tifffile.imwrite(
        path, pixels, imagej=True, resolution=resolution, metadata=told, compression="zlib"
    )
