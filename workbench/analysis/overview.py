"""What a report gives beside the verdicts: each case, the cost and the provenance."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from workbench.analysis.factors import value_of
from workbench.analysis.looks import case_gaps
from workbench.analysis.panel import Panel
from workbench.analysis.runs import split_scores
from workbench.analysis.wording import span
from workbench.messages import count, duration, some
from workbench.store.arms import Arm, term
from workbench.store.store import Store
from workbench.tables.table import Column, Table

STOPS = {"cap": "the limit on its length", "patience": "an early stop"}


def case_table(panel: Panel, attributes: Sequence[str], differences: bool) -> Table:
    """A row per case and a column per arm, each the mean over its runs and structures."""
    frame = panel.rows.groupby("case")[list(attributes)].first().add_prefix("attribute ")
    columns = [Column("case", "case"), *(Column(f"attribute {a}", a) for a in attributes)]
    means = {arm.id: panel.case_scores(arm).mean(axis=1) for arm in panel.arms}
    base = panel.arms[0]
    for arm in panel.arms:
        subtract = differences and arm is not base
        if subtract:
            means[arm.id] = case_gaps(panel, arm)
        columns.append(Column(arm.id, panel.names[arm.id], "+.4f" if subtract else ".4f"))
    title = f"Each arm's {panel.metric}"
    if differences:
        title = f"The baseline's {panel.metric}, and each arm's difference from it"
    return Table(frame.join(pd.DataFrame(means)).reset_index(), title, columns)


def counts_epochs(arm: Arm) -> bool:
    """Patches that are drawn at random make no passes over the data."""
    epochs = _facts(arm, "kept_epoch")
    return len(epochs) == len(arm.runs) and arm.settings.get("train.sampling") != "random"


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
            "steps": span(f"{n:,}" for n in _facts(arm, "steps")),
            "kept step": span(f"{n:,}" for n in _facts(arm, "kept_step")),
            "one run": duration(sum(seconds) / len(seconds)),
            "all runs": duration(sum(seconds)),
            "ended at": ", ".join(
                STOPS.get(why, why) + f" in {count(n, 'run')}" * (n < len(arm.runs))
                for why, n in Counter(_facts(arm, "stop_reason")).items()
            ),
            "device": ", ".join(dict.fromkeys(_facts(arm, "device") + _facts(arm, "precision"))),
        }
        for arm, seconds in times.items()
        if seconds
    ]
    if not rows:
        return None
    numeric = ("runs", "steps", "kept step", "one run", "all runs")
    columns = [
        Column(key, key, "" if key in numeric else None)
        for key in rows[0]
        if any(row[key] for row in rows)
    ]
    notes = [f"The runs took {duration(sum(map(sum, times.values())))} in all."]
    notes.append("The weights that were scored are those of the kept step.")
    if outside := [panel.names[arm.id] for arm, seconds in times.items() if not seconds]:
        notes.append(f"Made elsewhere, at an unknown cost: {some(outside, 12)}.")
    return Table(pd.DataFrame(rows), "What the training took", columns, notes)


def provenance_table(panel: Panel) -> Table:
    rows = [
        {
            "arm": panel.names[arm.id],
            "id": arm.id,
            "kind": arm.info.kind + (", deterministic" if arm.info.deterministic else ""),
            "seeds": ", ".join(map(str, arm.seeds)),
            "folds": str(len(arm.folds) or ""),
            "commit": _distinct(_short(run.info.commit) for run in arm.runs if run.info.commit),
            "trainer version": _distinct(map(str, _facts(arm, "behaviour"))),
            "own code": _distinct(
                code[:6]
                for code in _facts(arm, "code_digest")
                if arm.own_code and code not in _facts(arm, "source_digest")
            ),
            "recorded": span(sorted(run.info.created[:10] for run in arm.runs)),
        }
        for arm in panel.arms
    ]
    frame = pd.DataFrame(rows)
    return Table(frame.loc[:, (frame != "").any()], "Where each arm came from")


def provenance_facts(panel: Panel, definition: str) -> dict[str, str]:
    """How the scores were made, by heading."""
    runs = [run for arm in panel.arms for run in arm.runs]
    versions: dict[str, set[str]] = {}
    for run in runs:
        for library, version in run.info.versions.items():
            versions.setdefault(library, set()).add(version)
    facts = {
        "Scored as": re.sub(r", v(\d+)\b", r", version \1 of its formula", definition),
        "Structures": some(panel.rows["structure"].unique(), 40),
        "Libraries": ", ".join(f"{name} {' and '.join(sorted(v))}" for name, v in versions.items()),
    }
    return {heading: text for heading, text in facts.items() if text}


def definition_of(store: Store, panel: Panel) -> str:
    return _distinct(split_scores(store, panel.arms, panel.metric, panel.split)["definition"])


def arm_differences(arms: Sequence[Arm], names: Mapping[str, str]) -> dict[str, str]:
    """By name, all of the baseline's settings, and where each other arm leaves them."""
    base = arms[0]
    theirs = _settings(base)

    def describe(arm: Arm) -> str:
        own = _settings(arm)
        if not arm.trainer:
            listed = ", ".join(own.values())
            return f"Made elsewhere, and {arm.info.kind} here." + f" {listed}" * bool(listed)
        if arm is base or not base.trainer:
            return ", ".join(own.values())
        changes = [
            text + (f" (baseline: {theirs[key].partition('=')[2]})" if key in theirs else "")
            for key, text in own.items()
            if text != theirs.get(key)
        ]
        unset = [key for key in theirs if key not in own]
        told = ", ".join(changes) + f"{'; ' * bool(changes)}without {some(unset, 12)}" * bool(unset)
        return told or "The same settings, on other code or data."

    return {names[arm.id]: describe(arm) for arm in arms}


def _settings(arm: Arm) -> dict[str, str]:
    """As `key=value`."""
    return {
        key: f"{key}={value_of(arm, key) if arm.trainer else term('', value)[1:]}"
        for key, value in arm.settings.items()
        if value is not None and not str(value).startswith("workbench.")
    }


def _short(commit: str) -> str:
    digest, dash, state = commit.partition("-")
    return digest[:8] + dash + state


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))
