"""A table as papers print it: two rows of headings, bold cells, marks and a caption."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

from workbench.tables.escaping import latex_text, markdown_text, one_line
from workbench.tables.table import Table, fitted_latex, html_table, markdown_table
from workbench.tables.terminal import Grid, lay_out

PLUS_MINUS, UP, DOWN = "\N{PLUS-MINUS SIGN}", "\N{UPWARDS ARROW}", "\N{DOWNWARDS ARROW}"
DAGGER, DOUBLE_DAGGER = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
BEST = "The best mean is in bold."


@dataclass(frozen=True)
class Cell:
    text: str = ""
    best: bool = False
    mark: str = ""


@dataclass(repr=False)
class ResultsTable(Table):
    """The `title` is the caption. CSV and JSON carry the `frame`, as for any table."""

    headings: list[tuple[str, str]] = field(default_factory=list)  # upper and lower
    body: list[list[Cell]] = field(default_factory=list)

    def _lines(self, escape: Callable[[str], str], bold: str, mark: str = "{}") -> list[list[str]]:
        def show(cell: Cell) -> str:
            text = (bold if cell.best else "{}").format(escape(cell.text))
            return text + mark.format(escape(cell.mark)) if cell.mark else text

        headings = [escape(" ".join(filter(None, each))) for each in self.headings]
        return [headings, *([show(cell) for cell in row] for row in self.body)]

    @property
    def _numeric(self) -> list[bool]:
        return [False] + [True] * (len(self.headings) - 1)

    def cells(self, escape: Callable[[str], str] = one_line) -> list[list[str]]:
        return self._lines(escape, "{}")

    def to_text(self) -> str:
        headings, *rows = self._lines(one_line, "[{}]")
        for row, cells in zip(rows, self.body, strict=True):  # so that the digits line up
            for n, cell in enumerate(cells[1:], 1):
                row[n] += " " * (2 - cell.best - len(cell.mark))
        caption = one_line(self.title.replace(BEST, "The best mean is in brackets."))
        grid = Grid([headings, *rows], self._numeric)
        return lay_out(caption, grid, list(map(one_line, self.notes)))

    def to_markdown(self) -> str:
        lines = self._lines(markdown_text, "**{}**", " {}")
        rule = [":-:" if numeric else ":--" for numeric in self._numeric]
        return markdown_table(lines, rule, self.notes, f"Table: {markdown_text(self.title)}")

    def to_html(self) -> str:
        lines = self._lines(html.escape, "<b>{}</b>", "<sup>{}</sup>")
        return html_table(self.title, lines, self._numeric, self.notes)

    def to_latex(self) -> str:
        """A `\\caption`, a booktabs `tabular` and its notes, for a `table` environment."""
        _, *rows = self._lines(latex_text, r"\textbf{{{}}}", r"\rlap{{\textsuperscript{{{}}}}}")
        head, spans, rules, start = [], [], "", 1
        for name, group in groupby(upper for upper, _ in self.headings):
            size = len(list(group))
            spans.append(rf"\multicolumn{{{size}}}{{c}}{{{latex_text(name)}}}")
            rules += rf"\cmidrule(lr){{{start}-{start + size - 1}}}" * bool(name)
            start += size
        if rules:
            head += [" & ".join(spans) + r" \\", rules]
        head.append(" & ".join(latex_text(lower) for _, lower in self.headings) + r" \\")
        body = [" & ".join(row) + r" \\" for row in rows]
        width = sum(
            max(len(cell.text) for cell in cells) + 1 for cells in zip(*self.body, strict=True)
        )
        sides = "@{}l" + "c" * (len(self.headings) - 1)
        caption = rf"\caption{{{latex_text(self.title)}}}\smallskip"
        return f"{caption}\n{fitted_latex(sides, head, body, width, self.notes, 6)}"
