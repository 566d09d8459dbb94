"""The worked example of docs/statistics.md: `python benchmarks/bank/example.py`.

It prints the example's numbers and draws its picture.
"""

from pathlib import Path

import numpy as np
from draws import load

from workbench import paired
from workbench.report.figures import figure_bytes
from workbench.report.figures.style import BLUE, MUTED, RULE, Figure, house_style

PICTURE = Path(__file__).resolve().parents[2] / "docs/figures/statistics.svg"
BASELINE, ARM, SEEDS = "cce_dice", "dice", 3


def draw(baseline, arm, results):
    figure = Figure((7, 2.3), layout="constrained")
    runs, subjects, intervals = figure.subplots(1, 3, width_ratios=[2, 3, 3])

    for seed, means in enumerate(zip(baseline.mean(axis=1), arm.mean(axis=1), strict=True), 1):
        runs.plot([BASELINE, ARM], means, "o-", color=BLUE, markersize=3)
        runs.text(-0.1, means[0], f"seed {seed}", ha="right", va="center", color=MUTED)
    runs.set(title="a  Seeds differ", ylabel="Mean Dice of a run", xlim=(-0.8, 1.3))

    gaps = np.sort((arm - baseline).mean(axis=0))
    subjects.bar(range(len(gaps)), gaps, color=BLUE)
    subjects.set(title="b  Subjects differ", xticks=[], xlabel=f"{len(gaps)} test subjects, sorted")
    subjects.set_ylabel(f"{ARM} less {BASELINE}")

    intervals.axvline(0, color=RULE)
    for row, (name, result) in enumerate(results.items()):
        colour = BLUE if row else MUTED
        intervals.plot([result.low, result.high], [row, row], color=colour, linewidth=1.5)
        intervals.plot(result.difference, row, "o", color=colour, markersize=3)
        intervals.text(result.difference, row - 0.15, name, ha="right", color=colour)
    intervals.set(title="c  95% intervals", xlabel="Difference in Dice", yticks=[])
    intervals.locator_params("x", nbins=4)
    intervals.set_ylim(len(results) - 0.6, -0.6)
    intervals.spines["left"].set_visible(False)
    return figure


if __name__ == "__main__":
    bank = load()
    baseline, arm = bank["default"][:SEEDS], bank["loss=dice"][:SEEDS]
    results = {
        "subjects' noise only": paired(arm.mean(axis=0), baseline.mean(axis=0)),
        "three seeds": paired(arm, baseline, shared_seeds=True),
        "ten seeds": paired(bank["loss=dice"], bank["default"], shared_seeds=True),
    }
    print("means", *(each.mean(axis=1).round(4) for each in (baseline, arm, arm - baseline)))
    for name, result in results.items():
        print(name, result)
    with house_style():
        PICTURE.write_bytes(figure_bytes(draw(baseline, arm, results), "svg"))
