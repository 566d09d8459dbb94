"""The FIVES recipe through the code that a sweep's worker runs."""

import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pytorch_lightning as pl
import torch
from clock import STEPS, report, seconds

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.sweep.composing import composing
from workbench.training.arm import ArmModule
from workbench.training.evaluation import evaluate
from workbench.training.fit import quiet_trainer
from workbench.training.machine import prepare
from workbench.training.prediction import Predictor
from workbench.training.settings import ArmSettings


class Clock(pl.Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_start(self, *_: object) -> None:
        self.times.append(time.perf_counter())

    def on_train_end(self, *_: object) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())


def fives_arm(data: DataSpec, overrides: Sequence[str]) -> ArmModule:
    with composing() as composer:
        settings = ArmSettings.from_flat(composer.arm(("data=fives", *overrides)).settings)
    return ArmModule(settings, load_dataset(data), 1, prepare(None, settings.train.precision))


def step_times(arm: ArmModule, steps: int, folder: Path) -> list[float]:
    clock = Clock()
    quiet_trainer(arm, folder, clock).fit(arm, range(steps))
    return [end - start for start, end in pairwise(clock.times)]


def main(folder: Path, overrides: Sequence[str]) -> None:
    data = DataSpec("folder", str(folder))
    arm = fives_arm(data, overrides)
    steps = step_times(arm, STEPS, folder)
    if overrides:
        return report(steps, None)
    cases = load_dataset(data).split("test")
    predictor = Predictor(arm.network, arm.settings, arm.machine)
    report(steps, seconds(lambda: evaluate(predictor, cases, folder / "record")) / len(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
