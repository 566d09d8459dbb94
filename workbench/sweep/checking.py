"""Trying every arm on a made-up batch before the first one trains."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.data.dataset import Dataset
from workbench.messages import UserError, count, note
from workbench.sweep.workers import Died, Worker
from workbench.training.settings import ArmSettings


@dataclass(frozen=True)
class Trial:
    name: str
    settings: ArmSettings
    channels: int
    classes: int

    @classmethod
    def of(cls, name: str, settings: ArmSettings, dataset: Dataset) -> "Trial":
        return cls(name, settings, dataset.pixels.channels, dataset.classes)


def check_arms(trials: Sequence[Trial]) -> list[str]:
    """Refuse an arm that cannot train. Returns this machine's cards, which only torch knows."""
    if not trials:
        return []
    note(f"Checking {count(len(trials), 'arm')}.")
    try:
        return Worker(_rehearse_all, trials).result()
    except Died as death:
        raise UserError(f"A model or loss crashed on a trial batch: {death}.") from death


def _rehearse_all(trials: Sequence[Trial]) -> list[str]:
    from workbench.training.rehearsal import card_count, rehearse

    for trial in trials:
        try:
            rehearse(trial.settings, trial.channels, trial.classes)
        except UserError as error:
            raise UserError(f"{trial.name}: {error}") from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else map(str, range(card_count()))
    return list(cards)[: card_count()]
