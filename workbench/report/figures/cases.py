"""An arm's best and worst cases: image, truth, prediction and errors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from workbench import messages
from workbench.analysis.compare import baseline_first
from workbench.analysis.differences import Arms
from workbench.analysis.examples import best_and_worst
from workbench.analysis.panel import Panel, load_panel
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.pictures import ERRORS, SWAPPED, CaseView, case_view
from workbench.report.figures.style import SMALL, text_height, text_width, wrap
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm
from workbench.store.record import describe_run
from workbench.store.store import Store

MOST = 10  # best cases, and as many worst
EDGE, GAP = 0.05, 0.03  # inches


@dataclass(frozen=True)
class Shown:
    rank: str
    case: str
    score: str
    view: CaseView


def plot(
    store: Store,
    width: float,
    arms: Arms = None,
    metric: str = "dice",
    split: str = "test",
    count: int = 2,
    seed: int | None = None,
    data: str | Path | None = None,
) -> Figure:
    if not (isinstance(count, int) and 1 <= count <= MOST):
        raise UserError(f"The count is {count}. Give a whole number from 1 to {MOST}.")
    named = [arms] if isinstance(arms, str) else arms
    view = store.select(named) if named else baseline_first(store, None, None)[:1]
    if len(view) > 1:
        raise UserError("The cases figure shows one arm. Name just one with --arms.")
    (arm,) = view
    if not arm.runs:
        raise UserError(f"{arm.info.label} has no finished run. `workbench list` says why.")
    panel = load_panel(store, view, metric, split)
    panel.names = store.names([*store.arms, arm])
    return gallery(Replay(store, Path(data) if data else None), panel, arm, width, count, seed)


def gallery(
    replay: Replay, panel: Panel, arm: Arm, width: float, count: int = 2, seed: int | None = None
) -> Figure:
    run, chosen = best_and_worst(panel, arm, count, seed)
    rows = [
        Shown(
            rank,
            case,
            f"{panel.metric} {score:.4f}",
            case_view(replay.arrays(run, case, panel.split)),
        )
        for rank, case, score in chosen
    ]
    which = "" if arm.info.deterministic else f", {describe_run(run.seed, run.fold)}"
    among = messages.count(panel.everything.cases, f"{panel.split_name} case")
    return _lay_out(rows, f"{panel.names[arm.id]}{which}, among {among}", width)


def _lay_out(rows: list[Shown], title: str, width: float) -> Figure:
    figure = Figure()
    inches = figure.dpi_scale_trans
    pictures = [row.view.pictures() for row in rows]
    side = (width - 2 * EDGE + GAP) / len(pictures[0]) - GAP
    title = wrap(title, width - 2 * EDGE, weight="bold")
    lefts = EDGE + (side + GAP) * np.arange(len(pictures[0]))

    y = 0.26  # inches up from the foot, since the height is not known yet
    placed = []
    for row, shown in zip(reversed(rows), reversed(pictures), strict=True):
        high, wide = row.view.errors.shape
        shape = row.view.stretch * high / wide
        tall = side * min(shape, 1.5)
        placed += [
            (pixels, (left + (side - tall / shape) / 2, y, tall / shape, tall))
            for left, pixels in zip(lefts, shown.values(), strict=True)
        ]
        y += tall + 0.035
        rank = wrap(f"{row.rank}, {row.score}", width / 2, SMALL, "bold")
        name = ", ".join(filter(None, [row.case, row.view.where]))
        name = wrap(name, width - 2 * EDGE - text_width(rank, SMALL, "bold") - 0.1, SMALL)
        line: style.Look = {"transform": inches, "size": SMALL, "va": "bottom"}
        figure.text(EDGE, y, rank, weight="bold", **line)
        figure.text(width - EDGE, y, name, ha="right", color=style.SLATE, **line)
        y += max(text_height(rank), text_height(name)) + 0.05
    for left, heading in zip(lefts, pictures[0], strict=True):
        figure.text(left + side / 2, y + 0.02, heading, transform=inches, ha="center")
    figure.text(EDGE, y + 0.17, title, transform=inches, weight="bold", va="bottom")
    height = y + 0.22 + text_height(title)
    figure.set_size_inches(width, height)
    for pixels, box in placed:
        axes = figure.add_axes(tuple(np.divide(box, [width, height] * 2)))
        axes.imshow(pixels, aspect="auto")
        axes.set_axis_off()

    swapped = any((row.view.errors == SWAPPED).any() for row in rows)
    keys: list[Artist] = [
        Patch(color=colour, label=name)
        for kind, (name, colour) in ERRORS.items()
        if swapped or kind != SWAPPED
    ]
    figure.legend(handles=keys, loc="lower right", ncols=4, handlelength=0.9)
    return figure
