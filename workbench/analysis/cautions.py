"""What a table must point out, because its numbers alone would mislead."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from workbench.analysis.panel import ALL
from workbench.messages import count, some
from workbench.store.arms import Arm, unnamed_differences
from workbench.store.record import Run, describe_run
from workbench.store.store import Store

NOISIER = 3  # times the floor
INERT = {"workbench", "pandas", "pyarrow", "hydra-core"}  # versions that cannot move a score


def still_improving(run: Run) -> bool:
    """It ran out of budget with its best validation last."""
    training = run.info.training
    return bool(training and training.stop_reason == "cap" and training.kept_step == training.steps)


def run_cautions(store: Store, arms: Sequence[Arm], with_versions: bool = False) -> list[str]:
    """Cautions about how the runs went."""
    names = store.names(arms)

    notes = [
        f"Not in the table: {names[arm.id]} {describe_run(attempt.seed, attempt.fold)}, "
        + attempt.state(store.path)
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
        facts[f"your code or files ({', '.join(arm.own_code)})"] = training.code_digest[:6]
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
    if with_older and (older := [names[arm.id] for arm in others if arm not in newer]):
        notes.append(f"Other versions, not shown: {some(older)}.")
    return notes


def _trained_on_other_cases(arms: Sequence[Arm]) -> list[Arm]:
    first: dict[str, str | None] = {}

    def differs(arm: Arm) -> bool:
        data = repr(sorted(each for each in arm.settings.items() if each[0].startswith("data")))
        return first.setdefault(data, arm.info.data_digest) != arm.info.data_digest

    return [arm for arm in arms if arm.trainer and differs(arm)]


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
