"""Figures of a store's records, sized for a journal column."""

import inspect
import io
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.messages import UserError, note, some

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from workbench.store.store import Store

KINDS = ("forest", "dose", "subsets", "curves", "cases")  # each a module with a `plot` function
PAIRED = ("forest", "dose", "subsets")  # these plot a comparison, and the others a store
COLUMN = 3.5  # inches
WIDEST = 12.0
NO_GLYPH = "Glyph .* missing from"
# format -> the stamps that would make two files of one figure differ
STAMPS = {
    "png": ["Software"],
    "svg": ["Creator", "Date", "Format", "Type"],
    "pdf": ["Creator", "Producer", "CreationDate"],
}


def draw(kind: str, store: "Store | str | Path", **options: Any) -> "Figure":
    """Draw a forest, dose, subsets, curves or cases figure. Options are named as `compare`'s are.

    `width` is in inches, and defaults to one journal column.
    """
    from workbench.analysis.compare import metric_names
    from workbench.analysis.differences import load_comparison
    from workbench.analysis.view import open_views

    if kind not in KINDS:
        raise UserError(f"There is no figure '{kind}'. Choose from {some(KINDS)}.")
    plot = import_module(f"{__name__}.{kind}").plot
    shared = _options(load_comparison) if kind in PAIRED else []
    known = [*_options(plot), *shared, "tune", "rename"]
    if unknown := [name for name in options if name not in known]:
        raise UserError(
            f"The {kind} figure has no option {some(unknown)}. It takes {some(known, len(known))}."
        )
    width = options.pop("width", COLUMN)
    if not (isinstance(width, int | float) and 3 <= width <= WIDEST):
        raise UserError(f"The width is {width}. Give a number of inches from 3 to {WIDEST:g}.")
    metrics = metric_names(options.get("metric", "dice"))
    if len(metrics) > 1 and (kind != "forest" or "margin" in options):
        raise UserError("Only a forest plot takes several metrics, and then no margin. Give one.")
    tune, rename = options.pop("tune", None), options.pop("rename", None)
    (view,) = open_views([store], tune, rename, metrics[0], options.get("trust_imports", False))
    source: object = view
    if shared:
        asked = {key: options.pop(key) for key in shared if key in options}
        asked.pop("metric", None)
        each = [load_comparison(view, metric=name, **asked) for name in metrics]
        source = each if len(each) > 1 else each[0]
    return settled(lambda: plot(source, width, **options))


def _options(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]


def settled(plot: "Callable[[], Figure]") -> "Figure":
    """Plot in the house style, and fix the layout."""
    from workbench.report.figures.style import house_style, lend_fonts

    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", NO_GLYPH)  # saving tells of them
        figure = plot()
        lend_fonts(figure)
        if figure.get_layout_engine():  # left on, it would shift the axes a little at each save
            figure.draw_without_rendering()
            figure.set_layout_engine("none")
    return figure


figure = draw


def file_format(path: Path) -> str:
    format = path.suffix.lower().lstrip(".")
    if format not in STAMPS or path.is_dir():
        raise UserError(f"{path} is no figure's file. End its name in .png, .svg or .pdf.")
    return format


def figure_bytes(figure: "Figure", format: str, dpi: int = 400, **options: Any) -> bytes:
    """A PNG, SVG or PDF file. The same figure gives the same bytes. `options` are savefig's."""
    from workbench.report.figures.style import house_style

    if format not in STAMPS:
        raise UserError(f"A figure cannot be saved as '{format}'. Choose from {some(STAMPS)}.")
    file = io.BytesIO()
    with house_style(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", NO_GLYPH)
        unstamped = dict.fromkeys(STAMPS[format])
        figure.savefig(file, format=format, dpi=dpi, metadata=unstamped, **options)
    if caught:
        note("Some letters in the figure show as boxes. Install the Noto Sans CJK font, or rename.")
    return file.getvalue()
