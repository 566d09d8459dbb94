"""The seeds and cases that would resolve a difference, from the noise in a store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from workbench.analysis.commands import seed_commands
from workbench.analysis.compare import baseline_first
from workbench.analysis.loading import load_panel
from workbench.analysis.panel import ALL, Panel, Subset
from workbench.analysis.runs import streams
from workbench.formats.tables import find_name
from workbench.messages import UserError, count, some
from workbench.stats import power as stats
from workbench.stats.noise import Scores
from workbench.stats.paired import ROUNDING
from workbench.stats.power import FEWEST_SEEDS, Design, Side
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store

NEW_ARM = "(a new arm)"
CONFIDENCE = 0.8  # of the upper bounds on the variances


def plan(
    store: Store | str | Path,
    detect: float,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str = "dice",
    split: str | None = None,
    subset: str = ALL,
    power: float = 0.8,
    family: int | None = None,
    cases: int | None = None,
    trust_imports: bool = False,
) -> "SampleSize":
    """Plan for a true difference of `detect`. It reads variances, and never a mean or a verdict.

    `family` and `cases` are the final table's numbers of arms and of cases or subjects.
    """
    if not 0 < detect < inf:
        raise UserError(f"--detect is {detect}. Give a positive difference, such as 0.005.")
    if not 0.5 <= power <= 0.99:
        raise UserError(f"--power is {power}. Give a share from 0.5 to 0.99, such as 0.8.")
    store = as_store(store)
    view = baseline_first(store, baseline, arms, split)
    panel = load_panel(store, view, metric, split, trust_imports)
    chosen = _subset(panel, subset)
    designs = _designs(store, panel, chosen)
    family, cases = family or len(designs), cases or len(chosen.units)
    if family < len(designs):
        raise UserError(
            f"--family is {family}, but there are {count(len(designs), 'arm')} beside the "
            "baseline. Raise it, or choose fewer --arms."
        )
    designs = {name: replace(each, family=family, cases=cases) for name, each in designs.items()}
    return SampleSize(store, panel, chosen, designs, detect, power, family, cases)


@dataclass(frozen=True)
class SampleSize:
    """The seeds and cases that each arm needs, for one difference at one power."""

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
        return [] if self.follows_auto else _commands(self.store, self.panel.arms, self.seeds)

    @property
    def follows_auto(self) -> bool:
        """Tables go on paying for the looks of `seed=auto`, which the plan leaves out."""
        return any(arm.seed_rule for arm in self.panel.arms)

    @property
    def is_lower_bound(self) -> bool:
        """One seed of folds does not show how much of the noise more seeds would remove."""
        return any(each.arm.fold_freedom and each.arm.seeds == 1 for each in self.designs.values())

    @cached_property
    def lacking_seeds(self) -> list[str]:
        """The arms whose design is not that of their stored runs, and so has no `power now`."""
        if self.follows_auto:
            return list(self.designs)
        panel, paired = self.panel, _to_be_paired(self.panel)
        seeds = {seed for arm in paired for seed in panel.layouts[arm.id].seeds}
        uneven = any(len(panel.layouts[arm.id].seeds) < len(seeds) for arm in paired)
        single = [arm for arm in panel.arms if panel.scores(arm, self.subset).is_one_run]
        return [NEW_ARM, *(panel.names[arm.id] for arm in single + paired * uneven)]

    def seeds_at_worst(self) -> float:
        """The seeds needed if every variance is at its upper bound: infinite if none will do."""
        seeds, units = self.measured_seeds, len(self.subset.units)
        reached = (design for name, design in self.designs.items() if self.needs[name])
        return max(
            self._need(stats.at_upper_bounds(each, seeds, units, CONFIDENCE)) or inf
            for each in reached
        )

    @property
    def measured_seeds(self) -> int:
        """The fewest on which an arm's noise was measured, or 0 where folds measured it."""
        scores = [self.panel.scores(arm) for arm in self.panel.arms]
        if any(each.has_folds for each in scores):
            return 0
        return min((each.seeds for each in scores if each.seeds > 1), default=0)

    def _need(self, design: Design) -> int | None:
        return stats.seeds_needed(design, self.difference, self.power)

    def outlook(self, name: str) -> dict[str, Any]:
        design, need, goal = self.designs[name], self.needs[name], (self.difference, self.power)
        row: dict[str, Any] = {"seeds_needed": need, "reachable": need is not None}
        if name not in self.lacking_seeds:
            row["power_now"] = stats.power(design, self.difference)
            row["detectable_now"] = stats.detectable(design, self.power)
        if self.seeds:
            row["power"] = stats.power(design.with_seeds(self.seeds), self.difference)
        if not need:
            most = design.seed_choices[-1]
            limit = stats.power(design.with_seeds(10**6), self.difference)
            row |= {"most_seeds": most, "seeds_can_help": limit >= self.power}
            row["detectable_at_most"] = stats.detectable(design.with_seeds(most), self.power)
            seeds = max(stats.seeds_beside_more_cases(design, *goal) or most, self.seeds or 0)
            if cases := stats.cases_needed(design.with_seeds(seeds), *goal):
                row |= {"cases_needed": cases, "with_seeds": seeds}
        return row


