"""Stored runs are reused while BEHAVIOUR_VERSION stands, so results must not move until it does."""

import json
from pathlib import Path

import pytest
import torch

from workbench.files import shipped
from workbench.training import api
from workbench.training.settings import BEHAVIOUR_VERSION
from workbench.training.targets import Loss

GOLDEN = Path(__file__).with_name("golden") / f"{BEHAVIOUR_VERSION}.json"
SHORT = "train.max_steps=4 train.validate_every=4 train.precision=float32 model.filters=4"
PLANNED = "data=folder"
RUNS = [
    "2-D grid.size=32 grid.overlap=0.25 train.jitter=0.2",
    "2-D grid=resized grid.size=24 model=resunet train.normalise=scale optimiser=sgd",
    "2-D grid.size=32 model=linknet loss=boundary optimiser=adamw train.schedule=poly",
    f"2-D {PLANNED} train.batch_size=4 grid.spacing=1.5",
    f"2-D {PLANNED} train.batch_size=2 model=resnet18 model.weights=null optimiser=sgd",
    f"3-D {PLANNED} train.batch_size=2 loss=boundary grid.spacing=[1,1,3] train.normalise=ct",
    f"3-D {PLANNED} train.batch_size=2 augment=standard augment.share=1 "
    "model.deep_supervision=true train.ema=0.9 grid.mirror=true train.flips=[y,z]",
]
LOSSES = sorted(p.stem for p in (shipped("conf") / "loss").glob("*.yaml") if "monai" not in p.stem)


def results(flat, data, folder):
    found = {}
    for number, run in enumerate(RUNS):
        dims, *overrides = run.split()
        (work := folder / str(number)).mkdir()
        settings = flat(*SHORT.split(), *overrides)
        fitted = api.train(settings, data[dims], 1, None, work, 1, lambda *_: None, "cpu")
        case = data[dims].split("val")[0]
        made = fitted.segmenter.predict(case.read_image(), case.geometry).probabilities()
        found[run] = [fitted.history[-1]["loss"], made[1].mean(), made[1].std()]
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, 8, 8, generator=generator)
    labels = torch.randint(3, (2, 8, 8), generator=generator)
    for name in LOSSES:
        target = {"_target_": f"workbench.training.losses.{name}"}
        losses = (Loss(target, batch_dice, False) for batch_dice in (False, True))
        found[name] = [loss(logits, labels, logits.flip(0)) for loss in losses]
    return {name: [float(f"{value:.6g}") for value in values] for name, values in found.items()}


def test_results_are_those_of_this_behaviour_version(flat, dataset, volumes, tmp_path):
    found = results(flat, {"2-D": dataset, "3-D": volumes}, tmp_path)
    if not GOLDEN.exists():
        GOLDEN.parent.mkdir(exist_ok=True)
        GOLDEN.write_text(json.dumps(found, indent=1) + "\n")
        pytest.skip(f"wrote {GOLDEN.name}: commit it, and remove the one before")
    for name, expected in json.loads(GOLDEN.read_text()).items():
        # Other processors round otherwise, and a few steps of training magnify that.
        tolerance = 1e-5 if name in LOSSES else 2e-3
        assert found[name] == pytest.approx(expected, rel=tolerance), (
            f"{name}: the results changed. If that is meant, raise BEHAVIOUR_VERSION."
        )
