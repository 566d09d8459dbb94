"""Where a Python finds its modules, and which are the user's own. Nothing here imports them."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from os.path import expanduser, isfile  # unlike pathlib's, these take any text
from pathlib import Path
from typing import NamedTuple

STANDARD_LIBRARY = re.compile(r"/lib(64)?/python3\.\d+t?/")
PYTHONS_OWN = re.compile(r"/lib(64)?/python|/bin$")  # of the folders that Python imports from


def own_folders() -> list[str]:
    return [folder for folder in sys.path if not PYTHONS_OWN.search(folder)]


def find_file(name: str) -> Path | None:
    """In the working folder or, like a `_target_`, beside the user's configs."""
    if re.fullmatch(r"[^./]*", name):  # a bare word is a choice, even where a file has that name
        return None
    places = (Path(folder, expanduser(name)) for folder in ("", *own_folders()))  # noqa: PTH111
    return next(filter(isfile, places), None)


class Module(NamedTuple):
    name: str
    path: Path
    package: str  # from which its relative imports start

    @property
    def is_library(self) -> bool:
        sites = (p for p in self.path.parents if p.name in ("site-packages", "dist-packages"))
        if site := next(sites, None):
            return self.name.partition(".")[0] not in _installed_from_source(site)
        return bool(STANDARD_LIBRARY.search(str(self.path)))


@dataclass(frozen=True)
class ImportPath:
    """Searched in this order."""

    first: Sequence[str] = ()  # a script's own folder, and PYTHONPATH
    installed: Callable[[str], ModuleSpec | None] = find_spec
    last: Sequence[str] = ()  # folders that the script may add itself

    def modules_along(self, dotted: str) -> Iterator[Module]:
        """Those that importing `dotted` would run."""
        name, *rest = dotted.split(".")
        try:
            spec = PathFinder.find_spec(name, self.first)
            if not (spec and spec.origin):  # a plain folder yields to any package of its name
                spec = self.installed(name) or PathFinder.find_spec(name, [*self.first, *self.last])
        except (ImportError, ValueError):
            return
        while spec:
            folders = [*(spec.submodule_search_locations or [])]
            if spec.has_location and spec.origin:
                yield Module(name, Path(spec.origin), name if folders else name.rpartition(".")[0])
            if not rest or not folders:
                return
            name = f"{name}.{rest[0]}"
            # By its last part alone: a full name would have the finder look for imported parents.
            spec = PathFinder.find_spec(rest.pop(0), folders)


class Environment:
    """What is installed for another program's Python."""

    def __init__(self, python: str) -> None:
        self.python = python
        self.find_spec = cache(self._find_spec)

    @cached_property
    def folders(self) -> list[str]:
        return self._ask("print(*sys.path, sep='\\n')")

    def script_module(self, program: str) -> str | None:
        """The module that a console script runs."""
        for package in metadata.distributions(path=self.folders):
            for script in package.entry_points.select(group="console_scripts", name=program):
                return script.module
        return None

    def _find_spec(self, name: str) -> ModuleSpec | None:
        if spec := PathFinder.find_spec(name, self.folders):
            return spec
        # `pip install -e` may leave an import hook, and no folder on the path.
        found = self._ask(f"import importlib.util as u; print(u.find_spec({name!r}).origin)")
        return spec_from_file_location(name, found[-1]) if found else None

    def _ask(self, code: str) -> list[str]:
        if not shutil.which(self.python):
            return []
        command = [self.python, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {code}"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done.stdout.splitlines()


@cache
def _installed_from_source(site: Path) -> set[str]:
    """Packages that pip took from a folder or a repository: the user's own, like any other file."""
    return {
        file.parts[0].removesuffix(".py")
        for each in metadata.distributions(path=[str(site)])
        if (origin := each.read_text("direct_url.json"))
        and '"archive_info"' not in origin
        and "conda" not in (each.read_text("INSTALLER") or "")  # it builds all from folders
        for file in each.files or []
    }
