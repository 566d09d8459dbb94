"""An arm's best and worst cases, its losses and gains against a baseline, or several arms."""

from collections.abc import Sequence
from copy import copy
from math import ceil, isnan
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.patches import Patch

from workbench import messages
from workbench.analysis.columns import spelt
from workbench.analysis.compare import baseline_first
from workbench.analysis.differences import Arms
from workbench.analysis.examples import across_arms, best_and_worst, gains_and_losses
from workbench.analysis.loading import load_panel
from workbench.analysis.view import View
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.pictures import CaseView, example_view, shared_view
from workbench.report.figures.style import SMALL, Figure, text_height, text_width, with_remark, wrap
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm
from workbench.store.record import describe_run

MOST = 10  # cases at each end
EDGE, GAP, KEY_LINE = 0.05, 0.03, 0.135  # inches
NARROWEST = 0.49  # inches, of a picture


class Strip(NamedTuple):
    """One case's row of pictures."""

    case: str
    reason: str
    view: CaseView
    scores: Sequence[float] = ()  # of the last pictures


def plot(
    store: View,
    width: float,
    arms: Arms = None,
    baseline: str | Arm | None = None,
    metric: str = "dice",
    split: str | None = None,
    count: int = 2,
    seed: int | None = None,
    data: str | Path | None = None,
    show: str | None = None,
) -> Figure:
    if not (isinstance(count, int) and 1 <= count <= MOST):
        raise UserError(f"The count is {count}. Give a whole number from 1 to {MOST}.")
    named = [arms] if isinstance(arms, str) else arms
    view = store.select(named) if named else baseline_first(store, None, None)[:1]
    arm, side_by_side = view[0], len(view) > 1
    if show and not (side_by_side and show in ("errors", "prediction")):
        raise UserError("--show takes errors or prediction, and needs several --arms.")
    if unfinished := [each.info.label for each in view if not each.seeds]:
        raise UserError(f"{unfinished[0]} has no finished seed. `workbench list` says why.")
    if baseline:
        view = baseline_first(store, baseline, view)
        if len(view) == 1 or (seed is not None and not side_by_side):
            raise UserError("With --baseline, name another arm with --arms, and give no --seed.")
    names, renamed = store.names(view if side_by_side else [*store.arms, *view]), store.structures
    store = copy(store)
    store.structures = {}  # the masks know the recorded names
    panel = load_panel(store, view, metric, split)
    panel.names = names
    replay = Replay(store, Path(data) if data else None)
    among = messages.count(panel.everything.cases, f"{panel.split_name} case")
    if side_by_side:
        if width / (len(view) + 2) < NARROWEST:
            needed = ceil(NARROWEST * (len(view) + 2))
            raise UserError(f"{len(view)} arms need --width {needed}. Or choose fewer --arms.")
        rows = [
            Strip(e.case, e.reason, shared_view(replay, panel, e, show or "errors"), e.scores)
            for e in across_arms(store, panel, count, seed)
        ]
        headings = [with_remark(names[each.id], panel.unstable.get(each)) for each in view]
        headings = [*list(rows[0].view.pictures)[: -len(view)], *headings]
        which = "each arm's middle seed" if seed is None else f"seed {seed}"
        which = which if any(len(each.seeds) > 1 for each in view) else "each arm"
        title = f"{spelt(panel.metric, panel.measured_in)} of {which}. "
        title += f"The {among} are ranked by the mean of all arms."
        return _lay_out(rows, title, headings, renamed, width)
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
    rows = [Strip(e.case, e.reason, example_view(replay, panel, e)) for e in examples]
    title = f"{panel.names[arm.id]}{which}, among {among}"
    return _lay_out(rows, title, list(rows[0].view.pictures), renamed, width)


def _lay_out(
    rows: list[Strip], title: str, headings: list[str], renamed: dict[str, str], width: float
) -> Figure:
    figure = Figure()
    inches = figure.dpi_scale_trans
    views = [row.view for row in rows]
    side = (width - 2 * EDGE + GAP) / len(headings) - GAP
    title = wrap(title, width - 2 * EDGE, weight="bold")
    lefts = EDGE + (side + GAP) * np.arange(len(headings))

    # Inches up from the foot, since the height is not known yet.
    y = _add_key(figure, {k: c for view in views for k, c in view.errors.items()}, 0.03, width)
    y = _add_key(figure, {k: c for view in views for k, c in view.key(renamed).items()}, y, width)
    y += 0.06
    placed = []
    centred: style.Look = {"transform": inches, "ha": "center", "size": SMALL, "va": "bottom"}
    for case, why, view, scores in reversed(rows):
        for left, score in zip(lefts[len(lefts) - len(scores) :], scores, strict=True):
            figure.text(left + side / 2, y, "" if isnan(score) else f"{score:#.3g}", **centred)
        y += style.LINE * bool(scores)
        tall = side * min(view.shape, 1.5)
        placed += [
            (pixels, (left + (side - tall / view.shape) / 2, y, tall / view.shape, tall))
            for left, pixels in zip(lefts, view.pictures.values(), strict=True)
        ]
        y += tall + 0.035
        reason = wrap(why, width / 2, SMALL, "bold")
        name = ", ".join(filter(None, [case, view.where]))
        name = wrap(name, width - 2 * EDGE - text_width(reason, SMALL, "bold") - 0.1, SMALL)
        line: style.Look = {"transform": inches, "size": SMALL, "va": "bottom"}
        figure.text(EDGE, y, reason, weight="bold", **line)
        figure.text(width - EDGE, y, name, ha="right", color=style.SLATE, **line)
        y += max(text_height(reason), text_height(name)) + 0.05
    headings = [wrap(heading, side, SMALL) for heading in headings]
    for left, heading in zip(lefts, headings, strict=True):
        figure.text(left + side / 2, y, heading, **centred)
    y += max(map(text_height, headings)) + 0.05
    figure.text(EDGE, y, title, transform=inches, weight="bold", va="bottom")
    height = y + 0.05 + text_height(title)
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
