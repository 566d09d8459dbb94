"""The paired table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.messages import UserError, count, some
from workbench.report.cautions import difference_cautions, run_cautions
from workbench.report.panel import Panel, Subset, load_panel
from workbench.report.table import Column, Row, Table
from workbench.stats.paired import own_pair, paired, seed_floor
from workbench.stats.verdicts import adjust, verdict
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store

KEYS = [
    *("arm", "subset", "seeds", "cases", "mean", "difference", "low", "high", "p", "q", "floor"),
    *("multiple", "verdict", "subjects", "own_pair", "metric", "split", "reason"),
]
Pair = tuple[Arm, Arm]  # an arm, and the one that it is set against


def compare(
    store: Store | str | Path,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str = "dice",
    by: str | None = None,
    split: str = "test",
    margin: float | None = None,
    trust_imports: bool = False,
) -> Table:
    """Each arm's paired difference from the baseline, on all cases and on each subset of `by`.

    With a `margin`, an arm whose whole interval lies within it is `equivalent`.
    """
    store = as_store(store)
    view = baseline_first(store, baseline, arms, split)
    panel = load_panel(store, view, metric, split, trust_imports)
    table = paired_table(panel, by, margin)
    table.notes += view_cautions(store, view, named=bool(arms))
    return table


def view_cautions(store: Store, view: Sequence[Arm], named: bool) -> list[str]:
    """How the runs of `baseline_first` went and, unless they were named, what it left out."""
    notes = run_cautions(store, view, with_versions=not named)
    if not named and (unscored := [arm.info.label for arm in store.arms if arm not in view]):
        notes.insert(0, f"Not in the table, with no validation scores: {some(unscored)}.")
    return notes


def baseline_first(
    store: Store, baseline: str | Arm | None, arms: Sequence[str | Arm] | None, split: str = "test"
) -> list[Arm]:
    """The arms of a table. Unless named, the baseline is the remembered or else the first arm."""
    view = store.select([arms] if isinstance(arms, str) else arms)
    base = store.arm(baseline) if baseline else store.baseline or view[0]
    if not base.runs:
        raise UserError(
            f"The baseline, {store.names([base, *view])[base.id]}, has no finished run. "
            "`workbench list` says why; or choose another with --baseline."
        )
    if split == "val" and not arms:  # outside arms seldom have these, and need not block the rest
        view = [a for a in view if a.info.kind == "trained" or len(store.scores([a], split=split))]
    return [base, *(arm for arm in view if arm is not base)]


def paired_table(panel: Panel, by: str | None = None, margin: float | None = None) -> Table:
    """Compare a panel's arms with its first."""
    if margin is not None and not margin > 0:
        raise UserError(f"The margin is {margin}. Give a positive one, in the metric's unit.")
    pairs = [(arm, panel.arms[0]) for arm in panel.arms]
    frames = [paired_frame(panel, subset, pairs, margin) for subset in panel.subsets(by)]
    frame = pd.concat(frames, ignore_index=True)
    against = panel.names[panel.arms[0].id]
    title = f"{panel.metric} on {panel.split_name} cases, paired against {against}"
    hidden = [] if by else ["subset"]
    columns = [column for key, column in COLUMNS.items() if key not in [*hidden, *EXTRA]]
    notes = [*legend(panel, frame, margin), *panel.notes, *difference_cautions(frame)]
    return Table(frame, title, columns, notes)


