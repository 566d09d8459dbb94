"""An entry's feedback page, and the public board."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.analysis.panel import FALSE_ALARMS
from workbench.challenges.hosting.entries import (
    Entry,
    participant_id,
    published_entries,
    runs_folder,
)
from workbench.challenges.hosting.folder import Challenge
from workbench.challenges.hosting.running import read_runs
from workbench.challenges.leaderboard.board import rank_entries
from workbench.challenges.leaderboard.cell_scores import CellScores, missed_value
from workbench.challenges.leaderboard.cell_tables import number, share
from workbench.challenges.leaderboard.entries import Entries
from workbench.challenges.leaderboard.means import cell_name, find_distance
from workbench.files import replacing
from workbench.messages import count, duration, some
from workbench.report.page.rendering import BETTER, metric_meaning, render, with_one_name
from workbench.store.layout import safe_name
from workbench.store.store import Store
from workbench.tables.table import Column, Row, Table

Sections = dict[str, list[Table] | dict[str, str]]


def write_feedback(challenge: Challenge, entry: Entry) -> tuple[Path, Table]:
    """Returns the page's path and its table of means."""
    entries, scores = _scores(challenge, [entry])
    means = _own_means(challenge, entries, scores)
    means.title = f"Means of {entry.participant}, entry {entry.number}"
    runs = read_runs(runs_folder(challenge, entry.participant, entry.number))
    means.notes += _failures(runs)
    lead = (
        f"Feedback for {entry.participant} on entry {entry.number}, scored on "
        f"{entry.scored:%Y-%m-%d}. It stays off the board unless you ask the organiser to publish "
        f"it. Your next submission can be scored from {entry.next_attempt}."
    )
    name = f"{safe_name(entry.participant)}-{participant_id(entry.participant)[:8]}"
    path = challenge.private / "feedback" / f"{name}-{entry.number}.html"
    sections: Sections = {
        "means": [_by_cell(means, entries)],
        # A program's entrant knows no hidden case's name, and could spell pixels in its scores.
        "cases": _case_tables(entries, scores) if runs is None else [],
        "metrics": _meanings(scores),
    }
    _write(path, challenge, f"{entry.participant}, entry {entry.number}", lead, sections, "submit")
    return path, means


def write_board(challenge: Challenge, path: Path, ranking: str = "mean-then-rank") -> int:
    """Returns the number of entries. No other entry's scores are even read."""
    published = sorted(published_entries(challenge), key=lambda entry: entry.scored)
    entries, scores = _scores(challenge, published) if published else (None, [])
    if not entries or not scores[0].subsets:
        lead = "No entry has been published with anything to rank yet."
        _write(path, challenge, "Leaderboard", lead, {}, "board")
        return 0
    distance = find_distance(challenge.shown_metrics[1:])
    tables = rank_entries(entries, scores[0], challenge.rules, distance, ranking).tables
    dates = {entry.participant: f"{entry.scored:%Y-%m-%d}" for entry in published}
    overall = tables.pop("ranking")
    overall.columns.append(Column("scored", "scored", lambda row: dates[row["participant"]]))
    if any((times := {e.participant: _time(challenge, e) for e in published}).values()):
        overall.columns.append(Column("time", "time per case", lambda r: times[r["participant"]]))
        overall.notes.append(
            "time per case: a program's mean, including failed cases. It is not ranked."
        )
    margins = tables.pop("margins", None)
    pair = " ".join(["{}"] * len(entries.keys)) + ": {} against {}"
    sections: Sections = {
        "overall": [with_one_name(overall, "participant", "{}. {}")],
        "by structure": [_by_cell(table, entries) for table in tables.values()],
        "every metric": _cell_tables(entries, scores),
        "clear wins": [with_one_name(margins, "the best entry", pair)] if margins else [],
        "metrics": _meanings(scores),
    }
    panel = scores[0].panel
    lead = (
        f"The leaderboard of {count(len(published), 'participant')}, ranked by {panel.metric}: "
        f"{BETTER[panel.direction]}."
    )
    _write(path, challenge, "Leaderboard", lead, sections, "board")
    return len(published)


def _failures(runs: pd.DataFrame | None) -> list[str]:
    """Kinds and counts alone: a program could spell hidden pixels in anything finer."""
    kinds = {} if runs is None else runs["failure"].value_counts().to_dict()
    return [f"Counted as missed: {count(n, 'case')} {kind}." for kind, n in kinds.items()]


def _time(challenge: Challenge, entry: Entry) -> str:
    """One coarse number, since a program chooses how long it takes."""
    if (runs := read_runs(runs_folder(challenge, entry.participant, entry.number))) is None:
        return ""
    seconds = runs["seconds"].mean()
    return "under 1 s" if seconds < 1 else duration(seconds)


