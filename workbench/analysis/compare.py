"""The paired table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from workbench.analysis.across import name_alike, stacked
from workbench.analysis.cautions import difference_cautions, run_cautions
from workbench.analysis.columns import DEFAULT, metric_column, paired_columns, spelt, with_columns
from workbench.analysis.judging import paired_frame
from workbench.analysis.legend import legend
from workbench.analysis.loading import canonical, load_panel
from workbench.analysis.panel import SPLIT_NAMES, Panel
from workbench.analysis.paper_layout import paper_layout
from workbench.analysis.runs import default_split, split_scores
from workbench.analysis.tuning import LUCK, LUCKY, tuning_notes, with_tuning
from workbench.analysis.view import Renames, Stores, View, open_views
from workbench.messages import UserError, some
from workbench.stats.verdicts import check_margin
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Column, Table

COLUMNS = paired_columns({})


def compare(
    store: Stores,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str | Sequence[str] = "dice",
    by: str | None = None,
    split: str | None = None,
    margin: float | None = None,
    trust_imports: bool = False,
    columns: str | Sequence[str] | None = None,
    tune: str | Sequence[str] | None = None,
    rename: Renames | None = None,
    layout: str = "paired",
) -> Table:
    """Each arm's paired difference from the baseline, on all cases and on each subset of `by`.

    With a `margin`, an arm whose whole interval lies within it is `equivalent`. Each of
    several metrics is a family of its own. The default `split` is test, or else cv.
    `columns` are those to show; the frame keeps all. `tune` names settings whose values the
    validation cases choose. A list of stores gives each data set, and an overall verdict.
    """
    views = open_views(store, tune, rename, metric_names(metric)[0], trust_imports)
    shown = _same_question(views, baseline, [arms] if isinstance(arms, str) else arms, split)
    tables = {}
    for view, own in zip(views, shown, strict=True):
        panels = load_panels(view, own, metric, split, margin, trust_imports)
        tables[view.title] = table = paired_table(panels, by, margin, view)
        table.notes += view_cautions(view, own, bool(arms), panels[0].split)
    return laid_out(stacked(tables) if len(views) > 1 else table, layout, columns)


def laid_out(table: Table, layout: str, columns: str | Sequence[str] | None) -> Table:
    if layout not in ("paired", "paper"):
        raise UserError(f"There is no layout '{layout}'. Choose paired or paper.")
    if layout == "paired":
        return with_columns(table, columns) if columns else table
    if columns or not table.facts:
        raise UserError("The paper layout is for `compare`'s table, and chooses its own columns.")
    return paper_layout(table)


def metric_names(metric: str | Sequence[str]) -> list[str]:
    text = metric if isinstance(metric, str) else ",".join(metric)
    names = [part.strip() for part in re.split(r",(?![^()]*\))", text) if part.strip()] or [text]
    return list(dict.fromkeys(map(canonical, names)))


def load_panels(
    store: Store,
    arms: Sequence[Arm],
    metric: str | Sequence[str],
    split: str | None,
    margin: float | None,
    trust_imports: bool,
) -> list[Panel]:
    check_margin(margin)
    metrics = metric_names(metric)
    if margin is not None and len(metrics) > 1:
        raise UserError("A margin is in one metric's unit. Give one metric, or drop the margin.")
    return [load_panel(store, arms, name, split, trust_imports) for name in metrics]


def _same_question(
    views: Sequence[View],
    baseline: str | Arm | None,
    arms: Sequence[str | Arm] | None,
    split: str | None,
) -> list[list[Arm]]:
    """Each store's arms, with the first store's baseline in front."""
    if len(views) == 1:
        return [baseline_first(views[0], baseline, arms, split)]
    first = views[0]
    if not isinstance(baseline, str):
        base = baseline_first(first, baseline, None, split)[0]
        baseline = first.names([base, *(a for a in first.arms if a is not base)])[base.id]
    found = {name: [view.find(str(name)) for view in views] for name in arms or ()}
    for name in (name for name, own in found.items() if not any(own)):
        first.arm(name)  # says what it holds
    shown = []
    for n, view in enumerate(views):
        held = [arm for own in found.values() if (arm := own[n])]
        shown.append(baseline_first(view, baseline, [baseline, *held] if arms else None, split))
    name_alike(views, shown)
    return shown


def view_cautions(store: Store, view: Sequence[Arm], named: bool, split: str = "val") -> list[str]:
    """How the runs of `baseline_first` went and, unless they were named, what it left out."""
    notes = run_cautions(store, view, with_versions=not named)
    if not named and (left_out := [arm for arm in store.arms if arm not in view]):
        names = store.names(store.arms)
        unscored = (names[arm.id] for arm in left_out)
        notes.insert(0, f"Not in the table, with no {SPLIT_NAMES[split]} scores: {some(unscored)}.")
    return notes


def baseline_first(
    store: Store,
    baseline: str | Arm | None,
    arms: Sequence[str | Arm] | None,
    split: str | None = None,
) -> list[Arm]:
    """The arms of a table. Unless named, the baseline is the remembered or else the first arm."""
    view = store.select([arms] if isinstance(arms, str) else arms)
    base = store.arm(baseline) if baseline else store.baseline or view[0]
    if not base.runs:
        raise UserError(
            f"The baseline, {store.names([base, *view])[base.id]}, has no finished run. "
            "`workbench list` says why; or choose another with --baseline."
        )
    if not arms and (read := default_split(store, [base, *view], split)) != "test":
        # Arms that were never meant to have these cases need not block the rest.
        expected = [a for a in view if a.trainer and (a.folds or read == "val")]
        view = [a for a in view if a in expected or len(split_scores(store, [a], None, read))]
    return [base, *(arm for arm in view if arm is not base)]


def paired_table(
    panels: Sequence[Panel],
    by: str | None = None,
    margin: float | None = None,
    store: Store | None = None,
) -> Table:
    """Compare the arms with the first, on each metric's panel."""
    check_margin(margin)
    first, base = panels[0], panels[0].arms[0]
    alarms = [each for each in first.alarms if base in each.arms]
    several, every = len(panels) + len(alarms) > 1, [*panels, *alarms]
    labels = {panel.metric: spelt(panel.metric, panel.measured_in) for panel in every}
    tunings = store.tunings if isinstance(store, View) else {}
    tunings = {arm: tunings[arm] for arm in [*first.arms, *first.failed] if arm in tunings}
    if tunings and first.split == "val":
        raise UserError(
            "The validation cases do the tuning, so they cannot judge it. Drop --split."
        )
    frames, notes = [], tuning_notes(list(tunings.values()), first.names) if tunings else []
    for panel in every:
        pairs = [(arm, base) for arm in [*panel.arms, *panel.failed]]
        own_margin = margin if panel is first else None
        parts = [paired_frame(panel, subset, pairs, own_margin) for subset in panel.subsets(by)]
        frames.append(pd.concat(parts, ignore_index=True))
        if tunings:
            frames[-1] = with_tuning(frames[-1], panel, tunings, any(panel is p for p in panels))
    for panel, part in zip(panels, frames, strict=False):
        on = f"{labels[panel.metric]}: " * (len(panels) > 1)
        notes += panel.notes + [on + note for note in difference_cautions(part)]
    frame = pd.concat(frames, ignore_index=True)
    notes += [LUCK] * bool((frame["remark"] == LUCKY).any())
    named = (p.metric + (f" ({p.measured_in})" if p.measured_in else "") for p in panels)
    title = f"{', '.join(named)} on {first.split_name} cases, paired against {first.names[base.id]}"

    known = paired_columns({p.metric: p.matrix(base).mean() for p in panels} | _largest(alarms))
    known["metric"] = metric_column() if several else replace(metric_column(), group=None)
    unused = {"subset": not by, "folds": frame["folds"].isna().all()}
    keys = ["metric"] * several + [key for key in DEFAULT if not unused.get(key)]
    tuned = tunings[base].keys if tunings else []
    known |= {key: Column(key, key) for key in tuned}
    keys[1 + several : 1 + several] = tuned
    explain = partial(legend, panels, frame, margin, True)
    facts = {"directions": {panel.metric: panel.direction for panel in every}}
    return Table(
        frame,
        title,
        [known[key] for key in keys],
        list(dict.fromkeys(explain(keys) + notes)),
        measure="" if several else labels[first.metric],
        unshown=list(known.values()),
        legend=explain,
        facts={**facts, "baseline": first.names[base.id], "margin": margin},
    )


def _largest(panels: Sequence[Panel]) -> dict[str, float]:
    return {p.metric: max(p.matrix(arm).mean() for arm in p.arms) for p in panels}
