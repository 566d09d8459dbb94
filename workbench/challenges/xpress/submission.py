"""Opening a submission, and checking it against the challenge's format."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.challenges.archives import unpacked
from workbench.challenges.xpress.region import REGIONS, SUBMISSION_NM, VoxelGrid
from workbench.challenges.xpress.volumes import Volume, open_hdf5
from workbench.messages import UserError, some

MEMBER = "submission.h5"
DATASET = "submission"
MAX_UNPACKED_BYTES = 9 * 10**9  # room for the test region at 33 nm, uncompressed
MAX_MEMBERS = 100


@dataclass(frozen=True)
class Submission:
    volume: Volume
    grid: VoxelGrid
    members: list[str] | None  # None for a bare HDF5 file

    def faults(self) -> list[str]:
        """What does not hinder scoring here, but would fail at the challenge."""
        faults = []
        if self.members not in (None, [MEMBER]):
            faults.append(
                f"the zip holds {some(map(repr, self.members or []))}, not {MEMBER} alone"
            )
        if self.volume.dataset.dtype != np.uint64:
            faults.append(f"the labels are {self.volume.dataset.dtype}, not uint64")
        if self.grid.resolution != (SUBMISSION_NM,) * 3:
            faults.append(f"the resolution is {self.grid.resolution}, not {SUBMISSION_NM} nm")
        return faults


@contextmanager
def open_submission(path: Path) -> Iterator[Submission]:
    """Open a zip, or the HDF5 file that would go in one."""
    with ExitStack() as stack:
        inner, members = path, None
        if path.suffix.lower() == ".zip":
            folder = stack.enter_context(unpacked(path, MAX_UNPACKED_BYTES, MAX_MEMBERS))
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            members = [file.relative_to(folder).as_posix() for file in files]
            named = [file for file in files if file.name == MEMBER]
            if len(named) != 1:
                raise UserError(
                    f"{path} holds {some(map(repr, members)) or 'nothing'}. "
                    f"Zip one file, called {MEMBER}."
                )
            (inner,) = named
        file, names = stack.enter_context(open_hdf5(inner, path))
        if DATASET not in names:
            raise UserError(
                f"{path} has no dataset '{DATASET}' (links are not followed); it has "
                f"{some(map(repr, names)) or 'none'}. `workbench xpress-pack` makes a submission."
            )
        volume = Volume(file[DATASET], path)
        resolution = volume.nanometres("resolution", least=1)
        grid = VoxelGrid(volume.nanometres("offset"), resolution, volume.dataset.shape)
        yield Submission(volume, grid, members)


def check_submission(path: Path, mode: str | None = None) -> str:
    """Raise on a submission that the challenge would not score; else describe it."""
    with open_submission(path) as submission:
        if faults := submission.faults():
            raise UserError(
                f"{path} is not a valid submission: {'; '.join(faults)}. "
                "`workbench xpress-pack` makes a valid one."
            )
        grid = submission.grid
        grid.region(mode, path)
        submission.volume.read_every_chunk()
    covered = [name for name, region in REGIONS.items() if grid.extent.covers(region)]
    return (
        f"{path} has a valid format: {' x '.join(map(str, grid.shape))} voxels, {grid.extent}.\n"
        f"Regions covered: {', '.join(covered) or 'neither test nor validation'}."
        + ("" if submission.members else f"\nTo submit it, zip it as {MEMBER}.")
    )
