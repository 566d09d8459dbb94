"""Differences laid out a row each: the name, the plot, then the verdict and its number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import AutoMinorLocator, MaxNLocator
from matplotlib.transforms import blended_transform_factory

from workbench.analysis.differences import Comparison, Difference
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.report.figures.style import SMALL, Figure, text_height, text_width, wrap

EDGE, GAP, ROW, HEAD = 0.05, 0.09, 0.29, 0.2  # inches
NAME_SHARE, REMARK_SHARE = 0.37, 0.26  # of the width, at most
MINUS = "\N{MINUS SIGN}"
ENDS = {1: ("worse", "better"), -1: ("better", "worse"), 0: ("lower", "higher")}
MOST_ROWS = 150
WIDE = 5.0  # inches, from which the intervals are printed too


@dataclass(frozen=True)
class Entry:
    name: str
    difference: Difference


@dataclass(frozen=True)
class Block:
    heading: str
    entries: list[Entry]


def interval_plot(
    sections: Sequence[tuple[Comparison, Sequence[Block]]],
    width: float,
    dots: str,
    add_dots: Callable[[Axes, float, Difference], None],
) -> Figure:
    """One section under the other, each with its own x axis."""
    entries = [entry for _, blocks in sections for block in blocks for entry in block.entries]
    if len(entries) > MOST_ROWS:
        raise UserError(
            f"The figure would have {len(entries)} rows, and the limit is {MOST_ROWS}. "
            "Choose fewer --arms, or a --by with fewer values."
        )
    names = {entry.name: wrap(entry.name, NAME_SHARE * width) for entry in entries}
    left = EDGE + max(map(text_width, names.values())) + GAP
    texts = [
        _numbers(comparison, entry.difference, width)
        for comparison, blocks in sections
        for block in blocks
        for entry in block.entries
    ]
    verdicts = {entry.difference.row["verdict"] for entry in entries}
    widest = max(
        text_width("\n".join(texts), SMALL), text_width("\n".join(verdicts), SMALL, "bold")
    )
    right = width - EDGE - widest - GAP

    figure, total, boxes = Figure(), 0.0, []
    for comparison, blocks in sections:
        axes = figure.add_axes((0, 0, 1, 1))
        page = blended_transform_factory(figure.dpi_scale_trans, axes.transData)
        tall = _add_rows(axes, comparison, blocks, names, width, add_dots)
        axes.set(ylim=(tall, 0), yticks=[])
        axes.spines["left"].set_visible(False)
        label = wrap(comparison.label, width - 2 * EDGE)
        half = text_width(label) / 2
        centre = min(max((left + right) / 2, EDGE + half), width - EDGE - half)
        axes.text(centre, tall + 0.2, label, transform=page, ha="center", va="top")
        _add_directions(axes, comparison.panel.direction)
        _add_ticks(axes, right - left)
        boxes.append((total + HEAD + tall, tall))
        total += HEAD + tall + 0.28 + text_height(label)
    total += 0.16
    figure.set_size_inches(width, total)
    for axes, (foot, tall) in zip(figure.axes, boxes, strict=True):
        axes.set_position((left / width, 1 - foot / total, (right - left) / width, tall / total))
    has_floor = any(comparison.has_floor for comparison, _ in sections)
    style.add_legend(figure, style.difference_keys(dots, has_floor))
    return figure


def _add_rows(
    axes: Axes,
    comparison: Comparison,
    blocks: Sequence[Block],
    names: dict[str, str],
    width: float,
    add_dots: Callable[[Axes, float, Difference], None],
) -> float:
    """The y axis counts inches down from the first row, so that a row is as tall as its text."""
    page = blended_transform_factory(axes.figure.dpi_scale_trans, axes.transData)
    y = 0.0
    for block in blocks:
        if block.heading:
            heading = wrap(block.heading, width - 2 * EDGE, weight="bold")
            y += text_height(heading) + (0.13 if y else 0.04)
            axes.text(EDGE, y - 0.035, heading, transform=page, weight="bold", va="bottom")
        top = y
        for entry in block.entries:
            name, each = names[entry.name], entry.difference
            numbers = _numbers(comparison, each, width)
            height = max(ROW, text_height(name) + 0.07, text_height(numbers) + 0.17)
            middle = y + height / 2
            rule: style.Look = {
                "color": style.RULE,
                "lw": 0.5 if y == top else 0.2,
                "clip_on": False,
            }
            axes.plot([EDGE, width - EDGE], [y, y], transform=page, **rule)
            align = "center" if "\n" in name else "center_baseline"
            axes.text(EDGE, middle, name, transform=page, va=align)
            _add_floor(axes, y, y + height, each)
            add_dots(axes, middle, each)
            _add_estimate(axes, middle, each)
            _add_verdict(axes, width, middle, each, numbers, page)
            y += height
        axes.plot([0, 0], [top, y], color=style.MUTED, lw=0.6, zorder=2)
    return y


def _numbers(comparison: Comparison, each: Difference, width: float) -> str:
    """As the table prints them."""
    show = {column.key: column.show for column in comparison.table.columns}
    text = show["difference"](each.row)
    if each.is_baseline:
        text = f"mean {show['mean'](each.row)}"
    elif width >= WIDE and (interval := show["interval"](each.row)):
        text += f" ({interval})"
    lines = [text.replace("-", MINUS)] * bool(text)
    if isinstance(remark := each.row["remark"], str):
        lines.append(wrap(remark, max(text_width(text, SMALL), REMARK_SHARE * width), SMALL))
    return "\n".join(lines)


def _add_floor(axes: Axes, top: float, bottom: float, each: Difference) -> None:
    if (floor := each.row["floor"]) > 0:
        look: style.Look = {"color": style.BAND, "lw": 0.2, "zorder": 0}
        axes.add_patch(Rectangle((-floor, top), 2 * floor, bottom - top, **look))


def _add_estimate(axes: Axes, y: float, each: Difference) -> None:
    row, colour = each.row, style.colour_of(each.row)
    if each.is_baseline:
        return
    if not isnan(row["low"]):
        ends = [row["low"], row["high"]]
        axes.plot(ends, [y, y], color=colour, lw=1.3, solid_capstyle="butt", zorder=4)
    axes.plot(row["difference"], y, **style.estimate_style(colour, each.resolved))


def _add_verdict(
    axes: Axes, width: float, y: float, each: Difference, numbers: str, transform: object
) -> None:
    weight = "bold" if each.row["verdict"] in style.VERDICTS else "normal"
    x, colour = width - EDGE, style.colour_of(each.row)
    shared: style.Look = {"transform": transform, "ha": "right", "size": SMALL}
    y -= (text_height(numbers) - style.LINE) / 2
    axes.text(x, y - 0.018, each.row["verdict"], color=colour, weight=weight, **shared)
    axes.text(x, y + 0.02, numbers, color=style.MUTED, va="top", **shared)


def _add_ticks(axes: Axes, room: float) -> None:
    """As many as have room for their labels."""
    low, high = axes.get_xlim()
    for bins in range(8, 1, -1):
        ticks = MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)
        inside = [round(tick, 12) for tick in ticks if low <= tick <= high]
        labels = [f"{tick:+g}".replace("-", MINUS) if tick else "0" for tick in inside]
        apart = room * (ticks[1] - ticks[0]) / (high - low)
        if apart > text_width("\n".join(labels), SMALL) + 0.04:
            break
    axes.set_xticks(inside, labels)
    axes.xaxis.set_minor_locator(AutoMinorLocator(2))
    axes.tick_params(which="minor", length=1.4, width=0.5)


def _add_directions(axes: Axes, direction: int) -> None:
    """Say which way is better, with room on both sides of zero."""
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, -0.08 * high), max(high, -0.08 * low))
    below, above = ENDS[direction]
    shared: style.Look = {"xycoords": "axes fraction", "textcoords": "offset points", "size": SMALL}
    for x, side, text in (0, "left", f"← {below}"), (1, "right", f"{above} →"):
        axes.annotate(text, (x, 1), (0, 4), ha=side, color=style.MUTED, **shared)
