"""What a table must point out, because its numbers alone would mislead."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.analysis.panel import ALL
from workbench.analysis.runs import collapsed_runs, first_parts, validations
from workbench.analysis.wording import span
from workbench.messages import count, some
from workbench.stats.significance import LEVEL
from workbench.store.arms import Arm, unnamed_differences
from workbench.store.record import Run, describe_run
from workbench.store.store import Store

USUAL_THRESHOLD = 0.5
STEEP = 0.02  # of validation Dice, gained in the last quarter of a run
FEW_STEPS, LOW_DICE = 500, 0.5
INERT = {"workbench", "pandas", "pyarrow", "hydra-core"}  # versions that cannot move a score


def still_improving(run: Run) -> bool:
    """It ran out of steps with its best validation last, as only a decaying rate should."""
    training = run.info.training
    if not training or run.info.arm.settings.get("train.schedule") in ("cosine", "poly"):
        return False
    return training.stop_reason == "cap" and training.kept_step == training.steps


def _undertrained(run: Run) -> str | None:
    """What its history shows, if that is plainly too little training."""
    at, dice = validations(run)
    if not len(at):
        return None
    steps, best = int(at.max()), dice.max()
    # A decaying rate flattens every curve, so a small budget's low score is the only sign.
    is_short = steps < FEW_STEPS or run.info.arm.settings.get("budget") in ("quick", "standard")
    if is_short and best < LOW_DICE:
        return f"one run stopped after {count(steps, 'step')}, at a validation Dice of {best:.2f}"
    # By interpolation, since a short history may have no validation near that step.
    earlier = np.interp(0.75 * steps, at, np.maximum.accumulate(dice))
    if best - earlier > STEEP:
        return f"its validation Dice still rose by {best - earlier:.2f} in the last quarter"
    return None


def _training_cautions(arms: Sequence[Arm], names: Mapping[str, str]) -> list[str]:
    notes, base = [], arms[0]
    signs = [_undertrained(run) for run in base.runs if run not in collapsed_runs(base)]
    if 2 * len(found := list(filter(None, signs))) > len(signs):
        notes.append(
            f"{names[base.id]} looks undertrained: {found[0]}. The table says which arm is ahead "
            "this early. Train longer, as with a larger `budget`, to learn which ends ahead."
        )
    if capped := _listed(arms[bool(notes) :], names, still_improving):
        notes.append(f"Ran out of steps while still improving: {capped}.")
    return notes


def threshold_cautions(store: Store, arms: Sequence[Arm]) -> list[str]:
    names = store.names(arms)
    read = {arm: [part.info for part in first_parts(arm, store.info.evaluation)] for arm in arms}

    def cuts(arm: Arm) -> list[float]:
        return sorted({each.threshold for each in read[arm] if each.threshold is not None})

    def said(arm: Arm) -> str:
        ends = span(f"{cut:g}" for cut in cuts(arm))
        chosen = any(each.threshold_on_val for each in read[arm])
        return f"{ends} for {names[arm.id]}" + " (chosen on validation cases)" * chosen

    if all(cut == USUAL_THRESHOLD for arm in arms for cut in cuts(arm)):
        return []
    return [f"Probabilities were cut at a threshold of {some(map(said, filter(cuts, arms)), 12)}."]


def run_cautions(store: Store, arms: Sequence[Arm], with_versions: bool = False) -> list[str]:
    """Cautions about how the runs went."""
    names = store.names(arms)

    unfinished = defaultdict(list)  # by what became of them, which is said once
    for arm in arms:
        for attempt in arm.unfinished:
            why = f": {attempt.failure.rstrip('.')}." if attempt.failure else "."
            run = f"{names[arm.id]} {describe_run(attempt.seed, attempt.fold)}"
            unfinished[attempt.state(store.path) + why].append(run)
    notes = [f"Not in the table: {'; '.join(runs)}, {why}" for why, runs in unfinished.items()]
    fallen = {run.folder for arm in arms for run in collapsed_runs(arm)}
    if collapsed := _listed(arms, names, lambda run: run.folder in fallen):
        notes.append(
            "Collapsed to predicting nothing, or nearly everything, "
            f"and kept in the means: {collapsed}."
        )
    notes += _training_cautions(arms, names) + threshold_cautions(store, arms)
    notes += _provenance_cautions(arms, names)
    if changed := unnamed_differences(arms):
        notes.append(
            f"A default changed between sweeps, so the arms also differ in {some(changed)}."
        )
    if retrained := _trained_on_other_cases(arms):
        notes.append(
            f"The data changed between sweeps: {some(names[arm.id] for arm in retrained)} trained "
            "on other cases than the first arm with the same data settings."
        )
    return notes + _version_cautions(store, arms, with_versions)


def _listed(arms: Sequence[Arm], names: Mapping[str, str], chosen: Callable[[Run], bool]) -> str:
    def which(runs: list[Run]) -> str:
        if any(run.fold for run in runs):
            return "; ".join(describe_run(run.seed, run.fold) for run in runs)
        return f"seed {some(run.seed for run in runs)}"

    hits = {arm: list(filter(chosen, arm.runs)) for arm in arms}
    return ", ".join(
        names[arm.id] + ("" if len(runs) == len(arm.runs) else f" ({which(runs)})")
        for arm, runs in hits.items()
        if runs
    )


def _provenance(arm: Arm, run: Run) -> dict[str, object]:
    """What made a run and can move its scores, by the words that a table has for it."""
    if not (training := run.info.training):
        return {}
    facts: dict[str, object] = {"device": training.device, "precision": training.precision}
    facts[f"the version of the {arm.trainer} trainer"] = training.behaviour
    facts |= {name: version for name, version in run.info.versions.items() if name not in INERT}
    if arm.own_code and training.code_digest:  # one digest for it all, so only like arms compare
        with_ours = training.code_digest == training.source_digest  # as in format 1
        whose = "your code or ours" if with_ours else "your code or files"
        facts[f"{whose} ({', '.join(arm.own_code)})"] = training.code_digest[:6]
    return {name: value for name, value in facts.items() if value is not None}


def _provenance_cautions(arms: Sequence[Arm], names: Mapping[str, str]) -> list[str]:
    holders: dict[str, dict[object, set[Path]]] = defaultdict(lambda: defaultdict(set))
    for arm in arms:
        for run in arm.runs:
            for name, value in _provenance(arm, run).items():
                holders[name][value].add(run.folder)

    def who(folders: set[Path]) -> str:
        return _listed(arms, names, lambda run: run.folder in folders)

    return [
        f"The runs differ in {name}: {'; '.join(f'{v} for {who(f)}' for v, f in values.items())}."
        for name, values in holders.items()
        if len(values) > 1
    ]


def _version_cautions(store: Store, arms: Sequence[Arm], with_older: bool) -> list[str]:
    keys = {arm.version_key for arm in arms}
    others = [arm for arm in store.versions if arm.version_key in keys and arm not in arms]
    if not others:
        return []
    names, notes = store.names([*arms, *others]), []
    current = set(store.arms).intersection(arms)
    newer = {each for arm in current for each in store.newer(arm)}
    if begun := [arm for arm in others if arm in newer]:
        each = (f"{names[arm.id]} ({count(len(arm.seeds), 'seed')})" for arm in begun)
        notes.append(
            f"A newer version, on other code or data, has begun: {some(each)}. "
            "The table shows the earlier one until the new one has as many runs."
        )
    if with_older and (older := [names[a.id] for a in others if a.runs and a not in newer]):
        notes.append(f"Other versions, not shown: {some(older)}.")
    return notes


def _trained_on_other_cases(arms: Sequence[Arm]) -> list[Arm]:
    first: dict[str, str | None] = {}

    def differs(arm: Arm) -> bool:
        data = repr(sorted(each for each in arm.settings.items() if each[0].startswith("data")))
        data += repr([arm.folds, arm.settings.get("folds")])
        return first.setdefault(data, arm.info.data_digest) != arm.info.data_digest

    return [arm for arm in arms if arm.trainer and differs(arm)]


def difference_cautions(frame: pd.DataFrame) -> list[str]:
    """Cautions about the rows of a paired table."""
    notes = []
    overall = frame[frame["subset"] == ALL]
    two = overall[(overall["seeds"] == 2) & overall["folds"].isna()]
    if frame["p"].notna().any() and len(two):
        notes.append(
            f"Only two seeds for {some(two['arm'].unique())}, so only a large difference gets a "
            "verdict. Train a third."
        )
    unexplained = frame[frame["verdict"] == "unresolved"].dropna(subset="reason")
    unexplained = unexplained[unexplained["reason"] != unexplained["remark"]]
    for reason, rows in unexplained.groupby("reason"):
        where = rows["arm"] + rows["subset"].map(lambda name: "" if name == ALL else f" on {name}")
        notes.append(f"No interval for {some(where)}: {reason}.")
    # Only moves beyond a subset's own noise: signs alone differ by chance.
    beyond = (frame["multiple"] > 1) | (frame["multiple"].isna() & (frame["p"] < LEVEL))
    moved = frame[(frame["subset"] != ALL) & beyond]
    attribute = moved["subset"].str.partition("=").get(0, "")
    for (arm, _), rows in moved.assign(by=attribute).groupby(["arm", "by"], sort=False):
        up, down = rows.loc[rows["difference"].idxmax()], rows.loc[rows["difference"].idxmin()]
        if up["difference"] > 0 > down["difference"]:
            notes.append(
                f"{arm} moves in opposite directions, which the overall row hides: "
                f"{up['difference']:+.4f} on {up['subset']}, "
                f"{down['difference']:+.4f} on {down['subset']}."
            )
    return notes
