"""Images and masks decoded into the cache, keyed by the content of their files."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench import formats
from workbench.data.cache import cache_folder, cached, map_array, source_digest
from workbench.data.images import read_channels
from workbench.data.labels import Labels
from workbench.data.pairing import list_files
from workbench.data.pixels import PixelFormat
from workbench.data.spec import ListedCase
from workbench.files import array_digest, file_digest, value_digest
from workbench.formats.extensions import files_of, is_series
from workbench.formats.geometry import Geometry, Grid
from workbench.messages import UserError

# Taken on import, so that it describes the code that is loaded, not a later edit. It names cache
# entries only: ids follow the pixels.
DECODING_DIGEST = source_digest(
    *("data/decoding", "data/images", "data/pixels", "data/layers"),
    *sorted(f"formats/{path.stem}" for path in Path(formats.__file__).parent.glob("*.py")),
)


@dataclass(frozen=True)
class Decoded:
    """What is known of a decoded file without touching its pixels."""

    stem: str  # of its file in the cache
    digest: str  # of the pixels, whatever the file's format
    plain_digest: str  # the same for a grey image in colour, a turned volume, a mask in any white
    shape: list[int]
    dtype: str

    def read(self) -> np.ndarray:
        return map_array(cache_folder() / f"{self.stem}.npy")


@dataclass(frozen=True)
class DecodedImage(Decoded):
    smallest: dict[str, Any]  # the fields of its smallest PixelFormat
    is_blank: bool  # of one value, as slices outside a body are, so no sign of a leak
    place: Any  # its geometry as JSON, or None

    @cached_property
    def geometry(self) -> Geometry | None:
        return Geometry.from_json(self.place) if self.place else None


@dataclass(frozen=True)
class DecodedMask(Decoded):
    present: list[int]  # its non-zero values
    has_zero: bool
    cut: bool  # it had soft edges
    segments: dict[str, list[int]] | None  # where it names its structures, the values of each

    def values(self, labels: Labels) -> set[int]:
        """Those that mark a structure, as `Labels.apply` gives them."""
        moved = {labels.background} if self.has_zero and labels.background else set()
        return set(self.present) - {labels.background, *labels.ignore} | moved


class DecodedCase(NamedTuple):
    files: ListedCase
    image: DecodedImage
    mask: DecodedMask
    within: DecodedMask | None


_Pixels = tuple[np.ndarray, dict[str, Any]]  # as read, with its digests and other facts


def content_key(paths: Sequence[Path]) -> str:
    """The digest of some files, with any that their headers lead to. It keys their entries."""
    digests = []
    for path in paths:
        if path.is_dir() and not is_series(path):  # a file for each structure, which it names
            digests.append(value_digest({p.name: content_key([p]) for p in list_files(path)}))
        else:
            digests += map(file_digest, files_of(path))
    return digests[0] if len(digests) == 1 else value_digest(digests)


def decode_image(paths: Sequence[Path], key: str, dims: int | None) -> DecodedImage:
    def decode() -> _Pixels:
        image, geometry = read_channels(paths, dims)
        channels = image.shape[-1]
        if image.ndim > 3 or len(paths) > 1 or channels not in (1, 3):
            smallest = PixelFormat(channels, "float32", scan=True)
            digests = _digests(image, _upright(image, geometry), image.ndim - 1, smallest.dtype)
        else:
            smallest = PixelFormat.smallest(image)
            digests = _digests(image, smallest.conform(image), 2)
        facts = {
            "smallest": vars(smallest),
            "is_blank": bool(image.min() == image.max()),
            "place": geometry and geometry.to_json(),
        }
        return np.asarray(image, order=_order(image.ndim - 1)), facts | digests

    return DecodedImage(**_decoded(paths, key, ["image", dims], decode))


def _upright(image: np.ndarray, geometry: Geometry | None) -> np.ndarray:
    """Turned to the world's axes, so that a copy saved in another orientation is known."""
    if geometry is None:
        return image
    from nibabel.orientations import apply_orientation, io_orientation

    turns = io_orientation(geometry.affine)
    return image if (turns == [[0, 1], [1, 1], [2, 1]]).all() else apply_orientation(image, turns)


def decode_mask(
    path: Path,
    key: str,
    grid: Grid,
    colours: dict[str, int] | None = None,
    known: Collection[int] = (),
    background: int = 0,
) -> DecodedMask:
    """On the grid of its image."""

    def decode() -> _Pixels:
        from workbench.data.layers import read_on_grid

        mask, segments = read_on_grid(path, grid, colours, known, background)
        return _mask_facts(mask.values, mask.present, mask.cut, segments)

    place = grid.geometry and grid.geometry.to_json()
    options = ["mask", colours, sorted(known), background, grid.shape, place]
    return DecodedMask(**_decoded([path], key, options, decode))


def relabelled(mask: DecodedMask, lookup: Sequence[int]) -> DecodedMask:
    """With `lookup[value]` for each value."""

    def decode() -> _Pixels:
        present = sorted({lookup[value] for value in mask.present} - {0})
        table = np.array(lookup, np.min_scalar_type(max(lookup)))
        return _mask_facts(table[mask.read().T].T, present, mask.cut, None)

    return DecodedMask(**_decoded([], mask.stem.partition("-")[0], [mask.stem, lookup], decode))


def _mask_facts(values: np.ndarray, present: Sequence[int], cut: bool, segments: object) -> _Pixels:
    ends = min([0, *present]), max([0, *present])
    kind = np.result_type(*map(np.min_scalar_type, ends))
    compact = np.asarray(values, kind, _order(values.ndim))
    plain = compact if set(present) <= {1} else (compact != 0).view(np.uint8)
    facts = {"present": present, "has_zero": not plain.min(), "cut": cut, "segments": segments}
    return compact, facts | _digests(compact, plain, values.ndim)


def _order(dims: int) -> Literal["C", "F"]:
    """x runs fastest through memory: it is a picture's last axis, and a volume's first."""
    return "C" if dims == 2 else "F"


def _digests(
    whole: np.ndarray, plain: np.ndarray, dims: int, dtype: str | None = None
) -> dict[str, Any]:
    def digest(array: np.ndarray) -> str:
        return array_digest(array.T if _order(dims) == "F" else array, dtype)

    own = digest(whole)
    return {"digest": own, "plain_digest": own if plain is whole else digest(plain)}


def _decoded(
    paths: Sequence[Path], key: str, options: object, decode: Callable[[], _Pixels]
) -> dict[str, Any]:
    """An entry is a .npy file with its facts as JSON behind the pixels, where NumPy never looks."""
    stem = f"{key}-{value_digest([options, DECODING_DIGEST])[:16]}"

    def write(draft: Path) -> None:
        array, facts = decode()
        # Or its old key would lead to its new pixels for good.
        if paths and content_key(paths) != key:
            raise UserError(f"{paths[0]} changed while it was read. Repeat the command.")
        text = json.dumps(facts | {"shape": array.shape, "dtype": array.dtype.name}).encode()
        with draft.open("wb") as file:
            np.save(file, array)
            file.write(text + len(text).to_bytes(4))

    with cached(f"{stem}.npy", write).open("rb") as file:
        end = file.seek(-4, os.SEEK_END)
        size = int.from_bytes(file.read())
        file.seek(end - size)
        return json.loads(file.read(size)) | {"stem": stem}
