"""Choosing the run and the cases that a picture shows."""

import numpy as np

from workbench.analysis.panel import Panel
from workbench.messages import UserError
from workbench.store.arms import Arm
from workbench.store.record import Run


def best_and_worst(
    panel: Panel, arm: Arm, count: int, seed: int | None
) -> tuple[Run, list[tuple[str, str, float]]]:
    """A run, and the rank in words, the name and the score of its own best and worst cases."""
    place = _run_place(panel, arm, seed)
    ranked = panel.case_scores(arm)[place].sort_values(ascending=panel.direction < 0, kind="stable")
    worst = min(count, len(ranked) // 2)
    best = min(count, len(ranked) - worst)
    top, bottom = ("best", "worst") if panel.direction else ("highest", "lowest")
    ranks = [(_ordinal(n + 1) + top, n) for n in range(best)]
    ranks += [(_ordinal(n) + bottom, -n) for n in range(worst, 0, -1)]
    return arm.runs[place], [(rank, ranked.index[n], ranked.iloc[n]) for rank, n in ranks]


def _run_place(panel: Panel, arm: Arm, seed: int | None) -> int:
    """Unless one is named, the middle seed, which neither flatters the arm nor wrongs it."""
    seeds = [run.seed for run in arm.runs]
    if seed is None:
        means = panel.everything.fold(panel.values[arm.id]).mean(axis=1)
        return int(np.argsort(means * (panel.direction or 1), kind="stable")[(len(seeds) - 1) // 2])
    if seed not in seeds:
        raise UserError(f"{panel.names[arm.id]} has no seed {seed}. Choose from {seeds}.")
    return seeds.index(seed)


def _ordinal(number: int) -> str:
    return {1: "", 2: "2nd ", 3: "3rd "}.get(number, f"{number}th ")
