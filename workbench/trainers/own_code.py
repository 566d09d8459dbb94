"""Digests of the user's code: a module or a command, and all of theirs that it imports or runs."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from itertools import pairwise
from os.path import expanduser, expandvars, isfile  # unlike pathlib's, these take any text
from pathlib import Path

from workbench.files import file_digest, value_digest
from workbench.trainers.import_path import Environment, ImportPath, find_file, own_folders

PYTHON = re.compile(r"(.*/)?python[\d.]*")  # an interpreter, whose upgrade should cost no run
SHELL_WORDS = re.compile(r"[\w./-]+")
CODE_OR_CONFIG = ".py", ".sh", ".yaml", ".yml"  # a shell script's other files may be its output
SYSTEM_FOLDERS = "/bin", "/sbin", "/usr/bin", "/usr/sbin"


@dataclass
class OwnCode:
    digests: dict[str, str] = field(default_factory=dict)  # by a module's or a file's name
    libraries: set[str] = field(default_factory=set)  # the installed packages that it imports

    def add_module(self, dotted: str, path: ImportPath) -> None:
        top = dotted.partition(".")[0]
        is_known = top == "workbench" or top in sys.stdlib_module_names
        if not top or (is_known and not PathFinder.find_spec(top, path.first[:1])):
            return
        for module in path.modules_along(dotted):
            if module.is_library:
                self.libraries.add(top)
                return
            if module.name not in self.digests:
                self.add_source(*module, path)

    def add_source(self, name: str, file: Path, package: str, path: ImportPath) -> None:
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):  # compiled, or importing it will say what is wrong
            self.digests[name] = file_digest(file)
            return
        self.digests[name] = value_digest(_syntax(tree))
        for imported in _imports(tree, package):
            self.add_module(imported, path)


class CommandCode(OwnCode):
    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        given = (word.partition("=")[2] for word in words if word.startswith("PYTHONPATH="))
        self.python_path = [folder for each in given for folder in each.split(":")]
        self.folders = [".venv/bin"] * (words[0] == "uv") + os.get_exec_path()
        self.environment = cache(Environment)
        python = self._python([*words, "python", "python3"]) or sys.executable
        past_the_program = False
        for before, word in pairwise(["", *words]):
            past_the_program |= "{" in word
            name = word if find_file(word) else word.rpartition("=")[2]
            if before == "-m":
                self.add_module(f"{word}.__main__", self._import_path(Path.cwd(), python))
            elif PYTHON.fullmatch(name) or self._add_console_script(name, python):
                continue
            elif file := find_file(name):
                self._add_file(name, file, python)
            elif script := not past_the_program and self._script(word):
                self._add_file(word, script, python)

    def _import_path(self, home: Path, python: str) -> ImportPath:
        # A script often puts the folder above its own, or a `src` folder, on its import path.
        usual = [*map(str, (home.parent, home / "src", home.parent / "src")), *own_folders()]
        return ImportPath([str(home), *self.python_path], self.environment(python).find_spec, usual)

    def _program(self, word: str, *first: Path) -> str | None:
        return shutil.which(word, path=os.pathsep.join(map(str, [*first, *self.folders])))

    def _script(self, word: str) -> Path | None:
        program = self._program(word)
        if not program or str(Path(program).parent) in SYSTEM_FOLDERS:
            return None
        return Path(program) if _head(Path(program)).startswith("#!") else None

    def _python(self, words: Iterable[str]) -> str | None:
        """The first of these programs that is a Python, or a script that names one."""
        for word in words:
            if PYTHON.fullmatch(word) and (python := self._program(word)):
                return python
            if script := self._script(word):
                named = filter(PYTHON.fullmatch, SHELL_WORDS.findall(_head(script)))
                if python := self._program(next(named, ""), script.parent):
                    return python
        return None

    def _add_console_script(self, word: str, python: str) -> bool:
        """If pip wrote this program, only the module that it starts counts."""
        if not (script := self._script(word)):
            return False
        environment = self.environment(self._python([word]) or python)
        if module := environment.script_module(script.name):
            self.add_module(module, ImportPath(self.python_path, environment.find_spec))
        return bool(module)

    def _add_file(self, name: str, file: Path, python: str) -> None:
        if name in self.digests:
            return
        home, head = file.resolve().parent, _head(file)
        if file.suffix == ".py" or re.match("#!.*python", head):
            self.add_source(name, file, "", self._import_path(home, python))
            return
        self.digests[name] = file_digest(file)
        if file.suffix == ".sh" or re.match(r"#!.*sh\b", head):
            self._add_shell_script(file.read_text(errors="replace"), home, python)

    def _add_shell_script(self, text: str, home: Path, python: str) -> None:
        programs = map(expanduser, expandvars(text).replace('"', "").split())
        python = self._python(filter(PYTHON.fullmatch, programs)) or python
        for before, word in pairwise(["", *SHELL_WORDS.findall(text)]):
            if before == "-m":
                for folder in Path.cwd(), home:
                    self.add_module(f"{word}.__main__", self._import_path(folder, python))
            elif not self._add_console_script(word, python) and word.endswith(CODE_OR_CONFIG):
                # It may change folder first, or start the path with a variable: $HERE/fit.py.
                tails = word.lstrip("/"), word.partition("/")[2]
                places = (place / tail for tail in tails for place in (home, home.parent, Path()))
                if found := find_file(word) or next(filter(isfile, places), None):
                    self._add_file(word, found, python)


def _head(file: Path) -> str:
    """Two lines, since pip names a Python with a long path on the second."""
    with file.open("rb") as lines:
        return (lines.readline(1000) + lines.readline(1000)).decode(errors="replace")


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


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)
