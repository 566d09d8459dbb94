"""What a document's markers ask for, and what must be written to satisfy them."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path

from workbench.messages import UserError

KINDS = ("store", "table", "figure", "number", "methods")


@dataclass
class Marker:
    """`KIND WORD... KEY=VALUE...`, split as a shell would. Each part is taken once."""

    kind: str
    words: list[str]
    options: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str) -> "Marker":
        try:
            kind, *parts = shlex.split(text) or [""]
        except ValueError as error:
            raise UserError(f"{error}. Quote names as in a shell: arm='a b'.") from error
        if kind not in KINDS:
            raise UserError(f"'{kind}' is not a kind of marker. Choose from {', '.join(KINDS)}.")
        marker = cls(kind, [], {})
        for part in parts:
            key, equals, value = part.partition("=")
            if equals and "/" not in key:  # a path may hold an equals sign
                marker.options.setdefault(key, []).append(value)
            else:
                marker.words.append(part)
        return marker

    def word(self, meaning: str) -> str:
        if not self.words:
            raise UserError(f"The {self.kind} marker lacks {meaning}.")
        return self.words.pop(0)

    def option(self, key: str) -> str | None:
        values = self.options.pop(key, [])
        if len(values) > 1:
            raise UserError(f"{key}= is given twice. Keep one.")
        return values[0] if values else None

    def flag(self, key: str, default: bool) -> bool:
        text = (self.option(key) or str(default)).lower()
        if text not in ("true", "false"):
            raise UserError(f"{key}={text}: give true or false.")
        return text == "true"

    def refuse_spare_words(self) -> None:
        if self.words:
            raise UserError(f"'{self.words[0]}' has no meaning here. Quote a name that has spaces.")

    def refuse_spare(self) -> None:
        self.refuse_spare_words()
        if self.options:
            raise UserError(f"A {self.kind} marker has no option {', '.join(self.options)}.")


@dataclass(frozen=True)
class Output:
    """A file beside a document. Equal `identity` means equal content, whatever the bytes."""

    path: Path
    identity: str
    make: Callable[[], bytes]
    current: bool
    ours: bool  # absent, or written by this command: anything else is never overwritten


@dataclass
class Revision:
    """A document as it should be, and each place where it is not."""

    path: Path
    original: str
    text: str
    writing: bool  # or only checking
    outputs: list[tuple[int, Output]] = field(default_factory=list)  # with the marker's line
    stale: list[str] = field(default_factory=list)
    markers: int = 0
    includes: list[str] = field(default_factory=list)  # other files, from the main one's folder

    def flag(self, line: int, what: str) -> None:
        self.stale.append(f"{self.path}:{line}: {what}")

    def flag_scores(self, line: int, store: Path, seen_before: bool) -> None:
        first = "noted the scores in" if self.writing else "no note yet of the scores in"
        self.flag(line, f"{'changed scores in' if seen_before else first} {store}")

    def add(self, line: int, output: Output) -> None:
        self.outputs.append((line, output))
        if not output.current:
            state = "stale" if output.path.exists() else "missing"
            self.flag(line, f"{'wrote' if self.writing else state} file {relpath(output.path)}")

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Tell the user where a mistake is."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.path}:{line}: {error}") from error


def changed_number(what: str, old: str, new: str) -> str:
    return f"{what}: the records give {new}" + (f", not {old}" if old else "")
