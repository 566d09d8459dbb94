"""Figures as pictures that a page carries within itself."""

import io
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure
from PIL import Image

from workbench.analysis.differences import Comparison
from workbench.analysis.doses import dose_series, dose_settings
from workbench.analysis.panel import Panel
from workbench.report.figures import COLUMN, curves, dose, figure_bytes, forest, settled, subsets
from workbench.report.figures.intervals import MOST_ROWS
from workbench.store.store import Store

WIDE = 6.5  # inches
DPI = 240
MOST_CURVES = 48
UNCOMPRESSED = {"compress_level": 0}  # it is read back at once


@dataclass(frozen=True)
class Chart:
    title: str
    source: str = ""  # a data address; without one, the caption says why
    caption: str = ""
    narrow: str = ""  # drawn again, for a phone


def forest_chart(comparison: Comparison) -> Chart | None:
    if not 1 < len(comparison.rows) <= MOST_ROWS:
        return None
    caption = (
        "A filled diamond is an arm that differs from the baseline, or is equivalent to it. A "
        "hollow one has no such verdict."
    )
    plot = partial(forest.plot, comparison)
    return _at_both_widths("Differences from the baseline", plot, _vector, caption)


def dose_charts(comparison: Comparison) -> list[Chart]:
    """One for each setting that was swept over three values or more."""
    base, *others = comparison.panel.arms
    return [
        Chart(f"Response to {key}", _vector(partial(dose.plot, comparison, COLUMN, key)))
        for key in dose_settings(base, others)
        if any(len(series) > 2 for series in dose_series(base, others, key).values())
    ]


def curves_chart(store: Store, panel: Panel) -> Chart | None:
    trained = sum(arm.has_history for arm in panel.arms)
    title = "Learning curves"
    if trained > MOST_CURVES:
        return Chart(title, caption="Too many arms to draw. Choose fewer with --arms.")
    plot = partial(curves.plot, store, baseline=panel.arms[0], arms=panel.arms, unfinished=False)
    return _at_both_widths(title, plot, _raster) if trained else None


def strips_chart(comparison: Comparison) -> Chart | None:
    if not 0 < (len(comparison.panel.arms) - 1) * len(comparison.subsets) <= MOST_ROWS:
        return None
    return _at_both_widths("Each case's difference", partial(subsets.plot, comparison), _raster)


def _at_both_widths(
    title: str,
    plot: Callable[[float], Figure],
    save: Callable[[Callable[[], Figure]], str],
    caption: str = "",
) -> Chart:
    wide, narrow = (save(partial(plot, width)) for width in (WIDE, COLUMN))
    return Chart(title, wide, caption, narrow)


def _vector(plot: Callable[[], Figure]) -> str:
    return data_address("svg+xml", figure_bytes(settled(plot), "svg"))


def _raster(plot: Callable[[], Figure]) -> str:
    """For figures of many marks, whose size as pixels does not grow with the cases."""
    figure, file = settled(plot), io.BytesIO()
    dpi = min(DPI, int(16_000 / figure.get_figheight()))  # WebP's longest side
    picture = Image.open(
        io.BytesIO(figure_bytes(figure, "png", dpi, pil_kwargs=UNCOMPRESSED))
    ).convert("RGB")
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    picture.save(file, "webp", lossless=True, quality=20, method=2)
    return data_address("webp", file.getvalue())


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