def _scores(challenge: Challenge, chosen: Sequence[Entry]) -> tuple[Entries, list[CellScores]]:
    names = {entry.arm.id: entry.participant for entry in chosen}
    entries = Entries(Store(challenge.records), [e.arm for e in chosen], participants=names)
    first, *others = map(entries.cells, challenge.shown_metrics)
    return entries, [replace(first, count_false_alarms=challenge.rules.count_false_alarms), *others]


def _own_means(challenge: Challenge, entries: Entries, scores: Sequence[CellScores]) -> Table:
    """An entry's means as the board counts them, also for what it left out."""
    first = scores[0]
    frame = _mean_frame(scores).assign(missed=first.missed.iloc[:, 0].to_numpy(), entered=True)
    left_out = [cell for cell in challenge.cells if cell not in first.entered.index]
    lacking = pd.DataFrame(left_out, columns=entries.keys).assign(entered=False)
    values = {each.panel.metric: missed_value(each.panel.metric) for each in scores}
    lacking = lacking.assign(**{k: value for k, value in values.items() if value is not None})
    lacking["participant"] = first.entered.columns[0]
    frame = pd.concat([frame, lacking], ignore_index=True) if left_out else frame

    def missed(row: Row) -> str:
        return str(row["missed"]) if row["entered"] else "all"

    columns = _columns(entries.keys, scores)
    columns.insert(len(entries.keys) + 1, Column("missed", "missed", missed))
    notes = ["missed: cases with a missing or empty mask, which stay in the means."]
    if left_out:
        notes.append(
            f"Nothing was delivered for {some(map(cell_name, left_out), 12)}. The overall ranking "
            "counts that as missed on every case, once any entry on the board has delivered it."
        )
    notes += first.false_alarm_rule
    return Table(frame.astype({"missed": "Int64"}), columns=columns, notes=notes)


def _by_cell(table: Table, entries: Entries) -> Table:
    return with_one_name(table, "structure", " ".join(["{}"] * len(entries.keys)))


def _mean_frame(scores: Sequence[CellScores]) -> pd.DataFrame:
    """A row for each cell and each participant who entered it, and a column for each metric."""
    entered = scores[0].entered.rename_axis(columns="participant").stack(future_stack=True)
    means = {each.means.metric: each.means.values.stack(future_stack=True) for each in scores}
    if alarms := scores[0].false_alarms:
        means[FALSE_ALARMS] = alarms.values.stack(future_stack=True)
    index = entered.index[entered.to_numpy(bool)]
    return pd.DataFrame({key: mean.reindex(index) for key, mean in means.items()}).reset_index()


def _cell_tables(entries: Entries, scores: Sequence[CellScores]) -> list[Table]:
    first, tables = scores[0].panel, []
    for cell, rows in _mean_frame(scores).groupby(entries.keys, sort=False):
        alarms = FALSE_ALARMS in rows and bool(rows[FALSE_ALARMS].count())
        rows = rows.sort_values(first.metric, ascending=first.direction < 0)
        notes = [f"Of these means, that of {first.metric} counts false alarms as misses."]
        notes *= alarms and scores[0].penalised
        tables.append(
            Table(rows, cell_name(cell), _columns(["participant"], scores, alarms), notes)
        )
    return tables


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
        tables.append(Table(frame.reset_index(), title, _columns(["case"], shown, alarms=False)))
    return tables


def _columns(
    keys: Sequence[str], scores: Sequence[CellScores], alarms: bool = True
) -> list[Column]:
    def show(metric: str, row: Row) -> str:
        return number(row[metric]) if row[metric] is not None or row.get("entered", True) else ""

    columns = [
        Column(e.panel.metric, e.means.heading, partial(show, e.panel.metric)) for e in scores
    ]
    if alarms and scores[0].false_alarms:
        columns.insert(1, Column(FALSE_ALARMS, "false alarms", lambda r: share(r[FALSE_ALARMS])))
    return [*(Column(key, key) for key in keys), *columns]


def _meanings(scores: Sequence[CellScores]) -> dict[str, str]:
    meanings = {
        each.panel.metric: metric_meaning(each.panel.metric, each.panel.direction, each.definition)
        for each in scores
    }
    if scores[0].false_alarms:
        meanings["false alarms"] = (
            "Share of the cases without the structure in which it was marked. Lower is better."
        )
    return meanings


def _write(
    path: Path, challenge: Challenge, tab: str, lead: str, sections: Sections, command: str
) -> None:
    title = challenge.terms.title
    page = render(
        "challenge.html",
        command=f"challenge {command}",
        title=title,
        tab=f"{tab}: {title}",
        lead=lead,
        sections=sections,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
