"""Dose response: the difference from the baseline as one setting grows."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from workbench.analysis.differences import Comparison, Difference
from workbench.analysis.doses import dose_of, dose_series, dose_settings, has_dose
from workbench.messages import UserError, some
from workbench.report.figures import style
from workbench.report.figures.style import SMALL, Figure, text_height, wrap

MARKERS = "Dso^v"
MOST_TICKS = 7
MOST_PANELS = 16


def plot(comparison: Comparison, width: float, setting: str = "") -> Figure:
    """Plot those arms of a comparison that sweep the setting."""
    if len(comparison.subsets) > MOST_PANELS:
        raise UserError(f"A dose figure has up to {MOST_PANELS} subsets. Choose another --by.")
    base, *others = comparison.panel.arms
    if not (series := dose_series(base, others, setting)):
        problem = f"No arm differs from the baseline in a number '{setting}'"
        choices = some(dose_settings(base, others), 8) or "a number that a sweep has varied"
        raise UserError(
            f"{problem if setting else 'No setting is named'}. Give --setting: {choices}."
        )
    dosed = [arm for group in series.values() for arm in group]
    keys = style.difference_keys("one run", comparison.has_floor)
    colours = style.SERIES if len(series) > 1 else [style.SLATE]  # blue alone would read "better"
    looks = dict(zip(series, zip(cycle(colours), cycle(MARKERS)), strict=False))
    named = [
        Line2D([], [], color=colour, marker=marker, ms=3.8, label=wrap(name, width - 0.5, SMALL))
        for name, (colour, marker) in looks.items()
        if len(series) > 1
    ]
    way = ". Lower is better" * (comparison.panel.direction < 0)
    title = wrap(comparison.label + way, width - 0.2)
    height = 0.75 + text_height(title) + sum(text_height(str(key.get_label())) for key in named)
    figure = Figure((width, height + 1.5 * len(comparison.subsets)), layout="constrained")
    figure.suptitle(title, size=style.TYPE)
    panels = figure.subplots(len(comparison.subsets), sharex=True, sharey=True, squeeze=False)[:, 0]
    doses = sorted({dose_of(arm, setting) for arm in [base, *dosed]})
    for axes, (subset, differences) in zip(panels, comparison.subsets.items(), strict=True):
        _add_baseline(axes, differences[0], setting)
        for place, (name, group) in enumerate(series.items()):
            shift = (place - (len(series) - 1) / 2) * 0.025 * (doses[-1] - doses[0])
            own = [each for each in differences if each.arm in group]
            _add_series(axes, own, setting, shift, *looks[name])
        if len(panels) > 1:
            axes.set_title(wrap(subset, width - 0.8, weight="bold"), weight="bold")
        axes.margins(x=0.1, y=0.12)
    if len(doses) <= MOST_TICKS and np.diff(doses).min() > (doses[-1] - doses[0]) / 12:
        panels[-1].set_xticks(doses, [f"{dose:g}" for dose in doses])
    panels[-1].set_xlabel(wrap(setting, width - 0.8))
    if named:
        above = (0, 1.12 if len(panels) > 1 else 1)
        panels[0].legend(handles=named, loc="lower left", bbox_to_anchor=above)
    style.add_legend(figure, keys)
    return figure


def _add_baseline(axes: Axes, base: Difference, setting: str) -> None:
    if (floor := base.row["floor"]) > 0:
        axes.axhspan(-floor, floor, color=style.BAND, lw=0, zorder=0)
    axes.axhline(0, color=style.MUTED, lw=0.6, zorder=1)
    dose = dose_of(base.arm, setting)
    axes.plot(np.full_like(base.by_run, dose), base.by_run, **style.dot_style(style.SLATE))


def _add_series(
    axes: Axes, own: list[Difference], setting: str, shift: float, colour: str, marker: str
) -> None:
    own = sorted(own, key=lambda each: dose_of(each.arm, setting))
    xs = [dose_of(each.arm, setting) + (0 if each.is_baseline else shift) for each in own]
    ys = [0 if each.is_baseline else each.row["difference"] for each in own]
    start = int(not has_dose(own[0].arm, setting))  # a baseline without the setting is put at 0
    line: style.Look = {"color": colour, "lw": 0.7, "alpha": 0.6}
    axes.plot(xs[start:], ys[start:], **line)
    axes.plot(xs[: start + 1], ys[: start + 1], ls=":", **line)
    beside = axes.transData + ScaledTranslation(0.055, 0, axes.figure.dpi_scale_trans)
    for x, y, each in zip(xs, ys, own, strict=True):
        if not each.is_baseline:
            axes.plot([x, x], [each.row["low"], each.row["high"]], color=colour, lw=1.3)
            look: style.Look = style.estimate_style(colour, each.resolved) | {"marker": marker}
            axes.plot(x, y, **look)
            (seeds,) = axes.plot(
                np.full_like(each.by_run, x), each.by_run, **style.dot_style(colour)
            )
            seeds.set_transform(beside)
            if each.row["verdict"] in ("unstable", "mixed"):  # a hollow mark would not say so
                at = (x, np.nanmax([y, each.row["high"], 0]))
                word: style.Look = {"color": style.PLUM, "size": SMALL, "ha": "center"}
                axes.annotate(each.row["verdict"], at, (0, 2), textcoords="offset points", **word)
