"""Learning curves: each run's validation Dice, and the point whose weights were kept."""

from math import ceil

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from workbench.analysis.cautions import still_improving
from workbench.analysis.compare import baseline_first
from workbench.analysis.differences import Arms
from workbench.analysis.overview import counts_epochs
from workbench.analysis.runs import instability
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.style import SMALL, Look, text_height, with_remark, wrap
from workbench.store.arms import Arm
from workbench.store.store import Store

PANEL = 1.6  # inches wide, at least
LEFT, RIGHT, GAP, BELOW = 0.52, 0.08, 0.14, 0.64  # inches
CURVE: Look = {"color": style.BLUE, "lw": 0.8, "alpha": 0.8}
BEHIND: Look = {"color": style.RULE, "lw": 0.8, "zorder": 1}
KEPT: Look = {"marker": "o", "ms": 3.6, "mew": 0.4, "mec": "white", "color": style.INK, "ls": ""}
CAPPED: Look = KEPT | {"marker": ">", "ms": 4.6, "color": style.VERMILION}


def plot(
    store: Store, width: float, baseline: str | Arm | None = None, arms: Arms = None
) -> Figure:
    view = baseline_first(store, baseline, arms)
    trained = [arm for arm in view if arm.has_history]
    if not trained:
        raise UserError("None of these arms was trained here, so none has a learning curve.")
    names, history = store.names(view), store.history(view)
    x = "epoch" if all(map(counts_epochs, trained)) else "step"
    columns = min(len(trained), int(width / PANEL))
    rows = ceil(len(trained) / columns)
    across = (width - LEFT - RIGHT - GAP * (columns - 1)) / columns
    titles = [wrap(with_remark(names[arm.id], instability(arm)), across, SMALL) for arm in trained]
    tall, above = min(0.7 * across, 1.8), max(map(text_height, titles)) + 0.2
    height = BELOW + rows * (tall + above) - 0.1
    figure = Figure((width, height))
    frame = {"left": LEFT / width, "right": 1 - RIGHT / width, "wspace": GAP / across}
    frame |= {"bottom": BELOW / height, "top": 1 - (above - 0.1) / height, "hspace": above / tall}
    panels = figure.subplots(
        rows, columns, sharex=True, sharey=True, squeeze=False, gridspec_kw=frame
    ).ravel()
    behind = history[history["arm"] == names[view[0].id]]
    for place, (axes, arm, title) in enumerate(zip(panels, trained, titles, strict=False)):
        if arm is not view[0]:
            for _, curve in behind.groupby(["seed", "fold"]):
                axes.plot(curve[x], curve["val_dice"], **BEHIND)
        _add_runs(axes, arm, history[history["arm"] == names[arm.id]], x)
        axes.set_title(title, size=SMALL)
        if place + columns >= len(trained):
            axes.tick_params(labelbottom=True)
    for axes in panels[len(trained) :]:
        axes.remove()
    panels[0].xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panels[0].yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    middle = (frame["bottom"] + frame["top"]) / 2
    figure.supylabel("Validation dice", x=0.05 / width, y=middle, size=style.TYPE)
    figure.supxlabel(
        x.capitalize(), x=(1 + LEFT / width) / 2, y=(BELOW - 0.3) / height, size=style.TYPE
    )

    keys: list[Artist] = [Line2D([], [], label="one run", **CURVE)]
    if len(behind) and len(trained) > 1:
        keys.append(Line2D([], [], label="baseline", **BEHIND))
    keys.append(Line2D([], [], label="kept weights", **KEPT))
    if any(still_improving(run) for arm in trained for run in arm.runs):
        keys.append(Line2D([], [], label="still improving at its limit", **CAPPED))
    style.add_legend(figure, keys, 2 if len(keys) > 2 and width < 5 else 4)
    return figure


def _add_runs(axes: Axes, arm: Arm, history: pd.DataFrame, x: str) -> None:
    for run in arm.runs:
        if training := run.info.training:
            curve = history[(history["seed"] == run.seed) & (history["fold"] == (run.fold or ""))]
            kept = curve[curve["step"] == training.kept_step]
            axes.plot(curve[x], curve["val_dice"], **CURVE)
            look = CAPPED if still_improving(run) else KEPT
            axes.plot(kept[x], kept["val_dice"], zorder=4, **look)
