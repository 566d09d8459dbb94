"""Digests, writes that land whole or not at all, and limits on what is read."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.messages import UserError

if TYPE_CHECKING:
    import numpy as np

MAX_DEPTH = 32
MAX_YAML_VALUES = 100_000


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: object) -> str:
    """Digest anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def array_digest(array: "np.ndarray", dtype: str | None = None) -> str:
    """Of the array in row order, as if cast to `dtype`. No copy of the whole is made."""
    import numpy as np

    kind = np.dtype(dtype or array.dtype)
    digest = hashlib.sha256(f"{kind}{array.shape}".encode())
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for part in np.nditer(array, flags, None, kind, "C", "unsafe", buffersize=1 << 17):
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` only if the block ends well."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft{''.join(path.suffixes[-2:])}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes())


def parse_json(text: str | bytes) -> Any:
    """Raises ValueError, also for nesting so deep that whatever walks it would overflow."""
    with suppress(RecursionError):
        level = [value := json.loads(text)]
        for _ in range(MAX_DEPTH + 1):
            inner = (each.values() if isinstance(each, dict) else each for each in _nests(level))
            if not (level := _nests(chain.from_iterable(inner))):
                return value
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def _nests(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def refuse_deep_yaml(text: str | bytes, source: object) -> None:
    """Refuse YAML that would overflow the stack or, by its aliases, the memory."""
    import yaml

    nests: list[tuple[str | None, int, int]] = []  # anchor, values before it, deepest level within
    anchors: dict[str | None, tuple[int, int]] = {}  # values and levels
    values = 0
    with suppress(yaml.YAMLError):  # its reader says where
        for event in yaml.parse(text):
            size, levels = 1, 0
            if isinstance(event, yaml.CollectionStartEvent):
                nests.append((event.anchor, values, 0))
                anchors[event.anchor] = (0, MAX_DEPTH)  # an alias within would never end
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before, within = nests.pop()
                size, levels = 0, within + 1
                anchors[anchor] = (values - before, levels)
            elif isinstance(event, yaml.AliasEvent):
                size, levels = anchors.get(event.anchor, (1, 0))
            values += size
            if nests:
                nests[-1] = (*nests[-1][:2], max(nests[-1][2], levels))
            if len(nests) + levels > MAX_DEPTH or values > MAX_YAML_VALUES:
                raise UserError(
                    f"{source} is nested more than {MAX_DEPTH} levels deep, or holds more than "
                    f"{MAX_YAML_VALUES:,} values. Write it more simply."
                )


def shipped(name: str) -> Path:
    """Find a folder that a wheel holds inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
