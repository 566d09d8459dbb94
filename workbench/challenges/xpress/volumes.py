"""Label volumes in HDF5 files that are not trusted, read a piece at a time."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path

import h5py
import numpy as np

from workbench.challenges.xpress.region import Triple
from workbench.messages import UserError

MAX_SIDE = 1_000_000  # voxels; keeps every voxel's number within 64 bits
MAX_NM = 10**9
MAX_CHUNK_BYTES = 400_000_000  # HDF5 inflates a chunk whole
UNCHUNKED_PIECE = (1, 1024, 4096)
GREATEST_RATIOS = {h5py.h5z.FILTER_DEFLATE: 1032, h5py.h5z.FILTER_LZF: 88}


@dataclass(frozen=True)
class Volume:
    """A 3-D dataset of integers. `source` names it in messages."""

    dataset: h5py.Dataset
    source: object

    def __post_init__(self) -> None:
        dataset, source = self.dataset, self.source
        if dataset.is_virtual or dataset.external:
            raise UserError(
                f"{source} keeps its voxels in other files, which are never followed. "
                "Write them into the dataset itself."
            )
        if dataset.ndim != 3 or not all(0 < side <= MAX_SIDE for side in dataset.shape):
            raise UserError(
                f"{source} has shape {dataset.shape}. Give a volume with axes z, y, x, "
                f"each of 1 to {MAX_SIDE:,} voxels."
            )
        if dataset.dtype.kind not in "iu":
            raise UserError(f"{source} holds {dataset.dtype}. Save the labels as uint64.")
        if prod(self.piece) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
            raise UserError(
                f"{source} is stored in chunks of {dataset.chunks}, over the limit of "
                f"{MAX_CHUNK_BYTES // 10**6} MB each. Save it with smaller chunks."
            )
        self._refuse_oversized_chunks()

    def _refuse_oversized_chunks(self) -> None:
        """HDF5 inflates a chunk to the end of its stream, whatever size the file declares."""
        stored, plan = self.dataset.id, self.dataset.id.get_create_plist()
        filters = [plan.get_filter(place)[0] for place in range(plan.get_nfilters())]
        filters = [each for each in filters if each != h5py.h5z.FILTER_FLETCHER32]
        if not (packers := filters[filters[:1] == [h5py.h5z.FILTER_SHUFFLE] :]):
            return
        if len(packers) > 1 or packers[0] not in GREATEST_RATIOS:
            raise UserError(f"{self.source} is compressed in an unusual way. Save it with gzip.")
        room = prod(self.piece) * self.dataset.dtype.itemsize + 8  # with a checksum

        def check(chunk: h5py.h5d.StoreInfo) -> None:
            if chunk.size * GREATEST_RATIOS[packers[0]] <= MAX_CHUNK_BYTES:
                return
            if chunk.size <= room * 1.01:
                with suppress(zlib.error):
                    packed = stored.read_direct_chunk(chunk.chunk_offset)[1]
                    if len(zlib.decompressobj().decompress(packed, room)) < room:
                        return
            raise UserError(
                f"{self.source} has a chunk that may inflate beyond its declared size. "
                "Save it again, with gzip."
            )

        stored.chunk_iter(check)

    @property
    def piece(self) -> Triple:
        """The shape in which the volume is cheapest to read."""
        return self.dataset.chunks or UNCHUNKED_PIECE

    def nanometres(self, name: str, least: int = -MAX_NM) -> Triple:
        """An attribute with a whole number for each axis."""
        value = np.asarray(self.dataset.attrs.get(name, []))
        numbers = value.shape == (3,) and value.dtype.kind in "iuf"
        if not numbers or not all(least <= n <= MAX_NM and n == int(n) for n in value.tolist()):
            found = f"is {str(value.tolist())[:60]}" if value.size else "is missing"
            raise UserError(
                f"{self.source}: the attribute '{name}' {found}. Set it on the dataset to three "
                f"{'positive ' * (least > 0)}whole numbers of nm, for z, y and x."
            )
        return tuple(map(int, value))

    def read(self, start: np.ndarray | Triple, stop: np.ndarray | Triple) -> np.ndarray:
        try:
            return self.dataset[tuple(map(slice, start, stop))]
        except OSError as error:
            raise UserError(
                f"{self.source} is damaged, or compressed by a plug-in ({error}). "
                "Save it again, with gzip or no compression."
            ) from error

    def labels_at(self, voxels: np.ndarray) -> np.ndarray:
        """Look up rows of z, y, x, reading only the pieces that hold one, and each of them once."""
        pieces = np.ravel_multi_index(tuple((voxels // self.piece).T), self.dataset.shape)
        order = np.argsort(pieces)
        labels = np.empty(len(voxels), self.dataset.dtype.newbyteorder("="))
        for rows in np.split(order, np.flatnonzero(np.diff(pieces[order])) + 1):
            wanted = voxels[rows]
            corner = wanted.min(axis=0)
            box = self.read(corner.tolist(), (wanted.max(axis=0) + 1).tolist())
            labels[rows] = box[tuple((wanted - corner).T)]
        return labels

    def read_every_chunk(self) -> None:
        """Raise on a chunk that cannot be inflated."""
        corners: list[Triple] = []
        if self.dataset.chunks:
            self.dataset.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
        for corner in corners:
            self.read(corner, np.add(corner, 1))


@contextmanager
def open_hdf5(path: Path, source: object) -> Iterator[tuple[h5py.File, list[str]]]:
    """Yield the file and the names of its datasets. Links, which may lead out, are left out."""
    if not path.is_file():
        raise UserError(f"{source} is not a file. Check the path.")
    names: list[str] = []

    def collect(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            names.append(name)

    try:
        file = h5py.File(path, "r")
        file.visititems(collect)  # follows hard links only
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise UserError(
            f"{source} is not a readable HDF5 file ({error}). Save it again."
        ) from error
    with file:
        yield file, names