def _subset(panel: Panel, name: str) -> Subset:
    subsets = {s.name: s for s in panel.subsets(None if name == ALL else name.partition("=")[0])}
    if (name := find_name(name, subsets) or name) not in subsets:
        raise UserError(f"There is no subset '{name}'. Choose from {some(subsets, 12)}.")
    if len(subsets[name].units) < 2:
        raise UserError(
            "The scores rest on one case or subject, so their noise cannot be measured. "
            "Score more, or choose another --split or --subset."
        )
    return subsets[name]


def _designs(store: Store, panel: Panel, subset: Subset) -> dict[str, Design]:
    """Each arm against the baseline. One with a single run borrows the baseline's noise."""
    base, *others = panel.arms
    runs = {arm: panel.scores(arm, subset) for arm in panel.arms}
    scores = {arm: panel.matrix(arm, subset) for arm in panel.arms}
    single = [arm for arm in panel.arms if runs[arm].is_one_run]
    if base in single or (single and base.info.deterministic):
        lacking = [base] if base in single else single
        commands = " && ".join(_commands(store, lacking, FEWEST_SEEDS))
        raise UserError(
            f"{some(panel.names[arm.id] for arm in lacking)}: one run shows no seed noise to plan "
            f"from. Record {FEWEST_SEEDS} seeds first" + (f": {commands}" if commands else ".")
        )

    paired = _to_be_paired(panel)
    seeds = {arm: panel.layouts[arm.id].seeds for arm in paired}
    all_seeds = len({seed for own in seeds.values() for seed in own})

    def design(arm: Arm) -> Design:
        ours, theirs, units = runs[arm], runs[base], len(subset.units)
        if ours.has_folds or theirs.has_folds:
            return _with_folds(ours, theirs, panel.names[arm.id])
        own = Side.measure(scores[base])
        side = replace(own, seeds=1) if arm in (base, *single) else Side.measure(scores[arm])
        of_case = (
            0.0 if arm is base else stats.case_variance(scores[arm] - theirs.by_unit, side, own)
        )
        if arm not in paired:
            return Design(side, own, of_case, units)
        # Until two seeds are shared, the arms are taken to share none of their luck.
        side = Side(1, side.of_seed + own.of_seed, side.residual + own.residual)
        shared, *places = np.intersect1d(seeds[arm], seeds[base], return_indices=True)
        if arm is not base and len(shared) > 1:
            gaps = scores[arm][places[0]] - scores[base][places[1]]
            side = Side.measure(gaps)
            of_case = stats.case_variance(gaps, side)
        return Design(replace(side, seeds=all_seeds), Side(1), of_case, units, paired=True)

    designs = {panel.names[arm.id]: design(arm) for arm in others} or {NEW_ARM: design(base)}
    rounding = ROUNDING * np.abs(scores[base]).max()
    if still := [name for name, each in designs.items() if each.standard_error <= rounding]:
        raise UserError(
            f"{some(still)}: neither seeds nor cases vary against the baseline, so there is no "
            "noise to plan from. Choose other --arms or another --baseline."
        )
    return designs


def _to_be_paired(panel: Panel) -> list[Arm]:
    """The baseline, and the arms that will share its seeds once they all have the same ones."""
    shared = streams(panel.arms[0])
    return [arm for arm in panel.arms if shared and streams(arm) == shared]


def _with_folds(arm: Scores, baseline: Scores, name: str) -> Design:
    """From the differences, on the seeds that both arms have."""
    if arm is baseline:
        raise UserError(
            "With folds, the noise is measured on the difference between two arms. Train one seed "
            "of the second arm first."
        )
    noisy = [each for each in (arm, baseline) if each.has_folds or not each.deterministic]
    if len({(each.folds, each.has_folds) for each in noisy}) > 1:
        raise UserError(
            f"{name} and the baseline do not have the same folds, which a plan needs. "
            "Choose other --arms."
        )
    seeds = min(each.seeds for each in noisy)
    gaps = replace(noisy[0], values=arm.values[:seeds] - baseline.values[:seeds])
    side = Side.measure_folds(gaps)
    of_case = stats.case_variance(gaps.by_unit, side)
    return Design(
        side,
        Side(1),
        of_case,
        len(gaps.by_unit),
        paired=True,
        cross_validated=gaps.held_out is not None,
        outside_arms=sum(each.streams is None for each in noisy),
    )


def _commands(store: Store, arms: Sequence[Arm], seeds: int | None) -> list[str]:
    """An arm gets the seeds of the others first, since only equal seeds are paired."""
    stored = [seed for arm in sorted(arms, key=lambda arm: not streams(arm)) for seed in arm.seeds]
    wanted = {
        arm: sorted(list(dict.fromkeys([*arm.seeds, *stored, *range(1, seeds + 1)]))[:seeds])
        for arm in arms
        if seeds and len(arm.seeds) < seeds and arm.trainer
    }
    return seed_commands(store, wanted)
