"""Tables that check a comparison: at an equal budget, on another grid, by another metric."""

from collections.abc import Mapping, Sequence
from math import nan

import pandas as pd

from workbench.analysis.columns import spelt
from workbench.analysis.comparable import RUN
from workbench.analysis.loading import OWN_GRID, load_panel
from workbench.analysis.looks import unit_gaps
from workbench.analysis.panel import Panel, on_common_rows
from workbench.analysis.runs import instability
from workbench.messages import UserError
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Column, Table

LABEL = Column("label", "arm")


def at_common_budget(
    store: Store, arms: Sequence[Arm], labels: Mapping[str, str], title: str
) -> Table:
    names = store.names(arms)
    trained = [arm for arm in arms if arm.has_history]
    if not trained:
        return Table(pd.DataFrame(columns=["arm"]), title, notes=["No arm kept a history."])
    history = store.history(arms, unfinished=False).reset_index(drop=True)
    # Each fold has its own validation cases, so a seed that lacks one would not compare.
    whole = [(names[arm.id], seed) for arm in arms for seed in arm.seeds]
    history = history[pd.MultiIndex.from_frame(history[["arm", "seed"]]).isin(whole)]
    runs = [history[key] for key in RUN]
    steps = history["step"].groupby(runs).max()
    budget = int(steps.min())

    def best(dice: pd.Series) -> pd.Series:
        # A seed with no validation yet leaves its arm blank, rather than dropping out.
        return dice.groupby(runs).max().groupby("arm").agg(lambda seeds: seeds.mean(skipna=False))

    frame = pd.DataFrame(
        {
            "label": {names[arm.id]: labels[arm.id] for arm in trained},
            "seeds": history.groupby("arm")["seed"].nunique(),
            "budget": budget,
            "at_budget": best(history["val_dice"].where(history["step"] <= budget)),
            "steps": steps.groupby("arm").mean(),
            "at_end": best(history["val_dice"]),
        },
        pd.Index([names[arm.id] for arm in trained], name="arm"),
    )
    frame["difference"] = frame["at_budget"] - frame["at_budget"].iloc[0]
    unstable = [names[arm.id] for arm in trained if instability(arm)]
    frame.loc[unstable, "label"] += " (unstable)"
    for key in "at_budget", "at_end":
        ranks = frame[key].drop(unstable).rank(ascending=False, method="min")
        frame[f"rank_{key}"] = ranks.astype("Int64")
    columns = [
        LABEL,
        Column("at_budget", f"Dice by step {budget:,}", ".4f"),
        Column("difference", "diff.", "+.4f"),
        Column("rank_at_budget", "rank", "d"),
        Column("steps", "steps run", ",.0f"),
        Column("at_end", "Dice by the end", ".4f"),
        Column("rank_at_end", "rank", "d"),
    ]
    notes = [
        "From the validation history, not the test cases: each run's best mean over validation "
        f"cases up to step {budget:,}, which every run reached, averaged over seeds. These cases "
        "chose the kept weights, so the figures run high and get no verdict."
    ]
    if steps.max() == budget:
        notes.append("Every run took the same number of steps, so the two rankings are one.")
    frame = frame.sort_values("rank_at_budget", kind="stable").reset_index()
    return Table(frame, f"{title}: validation cases", columns, notes)


def own_grid_bias(
    store: Store, panels: Sequence[Panel], labels: Mapping[str, str], title: str
) -> Table:
    """Each panel's first arm is the baseline."""
    rows = []
    notes = [
        "own grid: each arm against a reference on the grid that its model saw. That changes the "
        "truth between arms, so it is no result; bias is own grid less source grid."
    ]
    for source in panels:
        try:
            own = load_panel(store, source.arms, source.metric, source.split, grid=OWN_GRID)
        except UserError as error:
            notes.append(f"No {source.metric} row. {error}")
            continue
        baseline = source.arms[0]
        for arm in source.arms[1:]:
            if arm.is_resized or baseline.is_resized:
                on_source, on_own = (unit_gaps(panel, arm).mean() for panel in (source, own))
                names = source.names[arm.id], labels[arm.id], source.metric
                rows.append((*names, own.matrix(arm).mean(), on_own, on_source, on_own - on_source))
    cases = f": {panels[0].split_name} cases" if panels else ""
    keys = ["arm", "label", "metric", "own_mean", "own_difference", "difference", "bias"]
    columns = [
        LABEL,
        Column("metric", "metric"),
        Column("own_mean", "mean, own grid", ".4f"),
        Column("own_difference", "diff., own grid", "+.4f"),
        Column("difference", "diff., source grid", "+.4f"),
        Column("bias", "bias", "+.4f"),
    ]
    return Table(pd.DataFrame(rows, columns=keys), title + cases, columns, notes)


def agreement(
    panel: Panel, others: Sequence[Panel], labels: Mapping[str, str], title: str
) -> Table:
    rows = []
    for arm in panel.arms:
        for other in (each for each in others if arm in each.arms):
            both = on_common_rows(panel, other)
            own, mean = (each.matrix(arm).mean() for each in both)
            first, second = (each.case_scores(arm) for each in both)
            varies = (first.nunique() > 1).all() and (second.nunique() > 1).all()
            correlation = first.corrwith(second).mean() if varies else nan
            names = panel.names[arm.id], labels[arm.id], other.metric
            spread = (second - first).std().mean()
            rows.append((*names, len(first), mean, correlation, mean - own, spread))
    keys = ["arm", "label", "metric", "cases", "mean", "correlation", "gap", "gap_sd"]
    columns = [
        LABEL,
        Column("metric", "definition"),
        Column("cases", "cases", "d"),
        Column("mean", "mean", ".4f"),
        Column("correlation", "correlation", ".3f"),
        Column("gap", "mean gap", "+.4f"),
        Column("gap_sd", "SD of gap", ".4f"),
    ]
    notes = [
        f"gap: a case's score less its {spelt(panel.metric)}. Pearson's correlation and the SD are "
        "taken over the cases of one run's predictions, then averaged over seeds."
        + " In the means, each subject counts once."
        * (panel.unit == "subject")
    ]
    title = f"{title}: {panel.split_name} cases"
    return Table(pd.DataFrame(rows, columns=keys), title, columns, notes)
