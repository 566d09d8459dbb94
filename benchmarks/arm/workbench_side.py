"""The FIVES recipe through the code that a sweep's worker runs."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytorch_lightning as pl
import torch
from clock import STEPS, report, seconds

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec
from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
from workbench.scoring.arrays import Prediction, score_predictions
from workbench.sweep.composing import composing
from workbench.training.api import Segmenter, machine_for
from workbench.training.arm import ArmModule
from workbench.training.fit import quiet_trainer
from workbench.training.recipe import planned
from workbench.training.weights import Trained


class Clock(pl.Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_start(self, *_: object) -> None:
        self.times.append(time.perf_counter())

    def on_train_end(self, *_: object) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())


def build_arm(dataset: Dataset, overrides: Sequence[str]) -> ArmModule:
    with composing() as composer:
        settings = planned(composer.arm(("budget=quick", *overrides)).settings, dataset)
    return ArmModule(settings, dataset, 1, machine_for(settings, None, "auto"))


def segmenter(arm: ArmModule, dataset: Dataset) -> Segmenter:
    labels = list(range(1, dataset.classes))
    return Segmenter(Trained(arm.network, arm.settings, {}, dataset.pixels, labels), arm.machine)


def step_times(arm: ArmModule, steps: int, folder: Path) -> list[float]:
    clock = Clock()
    quiet_trainer(arm, folder, clock).fit(arm, range(steps))
    return [end - start for start, end in pairwise(clock.times)]


def main(folder: Path, overrides: Sequence[str]) -> None:
    dataset = load_dataset(DataSpec(layout="folder", root=str(folder)))
    arm = build_arm(dataset, ["data=fives", *overrides])
    steps = step_times(arm, STEPS, folder)
    if overrides:
        return report(steps, None)
    tested, trained = replace(dataset, cases=dataset.split("test")), segmenter(arm, dataset)
    made = (
        Prediction(case.split, case.name, trained.predict(case.read_image()).labels())
        for case in tested.cases
    )
    metrics = parse_metrics(DEFAULT_METRICS)
    took = seconds(lambda: score_predictions(tested, made, metrics, folder / "record"))
    report(steps, took / len(tested.cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
