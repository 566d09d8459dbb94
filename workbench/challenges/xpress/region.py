"""Boxes in nanometres, and the challenge's two. Axes are z, y, x."""

from dataclasses import dataclass

import numpy as np

from workbench.messages import UserError

Triple = tuple[int, ...]

SUBMISSION_NM = 99
SOURCE_NM = 33


@dataclass(frozen=True)
class Region:
    offset: Triple
    size: Triple

    @property
    def end(self) -> np.ndarray:
        return np.add(self.offset, self.size)

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.all((points >= self.offset) & (points < self.end), axis=1)

    def covers(self, other: "Region") -> bool:
        return bool((np.less_equal(self.offset, other.offset) & (other.end <= self.end)).all())

    def __str__(self) -> str:
        spans = zip("zyx", self.offset, self.end, strict=True)
        return ", ".join(f"{axis} {start} to {end}" for axis, start, end in spans) + " nm"


REGIONS = {
    "test": Region((3267,) * 3, (33066,) * 3),
    "validation": Region((8316,) * 3, (23067,) * 3),
}


@dataclass(frozen=True)
class VoxelGrid:
    """Where a volume's voxels lie."""

    offset: Triple
    resolution: Triple
    shape: Triple

    @property
    def extent(self) -> Region:
        sides = zip(self.shape, self.resolution, strict=True)
        return Region(self.offset, tuple(voxels * nm for voxels, nm in sides))

    def voxels(self, points: np.ndarray | Triple) -> np.ndarray:
        return np.subtract(points, self.offset).astype(np.int64) // self.resolution

    def region(self, mode: str | None, source: object) -> Region:
        """The mode's region, which must be a crop of this grid, or else all of it."""
        if mode is None:
            return self.extent
        region = REGIONS[mode]
        if not self.extent.covers(region):
            raise UserError(
                f"{source} spans {self.extent}, which does not cover the {mode} region, {region}. "
                "Check --mode, and the volume's offset and resolution."
            )
        if (np.subtract(region.offset, self.offset) % self.resolution).any():
            raise UserError(
                f"{source}: with offset {self.offset} and resolution {self.resolution}, the {mode} "
                f"region, {region}, starts inside a voxel. Check both; they are in nm."
            )
        return region
