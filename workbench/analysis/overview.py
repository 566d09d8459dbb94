"""What a report gives beside the verdicts: each case, the cost and the provenance."""

from collections import Counter
from collections.abc import Iterable, Sequence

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


def cost_table(panel: Panel) -> Table | None:
    trainings = {arm: [r.info.training for r in arm.runs if r.info.training] for arm in panel.arms}
    rows = [
        {
            "arm": panel.names[arm.id],
            "runs": len(runs),
            "steps": _span(f"{n:,}" for n in sorted(run.steps for run in runs)),
            "kept epoch": _span(f"{round(n, 1):g}" for n in sorted(r.kept_epoch for r in runs)),
            "one run": duration(sum(run.seconds for run in runs) / len(runs)),
            "all runs": duration(sum(run.seconds for run in runs)),
            "stopped by": ", ".join(
                f"{why} ({n})" for why, n in sorted(Counter(r.stop_reason for r in runs).items())
            ),
            "device": _distinct(f"{run.device}, {run.precision}" for run in runs),
        }
        for arm, runs in trainings.items()
        if runs
    ]
    if not rows:
        return None
    numeric = ("runs", "steps", "kept epoch", "one run", "all runs")
    columns = [Column(key, key, "" if key in numeric else None) for key in rows[0]]
    seconds = sum(run.seconds for runs in trainings.values() for run in runs)
    notes = [f"The runs took {duration(seconds)} in all."]
    if outside := [panel.names[arm.id] for arm, runs in trainings.items() if not runs]:
        notes.append(f"Made elsewhere, at an unknown cost: {some(outside, 12)}.")
    return Table(pd.DataFrame(rows), columns=columns, notes=notes)


def provenance_table(panel: Panel) -> Table:
    rows = [
        {
            "arm": panel.names[arm.id],
            "id": arm.id,
            "kind": arm.info.kind + (", deterministic" if arm.info.deterministic else ""),
            "seeds": ", ".join(str(run.seed) for run in arm.runs),
            "commit": _distinct(_short(run.info.commit) for run in arm.runs if run.info.commit),
            "training code": _distinct(
                run.info.training.code_digest[:6] for run in arm.runs if run.info.training
            ),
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
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))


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
