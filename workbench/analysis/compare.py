"""The paired table."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.analysis.cautions import difference_cautions, run_cautions
from workbench.analysis.columns import DEFAULT, paired_columns, spelt, with_columns
from workbench.analysis.judging import paired_frame
from workbench.analysis.legend import legend
from workbench.analysis.panel import SPLIT_NAMES, Panel, canonical, load_panel
from workbench.analysis.runs import default_split, split_scores
from workbench.messages import UserError, some
from workbench.stats.verdicts import check_margin
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store
from workbench.tables.table import Column, Row, Table

COLUMNS = paired_columns({})


def compare(
    store: Store | str | Path,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str | Sequence[str] = "dice",
    by: str | None = None,
    split: str | None = None,
    margin: float | None = None,
    trust_imports: bool = False,
    columns: str | Sequence[str] | None = None,
) -> Table:
    """Each arm's paired difference from the baseline, on all cases and on each subset of `by`.

    With a `margin`, an arm whose whole interval lies within it is `equivalent`. Each of
    several metrics is a family of its own. The default `split` is test, or else cv.
    `columns` are those to show; the frame keeps all.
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
    table.notes += view_cautions(store, view, bool(arms), panels[0].split)
    return with_columns(table, columns) if columns else table


def view_cautions(store: Store, view: Sequence[Arm], named: bool, split: str = "val") -> list[str]:
    """How the runs of `baseline_first` went and, unless they were named, what it left out."""
    notes = run_cautions(store, view, with_versions=not named)
    if not named and (unscored := [arm.info.label for arm in store.arms if arm not in view]):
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
    panels: Sequence[Panel], by: str | None = None, margin: float | None = None
) -> Table:
    """Compare the arms with the first, on each metric's panel."""
    check_margin(margin)
    first, base = panels[0], panels[0].arms[0]
    alarms = [each for each in first.alarms if base in each.arms]
    several, every = len(panels) + len(alarms) > 1, [*panels, *alarms]
    labels = {panel.metric: spelt(panel.metric, panel.measured_in) for panel in every}
    frames, notes = [], []
    for panel in every:
        pairs = [(arm, base) for arm in [*panel.arms, *panel.failed]]
        own_margin = margin if panel is first else None
        parts = [paired_frame(panel, subset, pairs, own_margin) for subset in panel.subsets(by)]
        frames.append(pd.concat(parts, ignore_index=True))
    for panel, part in zip(panels, frames, strict=False):
        on = f"{labels[panel.metric]}: " * (len(panels) > 1)
        notes += panel.notes + [on + note for note in difference_cautions(part)]
    frame = pd.concat(frames, ignore_index=True)
    named = (p.metric + (f" ({p.measured_in})" if p.measured_in else "") for p in panels)
    title = f"{', '.join(named)} on {first.split_name} cases, paired against {first.names[base.id]}"

    def label(row: Row) -> str:
        return labels[row["metric"]]

    known = paired_columns({p.metric: p.matrix(base).mean() for p in panels} | _largest(alarms))
    known["metric"] = Column("metric", "metric", label, group=label if several else None, text=True)
    unused = {"subset": not by, "folds": frame["folds"].isna().all()}
    keys = ["metric"] * several + [key for key in DEFAULT if not unused.get(key)]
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


def _largest(panels: Sequence[Panel]) -> dict[str, float]:
    return {p.metric: max(p.matrix(arm).mean() for arm in p.arms) for p in panels}
