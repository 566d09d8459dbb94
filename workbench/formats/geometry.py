"""Where a volume's voxels lie in space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.messages import UserError

MAX_VOXELS = 4_000_000_000
SPACING_SLACK = 1e-3  # relative
DRIFT_SLACK = 0.1  # in voxels, at the origin
SKEW_SLACK = 2e-3  # in radians


@dataclass(frozen=True, eq=False)
class Geometry:
    affine: np.ndarray  # 4 x 4, from a voxel's index to millimetres right, anterior and superior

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

    def turned_like(self, other: "Geometry", values: np.ndarray) -> tuple[np.ndarray, "Geometry"]:
        """Flip and permute the axes to run as the other's do. No voxel moves in space."""
        cosines = other.directions.T @ self.directions
        order = np.abs(cosines).argmax(axis=1).tolist()
        if len(set(order)) < 3:
            return values, self
        values, affine = values.transpose(order), self.affine[:, [*order, 3]]
        for axis in np.flatnonzero(cosines[range(3), order] < 0).tolist():
            values = np.flip(values, axis)
            affine[:, 3] += affine[:, axis] * (values.shape[axis] - 1)
            affine[:, axis] *= -1
        return values, Geometry(affine)

    def difference(self, other: "Geometry") -> str | None:
        """What sets two grids apart by more than rounding or a slight skew."""
        if not np.allclose(self.steps, other.steps, rtol=SPACING_SLACK, atol=0):
            return "spacing"
        if np.abs(self.directions - other.directions).max() > SKEW_SLACK:
            return "direction"
        drift = np.linalg.solve(self.affine[:3, :3], other.origin - self.origin)
        return "origin" if np.abs(drift).max() > DRIFT_SLACK else None

    def describe(self, what: str) -> str:
        if what == "spacing":
            return f"{spell_sides(self.spacing)} mm"
        if what == "origin":
            return f"{_point(self.origin)} mm"
        return " ".join(map(_point, self.directions.T))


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
