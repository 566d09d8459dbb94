"""Images and masks decoded into the cache, keyed by the content of their files."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.data.cache import cache_folder, cached, map_array, source_digest
from workbench.data.pixels import PixelFormat
from workbench.data.spec import ListedCase
from workbench.files import array_digest, file_digest, value_digest
from workbench.messages import UserError

# Taken on import, so that it describes the code that is loaded, not a later edit. It names cache
# entries only: ids follow the pixels.
DECODING_DIGEST = source_digest(
    *("data/decoding", "data/pixels"),
    *(f"formats/{m}" for m in ("pictures", "masks", "rasters", "grey_levels", "colours")),
)


@dataclass(frozen=True)
class Decoded:
    """What is known of a decoded file without touching its pixels."""

    stem: str  # of its files in the cache
    digest: str  # of the pixels, whatever the file's format
    plain_digest: str  # the same for a grey image saved in colour, or a mask in any white
    shape: list[int]
    dtype: str

    def read(self) -> np.ndarray:
        return map_array(cache_folder() / f"{self.stem}.npy")


@dataclass(frozen=True)
class DecodedImage(Decoded):
    smallest: dict[str, Any]  # the fields of its smallest PixelFormat


@dataclass(frozen=True)
class DecodedMask(Decoded):
    present: list[int]  # its non-zero values
    cut: bool  # it had soft edges


class DecodedCase(NamedTuple):
    files: ListedCase
    image: DecodedImage
    mask: DecodedMask


_Pixels = tuple[np.ndarray, np.ndarray, dict[str, Any]]  # as read, in plain form, and other facts


def decode_image(path: Path, content: str) -> DecodedImage:
    """`content` is the digest of the file, and the key of its entries."""

    def decode() -> _Pixels:
        from workbench.formats.pictures import read_image

        image = read_image(path)
        smallest = PixelFormat.smallest(image)
        return image, smallest.conform(image), {"smallest": vars(smallest)}

    return DecodedImage(**_decoded(path, content, "image", decode))


def decode_mask(
    path: Path, content: str, colours: dict[str, int] | None, known: Collection[int]
) -> DecodedMask:
    def decode() -> _Pixels:
        from workbench.formats.masks import read_mask

        mask = read_mask(path, colours, known)
        if min(mask.present, default=0) < 0:
            raise UserError(
                f"{path} holds the label {mask.present[0]}. Training takes no negative labels, "
                "and ignores no pixels: make them 0, the background, or a structure of their own."
            )
        compact = mask.values.astype(np.min_scalar_type(max(mask.present, default=0)))
        return compact, (compact != 0).view(np.uint8), {"present": mask.present, "cut": mask.cut}

    return DecodedMask(**_decoded(path, content, ["mask", colours, sorted(known)], decode))


def _decoded(
    path: Path, content: str, options: object, decode: Callable[[], _Pixels]
) -> dict[str, Any]:
    stem = f"{content}-{value_digest([options, DECODING_DIGEST])[:16]}"

    @cache
    def pixels() -> _Pixels:
        decoded = decode()
        if file_digest(path) != content:  # or its old key would lead to its new pixels for good
            raise UserError(f"{path} changed while it was read. Repeat the command.")
        return decoded

    def describe(draft: Path) -> None:
        array, plain, facts = pixels()
        digest = array_digest(array)
        facts |= {"stem": stem, "digest": digest, "shape": array.shape, "dtype": array.dtype.name}
        facts["plain_digest"] = digest if plain is array else array_digest(plain)
        draft.write_text(json.dumps(facts))

    cached(f"{stem}.npy", lambda draft: np.save(draft, np.ascontiguousarray(pixels()[0])))
    return json.loads(cached(f"{stem}.json", describe).read_bytes())
