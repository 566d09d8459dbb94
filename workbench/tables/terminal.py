"""Laying a table out as plain text. Rich would take seconds over a table of every case."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

WIDTH = 100
NARROWEST = 12  # a word is never cut shorter than this


@dataclass(frozen=True)
class Grid:
    """Cells, the headings first. A row's section is printed above it whenever it changes."""

    cells: list[list[str]]
    numeric: list[bool]
    sections: Sequence[str] = ()

    def without(self, places: Sequence[int]) -> "Grid":
        kept = [place for place in range(len(self.numeric)) if place not in places]
        cells = [[row[place] for place in kept] for row in self.cells]
        return Grid(cells, [self.numeric[place] for place in kept], self.sections)

    def widths(self, gap: int, cut_words: bool = False) -> list[int]:
        """Give each column what it wants, then wrap headings and text until the table fits."""
        wants, needs = [], []
        for right, heading, *cells in zip(self.numeric, *self.cells, strict=True):
            whole, wrapped = (set(cells), {heading}) if right else (set(), {heading, *cells})
            wants.append(max(map(len, whole | wrapped)))
            words = [len(w) + bool(n) for text in wrapped for n, w in enumerate(text.split())]
            words = [min(length, NARROWEST) for length in words] if cut_words else words
            needs.append(max([1, *map(len, whole), *words]))
        while _span(wants, gap) > WIDTH:
            slack = [(self.numeric[i], n, i) for i, n in enumerate(wants) if n > needs[i]]
            if not slack:
                break
            wants[max(slack)[-1]] -= 1
        return wants

    def is_cramped(self) -> bool:
        """It is too wide, or a cell below the headings would wrap."""
        columns = zip(self.widths(2), *self.cells[1:], strict=True)
        return not self.fits() or any(
            len(cell) > room for room, *cells in columns for cell in cells
        )

    def fits(self, gap: int = 2) -> bool:
        return _span(self.widths(gap), gap) <= WIDTH


def lay_out(title: str, grid: Grid, notes: list[str]) -> str:
    gap = 2 if grid.fits() else 1
    widths = grid.widths(gap, cut_words=gap == 1 and not grid.fits(gap))

    def lines(row: list[str], sink: bool = False) -> list[str]:
        wrapped = [_wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
        if sink:  # headings sit on the rule
            height = max(map(len, wrapped))
            wrapped = [[""] * (height - len(parts)) + parts for parts in wrapped]
        return [
            (" " * gap)
            .join(
                part.rjust(width) if right else part.ljust(width)
                for part, width, right in zip(line, widths, grid.numeric, strict=True)
            )
            .rstrip()
            for line in zip_longest(*wrapped, fillvalue="")
        ]

    headings, *rows = grid.cells
    text = [*_prose(title), ""] if title else []
    if rows:
        text += [*lines(headings, sink=True), "-" * _span(widths, gap)]
    for place, row in enumerate(rows):
        if grid.sections and (not place or grid.sections[place] != grid.sections[place - 1]):
            text += [*[""] * bool(place), *_prose(f"{grid.sections[place]}:")]
        text += lines(row)
    text += [""] * bool(rows and notes) + [line for note in notes for line in _prose(note)]
    return "\n".join(text) + "\n"


def _span(widths: list[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _wrap(text: str, width: int, cut_words: bool = True) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(
        text, width, subsequent_indent=" ", break_long_words=cut_words, break_on_hyphens=False
    )


def _prose(text: str) -> list[str]:
    return _wrap(text, WIDTH, cut_words=False)  # a path stays whole
