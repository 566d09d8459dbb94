"""What only torch can tell before the first run trains: the cards, and whether each arm works."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from workbench.data.dataset import Dataset
from workbench.messages import UserError, count, note
from workbench.store.manifests import ArmInfo
from workbench.sweep.workers import Died, Worker
from workbench.trainers.builtin import card_count
from workbench.trainers.catalogue import needs_torch, trainer_of
from workbench.trainers.running import for_trainers

APPLE = "mps"  # stands for Apple's GPU among the cards


def find_cards(device: str, torch: bool = True) -> list[str]:
    """This machine's cards that runs on `device` would use, once `torch` has run a kernel there."""
    if device == "cpu":
        return []
    try:
        number = Worker(card_count, device).result() if torch else _cards_by_driver(device)
    except Died as death:
        raise UserError(
            f"Looking for a GPU crashed: {death}. To train on the CPU, add device=cpu."
        ) from death
    if device == APPLE:
        return [APPLE]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(number))))[:number]


def _cards_by_driver(device: str) -> int:
    number = 0
    with suppress(OSError, subprocess.CalledProcessError):
        listed = subprocess.check_output(["nvidia-smi", "-L"], stderr=subprocess.DEVNULL, text=True)
        number = sum(line.startswith("GPU ") for line in listed.splitlines())
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        number = 0
    if device == "cuda" and not number:
        raise UserError("device=cuda, but nvidia-smi finds no GPU here. Leave device= out.")
    return number


def check_arms(arms: Sequence[tuple[ArmInfo, Dataset]], device: str) -> None:
    """Refuse an arm that cannot train on the data of one of its runs."""
    if not arms:
        return
    note(f"Checking {count(len(arms), 'arm')}.")
    remarks = _check_all([each for each in arms if not needs_torch(each[0])], device)
    try:
        if heavy := [each for each in arms if needs_torch(each[0])]:
            remarks += Worker(_check_all, heavy, device).result()
    except Died as death:
        raise UserError(f"A model or loss crashed on a trial batch: {death}.") from death
    for remark in remarks:
        note(remark)


def _check_all(arms: Sequence[tuple[ArmInfo, Dataset]], device: str) -> list[str]:
    remarks = []
    for arm, dataset in arms:
        try:
            found = trainer_of(arm).check(for_trainers(dataset), device)
        except UserError as error:
            raise UserError(f"{arm.label}: {error}") from error
        remarks += [f"{arm.label}: {remark}" for remark in found]
    return remarks
