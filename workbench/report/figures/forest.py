"""The forest plot: each arm's difference and interval, and its runs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.analysis.columns import plain_subset
from workbench.analysis.differences import Comparison, Difference
from workbench.messages import count
from workbench.report.figures.intervals import Block, Entry, interval_plot
from workbench.report.figures.style import colour_of, dot_style


def plot(comparisons: Comparison | list[Comparison], width: float) -> Figure:
    """Each of several metrics has an axis of its own."""
    every = comparisons if isinstance(comparisons, list) else [comparisons]
    return interval_plot([(each, _blocks(each)) for each in every], width, "one run", _add_runs)


def _blocks(comparison: Comparison) -> list[Block]:
    several = len(comparison.subsets) > 1
    return [
        Block(
            f"{_heading(name)} ({count(differences[0].row['cases'], 'case')})" if several else "",
            [Entry(each.row["arm"], each) for each in differences],
        )
        for name, differences in comparison.subsets.items()
    ]


def _heading(subset: str) -> str:
    return plain_subset(subset) if subset.startswith("structure=") else subset


def _add_runs(axes: Axes, y: float, each: Difference) -> None:
    under = 0 if each.is_baseline else 0.075  # inches: clear of the interval
    axes.plot(each.by_run, np.full_like(each.by_run, y + under), **dot_style(colour_of(each.row)))
