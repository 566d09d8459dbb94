"""The forest plot: each arm's difference and interval, and its runs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.analysis.differences import Comparison, Difference
from workbench.messages import count
from workbench.report.figures.intervals import Block, Entry, interval_plot
from workbench.report.figures.style import colour_of, dot_style


def plot(comparison: Comparison, width: float) -> Figure:
    several = len(comparison.subsets) > 1
    blocks = [
        Block(
            f"{name} ({count(differences[0].row['cases'], 'case')})" if several else "",
            [Entry(each.row["arm"], each) for each in differences],
        )
        for name, differences in comparison.subsets.items()
    ]
    return interval_plot(comparison, blocks, width, "one run", _add_runs)


def _add_runs(axes: Axes, y: float, each: Difference) -> None:
    under = 0 if each.is_baseline else 0.075  # inches: clear of the interval
    axes.plot(each.by_run, np.full_like(each.by_run, y + under), **dot_style(colour_of(each.row)))
