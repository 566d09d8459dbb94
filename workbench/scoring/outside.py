"""Arms that were not trained here."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from workbench.files import value_digest
from workbench.messages import UserError, some
from workbench.store.arms import Arm
from workbench.store.layout import ID_LENGTH
from workbench.store.manifests import ArmInfo
from workbench.store.record import describe_run
from workbench.store.store import Store


def outside_arm(
    store: Path | Store, name: str, kind: Literal["scored", "imported"], deterministic: bool
) -> Arm:
    """The arm of that name, with any runs that the store holds. A name means one arm only."""
    label = name.strip()
    if not label:
        raise UserError("The arm's name is empty. Give one, as in --arm nnunet.")
    found = Arm(ArmInfo(value_digest([kind, label])[:ID_LENGTH], label, kind, deterministic))
    if isinstance(store, Path):
        if not store.is_dir():
            return found
        store = Store(store)
    for arm in store.versions:
        if replace(arm.info, settings={}) == replace(found.info, settings={}):
            found = arm
        elif arm.info.label == label or arm.fits(label):
            held = "an arm with seeds"
            if arm.info.deterministic:
                held = "a deterministic arm, which has one run"
            alike = ", or record all its runs with seeds or as deterministic"
            raise UserError(
                f"{store.path} already has '{label}', {arm.info.kind} as {held}. "
                f"Choose another --arm{alike if arm.info.kind == kind else ''}."
            )
    return found


def with_settings(arm: Arm, settings: Mapping[str, Any]) -> Arm:
    """Runs with other settings are another arm, and averaging them would pass for seed noise."""
    keys = {*settings, *arm.settings}
    if arm.runs and (other := sorted(k for k in keys if settings.get(k) != arm.settings.get(k))):
        raise UserError(
            f"The stored runs of '{arm.info.label}' have other settings: {some(other)}. "
            "Give this run's arm another name."
        )
    return replace(arm, info=replace(arm.info, settings=dict(settings)))


def default_seed(store: Path, name: str) -> int:
    """1, unless that would add a run to an arm whose seeds were named."""
    for arm in Store(store).versions if store.is_dir() else []:
        seeds = [run.seed for run in arm.runs]
        if arm.info.label == name.strip() and not arm.trainer and 1 not in seeds:
            raise UserError(
                f"{store} already holds '{arm.info.label}' at seed {some(seeds, 10)}. "
                "Say which seed this run is, with --seed."
            )
    return 1


def arm_of_new_run(
    store: Path, name: str, seed: int, deterministic: bool, folds: Collection[str | None] = (None,)
) -> Arm:
    """Refuse before the scoring whatever the store would refuse after it."""
    arm = outside_arm(store, name, "scored", deterministic)
    held = f"{store} already holds '{arm.info.label}'"
    if arm.runs and deterministic:
        raise UserError(f"{held}, and a deterministic arm has one run. Choose another --arm.")
    for run in arm.runs:
        if (run.fold is None) != (None in folds):
            how = "without folds" if run.fold is None else "as folds"
            raise UserError(f"{held} {how}, and an arm's runs are alike. Choose another --arm.")
        if run.seed == seed and run.fold in folds:
            raise UserError(
                f"{held} at {describe_run(seed, run.fold)}, and a record is never overwritten. "
                "Choose another --seed or --arm; `workbench rescore` adds metrics."
            )
    return arm
