"""The trainers, by the name that a record holds."""

from typing import Any

from workbench.messages import UserError
from workbench.store.manifests import BUILT_IN, ArmInfo
from workbench.trainers.builtin import Builtin
from workbench.trainers.contract import Trainer

TRAINERS: dict[str | None, type[Trainer]] = {BUILT_IN: Builtin}


def trainer_class(arm: ArmInfo) -> type[Trainer]:
    if arm.trainer not in TRAINERS:
        raise UserError(f"{arm.label} was {arm.kind} by another program, so it cannot be run here.")
    return TRAINERS[arm.trainer]


def trainer_of(arm: ArmInfo) -> Trainer:
    return trainer_class(arm)(arm.settings)


def identifying_settings(arm: ArmInfo) -> dict[str, Any]:
    return trainer_class(arm).identity(arm.settings)
