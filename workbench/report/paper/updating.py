"""Working out every change to some documents, and only then writing them."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from pathlib import Path

from workbench.files import replacing
from workbench.messages import UserError, some
from workbench.report.paper import latex, markdown
from workbench.report.paper.places import Output, Revision

REVISERS = dict.fromkeys([".md", ".markdown", ".qmd"], markdown.revise) | {".tex": latex.revise}
BYTES_KEPT = "utf-8", "surrogateescape"


def update(documents: Sequence[Path], write: bool = True) -> list[str]:
    """Name each stale place of the documents, and unless only checking, put it right."""
    revised: dict[Path, Revision] = {}
    for path in documents:
        if not _revise(path, path.parent, revised, write):
            raise UserError(
                f"{path} has no marker outside its code, or is not UTF-8. "
                "`workbench paper --help` shows how to write one."
            )
    revisions = list(revised.values())
    _refuse_clashes(revisions)
    if write:
        files = {
            path: content for revision in revisions for path, content in _made(revision).items()
        }
        for revision in revisions:
            if revision.text != revision.original:
                if _read(revision.path) != revision.original:
                    raise UserError(f"{revision.path} was saved meanwhile. Repeat the command.")
                files[revision.path.resolve()] = revision.text.encode(*BYTES_KEPT)
        _write(files)
    return [place for revision in revisions for place in revision.stale]


def _read(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give a Markdown, Quarto or LaTeX document.")
    if path.suffix.lower() not in REVISERS:
        raise UserError(f"{path}: a document's name ends in one of {some(REVISERS)}.")
    return path.read_bytes().decode(*BYTES_KEPT)


def _revise(path: Path, root: Path, revised: dict[Path, Revision], write: bool) -> int:
    """Add a document, and those that it includes from `root`, and count their markers."""
    if (whole := path.resolve()) not in revised:
        text = _read(path)
        revision = revised[whole] = Revision(path, text, text, write)
        # Paths that a table quotes then read the same, wherever the command is run.
        with chdir(whole.parent):
            REVISERS[path.suffix.lower()](revision)
        for part in (root / name for name in revision.includes):
            if part.suffix.lower() in REVISERS and part.is_file():
                revision.markers += _revise(part, root, revised, write)
    return revised[whole].markers


def _refuse_clashes(revisions: Sequence[Revision]) -> None:
    first: dict[Path, Output] = {}
    for revision in revisions:
        for line, output in revision.outputs:
            if first.setdefault(output.path, output).identity != output.identity:
                with revision.at(line):
                    raise UserError(f"Another marker writes {output.path.name}. Rename one.")


def _made(revision: Revision) -> dict[Path, bytes]:
    files = {}
    for line, output in revision.outputs:
        if not output.current:
            with revision.at(line), chdir(revision.path.resolve().parent):
                if not output.ours:
                    raise UserError(
                        f"{output.path} was not written by `workbench paper`, so it is left "
                        "alone. Delete it, or name another file."
                    )
                files[output.path] = output.make()
    return files


def _write(files: dict[Path, bytes]) -> None:
    """Draft every file before any takes its place. They land in order, the documents last."""
    with ExitStack() as stack:
        for path, content in reversed(files.items()):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = stack.enter_context(replacing(path))
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
