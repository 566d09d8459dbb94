"""A table: a frame at full precision, and how to show it to a reader."""

import html
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from workbench.tables.escaping import (
    latex_text,
    markdown_paragraph,
    markdown_text,
    one_line,
    spreadsheet_text,
)
from workbench.tables.terminal import Grid, lay_out

Row = Mapping[Any, Any]
SMALL_LINE = 66  # about as many characters as a table in small type fits on a line of `article`


@dataclass(frozen=True)
class Column:
    """A shown column. `style` is a format spec, a function of the row, or None for text."""

    key: str
    heading: str
    style: str | Callable[[Row], str] | None = None
    spare: bool = False  # plain text leaves it out if the table is too wide with it
    group: Callable[[Row], str] | None = None  # LaTeX has this text above the rows instead
    text: bool = False  # set on the left, though it has a style

    @property
    def numeric(self) -> bool:
        return self.style is not None and not self.text

    def show(self, row: Row) -> str:
        if callable(self.style):
            return self.style(row)
        value = row[self.key]
        if pd.isna(value):
            return ""
        if self.style == "d":  # pandas makes floats of whole numbers that stand beside a blank
            value = int(value)
        return str(value) if self.style is None else format(value, self.style)


@dataclass
class Table:
    """CSV and JSON carry all of `frame`; the other formats show `columns`, then `notes`."""

    frame: pd.DataFrame
    title: str = ""
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    measure: str = ""  # what the numbers are, for the formats that have no title
    unshown: list[Column] = field(default_factory=list)  # further columns to choose from
    legend: Callable[[Collection[str]], list[str]] = lambda keys: []  # the notes on these columns
    facts: dict[str, Any] = field(default_factory=dict)  # what another layout needs to know

    def __post_init__(self) -> None:
        self.columns = self.columns or plain_columns(self.frame, self.frame.columns)

    @property
    def cautions(self) -> list[str]:
        """The notes that hold whichever columns are shown."""
        legend = self.legend([column.key for column in self.columns])
        return [note for note in self.notes if note not in legend]

    def cells(self, escape: Callable[[str], str] = one_line) -> list[list[str]]:
        """The headings, and then each row, as text."""
        rows = [[column.show(row) for column in self.columns] for row in self.shown_rows()]
        rows.insert(0, [column.heading for column in self.columns])
        escaped = {cell: escape(cell) for cell in {cell for row in rows for cell in row}}
        return [[escaped[cell] for cell in row] for row in rows]

    def shown_rows(self) -> list[dict[str, Any]]:
        """What `columns` read: a row for each line that is shown."""
        return self.records()

    def records(self) -> list[dict[str, Any]]:
        """The rows of `frame`, with None where a value is missing."""
        plain = self.frame.astype(object).where(self.frame.notna(), None)
        keys = list(plain.columns)
        return [dict(zip(keys, row, strict=True)) for row in plain.to_numpy().tolist()]

    @property
    def _numeric(self) -> list[bool]:
        return [column.numeric for column in self.columns]

    def _with_measure(self) -> "Table":
        """Name the measure in a heading: the mean's, if that is shown."""
        if not self.measure:
            return self
        columns = list(self.columns)
        keys = [column.key for column in columns]
        place = next((keys.index(key) for key in ("mean", "difference") if key in keys), -1)
        joint = {"mean": " ", "difference": " in "}.get(keys[place], ", ")
        heading = columns[place].heading + joint + self.measure
        columns[place] = replace(columns[place], heading=heading)
        return replace(self, columns=columns)

    def render(self, format: str) -> str:
        return {
            "table": self.to_text,
            "csv": self.to_csv,
            "json": self.to_json,
            "markdown": self.to_markdown,
            "latex": self.to_latex,
        }[format]()

    def to_text(self) -> str:
        grid, columns = Grid(self.cells(), self._numeric), self.columns
        places = [n for n, column in enumerate(columns) if column.group or column.key == "subset"]
        if 0 < len(places) < len(columns) and grid.is_cramped():  # headings between the rows
            sections = [", ".join(row[place] for place in places) for row in grid.cells[1:]]
            grid = replace(grid, sections=sections).without(places)
            columns = [column for place, column in enumerate(columns) if place not in places]
        spare = [place for place, column in enumerate(columns) if column.spare]
        if spare and not grid.fits():
            grid = grid.without(spare)
        return lay_out(one_line(self.title), grid, [one_line(note) for note in self.notes])

    def to_csv(self) -> str:
        safe = self.frame.copy()
        for key in safe.select_dtypes(exclude=["number", "bool"]):
            safe[key] = spreadsheet_text(safe[key])
        headings = list(spreadsheet_text(pd.Series(safe.columns, dtype=object)))
        return safe.to_csv(index=False, header=headings, lineterminator="\n")

    def to_json(self) -> str:
        # pandas' own writer stops at 15 digits
        encode = json.JSONEncoder(ensure_ascii=False).encode
        return "[\n" + ",\n".join(map(encode, self.records())) + "\n]\n"

    def to_markdown(self) -> str:
        rule = ["--:" if numeric else ":--" for numeric in self._numeric]
        return markdown_table(self._with_measure().cells(markdown_text), rule, self.notes)

    def to_latex(self) -> str:
        """A booktabs `tabular` and its notes, for a `table` environment. It fits the line."""
        columns = [column for column in self.columns if not column.group] or self.columns
        groups = [column.group for column in self.columns if column.group]
        shown = replace(self, columns=columns)._with_measure()
        headings, *rows = shown.cells(latex_text)
        width = sum(max(map(len, cells)) + 1 for cells in zip(*shown.cells(), strict=True))
        body: list[str] = []
        above = ""
        for row, record in zip(rows, shown.shown_rows(), strict=True):
            if (name := latex_text(", ".join(group(record) for group in groups))) != above:
                body += [r"\addlinespace"] * bool(body)
                body.append(rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\textit{{{name}}}}} \\")
                above = name
            cells = zip(row, shown._numeric, strict=True)
            row = [re.sub(r"(?<!\w)-(?=\d)", "$-$", c) if numeric else c for c, numeric in cells]
            body.append(" & ".join(row) + r" \\")
        sides = "@{}" + "".join("lr"[numeric] for numeric in shown._numeric) + "@{}"
        return fitted_latex(sides, [" & ".join(headings) + r" \\"], body, width, self.notes)

    def to_html(self) -> str:
        return html_table(self.title, self.cells(html.escape), self._numeric, self.notes)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def markdown_table(
    cells: list[list[str]], rule: list[str], notes: list[str], caption: str = ""
) -> str:
    """The cells and the caption are Markdown already, with the headings first."""
    rows = "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))
    items = "\n".join(f"- {markdown_paragraph(note)}" for note in notes)
    return "\n\n".join(filter(None, [rows, caption, items])) + "\n"


