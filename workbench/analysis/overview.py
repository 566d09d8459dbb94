"""What a report gives beside the verdicts: each case, the cost and the provenance."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from workbench.analysis.panel import Panel, attribute_columns
from workbench.messages import duration, some
from workbench.stats.units import unit_labels
from workbench.store.arms import Arm, term
from workbench.store.store import Store
from workbench.tables.table import Column, Table

MOST_ATTRIBUTES, MOST_VALUES, FEWEST_UNITS = 8, 6, 3  # of subsets that nobody asked for
MOST_STRUCTURES = 40


def case_table(panel: Panel, attributes: Sequence[str], differences: bool) -> Table:
    """A row per case and a column per arm, each the mean over its seeds and structures."""
    frame = panel.rows.groupby("case")[list(attributes)].first().add_prefix("attribute ")
    columns = [Column("case", "case"), *(Column(f"attribute {a}", a) for a in attributes)]
    means = {arm.id: panel.case_scores(arm).mean(axis=1) for arm in panel.arms}
    base = panel.arms[0]
    for arm in panel.arms:
        subtract = differences and arm is not base
        if subtract:
            means[arm.id] -= means[base.id]
        columns.append(Column(arm.id, panel.names[arm.id], "+.4f" if subtract else ".4f"))
    return Table(frame.join(pd.DataFrame(means)).reset_index(), columns=columns)


def run_seconds(arm: Arm) -> list[float]:
    return _facts(arm, "seconds")


def _facts(arm: Arm, name: str) -> list[Any]:
    """One fact about training, from the runs that recorded it."""
    values = (getattr(run.info.training, name, None) for run in arm.runs)
    return sorted(value for value in values if value is not None)


def cost_table(panel: Panel) -> Table | None:
    times = {arm: run_seconds(arm) for arm in panel.arms}
    rows = [
        {
            "arm": panel.names[arm.id],
            "runs": len(seconds),
            "steps": _span(f"{n:,}" for n in _facts(arm, "steps")),
            "kept epoch": _span(f"{round(n, 1):g}" for n in _facts(arm, "kept_epoch")),
            "one run": duration(sum(seconds) / len(seconds)),
            "all runs": duration(sum(seconds)),
            "stopped by": ", ".join(
                f"{why} ({n})" for why, n in Counter(_facts(arm, "stop_reason")).items()
            ),
            "device": ", ".join(dict.fromkeys(_facts(arm, "device") + _facts(arm, "precision"))),
        }
        for arm, seconds in times.items()
        if seconds
    ]
    if not rows:
        return None
    numeric = ("runs", "steps", "kept epoch", "one run", "all runs")
    columns = [Column(key, key, "" if key in numeric else None) for key in rows[0]]
    notes = [f"The runs took {duration(sum(map(sum, times.values())))} in all."]
    if outside := [panel.names[arm.id] for arm, seconds in times.items() if not seconds]:
        notes.append(f"Made elsewhere, at an unknown cost: {some(outside, 12)}.")
    return Table(pd.DataFrame(rows), columns=columns, notes=notes)


def provenance_table(panel: Panel) -> Table:
    rows = [
        {
            "arm": panel.names[arm.id],
            "id": arm.id,
            "kind": arm.info.kind + (", deterministic" if arm.info.deterministic else ""),
            "seeds": ", ".join(map(str, arm.seeds)),
            "commit": _distinct(_short(run.info.commit) for run in arm.runs if run.info.commit),
            "trainer version": _distinct(map(str, _facts(arm, "behaviour"))),
            "own code": _distinct(code[:6] for code in _facts(arm, "code_digest") if arm.own_code),
            "recorded": _span(sorted(run.info.created[:10] for run in arm.runs)),
        }
        for arm in panel.arms
    ]
    frame = pd.DataFrame(rows)
    return Table(frame.loc[:, (frame != "").any()])


def provenance_facts(store: Store, panel: Panel) -> dict[str, str]:
    """How the scores were made, by heading."""
    runs = [run for arm in panel.arms for run in arm.runs]
    versions: dict[str, set[str]] = {}
    for run in runs:
        for library, version in run.info.versions.items():
            versions.setdefault(library, set()).add(version)
    facts = {
        panel.metric: _distinct(store.scores(panel.arms, panel.metric, panel.split)["definition"]),
        "Structures": some(panel.rows["structure"].unique(), 40),
        "Libraries": ", ".join(f"{name} {' and '.join(sorted(v))}" for name, v in versions.items()),
        "Baseline settings": _settings(panel.arms[0]),
    }
    return {heading: text for heading, text in facts.items() if text}


def _settings(arm: Arm) -> str:
    return ", ".join(term(key, value) for key, value in arm.settings.items() if value is not None)


def _short(commit: str) -> str:
    digest, dash, state = commit.partition("-")
    return digest[:8] + dash + state


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def _span(ordered: Iterable[str]) -> str:
    texts = list(ordered)
    return " to ".join(dict.fromkeys(texts[:1] + texts[-1:]))


def grouping_attributes(panel: Panel) -> list[str]:
    """Those that sort the cases into a few groups, none so small as to point at one person."""
    rows = panel.rows
    telling = []
    for name in attribute_columns(rows):
        sizes = unit_labels(rows).groupby(rows[name], dropna=False).nunique()
        fits = 1 < len(sizes) <= MOST_VALUES and sizes.min() >= FEWEST_UNITS
        if fits and name not in ("subject", *panel.disputed):
            telling.append(name)
    several = 1 < rows["structure"].nunique() <= MOST_STRUCTURES
    return ["structure"] * several + telling[:MOST_ATTRIBUTES]
