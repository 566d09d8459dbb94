"""A plan as a table, with its cost and its assumptions in words."""

from math import inf, isnan, nan
from statistics import fmean
from typing import Any

import pandas as pd

from workbench.analysis.overview import run_seconds
from workbench.analysis.panel import ALL
from workbench.analysis.plan import NEW_ARM, SampleSize
from workbench.messages import count, duration, some
from workbench.store.arms import Arm
from workbench.tables.table import Column, Row, Table


def plan_table(plan: SampleSize) -> Table:
    panel = plan.panel
    rows = [_cost(panel.names[a.id], a, len(a.seeds), plan.seeds) for a in panel.arms]
    if len(rows) == 1:
        rows.append(_cost(NEW_ARM, panel.arms[0], 0, plan.seeds))
    for row in rows[1:]:
        row |= plan.outlook(row["arm"])
    frame = pd.DataFrame(rows, columns=KEYS).astype(dict.fromkeys(COUNTS, "Int64"))
    frame = frame.assign(planned_seeds=plan.seeds, family=plan.family, cases=plan.cases)
    units = count(plan.cases, f"{panel.split_name} {plan.panel.unit}")
    where = "" if plan.subset.name == ALL else f" with {plan.subset.name}"
    title = (
        f"{plan.power:.0%} power for {plan.difference:g} in {panel.metric} against "
        f"{rows[0]['arm']}: {units}{where}, {count(plan.family, 'test')}"
    )
    columns = [column for column in COLUMNS if plan.seeds or column.key not in WITH_MORE_SEEDS]
    if frame["cases_needed"].notna().any():
        columns.append(Column("would_do", f"{plan.panel.unit}s needed", _would_do))
    notes = [_cost_note(plan, frame), _cases_note(plan, frame), _assumed(plan), _uncertainty(plan)]
    if plan.follows_auto:
        columns = [column for column in columns if not column.key.endswith("_now")]
        notes += [AFTER_AUTO, *[UNPAIRED] * (not any(d.paired for d in plan.designs.values()))]
    else:
        notes.append(MEANING)
    return Table(frame, title, columns, list(filter(None, notes)))


def _cost_note(plan: SampleSize, frame: pd.DataFrame) -> str:
    if not plan.seeds:
        return ""
    unseen = plan.family - len(plan.designs)
    more = _cost(NEW_ARM, plan.panel.arms[0], 0, plan.seeds * unseen)
    costs = [row for row in [*frame.to_dict("records"), more] if row["runs"]]
    text = f"Plan: {count(plan.seeds, 'seed')} an arm"
    if not costs:
        return f"{text}, which the store already has."
    text += f". That is {count(sum(row['runs'] for row in costs), 'more run')}"
    if hours := sum(row["hours"] for row in costs if not isnan(row["hours"])):
        text += f", about {duration(hours * 3600)} one after another"
    if unseen:
        text += f", with {count(unseen, 'further arm')} at the baseline's cost"
    untimed = some(row["arm"] for row in costs if isnan(row["hours"]))
    return text + (f". Trained elsewhere, at an unknown cost: {untimed}." if untimed else ".")


def _cases_note(plan: SampleSize, frame: pd.DataFrame) -> str:
    stuck = frame[frame["reachable"].isin([False])]
    if stuck.empty:
        return ""
    names, unit = some(stuck["arm"]), plan.panel.unit
    if stuck["seeds_can_help"].any():
        text = (
            f"Even {stuck['most_seeds'].max()} seeds will not do for {names}: they would resolve "
            f"a difference of {stuck['detectable_at_most'].max():.2g}."
        )
    else:
        where = "fold or " * any(arm.folds for arm in plan.panel.arms) + unit
        text = f"No number of seeds will do for {names}: the difference varies too much by {where}."
    if stuck["cases_needed"].isna().any():
        return f"{text} More {unit}s would not be enough either, so aim at a larger difference."
    cases = count(stuck["cases_needed"].max(), unit)
    return f"{text} {cases} at {count(stuck['with_seeds'].max(), 'seed')} would do."


def _assumed(plan: SampleSize) -> str:
    if len(plan.panel.arms) == 1:
        return (
            "With only a baseline, a new arm is taken to be as noisy and to gain alike on "
            f"every {plan.panel.unit}, so this is a rough guide. Plan again once it has seeds."
        )
    if plan.is_lower_bound and plan.seeds != 1:
        return (
            "This is the best case. One seed cannot show how much of the noise more seeds would "
            "remove, and the plan assumes all of it. Plan again after a second seed."
        )
    names = some(plan.panel.names[arm.id] for arm in plan.panel.with_one_run)
    return names and f"With one run, and so taken to be as noisy as the baseline: {names}."


def _uncertainty(plan: SampleSize) -> str:
    if not (seeds := plan.measured_seeds) or not plan.seeds:
        return ""
    most, units = plan.seeds_at_worst(), len(plan.subset.units)
    outcome = f"{most:,} seeds" if most < inf else f"more {plan.panel.unit}s too"
    return (
        f"The noise was measured on {seeds} seeds and {count(units, plan.panel.unit)}. "
        f"If they happened to agree too well, it could take {outcome}."
    )


def _cost(name: str, like: Arm, held: int, seeds: int | None) -> dict[str, Any]:
    runs = 0 if like.info.deterministic else max((seeds or 0) - held, 0)
    runs *= len(like.folds) or 1
    seconds = fmean(run_seconds(like) or [nan])
    return {"arm": name, "seeds": held, "runs": runs, "hours": runs and runs * seconds / 3600}


def _needed(row: Row) -> str:
    beyond = f"over {row['most_seeds']}" if row["seeds_can_help"] else "no number"
    return "" if row["reachable"] is None else str(row["seeds_needed"] or beyond)


def _would_do(row: Row) -> str:
    return f"{row['cases_needed']:,} at {row['with_seeds']} seeds" if row["cases_needed"] else ""


MEANING = (
    "Power is the chance of the right verdict on an arm that differs by this much when no other "
    "does. Keep to this number of seeds: adding more until a row resolves gives false verdicts."
)
AFTER_AUTO = (
    "This plan is for a new study with a fixed number of seeds. The stored arms used seed=auto, so "
    "their verdicts ask for more: to go on with them, add seeds up to their max_seeds."
)
UNPAIRED = "With a fixed list, these arms' seeds are not paired, so seed=auto may need far fewer."
COLUMNS = [
    Column("arm", "arm"),
    Column("seeds", "seeds", "d"),
    Column("power_now", "power now", ".0%"),
    Column("detectable_now", "resolves now", ".2g"),
    Column("seeds_needed", "seeds needed", _needed),
    Column("power", "power then", ".0%"),
    Column("runs", "more runs", "d"),
    Column("hours", "hours", ".2f"),
]
WITH_MORE_SEEDS = ["power", "runs", "hours"]
COUNTS = ["seeds_needed", "cases_needed", "with_seeds", "most_seeds"]
KEYS = [*(column.key for column in COLUMNS), "reachable", "cases_needed", "with_seeds"]
KEYS += ["most_seeds", "seeds_can_help", "detectable_at_most"]
