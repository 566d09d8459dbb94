"""An arm's best and worst cases, or its largest losses and gains against a baseline."""

from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from workbench import messages
from workbench.analysis.compare import baseline_first
from workbench.analysis.differences import Arms
from workbench.analysis.examples import Example, best_and_worst, gains_and_losses
from workbench.analysis.panel import load_panel
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.pictures import CaseView, example_view
from workbench.report.figures.style import SMALL, text_height, text_width, wrap
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm
from workbench.store.record import describe_run
from workbench.store.store import Store

MOST = 10  # cases at each end
EDGE, GAP, KEY_LINE = 0.05, 0.03, 0.135  # inches


def plot(
    store: Store,
    width: float,
    arms: Arms = None,
    baseline: str | Arm | None = None,
    metric: str = "dice",
    split: str | None = None,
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
    if not arm.seeds:
        raise UserError(f"{arm.info.label} has no finished seed. `workbench list` says why.")
    if baseline:
        view = baseline_first(store, baseline, view)
        if len(view) == 1 or seed is not None:
            raise UserError("With --baseline, name another arm with --arms, and give no --seed.")
    panel = load_panel(store, view, metric, split)
    panel.names = store.names([*store.arms, *view])
    if baseline:
        examples = gains_and_losses(store, panel, arm, count)
        which = f" against {panel.names[view[0].id]}"
        if not examples:
            raise UserError(f"The two arms have the same {panel.metric} on every case.")
    else:
        examples = best_and_worst(store, panel, arm, count, seed)
        run = examples[0].run
        which = describe_run(run.seed, None if panel.split == "cv" else run.fold)
        which = "" if arm.info.deterministic else f", {which}"
    replay = Replay(store, Path(data) if data else None)
    rows = [(example, example_view(replay, panel, example)) for example in examples]
    among = messages.count(panel.everything.cases, f"{panel.split_name} case")
    return _lay_out(rows, f"{panel.names[arm.id]}{which}, among {among}", width)


def _lay_out(rows: list[tuple[Example, CaseView]], title: str, width: float) -> Figure:
    figure = Figure()
    inches = figure.dpi_scale_trans
    views = [view for _, view in rows]
    headings = list(views[0].pictures)
    side = (width - 2 * EDGE + GAP) / len(headings) - GAP
    title = wrap(title, width - 2 * EDGE, weight="bold")
    lefts = EDGE + (side + GAP) * np.arange(len(headings))

    # Inches up from the foot, since the height is not known yet.
    y = _add_key(figure, {k: c for view in views for k, c in view.errors.items()}, 0.03, width)
    y = _add_key(figure, {k: c for view in views for k, c in view.structures.items()}, y, width)
    y += 0.06
    placed = []
    for example, view in reversed(rows):
        tall = side * min(view.shape, 1.5)
        placed += [
            (pixels, (left + (side - tall / view.shape) / 2, y, tall / view.shape, tall))
            for left, pixels in zip(lefts, view.pictures.values(), strict=True)
        ]
        y += tall + 0.035
        reason = wrap(example.reason, width / 2, SMALL, "bold")
        name = ", ".join(filter(None, [example.case, view.where]))
        name = wrap(name, width - 2 * EDGE - text_width(reason, SMALL, "bold") - 0.1, SMALL)
        line: style.Look = {"transform": inches, "size": SMALL, "va": "bottom"}
        figure.text(EDGE, y, reason, weight="bold", **line)
        figure.text(width - EDGE, y, name, ha="right", color=style.SLATE, **line)
        y += max(text_height(reason), text_height(name)) + 0.05
    for left, heading in zip(lefts, headings, strict=True):
        figure.text(left + side / 2, y + 0.02, heading, transform=inches, ha="center", size=SMALL)
    figure.text(EDGE, y + 0.17, title, transform=inches, weight="bold", va="bottom")
    height = y + 0.22 + text_height(title)
    figure.set_size_inches(width, height)
    for pixels, box in placed:
        axes = figure.add_axes(tuple(np.divide(box, [width, height] * 2)))
        axes.imshow(pixels, aspect="auto")
        axes.set_axis_off()
    return figure


def _add_key(figure: Figure, colours: dict[str, str], y: float, width: float) -> float:
    """Returns the height of its top."""
    if not colours:
        return y
    names = [wrap(name, width - 0.4, SMALL) for name in colours]
    widths, room = [text_width(name, SMALL) + 0.22 for name in names], width - 2 * EDGE
    columns = len(names) if sum(widths) <= room else max(1, int(room / max(widths)))
    figure.legend(
        [Patch(color=colour) for colour in colours.values()],
        names,
        loc="lower left",
        bbox_to_anchor=(EDGE, y),
        bbox_transform=figure.dpi_scale_trans,
        ncols=columns,
        **{"handlelength": 0.8, "columnspacing": 1.0, "borderpad": 0, "borderaxespad": 0},
    )
    return y + ceil(len(names) / columns) * (KEY_LINE + max(map(text_height, names)) - style.LINE)
