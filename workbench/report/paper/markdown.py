"""Markdown and Quarto: blocks between comments, and numbers in spans.

A number is no comment because a line that starts with one is raw HTML, and ends its paragraph.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from urllib.parse import quote

from markdown_it import MarkdownIt

from workbench.messages import UserError
from workbench.report.paper.content import Records
from workbench.report.paper.figure_files import figure_file
from workbench.report.paper.places import Marker, Revision, changed_number
from workbench.tables.escaping import markdown_text

END = "<!-- /workbench -->"
_NEWLINE = re.compile(r"\r\n?|\n")
_SPAN = r"""<span\s+data-workbench\s*=\s*(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)')\s*>"""
_MARK = re.compile(
    r"<!--\s*workbench\s*:(?P<marker>.*?)-->"
    r"|(?P<end><!--\s*/workbench\s*-->)"
    r"|(?P<open><!--\s*workbench\s*:)"
    r"|<!--.*?-->"
    rf"|{_SPAN}(?P<value>(?:(?!\n\s*\n)[^<])*)</span>"
    r"|(?P<broken><[^<>]*\bdata-workbench\b)",
    re.DOTALL | re.IGNORECASE,
)
_CODE_SPAN = re.compile(
    rf"\\.|<!--.*?-->|{_SPAN}|(?P<code>(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`))|`+", re.DOTALL
)
_INCLUDE = re.compile(r"""\{\{<\s*include\s+["']?(.+?)["']?\s*>\}\}""")
# A footnote, a definition or an MkDocs box: its indented lines are code only to CommonMark.
_CONTAINER = re.compile(r"\[\^[^]]+\]:|[:~]\s|(!!!|\?\?\?\+?|===)\s")
_DIGEST = re.compile(r"\s+scores=\w*(?=\s|$)")


def revise(revision: Revision) -> None:
    """Bring the revision's text up to date."""
    text, records = revision.text, Records()
    starts = [0, *(newline.end() for newline in _NEWLINE.finditer(text)), len(text)]
    prose = _without_code(text, starts)
    revision.includes = _INCLUDE.findall(prose)
    marks = (mark for mark in _MARK.finditer(prose) if mark.lastgroup)
    pieces, done = [], 0
    for mark in marks:
        line = bisect_right(starts, mark.start())
        with revision.at(line):
            start, end, new = _place(revision, line, records, mark, marks, starts[line - 1])
        pieces += [text[done:start], new]
        done = end
    revision.text = "".join([*pieces, text[done:]])
    revision.markers = len(pieces) // 2


def _place(
    revision: Revision,
    line: int,
    records: Records,
    mark: re.Match[str],
    later: Iterator[re.Match[str]],
    line_start: int,
) -> tuple[int, int, str]:
    """Where a marker's content starts and ends, and what it should be."""
    if mark["end"]:
        raise UserError(f"{END} closes nothing. A block starts with <!-- workbench: table -->.")
    if mark["open"]:
        raise UserError("The marker is never closed. End it with -->.")
    if mark["broken"]:
        raise UserError('Write a number as <span data-workbench="...">plain text</span>.')
    if mark["value"] is not None:
        asked = html.unescape(mark["double"] or mark["single"] or "")
        new = markdown_text(records.number(Marker.parse(f"number {asked}")))
        old = revision.text[slice(*mark.span("value"))]
        if old.split() == new.split():  # an editor may have wrapped the line there
            return *mark.span("value"), old
        revision.flag(line, changed_number(" ".join(asked.split()), old, new))
        return *mark.span("value"), new
    marker = Marker.parse(mark["marker"])
    if marker.kind == "store":
        return *mark.span("marker"), _store(revision, line, records, marker, mark["marker"])
    if marker.kind == "number":
        raise UserError('In Markdown a number is <span data-workbench="COLUMN ..."></span>.')

    closing = next(later, None)
    if not closing or not closing["end"]:
        raise UserError(f"The {marker.kind} has no end. Put {END} on a line after it.")
    indent = revision.text[line_start : mark.start()].removeprefix("\ufeff")
    old = revision.text[mark.end() : closing.start()]
    newline = _NEWLINE.match(old.lstrip(" \t"))
    if indent.strip(" \t>") or not newline:
        raise UserError(f"Give the {marker.kind} marker, and its end, each a line of its own.")
    lines = ["", *_block(revision, line, records, marker).splitlines(), ""]
    new = newline[0].join(["", *((indent + each).rstrip() for each in lines), indent])
    if new != old:
        state = "wrote" if revision.writing else "stale"
        revision.flag(line, f"{state} {marker.kind}" + " link" * (marker.kind == "figure"))
    return mark.end(), closing.start(), new


def _store(revision: Revision, line: int, records: Records, marker: Marker, written: str) -> str:
    old, new = marker.option("scores"), records.open(marker)
    if old == new:
        return written
    revision.flag_scores(line, records.store.path, bool(old))
    return f"{_DIGEST.sub('', written).rstrip()} scores={new} "


def _block(revision: Revision, line: int, records: Records, marker: Marker) -> str:
    if marker.kind == "table":
        return records.table(marker).to_markdown()
    if marker.kind == "methods":
        return records.methods(marker).render("markdown")
    caption = markdown_text(marker.option("caption") or "")
    name, output = figure_file(records, marker)
    revision.add(line, output)
    return f"![{caption}]({quote(name)})"


def _without_code(text: str, starts: list[int]) -> str:
    """The text with its code blanked out, and every offset kept."""
    visible = list(text)
    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    for token in parser.parse(text.removeprefix("\ufeff")):
        if not token.map:
            continue
        start, end = (starts[line] for line in token.map)
        indented = token.type == "code_block"
        if token.type == "fence" or (indented and not _in_container(text, starts, token.map[0])):
            visible[start:end] = " " * (end - start)
        elif indented or token.type == "inline":
            for match in _CODE_SPAN.finditer(text, start, end):
                if match["code"]:
                    visible[match.start() : match.end()] = " " * len(match[0])
    return "".join(visible)


def _in_container(text: str, starts: list[int], line: int) -> bool:
    unindented = (start for start in reversed(starts[:line]) if not text[start].isspace())
    return bool(_CONTAINER.match(text, next(unindented, 0)))
