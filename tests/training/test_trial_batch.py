import sys
import types

import pytest
import torch
from torch import nn

from workbench.messages import UserError
from workbench.training import api


class Own(nn.Module):
    def __init__(self, in_channels, out_channels, ending="plain", **_):
        super().__init__()
        self.first, self.ending = nn.Conv2d(in_channels, out_channels, 1), ending
        self.second = nn.Conv2d(out_channels, out_channels, 7, padding=3)
        nn.init.constant_(self.second.bias, 0.5)
        nn.init.normal_(self.second.weight, std=1e-3)

    def forward(self, images):
        logits = self.second(shallow := self.first(images))
        return {
            "plain": logits,
            "softmax": logits.softmax(1),
            "sigmoid": logits.sigmoid(),
            "heads": [shallow, logits],
        }[self.ending]


def hard(logits, labels):
    return (logits.argmax(1) != labels).float().mean()


def rounded(logits, labels):
    return (logits.softmax(1)[:, 1].round() - labels).abs().mean()


def detached(logits, labels):
    return nn.functional.cross_entropy(logits.detach(), labels).requires_grad_()


@pytest.fixture
def check(flat, dataset, monkeypatch):
    monkeypatch.setitem(sys.modules, "own", types.SimpleNamespace(**globals()))
    return lambda *overrides: api.check(flat(*overrides), dataset, "cpu")


@pytest.mark.parametrize("name", ["hard", "rounded", "detached"])
def test_a_loss_without_a_gradient_is_refused(check, name):
    with pytest.raises(UserError, match="no gradient"):
        check("loss=cce", f"loss._target_=own.{name}")


@pytest.mark.parametrize("ending", ["softmax", "sigmoid"])
def test_a_model_that_gives_probabilities_is_named(check, ending):
    with pytest.raises(UserError, match="Own gives probabilities"):
        check("model._target_=own.Own", f"+model.ending={ending}")


def test_small_logits_are_not_taken_for_probabilities(check):
    assert check("model._target_=own.Own") == []


def test_the_main_head_is_never_guessed(check):
    heads = "model._target_=own.Own", "+model.ending=heads"
    with pytest.raises(UserError, match="main_output: -1"):
        check(*heads)
    with pytest.raises(UserError, match="198 of Own's 206 parameters get no gradient"):
        check(*heads, "+model.main_output=0")
    assert check(*heads, "+model.main_output=-1") == []


def test_deep_supervision_trains_all_of_monais_unet_plus_plus(make_arm):
    pytest.importorskip("monai")
    arm = make_arm("model=monai_unetpp", "+model.deep_supervision=true")
    arm.training_step(0)
    assert all(parameter.grad.any() for parameter in arm.parameters() if parameter.ndim > 1)
    images, network = torch.rand(1, 3, 32, 32), arm.network.eval()
    assert torch.equal(network(images), network.model(images)[-1])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.filters=0", "model.filters is 0"),
        ("model.down=up", "model.down is 'up'"),
        ("loss=boundary loss.region=nothing", "loss.region is 'nothing'"),
        ("optimiser=sgd +optimiser.lr=0.1", "Set train.lr"),
        ("optimiser=sgd optimiser.momentum=-1", "The optimiser fails"),
        ("model=resnet18 model.weights=/no/such/file.safetensors", "is no file"),
    ],
)
def test_a_wrong_argument_is_named(check, overrides, message):
    with pytest.raises(UserError, match=message):
        check(*overrides.split())
