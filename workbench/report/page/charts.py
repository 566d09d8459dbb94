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
from workbench.messages import UserError, note
from workbench.report.figures import COLUMN, curves, dose, figure_bytes, forest, settled, subsets
from workbench.report.figures.cases import gallery
from workbench.report.figures.intervals import MOST_ROWS
from workbench.scoring.replay import Replay
from workbench.store.store import Store

WIDE = 6.5  # inches
DPI = 240
MOST_CURVES = 48


@dataclass(frozen=True)
class Chart:
    title: str
    source: str = ""  # a data address; without one, the caption says why
    caption: str = ""
    narrow: str = ""  # drawn again, for a phone


def forest_chart(comparison: Comparison) -> Chart | None:
    if not 1 < len(comparison.panel.arms) <= MOST_ROWS:
        return None
    caption = (
        "A filled diamond has a verdict; a hollow one has none. The band is the floor: how far two "
        "seeds of the baseline sit apart."
    )
    wide, narrow = (_vector(partial(forest.plot, comparison, width)) for width in (WIDE, COLUMN))
    return Chart("Differences from the baseline", wide, caption, narrow)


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
    plot = partial(curves.plot, store, WIDE, panel.arms[0], panel.arms)
    return Chart(title, _raster(plot)) if trained else None


def strips_chart(comparison: Comparison) -> Chart | None:
    if not 0 < (len(comparison.panel.arms) - 1) * len(comparison.subsets) <= MOST_ROWS:
        return None
    return Chart("Each case's difference", _raster(partial(subsets.plot, comparison, WIDE)))


def case_charts(replay: Replay, panel: Panel) -> list[Chart]:
    """Each arm's best and worst cases, or why it has none to show."""
    charts = []
    for arm in panel.arms:
        name = panel.names[arm.id]
        if obstacle := next(filter(None, (replay.open(run).obstacle for run in arm.runs)), None):
            charts.append(Chart(name, caption=f"No pictures: {obstacle}."))
        else:
            plot = partial(gallery, replay, panel, arm, WIDE)
            charts.append(Chart(name, _raster(plot, lossless=False)))
    lacking = [f"{chart.title}. {chart.caption}" for chart in charts if not chart.source]
    if len(lacking) == len(charts):
        raise UserError(f"--images needs kept masks, and no arm has them. {lacking[0]}")
    for line in lacking:
        note(line)
    return charts


def _vector(plot: Callable[[], Figure]) -> str:
    return _address("svg+xml", figure_bytes(settled(plot), "svg"))


def _raster(plot: Callable[[], Figure], lossless: bool = True) -> str:
    """For figures of many marks, whose size as pixels does not grow with the cases."""
    figure, file = settled(plot), io.BytesIO()
    dpi = min(DPI, int(16_000 / figure.get_figheight()))  # WebP's longest side
    picture = Image.open(io.BytesIO(figure_bytes(figure, "png", dpi))).convert("RGB")
    if lossless:
        picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    picture.save(file, "webp", lossless=lossless, quality=20 if lossless else 88, method=2)
    return _address("webp", file.getvalue())


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
