from functools import partial

import numpy as np
import pytest
import torch

from workbench.training.api import Segmenter
from workbench.training.distance_maps import signed_distances
from workbench.training.fit import Diverged, fit
from workbench.training.prediction import Validation
from workbench.training.weights import Trained

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


class Scripted:
    """Gives set validation scores, and notes the weights that each was given for."""

    def __init__(self, *scores):
        self.scores, self.heads = list(scores), []

    def dice(self, network):
        self.heads.append(network.model.head.weight.detach().clone())
        return self.scores.pop(0)


def train(arm, dataset, folder, validation=None, report=lambda *_: None):
    validation = validation or Validation(dataset, arm.settings, arm.machine)
    folder.mkdir(exist_ok=True)
    return fit(arm, validation, folder / "checkpoint.pt", report)


def test_patience_counts_validations_and_the_best_weights_are_kept(make_arm, dataset, tmp_path):
    arm = make_arm("train.max_steps=100", "train.validate_every=2", "train.patience=2")
    validation = Scripted(0.1, 0.05, 0.5, 0.5, 0.4, 0.9)
    state = train(arm, dataset, tmp_path, validation)
    assert (state.stop_reason, state.step, state.kept_step) == ("patience", 10, 6)
    assert torch.equal(arm.network.model.head.weight, validation.heads[2])


def test_a_stopped_run_does_not_train_again(make_arm, dataset, tmp_path):
    overrides = "train.max_steps=100", "train.validate_every=1", "train.patience=1"
    train(make_arm(*overrides), dataset, tmp_path, Scripted(0.5, 0.4))
    assert train(make_arm(*overrides), dataset, tmp_path, Scripted()).step == 2


@pytest.mark.parametrize(
    ("overrides", "validated_at"),
    [
        (["train.max_epochs=2"], [3, 6]),
        (["train.max_steps=7"], [3, 6, 7]),
        (["train.max_epochs=1", "train.max_steps=7"], [3]),
        (["train.max_epochs=2", "train.epoch_steps=2"], [2, 4]),
        (["train.max_epochs=2", "train.validate_every=4"], [4, 6]),
    ],
)
def test_budgets(make_arm, dataset, tmp_path, overrides, validated_at):
    state = train(make_arm(*overrides), dataset, tmp_path, Scripted(0.1, 0.2, 0.3))
    assert [row["step"] for row in state.history] == validated_at
    assert state.stop_reason == "cap"


@pytest.mark.parametrize("recipe", ["epochs", "planned"])
def test_a_resumed_run_ends_as_an_unbroken_one(make_arm, any_data, tmp_path, recipe):
    dataset, make_arm = (
        any_data,
        partial(make_arm, "data=folder", f"recipe={recipe}", "grid.size=16", data=any_data),
    )

    def interrupt(step, *_):
        if step == 4:
            raise InterruptedError

    overrides = "train.max_steps=9", "train.validate_every=2", "augment=standard", "train.ema=0.9"
    unbroken = train(make_arm(*overrides), dataset, tmp_path / "a")
    with pytest.raises(InterruptedError):
        train(make_arm(*overrides), dataset, tmp_path / "b", report=interrupt)
    resumed = train(make_arm(*overrides), dataset, tmp_path / "b")
    assert resumed.history == unbroken.history
    torch.testing.assert_close(resumed.kept_weights, unbroken.kept_weights, atol=0, rtol=0)


@pytest.mark.parametrize(
    "change",
    [
        *("train.lr=0.1", "train.schedule=constant", "train.batch_size=3", "train.flips=false"),
        *("train.normalise=scale", "train.jitter=0.5", "grid=resized", "grid.size=16"),
        *("model=linknet", "model=resunet", "model.filters=2", "model.blocks=1"),
        *("loss=boundary", "loss.cce_weight=0.9", "loss=cldice", "model.deep_supervision=true"),
        *("model.down=stride", "model.up_convs=1", "grid.spacing=2", "train.sampling=random"),
        *("optimiser=adamw", "optimiser=sgd", "optimiser=muon", "train.schedule=poly"),
        *("train.warmup=0.9", "train.batch_dice=true", "train.head_bias=prior", "augment=none"),
        *("augment.turns=true", "augment.rotation=30", "augment.scale=0.3", "augment.gamma=1"),
        *("augment.noise=0.5", "augment.blur=2"),
    ],
)
def test_each_setting_changes_the_training(make_arm, dataset, tmp_path, change):
    def loss(name, *overrides):
        arm = make_arm("train.max_steps=3", "model.blocks=2", "augment.share=1", *overrides)
        return train(arm, dataset, tmp_path / name, Scripted(0, 0, 0)).history[-1]["loss"]

    assert loss("changed", change) != loss("plain")


def test_the_seed_alone_decides(make_arm, dataset, tmp_path):
    def history(name, seed):
        return train(make_arm("train.max_steps=4", seed=seed), dataset, tmp_path / name).history

    first, other, again = history("a", 0), history("b", 1), history("c", 0)
    assert first == again != other


def test_a_loss_that_is_not_finite_fails_the_run(make_arm, dataset, tmp_path):
    with pytest.raises(Diverged, match="not finite"):
        train(make_arm("train.max_steps=6", "train.lr=1e30"), dataset, tmp_path)


def test_slurms_variables_do_not_start_more_processes(make_arm, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_JOB_NAME", "sweep")
    assert train(make_arm("train.max_steps=1"), dataset, tmp_path).step == 1


def test_a_batch_flips_image_labels_and_distances_together(make_arm):
    arm = make_arm("loss=boundary", "train.normalise=scale")
    plain = make_arm("loss=boundary", "train.normalise=scale", "train.flips=false")
    flips_seen = set()
    for step in range(6):
        flipped, straight = arm.batches.at(step), plain.batches.at(step)
        for tile, (image, labels, distances) in enumerate(zip(*flipped, strict=True)):
            (axes,) = (
                axes
                for axes in ((), (-1,), (-2,), (-1, -2))
                if torch.equal(image, straight.images[tile].flip(axes))
            )
            flips_seen.add(axes)
            assert torch.equal(labels, straight.labels[tile].flip(axes))
            np.testing.assert_allclose(
                distances, signed_distances(labels.numpy(), 2).transpose(2, 0, 1), atol=1e-5
            )
    assert len(flips_seen) == 4


@pytest.mark.parametrize("grid", [["grid.overlap=0.25"], ["grid=resized"]])
def test_validation_gives_the_dice_of_the_predicted_masks(make_arm, dataset, tmp_path, grid):
    arm = make_arm("train.max_steps=30", "train.validate_every=15", "train.lr=0.02", *grid)
    state = train(arm, dataset, tmp_path)
    trained = Trained(arm.network, arm.settings, {}, dataset.pixels, [1])
    expected = []
    for case in dataset.split("val"):
        mask = Segmenter(trained, arm.machine).predict(case.read_image()).labels() > 0
        truth = case.read_reference() > 0
        expected.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
    assert min(expected) > 0.1
    assert max(row["val_dice"] for row in state.history) == pytest.approx(np.mean(expected))


def test_the_loss_is_float32_under_a_bf16_network(make_arm):
    arm = make_arm()
    full = arm.loss_of(arm.batches.at(0))
    arm.machine = type(arm.machine)(arm.machine.device, "bf16")
    half = arm.loss_of(arm.batches.at(0))
    assert half.dtype == torch.float32
    assert half != full and half.item() == pytest.approx(full.item(), rel=0.05)
