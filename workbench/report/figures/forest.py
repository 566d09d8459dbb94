"""The forest plot: each arm's difference and interval, its seeds, and the floor."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.messages import count
from workbench.report.compare import baseline_first
from workbench.report.figures.differences import Arms, Comparison, Difference, load_comparison
from workbench.report.figures.ladder import Block, Rung, ladder
from workbench.report.figures.style import dot_style
from workbench.store.arms import Arm
from workbench.store.store import Store


def plot(
    store: Store,
    width: float,
    baseline: str | Arm | None = None,
    arms: Arms = None,
    metric: str = "dice",
    by: str | None = None,
    split: str = "test",
    margin: float | None = None,
    trust_imports: bool = False,
) -> Figure:
    view = baseline_first(store, baseline, arms, split)
    return forest(load_comparison(store, view, metric, by, split, margin, trust_imports), width)


def forest(comparison: Comparison, width: float) -> Figure:
    several = len(comparison.subsets) > 1
    blocks = [
        Block(
            f"{name} ({count(differences[0].row['cases'], 'case')})" if several else "",
            [Rung(each.row["arm"], each) for each in differences],
        )
        for name, differences in comparison.subsets.items()
    ]
    return ladder(comparison, blocks, width, "one seed", _add_seeds)


def _add_seeds(axes: Axes, y: float, each: Difference) -> None:
    under = 0 if each.is_baseline else 0.075  # inches: clear of the interval
    axes.plot(each.by_seed, np.full_like(each.by_seed, y + under), **dot_style(each.colour))