def fitted_latex(
    sides: str, head: list[str], body: list[str], width: int, notes: list[str], least_gap: int = 3
) -> str:
    """A `tabular` that fits the line, and its notes. `width` is in characters."""
    size, gap = ("small", 5) if width <= SMALL_LINE else ("footnotesize", 3)
    lines = [
        rf"{{\{size}\setlength{{\tabcolsep}}{{{max(gap, least_gap)}pt}}"
        rf"\sbox0{{\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        *head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}\noindent",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth"
        r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0\par}",
    ]
    if notes:
        text = "\n".join(map(latex_text, notes))
        lines.append(r"\par\smallskip{\raggedright\footnotesize " + text + r"\par}")
    return "\n".join(lines) + "\n"


def html_table(title: str, cells: list[list[str]], numeric: list[bool], notes: list[str]) -> str:
    """The cells are HTML already, with the headings first."""

    def line(tag: str, row: list[str]) -> str:
        sides = zip(("right" if each else "left" for each in numeric), row, strict=True)
        return "".join(f'<{tag} style="text-align:{s}">{cell}</{tag}>' for s, cell in sides)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in cells[1:])
    items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
    return (
        f"<table><caption>{html.escape(title)}</caption>"
        f"<thead><tr>{line('th', cells[0])}</tr></thead><tbody>{body}</tbody></table>"
        + (f'<ul class="notes">{items}</ul>' if items else "")
    )


def plain_columns(frame: pd.DataFrame, keys: Iterable[str]) -> list[Column]:
    """Show columns under their own names, in the style that fits their type."""
    styles = {"f": ".4f", "i": "d", "u": "d"}
    return [Column(key, key, styles.get(frame[key].dtype.kind)) for key in keys]
