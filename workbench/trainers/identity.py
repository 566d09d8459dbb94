"""An arm's id, and the user's code and files that are part of it. Nothing here imports them."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import pairwise
from os.path import expanduser, isfile  # unlike pathlib's, these take any text
from pathlib import Path
from typing import Any

from workbench.files import file_digest, value_digest
from workbench.store.layout import ID_LENGTH
from workbench.store.manifests import ArmInfo
from workbench.store.record import Run
from workbench.trainers.catalogue import identifying_settings, trainer_class, trainer_of
from workbench.trainers.command import Command, find_file, split_option

PYTHON = re.compile(r"python[\d.]*")  # an interpreter, whose upgrade should cost no run
SHELL_WORDS = re.compile(r"[\w./-]+")
CODE_OR_CONFIG = ".py", ".sh", ".yaml", ".yml"  # a shell script's other files may be its output


def arm_id(settings: Mapping[str, Any], data_digest: str, code_digest: str) -> str:
    return value_digest([settings, data_digest, code_digest])[:ID_LENGTH]


@dataclass(frozen=True)
class Code:
    """What decides a training, besides its settings and its cases."""

    behaviour: int  # the trainer's version
    own: dict[str, str]  # a digest for each of the user's modules, and each file that is named
    libraries: set[str]  # the installed packages that those modules import, or a `_target_` names

    @classmethod
    def of(cls, arm: ArmInfo) -> "Code":
        """As it stands now."""
        code = cls(trainer_class(arm).behaviour, {}, set())
        if isinstance(command := trainer_of(arm) if "trainer" in arm.settings else None, Command):
            code._add_command(command.filled())
            return replace(code, libraries=set())  # its environment need not be ours
        for key, value in identifying_settings(arm).items():
            for where, text in _texts(key, value):
                if where.endswith("_target_") or (where == "trainer.trainer_class" and "." in text):
                    code._add_modules(text)
                    if not text.startswith("workbench.") and not any(_modules_along(text)):
                        code.own[text] = "absent"
                # A bare word, such as `cosine`, is a choice even where a file has that name.
                elif Path(text).stem != text and isfile(path := expanduser(text)):  # noqa: PTH111, PTH113
                    code.own[text] = file_digest(Path(path))
        code.libraries.difference_update(trainer_class(arm).libraries)  # a slow look-up saved
        return code

    @property
    def digest(self) -> str:
        return value_digest([self.behaviour, self.own])

    def made(self, run: Run) -> bool:
        """Whether a recorded run was trained by this code."""
        if (training := run.info.training) is None:
            return False
        # An older record digests our source in place of the behaviour version.
        if training.code_digest == training.source_digest and not self.own:
            return training.behaviour == self.behaviour
        return training.code_digest == self.digest

    def distributions(self) -> list[str]:
        """The libraries, by the names under which they are installed."""
        installed = metadata.packages_distributions() if self.libraries else {}
        return sorted({name for top in self.libraries for name in installed.get(top, [])})

    def _add_command(self, words: Sequence[str]) -> None:
        given = (word.partition("=")[2] for word in words if word.startswith("PYTHONPATH="))
        folders = [folder for each in given for folder in each.split(":")]
        for before, word in pairwise(["", *words]):
            name = word if find_file(word) else split_option(word)[1]
            if before == "-m":
                self._add_modules(f"{word}.__main__", [str(Path.cwd()), *folders])
            elif (path := find_file(name)) and not PYTHON.fullmatch(path.name):
                self._add_file(name, path, folders)

    def _add_file(self, name: str, path: Path, folders: Sequence[str]) -> None:
        if name in self.own:
            return
        home = path.resolve().parent
        # A script often puts the folder above its own, or a `src` folder, on its import path.
        beside = [str(home), *folders, *map(str, (home.parent, home / "src", home.parent / "src"))]
        with path.open("rb") as file:
            first = file.readline(200)
        if path.suffix == ".py" or re.match(b"#!.*python", first):
            self._add_source(name, path, "", beside)
            return
        self.own[name] = file_digest(path)
        if path.suffix != ".sh" and not re.match(rb"#!.*sh\b", first):
            return
        words = SHELL_WORDS.findall(path.read_text(errors="replace"))
        for before, word in pairwise(["", *words]):
            if before == "-m":
                self._add_modules(f"{word}.__main__", [str(Path.cwd()), *beside])
            elif word.endswith(CODE_OR_CONFIG):
                # It may change folder first, or start the path with a variable: $HERE/fit.py.
                tails = word.lstrip("/"), word.partition("/")[2]
                places = (place / tail for tail in tails for place in (home, home.parent, Path()))
                if found := find_file(word) or next(filter(isfile, places), None):
                    self._add_file(word, found, folders)

    def _add_modules(self, dotted: str, beside: Sequence[str] = ()) -> None:
        """A script's imports are looked for first in `beside[0]`, and last in the others."""
        top = dotted.partition(".")[0]
        is_known = top == "workbench" or top in sys.stdlib_module_names
        if not top or (is_known and not _in_folders(top, beside[:1])):
            return
        for name, path, package in _modules_along(dotted, beside):
            if _is_library(top, path):
                self.libraries.add(top)
                return
            if name not in self.own:
                self._add_source(name, path, package, beside)

    def _add_source(self, name: str, path: Path, package: str, beside: Sequence[str]) -> None:
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):  # compiled, or importing it will say what is wrong
            self.own[name] = file_digest(path)
            return
        self.own[name] = value_digest(_syntax(tree))
        for imported in _imports(tree, package):
            self._add_modules(imported, beside)


def _texts(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Each text in a setting, however deep, with the key that holds it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(key, each)
    elif isinstance(value, dict):
        for inner, each in value.items():
            yield from _texts(str(inner), each)


def _syntax(node: object) -> object:
    """A tree without its docstrings. Unlike `ast.dump`, it is the same in every Python version."""
    if isinstance(node, list):
        return [_syntax(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return None if node is None else repr(node)
    fields = {name: _syntax(value) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _in_folders(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    return PathFinder.find_spec(name, folders) if folders else None


def _modules_along(dotted: str, beside: Sequence[str] = ()) -> Iterator[tuple[str, Path, str]]:
    """The name, file and package of each module that importing `dotted` would run."""
    name, *rest = dotted.split(".")
    try:
        local = _in_folders(name, beside[:1])  # a plain folder yields to any package of its name
        spec = local if local and local.origin else find_spec(name) or _in_folders(name, beside)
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


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _is_library(top: str, path: Path) -> bool:
    sites = (each for each in path.parents if each.name in ("site-packages", "dist-packages"))
    site = next(sites, None)
    return site is not None and top not in _installed_from_source(site)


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
