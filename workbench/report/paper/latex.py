"""LaTeX: comments name the files and macros to write, and the document itself is left alone."""

import re
from pathlib import Path

from workbench.messages import UserError
from workbench.report.paper.content import Records
from workbench.report.paper.figure_files import figure_file
from workbench.report.paper.places import Marker, Output, Revision, changed_number
from workbench.tables.escaping import latex_text

HEADER = "% Written by `workbench paper`, which overwrites any edit.\n"
MINUS = r"\ensuremath{-}"  # right both in text and between dollars
_MARK = re.compile(
    r"\\begin\{(?P<environment>[vV]erbatim\*?|lstlisting|minted|comment)\}"
    r"(?s:.*?)\\end\{(?P=environment)\}"
    r"|\\verb\*?(?P<fence>[^\w\s]).*?(?P=fence)"
    r"|\\(?:input|include|subfile)\s*\{(?P<included>[^{}]+)\}"
    r"|\\."
    r"|%+[ \t]*workbench[ \t]*:(?P<marker>[^\r\n]*)"
    r"|%[^\r\n]*",
    re.IGNORECASE,
)
_MACRO = re.compile(r"^\\newcommand\{\\(\w+)\}\{(.*)\}$", re.MULTILINE)


def revise(revision: Revision) -> None:
    """Add the files that the revision's markers name."""
    found = list(_MARK.finditer(revision.text))
    names = (mark["included"].strip() for mark in found if mark["included"])
    revision.includes = [name.removesuffix(".tex") + ".tex" for name in names]
    if not (marks := [mark for mark in found if mark["marker"] is not None]):
        return
    revision.markers = len(marks)
    records, stores = Records(), []
    macros: dict[str, str] = {}
    numbers = Path(f"{revision.path.stem}-numbers.tex").resolve()
    held = _read(numbers)
    old = dict(_MACRO.findall(held))
    explained, line, done = False, 1, 0  # whether a marker has said why the numbers are stale
    for mark in marks:
        line, done = line + revision.text.count("\n", done, mark.start()), mark.start()
        with revision.at(line):
            marker = Marker.parse(mark["marker"])
            if marker.kind == "store":
                stores.append(f"% scores={records.open(marker)}\n")
                if stores[-1] not in held:
                    explained = True
                    revision.flag_scores(line, records.store.path, bool(held))
            elif marker.kind == "number":
                name = _macro_name(marker, macros)
                macros[name] = _number(records.number(marker))
                if old.get(name) != macros[name]:
                    explained = True
                    texts = (t.replace(MINUS, "-") for t in (old.get(name, ""), macros[name]))
                    revision.flag(line, changed_number(f"\\{name}", *texts))
            elif marker.kind == "figure":
                revision.add(line, figure_file(records, marker)[1])
            elif marker.kind == "methods":
                path = _tex_path(marker)
                revision.add(line, _text_file(path, records.methods(marker).render("latex")))
            else:
                path = _tex_path(marker)
                revision.add(line, _text_file(path, records.table(marker).to_latex()))
    lines = [f"\\newcommand{{\\{name}}}{{{text}}}\n" for name, text in macros.items()]
    output = _text_file(numbers, "".join(stores + lines))
    if explained:
        revision.outputs.append((1, output))
    else:
        revision.add(1, output)


def _number(text: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", lambda _: MINUS, latex_text(text))


def _macro_name(marker: Marker, taken: dict[str, str]) -> str:
    name = marker.word("a macro's name").removeprefix("\\")
    if not re.fullmatch("[A-Za-z]+", name):
        raise UserError(f"\\{name} cannot be a macro. Use letters only, as in \\focalGain.")
    if name in taken:
        raise UserError(f"\\{name} is named twice. Give each number a macro of its own.")
    return name


def _tex_path(marker: Marker) -> Path:
    path = Path(marker.word("a file to write, such as losses.tex"))
    if path.suffix != ".tex":
        raise UserError(f"'{path}' is not a .tex file. Start with: {marker.kind} FILE.tex")
    return path.resolve()


def _read(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _text_file(path: Path, body: str) -> Output:
    text, held = HEADER + body, _read(path)
    return Output(path, text, text.encode, held == text, not held or held.startswith(HEADER))
