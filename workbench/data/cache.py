"""Decoded images on disk: keyed by content, memory-mapped, and shared by all of a user's runs."""

import json
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from workbench.files import array_digest, file_digest, replacing, value_digest
from workbench.messages import UserError


def cache_folder() -> Path:
    chosen = Path(os.environ.get("WORKBENCH_CACHE") or user_cache_path("workbench"))
    # A folder of our own inside the chosen one, so that clearing it removes nothing else.
    folder = chosen.expanduser().absolute() / "decoded"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o777 != 0o700 or not os.access(folder, os.W_OK):
            folder.chmod(0o700)  # only its owner can
    except OSError as error:
        raise UserError(
            f"The image cache cannot be kept in {folder} ({error.strerror}). "
            "Set WORKBENCH_CACHE to a folder of your own."
        ) from error
    return folder


def cache_size() -> int:
    """In bytes."""
    size = 0
    for path in cache_folder().iterdir():
        with suppress(FileNotFoundError):  # a running sweep's draft
            size += path.stat().st_size
    return size


def clear_cache() -> None:
    for path in cache_folder().iterdir():
        path.unlink(missing_ok=True)


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The path of a cached file. Of all who ask at once, one writes it and the rest wait."""
    path = cache_folder() / name
    if not path.exists():
        with FileLock(path.with_name(f"{name}.lock")):
            if not path.exists():
                with replacing(path) as draft:
                    write(draft)
    return path


def map_array(path: Path) -> np.ndarray:
    # Copy-on-write, which torch accepts without a copy; nothing writes to it.
    return np.load(path, mmap_mode="c")


@dataclass(frozen=True)
class Decoded:
    """What is known of a decoded file without touching its pixels."""

    key: str
    digest: str  # of the pixels, whatever the file's format
    plain_digest: str  # the same for a grey image saved in colour, or a mask in any white
    shape: list[int]
    dtype: str
    present: list[int]  # a mask's non-zero values
    cut: bool  # a mask that was soft

    def read(self) -> np.ndarray:
        return map_array(cache_folder() / f"{self.key}.npy")


@cache
def source_digest(*modules: str) -> str:
    """Part of a key, so that mending a decoder never leaves its old output in use."""
    package = Path(__file__).parents[1]
    return value_digest([file_digest(package / f"{m}.py") for m in modules])


# Taken on import, so that it describes the code that is loaded, not a later edit.
DECODING_DIGEST = source_digest(
    "data/cache",
    *(f"formats/{m}" for m in ("pictures", "masks", "rasters", "grey_levels", "colours")),
)


@dataclass(frozen=True)
class _Pixels:
    array: np.ndarray
    plain: np.ndarray
    present: tuple[int, ...] = ()
    cut: bool = False


def decode_image(path: Path) -> Decoded:
    def decode() -> _Pixels:
        from workbench.formats.pictures import read_image

        image = read_image(path)
        return _Pixels(image, plainest(image))

    return _decoded(path, "image", decode)


def decode_mask(
    path: Path, colours: dict[str, int] | None = None, known: Collection[int] = ()
) -> Decoded:
    def decode() -> _Pixels:
        from workbench.formats.masks import read_mask

        mask = read_mask(path, colours, known)
        if min(mask.present, default=0) < 0:
            raise UserError(
                f"{path} holds the label {mask.present[0]}. Training takes no negative labels, "
                "and ignores no pixels: make them 0, the background, or a structure of their own."
            )
        compact = mask.values.astype(np.min_scalar_type(max(mask.present, default=0)))
        return _Pixels(compact, (compact != 0).view(np.uint8), mask.present, mask.cut)

    return _decoded(path, ["mask", colours, sorted(known)], decode)


def plainest(image: np.ndarray) -> np.ndarray:
    """An image without the channels or the depth that only repeat what it holds."""
    if all(np.array_equal(image[..., 0], image[..., n]) for n in range(1, image.shape[2])):
        image = image[..., :1]
    if image.dtype == np.uint16 and not (image % 257).any():
        image = (image // 257).astype(np.uint8)
    return image


def _decoded(path: Path, options: object, decode: Callable[[], _Pixels]) -> Decoded:
    content = file_digest(path)
    key = value_digest([content, options, DECODING_DIGEST])

    @cache
    def pixels() -> _Pixels:
        decoded = decode()
        if file_digest(path) != content:  # or its old key would lead to its new pixels for good
            raise UserError(f"{path} changed while it was read. Repeat the command.")
        return decoded

    def describe(draft: Path) -> None:
        array, plain = pixels().array, pixels().plain
        digest = array_digest(array)
        facts = Decoded(
            key=key,
            digest=digest,
            plain_digest=digest if plain is array else array_digest(plain),
            shape=list(array.shape),
            dtype=array.dtype.name,
            present=list(pixels().present),
            cut=pixels().cut,
        )
        draft.write_text(json.dumps(asdict(facts)))

    cached(f"{key}.npy", lambda draft: np.save(draft, np.ascontiguousarray(pixels().array)))
    return Decoded(**json.loads(cached(f"{key}.json", describe).read_bytes()))
