"""A table: a frame at full precision, and how to show it to a reader."""

import html
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from workbench.report.terminal import Grid, lay_out
from workbench.report.text import (
    latex_text,
    markdown_item,
    markdown_text,
    one_line,
    spreadsheet_text,
)

Row = Mapping[Any, Any]


@dataclass(frozen=True)
class Column:
    """A shown column. `style` is a format spec, a function of the row, or None for text."""

    key: str
    heading: str
    style: str | Callable[[Row], str] | None = None
    spare: bool = False  # plain text leaves it out if the table is too wide with it

    def show(self, row: Row) -> str:
        if callable(self.style):
            return self.style(row)
        value = row[self.key]
        if pd.isna(value):
            return ""
        return str(value) if self.style is None else format(value, self.style)


@dataclass
class Table:
    """CSV and JSON carry all of `frame`; the other formats show `columns`, then `notes`."""

    frame: pd.DataFrame
    title: str = ""
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.columns = self.columns or plain_columns(self.frame, self.frame.columns)

    def cells(self, escape: Callable[[str], str] = one_line) -> list[list[str]]:
        """The headings, and then each row, as text."""
        rows = [[column.show(row) for column in self.columns] for row in self.records()]
        rows.insert(0, [column.heading for column in self.columns])
        escaped = {cell: escape(cell) for cell in {cell for row in rows for cell in row}}
        return [[escaped[cell] for cell in row] for row in rows]

    def records(self) -> list[dict[str, Any]]:
        """The rows of `frame`, with None where a value is missing."""
        plain = self.frame.astype(object).where(self.frame.notna(), None)
        keys = list(plain.columns)
        return [dict(zip(keys, row, strict=True)) for row in plain.to_numpy().tolist()]

    @property
    def _numeric(self) -> list[bool]:
        return [column.style is not None for column in self.columns]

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
        keys = [column.key for column in columns]
        if "subset" in keys and not grid.fits():  # subsets become headings between the rows
            place = keys.index("subset")
            sections = [row[place] for row in grid.cells[1:]]
            grid = replace(grid, sections=sections).without([place])
            columns = [column for column in columns if column.key != "subset"]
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
        headings, *rows = self.cells(markdown_text)
        rule = ["--:" if numeric else ":--" for numeric in self._numeric]
        lines = [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
        notes = ["", *map(markdown_item, self.notes)] if self.notes else []
        return "\n".join([*lines, *notes]) + "\n"

    def to_latex(self) -> str:
        """A booktabs `tabular` and its notes, ready for a `table` environment."""
        headings, *rows = self.cells(latex_text)
        for row in rows:
            for place, numeric in enumerate(self._numeric):
                if numeric:
                    row[place] = re.sub(r"(?<!\w)-(?=\d)", "$-$", row[place])
        lines = [
            r"\begin{tabular}{" + "".join("lr"[numeric] for numeric in self._numeric) + "}",
            r"\toprule",
            " & ".join(headings) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if self.notes:
            notes = "\n".join(map(latex_text, self.notes))
            lines.append(r"\par\smallskip{\raggedright\footnotesize " + notes + r"\par}")
        return "\n".join(lines) + "\n"

    def to_html(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            sides = ("right" if numeric else "left" for numeric in self._numeric)
            cells = zip(sides, row, strict=True)
            return "".join(f'<{tag} style="text-align:{s}">{cell}</{tag}>' for s, cell in cells)

        headings, *rows = self.cells(html.escape)
        body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return (
            f"<table><caption>{html.escape(self.title)}</caption>"
            f"<thead><tr>{line('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
            + (f'<ul class="notes">{notes}</ul>' if notes else "")
        )

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def plain_columns(frame: pd.DataFrame, keys: Iterable[str]) -> list[Column]:
    """Show columns under their own names, in the style that fits their type."""
    styles = {"f": ".4f", "i": "d", "u": "d"}
    return [Column(key, key, styles.get(frame[key].dtype.kind)) for key in keys]
