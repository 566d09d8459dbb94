"""3-D training through the code that a sweep's worker runs."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from clock import STEPS, report, seconds
from volume_task import BATCH, OVERLAP, PATCH, VOLUME, WANTED_DICE, WIDTHS
from workbench_side import build_arm, segmenter, step_times

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.training.prediction import Validation

VALIDATE_EVERY = 25


def speed(dataset, overrides) -> None:
    network = (
        f"model=unet model.filters={WIDTHS[0]} model.blocks={len(WIDTHS) - 1} model.up_convs=2"
    )
    grid = f"grid.size=[{','.join(map(str, PATCH))}] grid.window=null grid.overlap={OVERLAP}"
    train = f"optimiser=adam augment=none train.batch_size={BATCH}"
    arm = build_arm(dataset, [*f"{network} {grid} {train}".split(), *overrides])
    with tempfile.TemporaryDirectory() as folder:
        steps = step_times(arm, STEPS, Path(folder))
    trained = segmenter(arm, dataset)
    volume = np.random.default_rng(0).normal(size=(*VOLUME, 1)).astype(np.float32)
    geometry = dataset.cases[0].geometry
    report(
        steps, min(seconds(lambda: trained.predict(volume, geometry).labels()) for _ in range(2))
    )


def time_to_dice(dataset, overrides) -> None:
    """The default recipe. Validation is not timed."""
    arm = build_arm(dataset, overrides)
    validation, spent = Validation(dataset, arm.settings, arm.machine), 0.0
    for case in arm.batches.sampler.cases:  # MONAI's cache is full before it starts, too
        case.foreground(), case.normalisation, case.padding
    for step in range(arm.budget.steps):
        spent += seconds(lambda step=step: arm.training_step(step))
        if (step + 1) % VALIDATE_EVERY == 0 and (
            dice := validation.dice(arm.candidate)
        ) >= WANTED_DICE:
            break
    print(json.dumps({"seconds": spent, "dice": dice}))


if __name__ == "__main__":
    task, spec, *more = sys.argv[1:]
    data = load_dataset(DataSpec.from_config(json.loads(spec)))
    {"speed": speed, "dice": time_to_dice}[task](data, ["data=hippocampus", *more])
