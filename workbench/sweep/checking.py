"""Trying every arm on a made-up batch before the first one trains."""

import os
import sys
import traceback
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
        return Worker(_try_all, trials).result()
    except Died as death:
        raise UserError(f"A model or loss crashed on a trial batch: {death}.") from death


def _try_all(trials: Sequence[Trial]) -> list[str]:
    from workbench.training.trial_batch import card_count, try_batch

    for trial in trials:
        try:
            try_batch(trial.settings, trial.channels, trial.classes)
        except UserError as error:
            raise UserError(f"{trial.name}: {error}{_advice(error, trial)}") from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else map(str, range(card_count()))
    return list(cards)[: card_count()]


def _advice(error: UserError, trial: Trial) -> str:
    """Where the user's own code raised, and what a loss is given."""
    settings = trial.settings
    targets = (str(group.get("_target_", "")) for group in (settings.model, settings.loss))
    modules = (sys.modules.get(target.rpartition(".")[0]) for target in targets)
    files = {getattr(m, "__file__", None) for m in modules if m and "workbench." not in m.__name__}
    frames = traceback.extract_tb(error.__cause__.__traceback__) if error.__cause__ else []
    own = [
        f"\n  at {each.filename}, line {each.lineno}" for each in frames if each.filename in files
    ]
    if own and str(error).startswith("The loss"):
        own.append(
            f"\nA loss gets logits (batch, {trial.classes}, y, x), with class 0 the background, "
            "and whole labels (batch, y, x). `truth: one_hot` in its YAML gives it float labels "
            "of the logits' shape."
        )
    return "".join(own)
