"""An entry's feedback page, and the public board."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd

from workbench.challenges.hosting.entries import Entry, identity, published_entries
from workbench.challenges.hosting.folder import Challenge
from workbench.challenges.leaderboard.board import rank_entries
from workbench.challenges.leaderboard.cell_tables import number
from workbench.challenges.leaderboard.entries import CellScores, Entries
from workbench.challenges.leaderboard.means import cell_name, find_distance
from workbench.files import replacing
from workbench.messages import count
from workbench.store.layout import safe_name
from workbench.store.store import Store
from workbench.tables.table import Column, Row, Table

Sections = dict[str, list[Table]]


def write_feedback(challenge: Challenge, entry: Entry) -> tuple[Path, Table]:
    """Returns the page's path and its table of means."""
    entries, scores = _scores(challenge, [entry])
    frame = _mean_frame(scores)
    frame["missed"] = scores[0].missed.iloc[:, 0].to_numpy()
    columns = [*_columns(entries.keys, scores), Column("missed", "missed", "d")]
    notes = [
        *_unit_notes(scores),
        "missed: cases with a missing or empty mask, which stay in the means. "
        "A structure with nothing delivered is not ranked.",
    ]
    means = Table(frame, f"Means of {entry.participant}, entry {entry.number}", columns, notes)
    lead = (
        f"Feedback for {entry.participant} on entry {entry.number}, scored on "
        f"{entry.scored:%Y-%m-%d}. It stays off the board until you publish it. "
        f"Your next submission can be scored from {entry.next_attempt}."
    )
    name = f"{safe_name(entry.participant)}-{identity(entry.participant)[:8]}-{entry.number}.html"
    path = challenge.private / "feedback" / name
    _write(path, challenge, lead, {"Means": [means], "Cases": _case_tables(entries, scores)})
    return path, means


def write_board(challenge: Challenge, path: Path, ranking: str = "mean-then-rank") -> int:
    """Returns the number of entries. No other entry's scores are even read."""
    published = sorted(published_entries(challenge), key=lambda entry: entry.scored)
    entries, scores = _scores(challenge, published) if published else (None, [])
    if not entries or not scores[0].subsets:
        _write(path, challenge, "No entry has been published with anything to rank yet.", {})
        return 0
    distance = find_distance(challenge.shown_metrics[1:])
    tables = rank_entries(entries, scores[0], challenge.rules, distance, ranking).tables
    dates = {entry.participant: f"{entry.scored:%Y-%m-%d}" for entry in published}
    overall = tables.pop("ranking")
    overall.columns.append(Column("scored", "scored", lambda row: dates[row["participant"]]))
    margins = tables.pop("margins", None)
    sections = {
        "Overall": [overall],
        "By structure": list(tables.values()),
        "Every metric": _cell_tables(entries, scores),
        "Could it be chance?": [margins] if margins else [],
    }
    _write(path, challenge, f"Published: {count(len(published), 'participant')}.", sections)
    return len(published)


def _scores(challenge: Challenge, chosen: Sequence[Entry]) -> tuple[Entries, list[CellScores]]:
    names = {entry.arm.id: entry.participant for entry in chosen}
    entries = Entries(Store(challenge.records), [e.arm for e in chosen], participants=names)
    return entries, [entries.cells(metric) for metric in challenge.shown_metrics]


def _mean_frame(scores: Sequence[CellScores]) -> pd.DataFrame:
    """A row for each cell and each participant who entered it, and a column for each metric."""
    entered = scores[0].entered.rename_axis(columns="participant").stack(future_stack=True)
    means = {each.means.metric: each.means.values.stack(future_stack=True) for each in scores}
    index = entered.index[entered.to_numpy(bool)]
    return pd.DataFrame({key: mean.reindex(index) for key, mean in means.items()}).reset_index()


def _cell_tables(entries: Entries, scores: Sequence[CellScores]) -> list[Table]:
    first, columns = scores[0].panel, _columns(["participant"], scores)
    tables = [
        Table(
            rows.sort_values(first.metric, ascending=first.direction < 0), cell_name(cell), columns
        )
        for cell, rows in _mean_frame(scores).groupby(entries.keys, sort=False)
    ]
    return [*tables[:-1], replace(tables[-1], notes=_unit_notes(scores))]


def _case_tables(entries: Entries, scores: Sequence[CellScores]) -> list[Table]:
    """The ranking metric and the distance, and no more: each score tells of a reference."""
    first = scores[0]
    distance = find_distance(each.panel.metric for each in scores[1:])
    shown = [first, *(each for each in scores if each.panel.metric == distance)]
    values = entries.scores.pivot(index=["structure", "case"], columns="metric", values="value")
    tables = []
    for cell, subset in zip(first.entered.index, first.subsets, strict=True):
        cases = first.panel.rows.loc[subset.rows, "case"]
        frame = values.loc[cell[-1]].loc[cases, [each.panel.metric for each in shown]]
        frame = frame.sort_values(first.panel.metric, ascending=first.panel.direction > 0)
        title = f"{cell_name(cell)}, worst first"
        tables.append(Table(frame.reset_index(), title, _columns(["case"], shown)))
    return tables


def _columns(keys: Sequence[str], scores: Sequence[CellScores]) -> list[Column]:
    def show(metric: str, row: Row) -> str:
        return number(row[metric])

    metrics = [each.panel.metric for each in scores]
    return [*(Column(key, key) for key in keys), *(Column(m, m, partial(show, m)) for m in metrics)]


def _unit_notes(scores: Sequence[CellScores]) -> list[str]:
    units = dict.fromkeys(each.unit for each in scores if each.unit)
    return [
        f"In {unit}: {', '.join(each.panel.metric for each in scores if each.unit == unit)}."
        for unit in units
    ]


def _write(path: Path, challenge: Challenge, lead: str, sections: Sections) -> None:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    page = template.render(title=challenge.terms.title, lead=lead, sections=sections)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
