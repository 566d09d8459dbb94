"""Learning curves: each run's validation Dice, the point whose weights were kept, and its loss."""

from math import ceil

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from workbench.analysis.cautions import still_improving
from workbench.analysis.differences import Arms
from workbench.analysis.overview import counts_epochs
from workbench.analysis.runs import instability
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.style import SMALL, Figure, Look, text_height, with_remark, wrap
from workbench.store.arms import Arm
from workbench.store.store import Store

PANEL = 1.6  # inches wide, at least
LEFT, RIGHT, GAP, BELOW, BETWEEN = 0.56, 0.08, 0.4, 0.64, 0.1  # inches
MEASURES = {"val_dice": ("Validation Dice", 1.0), "loss": ("Loss", 0.6)}  # with their heights
CURVE: Look = {"color": style.BLUE, "lw": 0.8, "alpha": 0.8}
UNFINISHED: Look = CURVE | {"ls": (0, (3, 1.5)), "marker": ".", "ms": 2}
BEHIND: Look = {"color": style.RULE, "lw": 0.8, "zorder": 1}
KEPT: Look = {"marker": "o", "ms": 3.6, "mew": 0.4, "mec": "white", "color": style.INK, "ls": ""}
CAPPED: Look = KEPT | {"marker": ">", "ms": 4.6, "color": style.VERMILION}


def plot(
    store: Store,
    width: float,
    baseline: str | Arm | None = None,
    arms: Arms = None,
    unfinished: bool = True,
) -> Figure:
    chosen = store.select([arms] if isinstance(arms, str) else arms)
    base = store.arm(baseline) if baseline else store.baseline or chosen[0]
    view = list(dict.fromkeys([base, *chosen]))
    names, history = store.names(view), store.history(view, unfinished=unfinished)
    history = history.dropna(subset=list(MEASURES), how="all")
    trained = [arm for arm in view if (history["arm"] == names[arm.id]).any()]
    if not trained:
        raise UserError("No run of these arms has reported a loss or a validation Dice to draw.")
    by_epoch = all(map(counts_epochs, trained)) and history["epoch"].notna().all()
    x = "epoch" if by_epoch or history["step"].isna().all() else "step"
    measures = [key for key in MEASURES if history[key].notna().any()]

    columns = min(len(trained), int(width / PANEL))
    across = (width - LEFT - RIGHT - GAP * (columns - 1)) / columns
    titles = [wrap(with_remark(names[arm.id], instability(arm)), across, SMALL) for arm in trained]
    talls = [min(0.7 * across, 1.8) * MEASURES[key][1] for key in measures]
    above = max(map(text_height, titles)) + 0.2
    row = above + sum(talls) + BETWEEN * (len(talls) - 1)
    height = BELOW + ceil(len(trained) / columns) * row - 0.1
    figure, first = Figure((width, height)), None
    behind = history[history["arm"] == names[base.id]]
    for place, (arm, title) in enumerate(zip(trained, titles, strict=True)):
        left = LEFT + place % columns * (across + GAP)
        top = height + 0.1 - above - place // columns * row
        for key, tall in zip(measures, talls, strict=True):
            box = left / width, (top - tall) / height, across / width, tall / height
            axes = figure.add_axes(box, sharex=first, sharey=None if key == "loss" else first)
            first = first or axes
            top -= tall + BETWEEN
            if key != "loss" and arm is not base:  # losses differ in scale, and stand alone
                _add_curves(axes, behind, x, key, BEHIND)
            own = history[history["arm"] == names[arm.id]]
            _add_curves(axes, own, x, key)
            if key != "loss":
                _mark_kept(axes, arm, own, x)
            axes.set_title(title * (key == measures[0]), size=SMALL)
            axes.set_ylabel(MEASURES[key][0] * (place % columns == 0), size=SMALL)
            axes.yaxis.set_label_coords(-0.42 / across, 0.5)
            axes.tick_params(labelbottom=key == measures[-1] and place + columns >= len(trained))
            axes.xaxis.set_major_locator(MaxNLocator(3 + (across > 1.5), steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_locator(MaxNLocator(3 + (key != "loss"), steps=[1, 2, 5, 10]))
    middle = (1 + LEFT / width) / 2
    figure.supxlabel(x.capitalize(), x=middle, y=(BELOW - 0.3) / height, size=style.TYPE)

    runs = [run for arm in trained for run in arm.runs]
    looks = {
        "one run": CURVE if runs else None,
        "unfinished": UNFINISHED if unfinished and not history["finished"].all() else None,
        "baseline": BEHIND if behind["val_dice"].notna().any() and len(trained) > 1 else None,
        "kept weights": KEPT
        if any(getattr(r.info.training, "kept_step", 0) for r in runs)
        else None,
        "still improving at its limit": CAPPED if any(map(still_improving, runs)) else None,
    }
    keys: list[Artist] = [Line2D([], [], label=k, **look) for k, look in looks.items() if look]
    style.add_legend(figure, keys, 5 if width >= 5 else 2 + (len(keys) != 4))
    return figure


def _add_curves(
    axes: Axes, history: pd.DataFrame, x: str, key: str, look: Look | None = None
) -> None:
    for _, curve in history.dropna(subset=key).groupby(["seed", "fold"]):
        finished = "finished" not in curve or curve["finished"].all()
        axes.plot(curve[x], curve[key], **(look or (CURVE if finished else UNFINISHED)))


def _mark_kept(axes: Axes, arm: Arm, history: pd.DataFrame, x: str) -> None:
    for run in arm.runs:
        if training := run.info.training:
            curve = history[(history["seed"] == run.seed) & (history["fold"] == (run.fold or ""))]
            kept = curve[curve["step"] == training.kept_step]
            look = CAPPED if still_improving(run) else KEPT
            axes.plot(kept[x], kept["val_dice"], zorder=4, **look)
