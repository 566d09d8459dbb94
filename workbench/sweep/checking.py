"""Having each trainer check its arm before the first one trains."""

import os
from collections.abc import Sequence

from workbench.data.dataset import Dataset
from workbench.messages import UserError, count, note
from workbench.store.manifests import ArmInfo
from workbench.sweep.workers import Died, Worker
from workbench.trainers.builtin import card_count
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.running import for_trainers


def check_arms(arms: Sequence[tuple[ArmInfo, Dataset]]) -> list[str]:
    """Refuse an arm that cannot train. Returns this machine's cards, which only torch knows."""
    if not arms:
        return []
    note(f"Checking {count(len(arms), 'arm')}.")
    try:
        return Worker(_check_all, arms).result()
    except Died as death:
        raise UserError(f"A model or loss crashed on a trial batch: {death}.") from death


def _check_all(arms: Sequence[tuple[ArmInfo, Dataset]]) -> list[str]:
    for arm, dataset in arms:
        try:
            trainer_of(arm).check(for_trainers(dataset))
        except UserError as error:
            raise UserError(f"{arm.label}: {error}") from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else map(str, range(card_count()))
    return list(cards)[: card_count()]
