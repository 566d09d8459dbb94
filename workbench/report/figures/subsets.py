"""Each case's paired difference, by arm and subset."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.analysis.differences import Comparison, Difference
from workbench.messages import UserError
from workbench.report.figures.intervals import Block, Entry, interval_plot
from workbench.report.figures.style import colour_of, dot_style

GOLDEN = (5**0.5 - 1) / 2
SPREAD = 0.2  # inches


def plot(comparison: Comparison, width: float) -> Figure:
    _, *arms = zip(*comparison.subsets.values(), strict=True)
    if len(comparison.panel.arms) < 2:
        raise UserError("The subsets figure needs a finished arm beside the baseline. Add one.")
    blocks = [
        Block(
            own[0].row["arm"], [Entry(f"{e.row['subset']} (n = {len(e.by_case)})", e) for e in own]
        )
        for own in arms
        if len(own[0].by_case)
    ]
    return interval_plot([(comparison, blocks)], width, f"one {comparison.panel.unit}", _add_cases)


def _add_cases(axes: Axes, y: float, each: Difference) -> None:
    # Neighbours in value land far apart in height, with no random numbers.
    heights = (np.arange(len(each.by_case)) * GOLDEN + 0.5) % 1 - 0.5
    look = dot_style(colour_of(each.row), size=2.0, alpha=0.35)
    axes.plot(np.sort(each.by_case), y + SPREAD * heights, **look)
