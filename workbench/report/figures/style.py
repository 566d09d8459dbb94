"""The look that all figures share."""

import re
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import matplotlib.figure
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from workbench.report.figures import figure_bytes
from workbench.tables.escaping import one_line
from workbench.tables.table import Row

Look = dict[str, Any]  # keywords for matplotlib

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, PLUM = "#E69F00", "#56B4E9", "#9B4A7A"  # plum is their purple, dark enough for text
SERIES = [BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY]
INK, SLATE, MUTED, RULE, BAND = "#1c2430", "#46505e", "#667080", "#c4cad3", "#e6eaf0"
VERDICTS = {"better": BLUE, "higher": BLUE, "worse": VERMILION, "lower": VERMILION}
VERDICTS |= {"equivalent": GREEN, "mixed": PLUM, "unstable": PLUM}

TYPE, SMALL = 7.0, 6.5  # points
LINE = 0.118  # inches from one line of type to the next
LONGEST = 160  # letters of a name
BREAKS = [r"(?<= )", r"(?<==)", r"(?<=[/_,])|(?<=[.-])(?!\d)", ""]  # of a line, the best first
FONT = "DejaVu Sans"  # comes with matplotlib, so it is the same everywhere
OTHER_SCRIPTS = ["Noto Sans CJK JP", "Hiragino Sans GB", "Microsoft YaHei", "Droid Sans Fallback"]

_RC = {
    "font.family": FONT,
    "font.size": TYPE,
    "text.parse_math": False,
    "text.color": INK,
    "text.hinting": "no_hinting",  # so that text is as wide on pixels as it was measured
    "figure.dpi": 200,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.5,
    "axes.titlesize": TYPE,
    "axes.titlelocation": "left",
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.0,
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "legend.labelcolor": SLATE,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.3,
    "legend.borderaxespad": 0.2,
    "svg.hashsalt": "workbench",
    "pdf.fonttype": 42,  # many journals refuse the default, Type 3
} | {
    f"{axis}tick.{key}": value
    for axis in "xy"
    for key, value in {
        "color": MUTED,
        "labelcolor": SLATE,
        "labelsize": SMALL,
        "major.size": 2.5,
        "major.width": 0.5,
        "major.pad": 2,
    }.items()
}


class Figure(matplotlib.figure.Figure):
    """It shows in a notebook, where matplotlib's own needs pyplot or a magic."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return figure_bytes(self, "png", 300), {"width": round(150 * self.get_figwidth())}


def house_style() -> AbstractContextManager[None]:
    """Set the user's own matplotlib settings aside for a while."""
    return matplotlib.style.context(["default", _RC])


def lend_fonts(figure: matplotlib.figure.Figure) -> None:
    """Only text that the house font cannot write comes to depend on this machine's fonts."""
    letters = get_font(findfont(FONT)).get_charmap()
    installed = {font.name for font in fontManager.ttflist}
    for text in figure.findobj(Text):
        if any(ord(letter) not in letters for letter in text.get_text().replace("\n", "")):
            text.set_fontfamily([FONT, *(name for name in OTHER_SCRIPTS if name in installed)])
            text.set_fontweight("normal")


def text_width(text: str, size: float = TYPE, weight: str = "normal") -> float:
    """In inches, of the longest line."""
    return max(_line_width(line, size, weight) for line in text.split("\n"))


@lru_cache(maxsize=4096)
def _line_width(line: str, size: float, weight: str) -> float:
    font = FontProperties(size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 72


def wrap(text: str, room: float, size: float = TYPE, weight: str = "normal") -> str:
    """Break text into lines of at most `room` inches: between words, else after punctuation."""
    text = one_line(text)
    if len(text) > LONGEST:  # names often differ only at their ends
        text = f"{text[: LONGEST // 2]}\N{HORIZONTAL ELLIPSIS}{text[-LONGEST // 2 :]}"

    def broken(part: str, places: list[str]) -> list[str]:
        if not places or text_width(part.strip(), size, weight) <= room:
            return [part]
        lines: list[str] = []
        for piece in re.split(places[0], part):
            if lines and text_width((lines[-1] + piece).strip(), size, weight) <= room:
                lines[-1] += piece
            else:
                lines += broken(piece, places[1:])
        return lines

    return "\n".join(line.strip() for line in broken(text, BREAKS))


def text_height(text: str) -> float:
    return LINE * (text.count("\n") + 1)


def with_remark(name: str, instability: str | None) -> str:
    return f"{name} (unstable: {instability})" if instability else name


def colour_of(row: Row) -> str:
    return VERDICTS.get(row["verdict"], SLATE)


def estimate_style(colour: str, resolved: bool) -> Look:
    """A filled diamond has a verdict and a hollow one has none, which also shows in grey."""
    face = colour if resolved else "white"
    return {"marker": "D", "ms": 3.8, "mew": 0.9, "color": colour, "mfc": face, "zorder": 5}


def dot_style(colour: str, size: float = 2.6, alpha: float = 0.6) -> Look:
    return {"marker": "o", "ms": size, "mew": 0, "ls": "", "color": colour, "alpha": alpha}


def difference_keys(dots: str, floor: bool) -> list[Artist]:
    """The legend of a figure of paired differences."""
    keys: list[Artist] = [
        Line2D([], [], label="mean, 95% interval", **estimate_style(SLATE, False)),
        Line2D([], [], label=dots, **dot_style(SLATE)),
    ]
    return keys + [Patch(color=BAND, label="usual gap between seeds")] * floor


def add_legend(figure: matplotlib.figure.Figure, keys: list[Artist], columns: int = 3) -> None:
    place = "outside lower center" if figure.get_layout_engine() else "lower center"
    figure.legend(handles=keys, loc=place, ncols=columns)  # type: ignore[call-overload]
