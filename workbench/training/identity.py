"""Digests of the code that can change a training. Nothing here imports what it digests."""

import ast
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.files import value_digest


def _text_digest(paths: list[Path]) -> str:
    # Lines, so that a checkout with other line endings is the same code.
    return value_digest([[line.hex() for line in p.read_bytes().splitlines()] for p in paths])


# Taken on import, so that it describes the code that is loaded, not a later edit.
TRAINING_DIGEST = _text_digest(sorted(Path(__file__).parent.glob("*.py")))


def code_digest(settings: Mapping[str, Any]) -> str:
    """The training package, and the source or package version behind each `_target_`."""
    targets = [str(value) for key, value in settings.items() if key.endswith("_target_")]
    sources: dict[str, str] = {}
    for target in targets:
        _gather(target, sources)
    return value_digest([TRAINING_DIGEST, sources]) if sources else TRAINING_DIGEST


def _gather(dotted: str, sources: dict[str, str]) -> None:
    """Add a local module and the local modules that it imports, or an installed one's version."""
    top = dotted.partition(".")[0]
    if top in ("workbench", "") or top in sys.stdlib_module_names:
        return
    for name, path, package in _modules_along(dotted):
        if _is_installed(path):
            sources[top] = _version(top)
            return
        if name not in sources:
            sources[name] = _text_digest([path])
            for imported in _imports(path, package):
                # Libraries that the user's code leans on are provenance, as they are for ours.
                if not any(_is_installed(p) for _, p, _ in _modules_along(imported)):
                    _gather(imported, sources)


def _modules_along(dotted: str) -> Iterator[tuple[str, Path, str]]:
    """The name, file and package of each module that importing `dotted` would run."""
    name, *rest = dotted.split(".")
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return
    while spec:
        folders = [*(spec.submodule_search_locations or [])]
        if spec.has_location and spec.origin:
            package = name if folders else name.rpartition(".")[0]
            yield name, Path(spec.origin), package
        if not rest or not folders:
            return
        name = f"{name}.{rest[0]}"
        # By its last part alone: a full name would have the finder look for imported parents.
        spec = PathFinder.find_spec(rest.pop(0), folders)


def _imports(path: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say so, and better
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


@cache
def _version(top: str) -> str:
    names = metadata.packages_distributions().get(top, [])
    return " ".join(sorted({f"{name} {metadata.version(name)}" for name in names}))
