"""Laying a table out as plain text. Rich would take seconds over a table of every case."""

import textwrap
from itertools import zip_longest

WIDTH = 100
GAP = "  "


def lay_out(title: str, cells: list[list[str]], numeric: list[bool], notes: list[str]) -> str:
    headings, *rows = cells
    widths = _widths(headings, rows, numeric)

    def lines(row: list[str], sink: bool = False) -> list[str]:
        wrapped = [_wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
        if sink:  # headings sit on the rule
            height = max(map(len, wrapped))
            wrapped = [[""] * (height - len(parts)) + parts for parts in wrapped]
        return [
            GAP.join(
                part.rjust(width) if right else part.ljust(width)
                for part, width, right in zip(line, widths, numeric, strict=True)
            ).rstrip()
            for line in zip_longest(*wrapped, fillvalue="")
        ]

    rule = "-" * (sum(widths) + len(GAP) * (len(widths) - 1))
    head = [*_wrap(title, WIDTH), ""] if title else []
    body = [line for row in rows for line in lines(row)]
    foot = [line for note in notes for line in _wrap(note, WIDTH)]
    table = [*head, *lines(headings, sink=True), rule, *body, *(["", *foot] if foot else [])]
    return "\n".join(table) + "\n"


def _wrap(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(
        text, width, subsequent_indent=" ", break_long_words=False, break_on_hyphens=False
    )


def _widths(headings: list[str], rows: list[list[str]], numeric: list[bool]) -> list[int]:
    """Give each column what it wants, then wrap headings and text until the table fits."""
    wants, needs = [], []
    for heading, right, *cells in zip(headings, numeric, *rows, strict=True):
        whole, breakable = (set(cells), {heading}) if right else (set(), {heading, *cells})
        wants.append(max(map(len, whole | breakable)))
        words = [" " * bool(n) + word for text in breakable for n, word in enumerate(text.split())]
        needs.append(max(map(len, [*whole, *words, " "])))
    room = WIDTH - len(GAP) * (len(wants) - 1)
    while sum(wants) > room:
        slack = [(numeric[i], wants[i], i) for i in range(len(wants)) if wants[i] > needs[i]]
        if not slack:
            break
        wants[max(slack)[-1]] -= 1
    return wants