def paired_frame(
    panel: Panel, subset: Subset, pairs: Sequence[Pair], margin: float | None = None
) -> pd.DataFrame:
    """A row for each pair, as one family of tests. An arm paired with itself is the baseline."""
    matrices = {arm: panel.matrix(arm, subset) for arm in panel.arms}
    results = {
        (arm, against): paired(matrices[arm], matrices[against])
        for arm, against in pairs
        if arm is not against
    }
    q = dict(zip(results, adjust([result.p for result in results.values()]), strict=True))

    def row(arm: Arm, against: Arm) -> dict[str, Any]:
        facts = {
            "arm": panel.names[arm.id],
            "subset": subset.name,
            "seeds": len(arm.runs),
            "cases": subset.cases,
            "subjects": len(subset.units) if panel.unit == "subject" else None,
            "mean": matrices[arm].mean(),
            "own_pair": own_pair(matrices[arm]),
            "metric": panel.metric,
            "split": panel.split,
        }
        if arm is against:
            return facts | {"floor": seed_floor(matrices[arm]), "verdict": "baseline"}
        result, own_q = results[arm, against], q[arm, against]
        called = verdict(result, own_q, panel.direction, margin)
        return facts | vars(result) | {"q": own_q, "verdict": called}

    frame = pd.DataFrame([row(*pair) for pair in pairs], columns=KEYS)
    return frame.astype({"subjects": "Int64", "reason": object})


def legend(
    panel: Panel, frame: pd.DataFrame, margin: float | None = None, against_baseline: bool = True
) -> list[str]:
    """What the grid, the floor and the verdicts of some paired rows are."""
    floors = frame.drop_duplicates("subset").set_index("subset")["floor"].dropna()
    if not against_baseline:
        floor = "the gap between two seeds of the arm under 'against'; x is |difference|/floor"
    elif floors.empty:
        floor = "none, since the baseline has one run"
    elif len(floors) == 1:
        floor = f"{floors.iloc[0]:.2g}, the gap between two baseline seeds; x is |difference|/floor"
    else:
        each = some((f"{value:.2g} ({name})" for name, value in floors.items()), 24)
        floor = f"the gap between two baseline seeds, {each}; x is |difference|/floor"
    notes = [f"Grid: whole cases on their source grid. Floor: {floor}."]
    if len(panel.arms) == 1:
        return notes
    tests = frame.groupby("subset")["p"].count().max()
    family = count(tests, "arm" if against_baseline else "pair")
    called = {1: "better/worse", -1: "better/worse (lower is better)", 0: "higher/lower"}
    meanings = [
        f"{called[panel.direction]}: q < 0.05, with the noise of seeds and of cases, adjusted for "
        f"a family of {family} (the intervals are not adjusted)",
        *([f"equivalent: the interval lies within +-{margin:g}"] if margin else []),
        "unresolved: these runs cannot tell, which does not mean equal",
    ]
    if (frame["verdict"] == "needs seeds").any():
        meanings.append("needs seeds: a side has one run, so its noise is unknown")
    notes.append(f"Verdicts. {'. '.join(meanings)}.")
    if len(panel.everything.units) < panel.everything.cases:
        notes.append(
            f"The {panel.everything.cases} cases are averaged per subject, so the sample size is "
            f"{len(panel.everything.units)}."
        )
    return notes


def _cases(row: Row) -> str:
    return f"{row['cases']}" + (f" ({row['subjects']})" if row["subjects"] else "")


def _interval(row: Row) -> str:
    return "" if pd.isna(row["low"]) else f"{row['low']:+.4f} to {row['high']:+.4f}"


def _q(row: Row) -> str:
    if pd.isna(row["q"]):
        return ""
    if 0.0495 <= row["q"] < 0.05:  # rounding must not cross the line that the verdict rests on
        return "0.049"
    return "<0.001" if row["q"] < 0.001 else f"{row['q']:.3f}"


COLUMNS = {
    column.key: column
    for column in (
        Column("arm", "arm"),
        Column("subset", "subset"),
        Column("seeds", "seeds", "d"),
        Column("cases", "cases", _cases),
        Column("mean", "mean", ".4f"),
        Column("difference", "difference", "+.4f"),
        Column("interval", "95% interval", _interval),
        Column("q", "q", _q),
        Column("multiple", "x", ".1f"),
        Column("verdict", "verdict"),
        Column("floor", "floor", ".4f"),
        Column("own_pair", "own pair", ".4f"),
    )
}
EXTRA = ["floor", "own_pair"]  # for readers to pick; the plain table has no room for them
