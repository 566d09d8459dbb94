"""Gathering a report's parts, and filling its template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from workbench.analysis import overview
from workbench.analysis.compare import COLUMNS, baseline_first, view_cautions
from workbench.analysis.differences import Arms, Comparison, comparison_of
from workbench.analysis.panel import Panel, attribute_names, load_panel
from workbench.messages import count, some
from workbench.report.page import charts
from workbench.report.page.privacy import without_folders, without_paths
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store

VERDICTS = ["better", "higher", "worse", "lower", "equivalent", "unresolved", "needs seeds"]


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
    split: str = "test",
    margin: float | None = None,
    trust_imports: bool = False,
    images: bool = False,
    data: Path | None = None,
    title: str | None = None,
) -> str:
    """The page, as HTML. It holds pictures of cases only with `images`."""
    store = as_store(store)
    chosen = baseline_first(store, baseline, arms, split)
    store = without_paths(store)
    view = [store.arm(arm.id) for arm in chosen]
    panel = load_panel(store, view, metric, split, trust_imports)
    pictures = charts.case_charts(Replay(store, data), panel) if images else []

    panel = _without_folders(panel)
    overall = comparison_of(panel, None, margin)
    asked = list(dict.fromkeys(attribute_names(by)))
    breakdowns = [
        _breakdown(overall, name, margin, drawn=bool(asked) or place == 0)
        for place, name in enumerate(asked or overview.grouping_attributes(panel))
    ]
    shown = [name for name in asked if name != "structure"]
    return _template().render(
        title=title or "Did the change help?",
        panel=panel,
        overall=overall,
        tally=_tally(overall),
        cautions=view_cautions(store, view, named=bool(arms)),
        forest=charts.forest_chart(overall),
        doses=charts.dose_charts(overall),
        curves=charts.curves_chart(store, panel),
        breakdowns=breakdowns,
        strips=None if breakdowns else charts.strips_chart(overall),
        differences=overview.case_table(panel, shown, True) if len(panel.arms) > 1 else None,
        scores=overview.case_table(panel, shown, False),
        pictures=pictures,
        cost=overview.cost_table(panel),
        origins=overview.provenance_table(panel),
        facts=overview.provenance_facts(store, panel),
    )


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"count": count, "some": some, "columns": COLUMNS}
    return environment.get_template("page.html")


def _without_folders(panel: Panel) -> Panel:
    rows = panel.rows.copy()
    for name in rows:
        rows[name] = rows[name].map(without_folders(rows[name].dropna()))
    return replace(panel, rows=rows)


def _breakdown(overall: Comparison, attribute: str, margin: float | None, drawn: bool) -> Breakdown:
    comparison = comparison_of(overall.panel, attribute, margin)
    notes = [note for note in comparison.table.notes if note not in overall.table.notes]
    return Breakdown(
        attribute, comparison, notes, charts.strips_chart(comparison) if drawn else None
    )


def _tally(overall: Comparison) -> dict[str, Sequence[str]]:
    """The arms of each verdict."""
    frame = overall.table.frame
    named = {verdict: list(frame.loc[frame["verdict"] == verdict, "arm"]) for verdict in VERDICTS}
    return {verdict: arms for verdict, arms in named.items() if arms}
