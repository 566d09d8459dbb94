from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from workbench.files import file_digest
from workbench.messages import UserError
from workbench.training import convolution, winograd
from workbench.training.models import for_prediction
from workbench.training.recipe import NetworkShape
from workbench.training.targets import Network

VARIANTS = {"unet": {}, "linknet": {"skips": "add"}, "resunet": {"residual": True}}


def build(name, **settings):
    torch.manual_seed(0)
    target = {"_target_": "workbench.training.models.UNet"}
    return Network(target | VARIANTS[name] | settings, NetworkShape(3, 2, (64, 64), (1, 1)))


@pytest.mark.parametrize(
    ("name", "expected"), [("unet", 1_942_594), ("linknet", 1_746_754), ("resunet", 2_029_682)]
)
def test_parameter_counts_are_the_published_ones(make_arm, name, expected):
    arm = make_arm(f"model={name}", "model.filters=16", "model.blocks=4")
    assert sum(parameter.numel() for parameter in arm.parameters()) == expected


@pytest.mark.parametrize("name", VARIANTS)
class TestEveryModel:
    def test_keeps_a_size_that_its_stride_does_not_divide(self, name):
        assert build(name, filters=2, blocks=3)(torch.rand(2, 3, 21, 30)).shape == (2, 2, 21, 30)

    def test_folded_batch_norm_predicts_the_same(self, name):
        network, images = build(name, filters=4, blocks=2), torch.rand(2, 3, 16, 16)
        network(3 * images + 1)  # moves the running statistics
        folded = for_prediction(network)
        assert network.training
        assert not any(isinstance(each, torch.nn.BatchNorm2d) for each in folded.modules())
        torch.testing.assert_close(folded(images), network.eval()(images), atol=1e-4, rtol=1e-4)

    def test_large_tiles_get_the_gradients_of_plain_convolutions(self, name, monkeypatch):
        def gradients(large):
            monkeypatch.setattr(convolution, "LARGE", large)
            network = build(name, filters=3, blocks=2).double().model
            network.to(memory_format=torch.channels_last)
            network(torch.rand(2, 3, 20, 28).double()).square().mean().backward()
            return [parameter.grad for parameter in network.parameters()]

        torch.testing.assert_close(gradients(0), gradients(2**60), atol=1e-12, rtol=1e-9)


@given(*[st.integers(1, 5)] * 3, st.integers(1, 150), st.integers(1, 150))
def test_the_weight_gradient_is_torchs_at_any_size(samples, inputs, outputs, height, width):
    torch.manual_seed(0)
    features = torch.randn(samples, inputs, height, width).double().requires_grad_()
    weight = torch.randn(outputs, inputs, 3, 3).double().requires_grad_()
    plain = torch.nn.functional.conv2d(features, weight, padding=1)
    fast, upstream = convolution.LargeConvolution.apply(features, weight), torch.randn_like(plain)
    found, expected = (torch.autograd.grad(y, (features, weight), upstream) for y in (fast, plain))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("depth", [1, 4, 10, 11, 14, 16, 27])
def test_winograd_in_float32_stays_close_to_the_exact_convolution(depth, monkeypatch):
    monkeypatch.setattr(winograd, "IN_CACHE", 1)
    torch.manual_seed(depth)
    shapes = (2, 8, depth, 6, 5), (4, 8, 3, 3, 3), (4,)
    features, weight, bias = inputs = [torch.randn(shape).requires_grad_() for shape in shapes]
    exact = torch.conv3d(*(each.double() for each in inputs), padding=1)
    fast = winograd.convolve_by_planes(features.split([3, 5], 1), weight, bias)
    upstream = torch.randn_like(fast)
    found, expected = ([y, *torch.autograd.grad(y, inputs, upstream)] for y in (fast, exact))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 2e-5 * theirs.norm()


SHAPES = {
    "2-D": NetworkShape(1, 3, (16, 24), (1, 1)),
    "3-D": NetworkShape(2, 3, (8, 12, 16), (1, 1, 1)),
    "thick slices": NetworkShape(1, 3, (3, 16, 16), (5, 1, 1)),
    "one slice": NetworkShape(1, 3, (1, 16, 16), (1, 1, 1)),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("name", VARIANTS)
def test_reordered_sums_give_torchs_own_values_and_gradients(name, shape, monkeypatch):
    monkeypatch.setattr(convolution, "_winograd_pays", lambda *_: True)

    def outcome(reordered):
        torch.manual_seed(0)
        settings = {"filters": 4, "blocks": 2, "down": "stride", "deep_supervision": True}
        target = {"_target_": "workbench.training.models.UNet"}
        network = Network(target | VARIANTS[name] | settings, shape).double()
        for block in *network.model.down, *network.model.up:
            block.reorders_sums = reordered
        images = torch.rand(2, shape.channels, *shape.patch).double()
        outputs = network.model(images)
        sum(each.square().mean() for each in outputs).backward()
        gradients = [parameter.grad for parameter in network.parameters()]
        return outputs, gradients, for_prediction(network)(images)

    torch.testing.assert_close(outcome(True), outcome(False))


@pytest.fixture(scope="module")
def resnet_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet.safetensors"
    save_file(resnet(SHAPES["2-D"], 3).model.encoder.state_dict(), path)
    return path


def resnet(shape, channels, **settings):
    target = {"_target_": "workbench.training.resnet.ResNetUNet"}
    network = Network(target | settings, replace(shape, channels=channels))
    network.initialise(None)
    return network.eval()


@pytest.mark.parametrize("name", ["2-D", "3-D", "thick slices"])
def test_a_resnet_takes_weights_for_rgb_pictures_into_any_shape(resnet_file, name):
    shape = SHAPES[name]
    network = resnet(shape, shape.channels, weights=str(resnet_file))
    assert network(torch.rand(1, shape.channels, *shape.patch)).shape == (1, 3, *shape.patch)
    saved, own = load_file(resnet_file), network.model.encoder.state_dict()
    for key in "conv1.weight", "layer3.1.conv2.weight":
        torch.testing.assert_close(
            *(w[key].flatten(1).sum(1) for w in (own, saved)), atol=1e-4, rtol=0
        )


def test_weights_from_the_hub_must_match_their_digest(resnet_file, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: str(resnet_file))
    with pytest.raises(UserError, match=f"model.sha256={file_digest(resnet_file)}"):
        resnet(SHAPES["2-D"], 3, weights="some/resnet", sha256="0")
    resnet(SHAPES["2-D"], 3, weights="some/resnet", sha256=file_digest(resnet_file))
