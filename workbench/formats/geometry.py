"""Where a volume's voxels lie in space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.messages import UserError

MAX_VOXELS = 4_000_000_000
MILLIMETRES = {  # in a unit of length, as headers spell it
    name: size
    for size, names in {
        1e-7: "å angstrom",
        1e-6: "nm nanometer nanometre",
        1e-3: "um \u00b5m \u03bcm \ufffdm \\u00b5m micron micrometer micrometre",
        1.0: "mm millimeter millimetre",
        10.0: "cm centimeter centimetre",
        1e3: "m meter metre",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True, eq=False)
class Geometry:
    affine: np.ndarray  # 4 x 4, from a voxel's index to millimetres right, anterior and superior
    placed: bool = True  # a TIFF tells its spacing alone
    other: "Geometry | None" = None  # how ITK may read a NIfTI header that nibabel reads as this
    sform_code: int = 2  # by which ITK chooses between the two

    @property
    def steps(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def spacing(self) -> tuple[float, ...]:
        """As NIfTI would keep it, so that the format changes no score: 0.7, not 0.69999999."""
        return tuple(float(str(step)) for step in self.steps.astype(np.float32))

    @property
    def directions(self) -> np.ndarray:
        return self.affine[:3, :3] / self.steps

    @property
    def origin(self) -> np.ndarray:
        return self.affine[:3, 3]

    @property
    def readings(self) -> list["Geometry"]:
        return [self, self.other] if self.other else [self]

    @property
    def is_placeholder(self) -> bool:
        """Whether it is what programs write when they know no spacing."""
        return self.spacing == (1, 1, 1) and not all(each.origin.any() for each in self.readings)

    def to_json(self) -> dict[str, Any]:
        other = self.other and self.other.to_json()
        return vars(self) | {"affine": self.affine.tolist(), "other": other}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Geometry":
        other = saved["other"] and cls.from_json(saved["other"])
        return cls(np.array(saved["affine"]), saved["placed"], other, saved["sform_code"])

    def describe(self, what: str) -> str:
        if what == "spacing":
            return f"{spell_sides(self.spacing)} mm"
        if what == "origin":
            return f"{_point(self.origin)} mm"
        return " ".join(map(_point, self.directions.T))


@dataclass(frozen=True)
class Grid:
    """A file's voxels, without their values."""

    source: Path | str
    shape: tuple[int, ...]
    geometry: Geometry | None = None

    def axes_of(self, shape: tuple[int, ...]) -> str | None:
        """Those of an array on this grid, with slices before rows and channels first or last."""
        space = self.shape if len(self.shape) == 2 else self.shape[::-1]
        letters = "ZYX"[-len(space) :]
        return {shape[:-1]: f"{letters}C", shape[1:]: f"C{letters}", shape: letters}.get(space)


def from_lps(affine: np.ndarray) -> np.ndarray:
    """ITK and DICOM count to the left and to the back."""
    return np.diag([-1.0, -1, 1, 1]) @ affine


def millimetres(unit: str) -> float | None:
    """None for "pixel" and the like, and for inches, which only ever come from a printer's DPI."""
    return MILLIMETRES.get(unit.strip().lower().removesuffix("s"))


def _point(numbers: np.ndarray) -> str:
    return "(" + ", ".join(f"{round(number, 4) + 0:g}" for number in numbers) + ")"


def spell_sides(sides: Sequence[float]) -> str:
    return " x ".join(f"{side:.7g}" for side in sides)


def refuse_oversized(shape: Sequence[int], source: object) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise UserError(
            f"{source} declares {spell_sides(shape)} voxels, and the limit is {MAX_VOXELS:,}. "
            "If its header is sound, cut it into smaller volumes."
        )
