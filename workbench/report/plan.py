"""The seeds and cases that would resolve a difference, from the noise in a store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan, nan
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from workbench.messages import UserError, count, duration, some
from workbench.report.commands import seed_commands
from workbench.report.compare import SPLIT_NAMES, baseline_first
from workbench.report.panel import ALL, Panel, Subset, load_panel
from workbench.report.table import Column, Row, Table
from workbench.stats import power as stats
from workbench.stats.paired import ROUNDING
from workbench.stats.power import FEWEST_SEEDS, MOST_SEEDS, Design, Side
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store

NEW_ARM = "(a new arm)"
DOUBT = 0.8  # the confidence of the upper bounds on the variances


def plan(
    store: Store | str | Path,
    detect: float,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str = "dice",
    split: str = "test",
    subset: str = ALL,
    power: float = 0.8,
    family: int | None = None,
    cases: int | None = None,
    trust_imports: bool = False,
) -> "Plan":
    """Plan for a true difference of `detect`. It reads variances, and never a mean or a verdict.

    `family` and `cases` are the final table's numbers of arms and of cases or subjects.
    """
    if not 0 < detect < inf:
        raise UserError(f"--detect is {detect}. Give a positive difference, such as 0.005.")
    if not 0.5 <= power <= 0.99:
        raise UserError(f"--power is {power}. Give a share from 0.5 to 0.99, such as 0.8.")
    store = as_store(store)
    panel = load_panel(store, baseline_first(store, baseline, arms), metric, split, trust_imports)
    chosen = _subset(panel, subset)
    designs = _designs(store, panel, chosen)
    family, cases = family or len(designs), cases or len(chosen.units)
    if family < len(designs):
        raise UserError(
            f"--family is {family}, but there are {count(len(designs), 'arm')} beside the "
            "baseline. Raise it, or choose fewer --arms."
        )
    designs = {name: replace(each, family=family, cases=cases) for name, each in designs.items()}
    return Plan(store, panel, chosen, designs, detect, power, family, cases)


@dataclass(frozen=True)
class Plan:
    store: Store
    panel: Panel
    subset: Subset
    designs: dict[str, Design]  # by arm name
    difference: float
    power: float
    family: int
    cases: int

    @cached_property
    def needs(self) -> dict[str, int | None]:
        return {name: self._need(design) for name, design in self.designs.items()}

    @property
    def seeds(self) -> int | None:
        """One number for all arms: those whose few seeds agreed by luck would get too few."""
        return max(filter(None, self.needs.values()), default=None)

    @property
    def commands(self) -> list[str]:
        return _commands(self.store, self.panel.arms, self.seeds)

    @cached_property
    def table(self) -> Table:
        panel = self.panel
        rows = [_cost(panel.names[a.id], a, len(a.runs), self.seeds) for a in panel.arms]
        if len(rows) == 1:
            rows.append(_cost(NEW_ARM, panel.arms[0], 0, self.seeds))
        for row in rows[1:]:
            row |= self._outlook(row["arm"])
        frame = pd.DataFrame(rows, columns=KEYS).astype(dict.fromkeys(COUNTS, "Int64"))
        frame = frame.assign(planned_seeds=self.seeds, family=self.family, cases=self.cases)
        units = count(self.cases, f"{SPLIT_NAMES.get(panel.split, panel.split)} {self._unit}")
        where = "" if self.subset.name == ALL else f" with {self.subset.name}"
        title = (
            f"{self.power:.0%} power for {self.difference:g} in {panel.metric} against "
            f"{rows[0]['arm']}: {units}{where}, a family of {count(self.family, 'arm')}"
        )
        columns = [column for column in COLUMNS if self.seeds or column.key not in WITH_MORE_SEEDS]
        if frame["cases_needed"].notna().any():
            columns.append(Column("would_do", f"{self._unit}s needed", _would_do))
        notes = [self._cost_note(frame), self._cases_note(frame), self._assumed(), self._doubt()]
        return Table(frame, title, columns, [*filter(None, notes), MEANING])

    @property
    def _unit(self) -> str:
        return "subject" if "subject" in self.panel.rows else "case"

    def _need(self, design: Design) -> int | None:
        return stats.seeds_needed(design, self.difference, self.power)

    def _outlook(self, name: str) -> dict[str, Any]:
        design, need, goal = self.designs[name], self.needs[name], (self.difference, self.power)
        row: dict[str, Any] = {"seeds_needed": need, "reachable": need is not None}
        if design.arm.seeds > 1 or not design.arm.of_mean(design.cases):
            row["power_now"] = stats.power(design, self.difference)
            row["detectable_now"] = stats.detectable(design, self.power)
        if self.seeds:
            row["power"] = stats.power(design.with_seeds(self.seeds), self.difference)
        if not need and (seeds := stats.seeds_beside_more_cases(design, *goal)):
            seeds = max(seeds, self.seeds or 0)
            if cases := stats.cases_needed(design.with_seeds(seeds), *goal):
                row |= {"cases_needed": cases, "with_seeds": seeds}
        return row

    def _cost_note(self, frame: pd.DataFrame) -> str:
        if not self.seeds:
            return ""
        unseen = self.family - len(self.designs)
        more = _cost(NEW_ARM, self.panel.arms[0], 0, self.seeds * unseen)
        costs = [row for row in [*frame.to_dict("records"), more] if row["runs"]]
        text = f"Plan: {self.seeds:,} seeds an arm"
        if not costs:
            return f"{text}, which the store already has."
        text += f". That is {count(sum(row['runs'] for row in costs), 'more run')}"
        if hours := sum(row["hours"] for row in costs if not isnan(row["hours"])):
            text += f", about {duration(hours * 3600)} one after another"
        if unseen:
            text += f", with {count(unseen, 'further arm')} at the baseline's cost"
        untimed = some(row["arm"] for row in costs if isnan(row["hours"]))
        return text + (f". Trained elsewhere, at an unknown cost: {untimed}." if untimed else ".")

    def _cases_note(self, frame: pd.DataFrame) -> str:
        stuck = frame[frame["reachable"].isin([False])]
        if stuck.empty:
            return ""
        names, unit = some(stuck["arm"]), self._unit
        if stuck["cases_needed"].isna().any():
            return (
                f"{MOST_SEEDS:,} seeds will not do for {names}, even with more {unit}s. "
                "Check the unit of --detect."
            )
        cases = count(stuck["cases_needed"].max(), unit)
        return (
            f"No number of seeds will do for {names}: the difference varies too much by {unit}. "
            f"{cases} at {stuck['with_seeds'].max()} seeds would."
        )

    def _assumed(self) -> str:
        if len(self.panel.arms) == 1:
            return (
                "With only a baseline, a new arm is taken to be as noisy and to gain alike on "
                f"every {self._unit}, so this is the least it needs. Plan again once it has a run."
            )
        names = some(self.panel.names[arm.id] for arm in _with_one_run(self.panel))
        return names and f"With one run, and so taken to be as noisy as the baseline: {names}."

    def _doubt(self) -> str:
        seeds = min((len(arm.runs) for arm in self.panel.arms if len(arm.runs) > 1), default=0)
        if not seeds or not self.seeds:
            return ""
        units = len(self.subset.units)
        reached = (design for name, design in self.designs.items() if self.needs[name])
        most = max(
            self._need(stats.at_upper_bounds(d, seeds, units, DOUBT)) or inf for d in reached
        )
        outcome = f"{most:,} seeds" if most < inf else f"more {self._unit}s"
        return (
            f"The noise was measured on {seeds} seeds and {count(units, self._unit)}. "
            f"At its upper {DOUBT:.0%} bounds it would take {outcome}."
        )


def _subset(panel: Panel, name: str) -> Subset:
    subsets = {s.name: s for s in panel.subsets(None if name == ALL else name.partition("=")[0])}
    if name not in subsets:
        raise UserError(f"There is no subset '{name}'. Choose from {some(subsets, 12)}.")
    if len(subsets[name].units) < 2:
        raise UserError(
            "The scores rest on one case or subject, so their noise cannot be measured. "
            "Score more, or choose another --split or --subset."
        )
    return subsets[name]


def _with_one_run(panel: Panel) -> list[Arm]:
    return [arm for arm in panel.arms if len(arm.runs) == 1 and not arm.info.deterministic]


def _designs(store: Store, panel: Panel, subset: Subset) -> dict[str, Design]:
    """Each arm against the baseline as they stand. One with a single run borrows its noise."""
    base, *others = panel.arms
    scores, single = {arm: panel.matrix(arm, subset) for arm in panel.arms}, _with_one_run(panel)
    if base in single or (single and base.info.deterministic):
        lacking = [base] if base in single else single
        commands = " && ".join(_commands(store, lacking, FEWEST_SEEDS))
        raise UserError(
            f"{some(panel.names[arm.id] for arm in lacking)}: one run shows no seed noise to plan "
            f"from. Record {FEWEST_SEEDS} seeds first" + (f": {commands}" if commands else ".")
        )
    own, units = Side.measure(scores[base]), len(subset.units)
    designs = {} if others else {NEW_ARM: Design(replace(own, seeds=1), own, 0.0, units)}
    for arm in others:
        side = replace(own, seeds=1) if arm in single else Side.measure(scores[arm])
        of_case = stats.case_variance(scores[arm], scores[base], side, own)
        designs[panel.names[arm.id]] = Design(side, own, of_case, units)
    rounding = ROUNDING * np.abs(scores[base]).max()
    if still := [name for name, each in designs.items() if each.standard_error <= rounding]:
        raise UserError(
            f"{some(still)}: neither seeds nor cases vary against the baseline, so there is no "
            "noise to plan from. Choose other --arms or another --baseline."
        )
    return designs


def _commands(store: Store, arms: Sequence[Arm], seeds: int | None) -> list[str]:
    wanted = {}
    for arm in arms:
        held = [run.seed for run in arm.runs]
        if seeds and len(held) < seeds and arm.info.kind == "trained":
            unused = [seed for seed in range(1, seeds + 1) if seed not in held]
            wanted[arm] = sorted([*held, *unused][:seeds])
    return seed_commands(store, wanted)


def _cost(name: str, like: Arm, held: int, seeds: int | None) -> dict[str, Any]:
    runs = 0 if like.info.deterministic else max((seeds or 0) - held, 0)
    seconds = fmean([run.info.training.seconds for run in like.runs if run.info.training] or [nan])
    return {"arm": name, "seeds": held, "runs": runs, "hours": runs and runs * seconds / 3600}


def _needed(row: Row) -> str:
    return "" if row["reachable"] is None else str(row["seeds_needed"] or "no number")


def _would_do(row: Row) -> str:
    return f"{row['cases_needed']:,} at {row['with_seeds']} seeds" if row["cases_needed"] else ""


MEANING = (
    "Power is the chance of the right verdict on an arm that differs by this much when no other "
    "does. Fix the seeds now: adding more until a row resolves inflates false verdicts."
)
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
COUNTS = ["seeds_needed", "cases_needed", "with_seeds"]
KEYS = [*(column.key for column in COLUMNS), "reachable", "cases_needed", "with_seeds"]
