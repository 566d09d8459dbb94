"""The paired table."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.cautions import difference_cautions, run_cautions
from workbench.analysis.columns import DEFAULT, paired_columns, plain_subset, spelt, with_columns
from workbench.analysis.panel import Panel, Subset, canonical, load_panel
from workbench.messages import UserError, count, some
from workbench.stats.paired import case_means, own_pair, paired, seed_floor
from workbench.stats.verdicts import adjust, verdict
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store
from workbench.tables.table import Column, Row, Table

KEYS = [
    *("arm", "subset", "seeds", "cases", "mean", "difference", "low", "high", "p", "q", "floor"),
    *("multiple", "verdict", "subjects", "own_pair", "metric", "split", "reason", "sd", "unit"),
]
COLUMNS = paired_columns({})
Pair = tuple[Arm, Arm]  # an arm, and the one that it is set against


def compare(
    store: Store | str | Path,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str | Sequence[str] = "dice",
    by: str | None = None,
    split: str = "test",
    margin: float | None = None,
    trust_imports: bool = False,
    columns: str | Sequence[str] | None = None,
) -> Table:
    """Each arm's paired difference from the baseline, on all cases and on each subset of `by`.

    With a `margin`, an arm whose whole interval lies within it is `equivalent`. Each of
    several metrics is a family of its own. `columns` are those to show; the frame keeps all.
    """
    store = as_store(store)
    view = baseline_first(store, baseline, arms, split)
    text = metric if isinstance(metric, str) else ",".join(metric)
    names = [part.strip() for part in re.split(r",(?![^()]*\))", text) if part.strip()] or [text]
    metrics = dict.fromkeys(map(canonical, names))
    if margin is not None and len(metrics) > 1:
        raise UserError("A margin is in one metric's unit. Give one metric, or drop the margin.")
    panels = [load_panel(store, view, name, split, trust_imports) for name in metrics]
    table = paired_table(panels, by, margin)
    table.notes += view_cautions(store, view, named=bool(arms))
    return with_columns(table, columns) if columns else table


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
        view = [a for a in view if a.trainer or len(store.scores([a], split=split))]
    return [base, *(arm for arm in view if arm is not base)]


def paired_table(
    panels: Sequence[Panel], by: str | None = None, margin: float | None = None
) -> Table:
    """Compare the arms with the first, on each metric's panel."""
    if margin is not None and not margin > 0:
        raise UserError(f"The margin is {margin}. Give a positive one, in the metric's unit.")
    first, several = panels[0], len(panels) > 1
    pairs = [(arm, first.arms[0]) for arm in first.arms]
    labels = {panel.metric: spelt(panel.metric, panel.measured_in) for panel in panels}
    frames, notes = [], []
    for panel in panels:
        parts = [paired_frame(panel, subset, pairs, margin) for subset in panel.subsets(by)]
        frames.append(pd.concat(parts, ignore_index=True))
        on = f"{labels[panel.metric]}: " * several
        notes += panel.notes + [on + note for note in difference_cautions(frames[-1])]
    frame = pd.concat(frames, ignore_index=True)
    named = (p.metric + (f" ({p.measured_in})" if p.measured_in else "") for p in panels)
    against = first.names[first.arms[0].id]
    title = f"{', '.join(named)} on {first.split_name} cases, paired against {against}"

    def label(row: Row) -> str:
        return labels[row["metric"]]

    known = paired_columns({p.metric: p.matrix(first.arms[0]).mean() for p in panels})
    known["metric"] = Column("metric", "metric", label, group=label if several else None, text=True)
    keys = ["metric"] * several + [key for key in DEFAULT if by or key != "subset"]
    explain = partial(legend, panels, frame, margin, True)
    return Table(
        frame,
        title,
        [known[key] for key in keys],
        list(dict.fromkeys(explain(keys) + notes)),
        measure="" if several else labels[first.metric],
        unshown=list(known.values()),
        legend=explain,
    )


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
            "seeds": len(arm.seeds),
            "cases": subset.cases,
            "subjects": len(subset.units) if panel.unit == "subject" else None,
            "mean": matrices[arm].mean(),
            "sd": pd.Series(case_means(matrices[arm])).std(),
            "unit": panel.measured_in or None,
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
    return frame.astype({"subjects": "Int64", "reason": object, "unit": object})


def legend(
    panels: Sequence[Panel],
    frame: pd.DataFrame,
    margin: float | None,
    against_baseline: bool,
    keys: Collection[str],
) -> list[str]:
    """What the grid is, and what those of some paired rows' columns mean that are shown."""

    def shown(key: str) -> bool:
        return any(each == key or each.endswith(f"_{key}") for each in keys)

    notes = ["Grid: whole cases on their source grid."]
    if shown("floor") or shown("multiple"):
        notes[0] += f" Floor: {_floor(frame, against_baseline, shown('multiple'))}."
    if shown("sd"):
        notes.append(f"SD: between the {panels[0].unit}s, each averaged over seeds.")
    if len(panels[0].arms) == 1:
        return notes
    if shown("verdict") or shown("q"):
        notes.append(_verdicts(panels, frame, margin, against_baseline, shown("q")))
    return notes + [
        f"The {cases.cases} cases are averaged per subject, so the sample size is "
        f"{len(cases.units)}."
        for cases in (panel.everything for panel in panels)
        if len(cases.units) < cases.cases
    ]


def _floor(frame: pd.DataFrame, against_baseline: bool, with_x: bool) -> str:
    x = "; x is |difference|/floor" * with_x
    floors = frame.drop_duplicates(["metric", "subset"]).dropna(subset="floor")
    if not against_baseline:
        return f"the gap between two seeds of the arm under 'against'{x}"
    if floors.empty:
        return "none, since the baseline has one run"
    if len(floors) == 1:
        return f"{floors['floor'].iloc[0]:.2g}, the gap between two baseline seeds{x}"
    words = {"metric": spelt, "subset": plain_subset}
    parts = [floors[key].map(say) for key, say in words.items() if floors[key].nunique() > 1]
    rows = zip(floors["floor"], *parts, strict=True)
    each = some((f"{value:.2g} ({', '.join(names)})" for value, *names in rows), 24)
    return f"the gap between two baseline seeds, {each}{x}"


def _verdicts(
    panels: Sequence[Panel], frame: pd.DataFrame, margin: float | None, arms: bool, with_q: bool
) -> str:
    meanings, several = [], len(panels) > 1
    if tests := frame.groupby(["metric", "subset"])["p"].count().max():
        called = some(
            dict.fromkeys("better/worse" if p.direction else "higher/lower" for p in panels)
        )
        if lower := [spelt(panel.metric) for panel in panels if panel.direction < 0]:
            called += f" (lower is better{f' for {some(lower, 12)}' * several})"
        meanings.append(
            f"{called}: {'q < 0.05' if with_q else 'significant at 5%'}, with the noise of seeds "
            f"and of cases, adjusted for a family of {count(tests, 'arm' if arms else 'pair')}"
            f"{' in each metric' * several} (the intervals are not adjusted)"
        )
        meanings += [f"equivalent: the interval lies within +-{margin:g}"] if margin else []
    if tests or (frame["verdict"] == "unresolved").any():
        meanings.append("unresolved: these runs cannot tell, which does not mean equal")
    if (frame["verdict"] == "needs seeds").any():
        meanings.append("needs seeds: a side has one run, so its noise is unknown")
    return f"Verdicts. {'. '.join(meanings)}."
