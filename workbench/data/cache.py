"""Files that are costly to make, shared by all of a user's runs and kept within a size limit.

An entry's key is its name up to the first dash or dot. Each process lists the keys that it uses in
a lease, which it keeps locked until it ends. Nothing on a locked lease is removed. The system
unlocks it however the process dies, on whichever node.
"""

import math
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from workbench.files import file_digest, replacing, value_digest
from workbench.messages import UserError

DEFAULT_GB = 30
TRIM_EVERY = 0.02  # share of the limit that a process writes before it measures the cache again
LEASES = "leases"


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


def cache_limit() -> int:
    """In bytes."""
    given = os.environ.get("WORKBENCH_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return round(float(given) * 1e9)
    raise UserError(f"WORKBENCH_CACHE_GB is '{given}'. It must be a number of GB, such as 100.")


def cache_size() -> int:
    """In bytes."""
    return sum(size for _, size, _ in _entries(cache_folder()))


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The path of a cached file, which stays while this process runs.

    Of all who ask at once, one writes it and the rest wait.
    """
    path = cache_folder() / name
    lease = lease_keys(path.parent, {_key(path)})
    try:
        os.utime(path)  # its time of last use
    except FileNotFoundError:
        with FileLock(path.with_name(f"{name}.lock")):
            if not path.exists():
                with replacing(lease.folder / name) as draft:  # so a kill's draft goes with it
                    write(draft)
                (lease.folder / name).replace(path)
                lease.count_written(path.stat().st_size)
    return path


def map_array(path: Path) -> np.ndarray:
    """Read-only: a copy-on-write map is refused for a file larger than memory."""
    return np.load(path, mmap_mode="r")


def source_digest(*modules: str) -> str:
    """For an entry's name, so that mending its code never leaves the old output in use."""
    package = Path(__file__).parents[1]
    return value_digest([file_digest(package / f"{m}.py") for m in modules])


def trim_cache(limit: int) -> tuple[int, int]:
    """Remove the least recently used of what no process uses. Returns bytes freed and left."""
    folder = cache_folder()
    with _locked(folder):
        used, entries = _keys_in_use(folder), sorted(_entries(folder))
        before = left = sum(size for _, size, _ in entries)
        for _, size, path in entries:
            if (left > limit or not size) and _key(path) not in used:
                path.unlink(missing_ok=True)
                left -= size
    return before - left, left


class Lease:
    def __init__(self, cache: Path) -> None:
        self.folder = cache / LEASES / uuid.uuid4().hex
        self.folder.mkdir(parents=True)
        self.lock = FileLock(self.folder / "lock", thread_local=False)
        self.lock.acquire()
        self.keys: set[str] = set()
        self.until_trim = 0.0  # bytes

    def add(self, keys: Set[str]) -> None:
        with (self.folder / "keys").open("a", encoding="utf-8") as file:
            file.writelines(f"{key}\n" for key in keys - self.keys)
        self.keys |= keys

    def count_written(self, size: int) -> None:
        self.until_trim -= size
        if self.until_trim < 0:
            _, left = trim_cache(cache_limit())
            self.until_trim = TRIM_EVERY * max(cache_limit(), left)


_leases: dict[tuple[int, Path], Lease] = {}
_threads = threading.Lock()


def lease_keys(cache: Path, keys: Set[str]) -> Lease:
    """Put keys on this process's lease. Many at once cost no more than one."""
    owner = os.getpid(), cache
    lease = _leases.get(owner)
    if not (lease and keys <= lease.keys and lease.folder.exists()):
        with _locked(cache):
            if not ((lease := _leases.get(owner)) and lease.folder.exists()):
                _keys_in_use(cache)  # or a cache that is only read would gather old leases
                lease = _leases[owner] = Lease(cache)
            lease.add(keys)
    return lease


def _key(entry: Path) -> str:
    return re.split("[-.]", entry.name)[0]


@contextmanager
def _locked(cache: Path) -> Iterator[None]:
    """Keeps an entry from being leased between the decision to remove it and its removal."""
    with _threads, FileLock(cache / LEASES / "lock").acquire(poll_interval=0.002):
        yield


def _keys_in_use(cache: Path) -> set[str]:
    """Also removes the leases of processes that have ended."""
    keys = set()
    for lease in filter(Path.is_dir, (cache / LEASES).iterdir()):
        try:
            FileLock(lease / "lock", blocking=False).acquire().lock.release()
            shutil.rmtree(lease, ignore_errors=True)
        except Timeout:
            with suppress(FileNotFoundError):  # a full disk kept it from listing any
                keys.update((lease / "keys").read_text("utf-8").splitlines())
    return keys


def _entries(cache: Path) -> Iterator[tuple[int, int, Path]]:
    """Each one's time of last use, size and path."""
    for path in cache.iterdir():
        with suppress(FileNotFoundError):
            if path.name != LEASES:
                status = path.stat()
                yield status.st_mtime_ns, status.st_size, path
