"""What a table must point out, because its numbers alone would mislead."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pandas as pd

from workbench.analysis.panel import ALL
from workbench.messages import some
from workbench.store.arms import Arm, unnamed_differences
from workbench.store.record import Run
from workbench.store.store import Store

NOISIER = 3  # times the floor


def still_improving(run: Run) -> bool:
    """It ran out of budget with its best validation last."""
    training = run.info.training
    return bool(training and training.stop_reason == "cap" and training.kept_step == training.steps)


def run_cautions(store: Store, arms: Sequence[Arm], with_versions: bool = False) -> list[str]:
    """Cautions about how the runs went."""
    names = store.names(arms)

    notes = [
        f"Not in the table: {names[arm.id]} seed {attempt.seed}, {attempt.state(store.path)}"
        + (f": {attempt.failure.rstrip('.')}." if attempt.failure else ".")
        for arm in arms
        for attempt in arm.unfinished
    ]
    if collapsed := _listed(arms, names, lambda run: run.info.collapsed):
        notes.append(
            f"Collapsed to predicting nothing, or nearly everything, "
            f"and kept in the means: {collapsed}."
        )
    if capped := _listed(arms, names, still_improving):
        notes.append(f"Stopped at the cap while still improving: {capped}.")
    notes += _code_cautions(arms, names)
    for trait in "device", "precision":
        if len(users := _users(arms, names, trait)) > 1:
            each = "; ".join(f"{value} for {who}" for value, who in users.items())
            notes.append(f"The runs differ in {trait}: {each}.")
    if changed := unnamed_differences(arms):
        notes.append(
            f"A default changed between sweeps, so the arms also differ in {some(changed)}."
        )
    if retrained := _trained_on_other_cases(arms):
        notes.append(
            f"The data changed between sweeps: {some(names[arm.id] for arm in retrained)} trained "
            "on other cases than the first arm with the same data settings."
        )
    if with_versions:
        lineages = {arm.lineage for arm in arms}
        others = [arm for arm in store.versions if arm.lineage in lineages and arm not in arms]
        if others:
            shown = store.names([*arms, *others])
            notes.append(f"Other versions, not shown: {some(shown[arm.id] for arm in others)}.")
    return notes


def _listed(arms: Sequence[Arm], names: Mapping[str, str], chosen: Callable[[Run], bool]) -> str:
    seeds = {arm: [run.seed for run in arm.runs if chosen(run)] for arm in arms}
    return ", ".join(
        names[arm.id] + ("" if len(hit) == len(arm.runs) else f" (seed {some(hit)})")
        for arm, hit in seeds.items()
        if hit
    )


def _users(arms: Sequence[Arm], names: Mapping[str, str], trait: str) -> dict[str, str]:
    """Each value of a fact about training, and the runs that have it."""

    def has(value: str, run: Run) -> bool:
        return getattr(run.info.training, trait, None) == value

    trainings = (run.info.training for arm in arms for run in arm.runs)
    values = dict.fromkeys(getattr(training, trait) for training in trainings if training)
    return {value: _listed(arms, names, partial(has, value)) for value in values}


def _code_cautions(arms: Sequence[Arm], names: Mapping[str, str]) -> list[str]:
    """A digest covers the user's own targets too, so it compares only arms with the same ones."""
    if len(_users(arms, names, "code_digest")) < 2:
        return []
    alike = defaultdict(list)
    for arm in arms:
        targets = {str(value) for key, value in arm.settings.items() if key.endswith("_target_")}
        if arm.info.kind == "trained" and arm.runs:
            alike[some(sorted(t for t in targets if not t.startswith("workbench.")), 99)].append(
                arm
            )
    notes = []
    runs = [run for group in alike.values() for arm in group for run in arm.runs]
    upgraded = len({run.info.versions.get("workbench") for run in runs}) > 1
    for group in [arms] if upgraded else alike.values():
        if len(users := _users(group, names, "code_digest")) > 1:
            each = "; another for ".join(users.values())
            notes.append(f"The runs differ in code: one version for {each}.")
    if len(alike) > 1:
        own = (f"{t} for {some(names[a.id] for a in group)}" for t, group in alike.items() if t)
        notes.append(f"Code from outside the workbench: {'; '.join(own)}.")
    return notes


def _trained_on_other_cases(arms: Sequence[Arm]) -> list[Arm]:
    first: dict[str, str | None] = {}

    def differs(arm: Arm) -> bool:
        data = repr(sorted(each for each in arm.settings.items() if each[0].startswith("data")))
        return first.setdefault(data, arm.info.data_digest) != arm.info.data_digest

    return [arm for arm in arms if arm.info.kind == "trained" and differs(arm)]


def difference_cautions(frame: pd.DataFrame) -> list[str]:
    """Cautions about the rows of a paired table."""
    notes = []
    overall = frame[frame["subset"] == ALL]
    if frame["p"].notna().any() and len(pairs := overall[overall["seeds"] == 2]):
        notes.append(
            f"Only two seeds for {some(pairs['arm'])}: about 12% of verdicts between equal arms "
            "are then false, against 8% or less from three seeds on."
        )
    unexplained = frame[(frame["verdict"] == "unresolved") & frame["reason"].notna()]
    for reason, rows in unexplained.groupby("reason"):
        where = rows["arm"] + rows["subset"].map(lambda name: "" if name == ALL else f" on {name}")
        notes.append(f"No interval for {some(where)}: {reason}.")
    noisy = overall[(overall["floor"] > 0) & (overall["own_pair"] > NOISIER * overall["floor"])]
    if len(noisy):
        each = (f"{row.arm} ({row.own_pair:.2g})" for row in noisy.itertuples())
        notes.append(
            f"Seeds much further apart than the baseline's, with their mean gap: {some(each, 12)}."
        )
    # Only moves beyond a subset's own floor: signs alone differ by chance.
    moved = frame[(frame["subset"] != ALL) & ~(frame["multiple"] <= 1)].dropna(subset="difference")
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
