"""Choosing the runs and the cases that a picture shows."""

from dataclasses import dataclass

import pandas as pd

from workbench.analysis.columns import spelt
from workbench.analysis.looks import case_gaps
from workbench.analysis.panel import Panel
from workbench.analysis.runs import read_scores
from workbench.messages import UserError
from workbench.store.arms import Arm
from workbench.store.record import Run
from workbench.store.store import Store


@dataclass(frozen=True)
class Example:
    case: str
    reason: str  # such as "worst, dice 0.4100"
    run: Run
    baseline_run: Run | None = None


@dataclass(frozen=True)
class SharedExample:
    case: str
    reason: str
    runs: list[Run]  # one for each arm
    scores: list[float]


def across_arms(store: Store, panel: Panel, count: int, seed: int | None) -> list[SharedExample]:
    """The best, median and worst cases by the mean of all the arms, which favours none of them."""
    shown = [
        _one_seed(store, panel, arm, None if arm.info.deterministic else seed) for arm in panel.arms
    ]
    means = pd.concat([panel.case_scores(a).mean(axis=1) for a in panel.arms], axis=1).mean(axis=1)
    ranks = {case: rank for rank, case, _ in _both_ends(means, panel, count)}
    ranked = means.sort_values(ascending=panel.direction < 0, kind="stable").index
    ranks.setdefault(ranked[len(ranked) // 2], "median")
    ranks = {case: ranks[case] for case in ranked if case in ranks}
    if (alarms := pd.concat([each["alarm"] for each in shown], axis=1).sum(axis=1)).max() > 0:
        ranks.setdefault(str(alarms.idxmax()), "largest false alarm")
    return [
        SharedExample(case, why, [e["run"][case] for e in shown], [e["value"][case] for e in shown])
        for case, why in ranks.items()
    ]


def _one_seed(store: Store, panel: Panel, arm: Arm, seed: int | None) -> pd.DataFrame:
    """By case. The middle seed neither flatters the arm nor wrongs it."""
    scores = _run_scores(store, panel, arm)
    if seed is None:
        seed = _middle(scores, ["seed"], panel)["seed"].iloc[0]
    elif seed not in arm.seeds:
        raise UserError(f"{panel.names[arm.id]} has no seed {seed}. Choose from {arm.seeds}.")
    scores = scores[scores["seed"] == seed]
    if scores["case"].duplicated().any():  # each fold's run has scored every case
        scores = _middle(scores, ["fold"], panel)
    return scores.set_index("case")


def best_and_worst(
    store: Store, panel: Panel, arm: Arm, count: int, seed: int | None = None
) -> list[Example]:
    scores = _one_seed(store, panel, arm, seed)
    return [
        Example(case, f"{rank}, {spelt(panel.metric)} {score:.4f}", scores["run"][case])
        for rank, case, score in _both_ends(scores["value"].dropna(), panel, count)
    ] + _largest_false_alarm(scores)


def gains_and_losses(store: Store, panel: Panel, arm: Arm, count: int) -> list[Example]:
    """The largest differences from the baseline, losses first, each in the case's middle runs."""
    base = panel.arms[0]
    own, theirs = (_run_scores(store, panel, each) for each in (arm, base))
    gaps = case_gaps(panel, arm)
    gains = gaps * (panel.direction or 1)
    up, down = ("gain", "loss") if panel.direction else ("rise", "fall")
    chosen = [
        (case, f"{_ordinal(place)}largest {word}, {spelt(panel.metric)} {gaps[case]:+.4f}")
        for word, sizes in ((down, -gains), (up, gains))
        for place, case in enumerate(sizes[sizes > 0].nlargest(count).index, 1)
    ]

    def run(scores: pd.DataFrame, case: str) -> Run:
        return _middle(scores[scores["case"] == case], ["seed", "fold"], panel)["run"].iloc[0]

    return [Example(case, why, run(own, case), run(theirs, case)) for case, why in chosen] + [
        Example(each.case, each.reason, each.run, run(theirs, each.case))
        for each in _largest_false_alarm(own.set_index("case"))
    ]


def _run_scores(store: Store, panel: Panel, arm: Arm) -> pd.DataFrame:
    """A row for each run and case: the mean score, and the pixels marked on empty references."""
    rows, _ = read_scores(store, [arm], panel.metric, panel.split)
    rows = rows.assign(alarm=rows["fp"].where(rows["tp"] + rows["fn"] == 0))
    by_run = rows.groupby(["seed", "fold", "case"], as_index=False)
    scores = by_run.agg(value=("value", "mean"), alarm=("alarm", "sum"))
    runs = {(run.seed, run.fold or ""): run for run in arm.runs}
    return scores.assign(
        run=[runs[key] for key in zip(scores["seed"], scores["fold"], strict=True)]
    )


def _middle(scores: pd.DataFrame, keys: list[str], panel: Panel) -> pd.DataFrame:
    """The group whose mean is the median, or the worse of the middle two."""
    group = scores.groupby(keys).ngroup()
    merit = scores["value"].groupby(group).mean() * (panel.direction or 1)
    return scores[group == merit.sort_values(kind="stable").index[(len(merit) - 1) // 2]]


def _both_ends(scores: pd.Series, panel: Panel, count: int) -> list[tuple[str, str, float]]:
    words = ("best", "worst") if panel.direction else ("highest", "lowest")
    ranked = scores.sort_values(ascending=panel.direction < 0, kind="stable")
    worst = min(count, len(ranked) // 2)
    best = min(count, len(ranked) - worst)
    ranks = [(_ordinal(n + 1) + words[0], n) for n in range(best)]
    ranks += [(_ordinal(n) + words[1], -n) for n in range(worst, 0, -1)]
    return [(rank, ranked.index[n], ranked.iloc[n]) for rank, n in ranks]


def _largest_false_alarm(scores: pd.DataFrame) -> list[Example]:
    """No score would bring it up, since an empty reference has none."""
    return [
        Example(str(case), f"largest false alarm, {row['alarm']:,.0f} pixels", row["run"])
        for case, row in scores[scores["alarm"] > 0].nlargest(1, "alarm").iterrows()
    ]


def _ordinal(number: int) -> str:
    return {1: "", 2: "2nd ", 3: "3rd "}.get(number, f"{number}th ")
