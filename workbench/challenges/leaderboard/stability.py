"""The stability figure: the ranks that each participant takes in bootstrap samples."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from workbench.challenges.leaderboard.overall import Overall
from workbench.messages import UserError
from workbench.report.figures import COLUMN, WIDEST, style

ROW = 0.24  # inches
FULL = 14.0  # the width in points of a disc that stands for every sample


def stability_figure(overall: Overall) -> Figure:
    if overall.units < 2:
        raise UserError("The ranks rest on one case or subject, so there is no stability to draw.")
    ranking = overall.ranking
    order = np.argsort(ranking.ranks, kind="stable")
    rows, shares = np.arange(len(order)), ranking.shares[order]
    width = float(np.clip(1.4 + 0.2 * len(rows), COLUMN, WIDEST))
    unstable, entries = overall.scores.means.unstable, overall.scores.entered.columns[order]
    names = [style.wrap(style.with_remark(name, unstable.get(name)), 1.2) for name in entries]
    row = max(ROW, *(style.text_height(name) + 0.06 for name in names))
    figure = Figure((width, 0.85 + row * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.hlines(rows, 0.5, len(rows) + 0.5, style.BAND, lw=0.5, zorder=0)
    taken, rank = np.nonzero(shares)
    axes.scatter(rank + 1, taken, FULL**2 * shares[taken, rank], style.SKY, lw=0)
    best, worst = ranking.ranges[:, order]
    axes.hlines(rows, best, worst, style.INK, lw=0.8)
    axes.plot(ranking.ranks[order], rows, ls="", **style.estimate_style(style.INK, False))
    axes.set(xlim=(0.5, len(rows) + 0.5), ylim=(len(rows) - 0.4, -0.6), xlabel="rank")
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.set_yticks(rows, names)
    axes.tick_params(axis="y", length=0, labelcolor=style.INK)
    axes.spines["left"].set_visible(False)
    figure.suptitle(style.wrap(overall.title, width - 0.2), size=style.TYPE)
    keys = [
        Line2D([], [], label="rank, 95% range", **style.estimate_style(style.INK, False)),
        Line2D([], [], label="area: share of samples", **style.dot_style(style.SKY, 7, 1)),
    ]
    style.add_legend(figure, list(keys))
    return figure
