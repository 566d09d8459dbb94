import pytest
import torch

from workbench.training import api, losses, machine
from workbench.training.cuda_graph import GraphedStep

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card"),
]
PLANNED = "data=folder", "grid.size=16", "model.blocks=2"


@pytest.mark.parametrize("loss", [*losses.REGION_LOSSES, "boundary", "cldice"])
def test_a_step_never_waits_for_the_card_and_gives_the_cpus_loss(make_arm, any_data, loss):
    overrides = *PLANNED, f"loss={loss}", "augment=standard", "augment.noise=0"
    arm = make_arm(*overrides, machine=machine.prepare(None, "float32"), data=any_data)
    first = arm.loss_of(arm.batches.at(0)).item()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(1, 4):
            arm.loss_of(arm.batches.at(step)).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first == pytest.approx(make_arm(*overrides, data=any_data).training_step(0), rel=2e-3)


@pytest.mark.parametrize(
    "setting",
    ["optimiser=adam loss=lovasz", "optimiser=sgd loss=boundary", "model.deep_supervision=true"],
)
def test_a_replayed_step_equals_a_plain_one(make_arm, any_data, setting):
    def weights(replayed):
        overrides = *PLANNED, *setting.split(), "train.max_steps=8"
        arm = make_arm(*overrides, machine=machine.prepare(None), data=any_data)
        assert isinstance(arm.learn, GraphedStep)
        arm.learn.calls = 0 if replayed else -100
        for step in range(8):
            arm.training_step(step)
        return arm.network.state_dict()

    torch.testing.assert_close(weights(True), weights(False), atol=0, rtol=0)


@pytest.mark.parametrize("setting", ["optimiser=muon", "optimiser=adamw", "grid=resized"])
def test_a_run_learns_and_resumes_exactly(flat, any_data, tmp_path, setting):
    overrides = "train.max_steps=120", "train.validate_every=40", "train.ema=0.5", setting
    settings = flat("data=folder", "augment=standard", *overrides)

    def train(name, stop=None):
        def report(step, *_):
            if step == stop:
                raise InterruptedError

        (tmp_path / name).mkdir(exist_ok=True)
        return api.train(settings, any_data, 1, None, tmp_path / name, 1, report)

    unbroken = train("a")
    with pytest.raises(InterruptedError):
        train("b", 40)
    assert train("b").history == unbroken.history
    assert max(row["val_dice"] for row in unbroken.history) > 0.3
    case = any_data.split("val")[0]
    made = unbroken.segmenter.predict(case.read_image(), case.geometry)
    assert (made.labels() == case.read_reference()).mean() > 0.8
