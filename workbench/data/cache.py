"""Decoded images on disk: keyed by content, memory-mapped, and shared by all of a user's runs."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from workbench.files import (
    array_digest,
    file_digest,
    replacing,
    value_digest,
)


def cache_folder() -> Path:
    # A folder of our own inside the chosen one, so that clearing it removes nothing else.
    folder = Path(os.environ.get("WORKBENCH_CACHE") or user_cache_path("workbench")) / "decoded"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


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
    shape: list[int]
    dtype: str
    present: list[int]  # a mask's non-zero values
    cut: bool  # a mask that was soft

    def read(self) -> np.ndarray:
        return map_array(cache_folder() / f"{self.key}.npy")


@cache
def source_digest(*modules: str) -> str:
    """Part of a key, so that mending a decoder never leaves its old output in use."""
    return value_digest([file_digest(Path(__file__).with_name(f"{m}.py")) for m in modules])


def decode_image(path: Path) -> Decoded:
    def decode() -> tuple[np.ndarray, list[int], bool]:
        from workbench.data.pictures import read_image

        return read_image(path), [], False

    return _decoded(path, "image", decode)


def decode_mask(path: Path, colours: dict[str, int] | None) -> Decoded:
    def decode() -> tuple[np.ndarray, list[int], bool]:
        from workbench.data.masks import read_mask

        mask = read_mask(path, colours)
        compact = mask.values.astype(np.min_scalar_type(max(mask.present, default=0)))
        return compact, [int(value) for value in mask.present], mask.cut

    return _decoded(path, ["mask", colours], decode)


def _decoded(
    path: Path, options: object, decode: Callable[[], tuple[np.ndarray, list[int], bool]]
) -> Decoded:
    key = value_digest([file_digest(path), options, source_digest("cache", "pictures", "masks")])

    def write(draft: Path) -> None:
        array, present, cut = decode()
        with replacing(cache_folder() / f"{key}.npy") as pixels:
            np.save(pixels, np.ascontiguousarray(array))
        known = Decoded(key, array_digest(array), list(array.shape), array.dtype.name, present, cut)
        draft.write_text(json.dumps(asdict(known)))

    facts = cache_folder() / f"{key}.json"
    if facts.exists() and not facts.with_suffix(".npy").exists():  # a scratch cleaner took it
        facts.unlink(missing_ok=True)
    return Decoded(**json.loads(cached(facts.name, write).read_bytes()))
