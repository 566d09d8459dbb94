"""Gathering a report's parts."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.analysis import overview
from workbench.analysis.columns import spelt
from workbench.analysis.compare import baseline_first, view_cautions
from workbench.analysis.differences import Arms, Comparison, comparison_of
from workbench.analysis.loading import load_panel
from workbench.analysis.panel import attribute_names
from workbench.analysis.view import Renames, open_views
from workbench.messages import count, some
from workbench.report.page import charts
from workbench.report.page.gallery import Gallery, galleries
from workbench.report.page.privacy import SharedStore
from workbench.report.page.rendering import metric_meaning, render
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Table

VERDICTS = ["better", "higher", "worse", "lower", "mixed", "unstable", "equivalent", "unresolved"]
VERDICTS += ["needs seeds"]
MOST_STRUCTURES = 40  # that are shown apart unasked


@dataclass(frozen=True)
class Breakdown:
    """The comparison within the subsets of one attribute."""

    attribute: str
    comparison: Comparison
    notes: list[str]
    chart: charts.Chart | None


def report_page(
    store: Store | str | Path,
    baseline: str | Arm | None = None,
    arms: Arms = None,
    metric: str = "dice",
    by: str | None = None,
    split: str | None = None,
    margin: float | None = None,
    trust_imports: bool = False,
    images: bool = False,
    data: Path | None = None,
    title: str | None = None,
    names: bool = False,
    rename: Renames | None = None,
) -> str:
    """The page, as HTML. Only `names` names the cases, and only `images` shows them."""
    (store,) = map(copy, open_views([store], rename=rename))
    chosen = baseline_first(store, baseline, arms, split)
    renamed, store.structures = store.structures, {}  # the masks know the recorded names
    named = load_panel(store, chosen, metric, split, trust_imports)
    shared = SharedStore(store, named, names, renamed)
    view = [shared.arm(arm.id) for arm in chosen]
    panel = load_panel(shared, view, metric, named.split, trust_imports)
    cases = shared.pseudonyms.cases
    pictures = galleries(Replay(store, data), named, cases, renamed) if images else []

    overall = comparison_of(shared, panel, None, margin)
    asked = attribute_names(by, panel.rows)
    # No attribute unasked: a group's mean tells whoever holds the scores who is in the group.
    subsets = asked or ["structure"] * (1 < panel.rows["structure"].nunique() <= MOST_STRUCTURES)
    breakdowns = [_breakdown(shared, overall, name, margin) for name in subsets]
    shown = [name for name in asked if name != "structure"]
    definition = overview.definition_of(shared, panel)
    return render(
        "report.html",
        command="report",
        title=title or "Did the change help?",
        tab=title or _summary(overall, asked),
        panel=panel,
        columns={column.key: column for column in overall.table.columns},
        meaning=metric_meaning(panel.metric, panel.direction, definition),
        verdicts=_verdict_tables(overall),
        notes=overall.table.notes,
        tally=_tally(overall),
        cautions=view_cautions(shared, view, bool(arms), panel.split),
        arms=overview.arm_differences(view, panel.names),
        forest=charts.forest_chart(overall),
        doses=charts.dose_charts(overall),
        curves=charts.curves_chart(shared, panel),
        breakdowns=breakdowns,
        strips=None if breakdowns else charts.strips_chart(overall),
        named=names,
        differences=overview.case_table(panel, shown, True) if len(panel.arms) > 1 else None,
        scores=overview.case_table(panel, shown, False),
        pictures=pictures,
        links=_links(pictures),
        cost=overview.cost_table(panel),
        origins=overview.provenance_table(panel),
        facts=overview.provenance_facts(panel, definition),
    )


def _summary(overall: Comparison, by: Sequence[str]) -> str:
    """What tells this report's tab from another's."""
    panel = overall.panel
    base, *others = (row["arm"] for row in overall.rows)
    who = f"{some(others, 2)} against {base}" if others else base
    cases = count(panel.everything.cases, f"{panel.split_name} case")
    return f"{who}: {panel.metric} on {cases}" + f", by {some(by)}" * bool(by)


def _verdict_tables(overall: Comparison) -> list[Table]:
    """One for the metric, and one for each measure of false alarms."""
    table = overall.table
    shown = {column.key: column for column in table.columns}
    columns = [shown.pop("arm"), shown.pop("verdict")]
    columns += [shown.pop(key) for key in ("difference", "interval")]
    columns += [column for key, column in shown.items() if key != "metric"]
    base = overall.rows[0]["arm"]
    names: dict[object, str] = {each.metric: spelt(each.metric) for each in overall.panel.alarms}
    return [
        replace(
            table,
            frame=rows,
            title=f"Differences in {names.get(metric, metric)} from {base}",
            columns=columns,
            notes=[],
        )
        for metric, rows in table.frame.groupby("metric", sort=False)
    ]


def _breakdown(
    store: Store, overall: Comparison, attribute: str, margin: float | None
) -> Breakdown:
    comparison = comparison_of(store, overall.panel, attribute, margin)
    notes = [note for note in comparison.table.notes if note not in overall.table.notes]
    return Breakdown(attribute, comparison, notes, charts.strips_chart(comparison))


def _tally(overall: Comparison) -> dict[str, Sequence[str]]:
    """The arms of each verdict."""
    rows = overall.rows
    named = {word: [row["arm"] for row in rows if row["verdict"] == word] for word in VERDICTS}
    return {verdict: arms for verdict, arms in named.items() if arms}


def _links(pictures: Sequence[Gallery]) -> dict[tuple[str, str], str]:
    """From a case's value under an arm, and from its name, to a picture."""
    return {
        (each.case, column): each.anchor
        for gallery in reversed(pictures)
        for each in reversed(gallery.cases)
        for column in ("case", gallery.arm_id)
    }
