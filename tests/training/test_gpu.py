import pytest
import torch

from workbench.training import losses, machine
from workbench.training.evaluation import evaluate
from workbench.training.fit import fit
from workbench.training.prediction import Predictor, Validation

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card"),
]


def train(arm, dataset, folder):
    folder.mkdir()
    validation = Validation(dataset.split("val"), arm.settings, arm.machine)
    return fit(arm, validation, folder / "checkpoint.pt", lambda *_: None)


@pytest.mark.parametrize("loss", [*losses.REGION_LOSSES, "boundary"])
def test_a_step_never_waits_for_the_card_and_gives_the_cpus_loss(make_arm, loss):
    arm = make_arm(f"loss={loss}", machine=machine.prepare(None, "float32"))
    first = arm.training_step(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(1, 8):  # into a new pass over the tiles
            arm.training_step(step).backward()
            arm.optimiser.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first.item() == pytest.approx(make_arm(f"loss={loss}").training_step(0).item(), rel=1e-3)


def test_streamed_batches_equal_resident_ones(make_arm, monkeypatch):
    card = machine.prepare(None)
    resident = make_arm("loss=boundary", machine=card).batches
    monkeypatch.setattr(machine, "CARD_SHARE", 0)
    streamed = make_arm("loss=boundary", machine=card).batches
    assert resident.images.bytes.is_cuda and streamed.images.bytes.is_cpu
    torch.testing.assert_close(streamed.at(4), resident.at(4), atol=0, rtol=0)


@pytest.mark.parametrize("setting", ["train.compile=false", "train.compile=true", "grid=resized"])
def test_an_arm_learns_and_is_scored(make_arm, dataset, tmp_path, setting):
    card = machine.prepare(None)
    arm = make_arm("train.max_steps=60", "train.patience=null", setting, machine=card)
    state = train(arm, dataset, tmp_path / "run")
    scores = evaluate(Predictor(arm.network, arm.settings, card), dataset.split("val"), tmp_path)
    dice = scores.query("metric == 'dice' and grid == 'source'")["value"].mean()
    assert state.history[-1]["loss"] < state.history[0]["loss"]
    assert dice == pytest.approx(max(row["val_dice"] for row in state.history), abs=1e-3)


def test_the_same_seed_gives_the_same_run(make_arm, dataset, tmp_path):
    card = machine.prepare(None)
    first, again = (
        train(make_arm("train.max_steps=12", machine=card), dataset, tmp_path / name).history
        for name in "ab"
    )
    assert first == again
