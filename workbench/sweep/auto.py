"""`seed=auto`: after each round of runs, one more seed for the arms that may still resolve."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.analysis.judging import UNSTABLE_RIVAL, paired_frame
from workbench.analysis.loading import load_panel
from workbench.analysis.looks import contrasted
from workbench.analysis.panel import Panel
from workbench.messages import note, some
from workbench.stats.sequential import HOPELESS
from workbench.store.arms import Arm
from workbench.store.manifests import SeedRule
from workbench.store.store import Store
from workbench.store.writing import publish_seed_rule
from workbench.sweep.job import Failure
from workbench.sweep.launcher import Launcher
from workbench.sweep.planning import SweepPlan
from workbench.sweep.seeds import begun, next_seeds, with_baseline

METRIC = "dice"


def add_seeds(plan: SweepPlan, launcher: Launcher, failures: Sequence[Failure]) -> list[Failure]:
    """Go on from the plan's runs, of which `failures` failed, and return all that have.

    Each look reads the store afresh, so a sweep that was killed needs no state of its own.
    """
    labels, failures = {arm.info.id: arm.info.label for arm in plan.arms}, list(failures)
    while all(job.own_fault() for job, _ in failures):
        if not (seeds := _look(plan)):
            return failures
        due = (f"seed {own[0]} for {labels[id]}" for id, own in seeds.items())
        note(f"seed=auto adds {some(due, 12)}.")
        tried = {job.key for job, _ in failures}
        jobs = plan.missing_runs(with_baseline(seeds, list(labels), plan.baseline))
        failures += launcher.launch([job for job in jobs if job.key not in tried])
    note("seed=auto adds no seeds while a run is missing. The same command tries it again.")
    return failures


def _look(plan: SweepPlan) -> dict[str, list[int]]:
    """The next seed of each arm that should have one, by its id."""
    store, most = Store(plan.options.records), plan.max_seeds
    stored = {arm.id: arm for arm in store.versions if arm.seeds}
    arms = [stored[id] for id in plan.ids if id in stored]
    if not (most and plan.baseline in stored and len(arms) > 1):
        return {}
    base, short = arms[0], [arm for arm in arms[1:] if len(begun(arm)) < most]
    rule = SeedRule(plan.options.first_seeds, most, METRIC, plan.split)
    _record(base, [arm for arm in short if not arm.seed_rule], rule)  # before any score is read
    panel = load_panel(store, arms, METRIC, rule.split)
    unresolved = [arm for arm in _unresolved(panel) if arm in short]
    if plan.options.max_seeds:  # a larger one leaves alone the verdicts that stand
        _record(base, unresolved, rule)
    due = {arm: len(begun(arm)) for arm in unresolved if _may_resolve(panel, arm)}
    # Those that are behind go first, as after a kill: their result may settle the others' q.
    return {a.id: [next(next_seeds(a, base))] for a in due if due[a] == min(due.values())}


def _record(base: Arm, arms: Sequence[Arm], rule: SeedRule) -> None:
    """Give these arms the rule, and with them the baseline, unless they have a higher limit."""
    for arm in [base, *arms] if arms else ():
        if arm.trainer and not arm.seed_rule:
            publish_seed_rule(arm, rule)
        elif (earlier := arm.seed_rule) and earlier.max_seeds < rule.max_seeds:
            publish_seed_rule(arm, replace(rule, raised=earlier.raised + (arm is not base)))


def _unresolved(panel: Panel) -> list[Arm]:
    base, *arms = panel.arms
    rows = paired_frame(panel, panel.everything, [(arm, base) for arm in arms])
    is_open = (rows["verdict"] == "unresolved") & (rows["remark"] != UNSTABLE_RIVAL)
    return [arm for arm, open in zip(arms, is_open & rows["low"].notna(), strict=True) if open]


def _may_resolve(panel: Panel, arm: Arm) -> bool:
    weights = {arm: 1.0, panel.arms[0]: -1.0}
    _, look = contrasted(panel, {each: panel.scores(each) for each in weights}, weights)
    return bool(look and look.seeds < look.last and look.chance >= HOPELESS)
