"""Reading arms whose number of seeds was chosen by their scores, under `seed=auto`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from workbench.analysis.columns import spelt
from workbench.analysis.panel import ALL, SPLIT_NAMES, Panel, Subset
from workbench.analysis.runs import streams
from workbench.analysis.wording import listed
from workbench.stats.noise import Scores
from workbench.stats.sequential import Look
from workbench.store.arms import Arm

Weights = Mapping[Arm, float]  # they sum to 0


def contrasted(
    panel: Panel, scores: Mapping[Arm, Scores], weights: Weights
) -> tuple[dict[Arm, Scores], Look | None]:
    """The scores that a contrast of arms reads, and its look if they chose when to stop.

    It reads the seeds that the arms share, so an arm's verdict stands when the baseline gets more.
    """
    read = {arm: scores[arm] for arm in weights}
    seeds = {arm: panel.layouts[arm.id].seeds for arm in weights if not arm.info.deterministic}
    if not (rules := {arm: rule for arm in seeds if (rule := arm.seed_rule)}):
        return read, None
    first = min(rule.first_seeds for rule in rules.values())
    last = min(rule.max_seeds for rule in rules.values())
    shared = sorted(set.intersection(*map(set, seeds.values())))
    number = min(len(seeds[arm]) for arm in rules)
    if all(arm.trainer for arm in seeds) and len(shared) >= min(first, *map(len, seeds.values())):
        number = len(shared)
        was_fixed = any(len(own) == number for arm, own in seeds.items() if arm not in rules)
        for arm, own in seeds.items():
            # Pairing is valid for any runs of one seed, and a looked-at test must hold for any.
            stream = streams(arm) if was_fixed or read[arm].has_folds else "seed"
            places = [own.index(seed) for seed in shared]
            held_out = read[arm].held_out
            read[arm] = replace(
                read[arm],
                values=read[arm].values[places],
                held_out=None if held_out is None else held_out[places],
                streams=stream,
            )
        if was_fixed:
            return read, None
    # One arm's higher limit adds no look, and seeds past the limit raise it, whoever adds them.
    raised = max(rule.raised for rule in rules.values() if rule.max_seeds == last) + (number > last)
    return read, Look([(weights[arm], read[arm]) for arm in read], number, first, last, raised)


def unit_gaps(panel: Panel, arm: Arm, subset: Subset | None = None) -> pd.Series:
    """The arm less the baseline on each unit, from the seeds that their row of a table reads."""
    base, subset = panel.arms[0], subset or panel.everything
    scores = {each: panel.scores(each, subset) for each in (arm, base)}
    read, _ = contrasted(panel, scores, {arm: 1.0, base: -1.0})
    return pd.Series(read[arm].by_unit - read[base].by_unit, subset.units)


def case_gaps(panel: Panel, arm: Arm) -> pd.Series:
    return unit_gaps(panel, arm, panel.subset(ALL, panel.rows[["case"]])).sort_index()


def stopping_rule(arms: Sequence[Arm]) -> str:
    """As the end of a sentence. Empty if every number of seeds was fixed."""
    if not (rules := [rule for arm in arms if (rule := arm.seed_rule)]):
        return ""
    scores = listed((f"{SPLIT_NAMES[rule.split]} {spelt(rule.metric)}" for rule in rules), "or")
    most = listed(sorted(rule.max_seeds for rule in rules), "or")
    beyond = any(len(arm.seeds) > arm.seed_rule.max_seeds for arm in arms if arm.seed_rule)
    by_hand = ", with further ones set by hand" * beyond
    return f"until {scores} had a verdict or little chance of one, up to {most} seeds{by_hand}"


def look_notes(panel: Panel) -> list[str]:
    if len(panel.arms) < 2 or not (rule := stopping_rule(panel.arms)):
        return []
    text = f"seed=auto added seeds {rule}. Intervals and verdicts allow for the repeated looks."
    if len({panel.layouts[arm.id].seeds for arm in panel.arms if arm.trainer}) > 1:
        text += (
            " A difference uses only the seeds that its arms share, so it need not be the gap "
            "between their means."
        )
    if any(arm.seed_rule and arm.seed_rule.split != panel.split for arm in panel.arms):
        text += " These cases may need more seeds, and you can add any up to that limit."
    return [text]
