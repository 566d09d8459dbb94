import pytest

from workbench.sweep.arms import ArmBuilder
from workbench.sweep.composing import composing

DATA = ["data.size=128", "data.train_cases=4", "data.val_cases=1", "data.test_cases=1"]


@pytest.mark.parametrize(
    ("overrides", "epoch"), [(["study=tiling_more"], 4), (["study=tiling", "grid.size=32"], 16)]
)
def test_a_resized_arm_gets_the_epoch_of_the_sweeps_tiled_arm(overrides, epoch):
    with composing() as composer:
        swept = [composer.arm(each) for each in composer.expand([*DATA, *overrides])]
        tiled, _, matched = map(ArmBuilder(composer, swept).build, swept)
    settings = matched.info.settings
    assert (settings["grid.kind"], settings["train.epoch_steps"]) == ("resized", epoch)
    assert matched.cost(None).steps == tiled.cost(None).steps
