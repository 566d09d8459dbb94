"""The trainers, by the name that a record holds."""

from collections.abc import Mapping
from typing import Any

from workbench.messages import UserError
from workbench.store.manifests import BUILT_IN, ArmInfo
from workbench.trainers.builtin import Builtin
from workbench.trainers.command import EXAMPLE, Command
from workbench.trainers.contract import Trainer
from workbench.trainers.lightning import Lightning
from workbench.trainers.nnunet import NnUNet

TRAINERS: dict[str | None, type[Trainer]] = {
    BUILT_IN: Builtin,
    "command": Command,
    "lightning": Lightning,
    "nnunet": NnUNet,
}
TOLD_BY = {"_target_": "lightning", "command": "command", "trainer_class": "nnunet"}


def trainer_name(settings: Mapping[str, Any]) -> str:
    """Which of TRAINERS reads these settings, by the keys of the trainer's YAML file."""
    if "trainer" not in settings:
        return BUILT_IN
    for key, name in TOLD_BY.items():
        if f"trainer.{key}" in settings:
            return name
    raise UserError(
        f"trainer/{settings['trainer']}.yaml does not say what to run. Give it `command: "
        f"{EXAMPLE}`, or name a LightningModule with `_target_`."
    )


def needs_torch(arm: ArmInfo) -> bool:
    """In the workbench's own processes. A program of its own is spared the seconds of that."""
    return arm.trainer in (BUILT_IN, "lightning")


def trainer_class(arm: ArmInfo) -> type[Trainer]:
    if arm.trainer not in TRAINERS:
        raise UserError(f"{arm.label} was {arm.kind} by another program, so it cannot be run here.")
    return TRAINERS[arm.trainer]


def trainer_of(arm: ArmInfo) -> Trainer:
    return trainer_class(arm)(arm.settings)


def identifying_settings(arm: ArmInfo) -> dict[str, Any]:
    return trainer_class(arm).identity(arm.settings)
