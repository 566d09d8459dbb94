import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from workbench.files import shipped
from workbench.messages import UserError
from workbench.training import losses
from workbench.training.distance_maps import signed_distances

NAMES = [*losses.REGION_LOSSES, "boundary"]


def loss_of(name, logits, labels, **parameters):
    if name == "boundary":
        maps = [signed_distances(tile.numpy(), logits.shape[1]) for tile in labels]
        parameters["distances"] = torch.from_numpy(np.stack(maps)).movedim(-1, 1).to(logits.dtype)
    return getattr(losses, name)(logits, labels, **parameters)


def random_batch(seed, classes, scale=2.0):
    generator = torch.Generator().manual_seed(seed)
    logits = scale * torch.randn(2, classes, 6, 7, generator=generator, dtype=torch.float64)
    return logits, torch.randint(classes, (2, 6, 7), generator=generator)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("example", ["two_classes", "three_classes"])
def test_values_match_pyplatypus(reference, example, dtype):
    known = json.loads((reference / "losses.json").read_text())[example]
    logits = torch.tensor(known["logits_bchw"], dtype=dtype)
    for spelling, expected in known["expected"].items():
        name, *pairs = spelling.split()
        given = {k: v if k == "region" else float(v) for k, v in (p.split("=") for p in pairs)}
        value = loss_of(name, logits, torch.tensor(known["labels_bhw"]), **given)
        assert float(value) == pytest.approx(expected, abs=1e-6), spelling
    assert {spelling.split()[0] for spelling in known["expected"]} == set(NAMES)


def test_each_loss_has_a_config():
    assert len(NAMES) == 11
    assert set(NAMES) <= {path.stem for path in (shipped("conf") / "loss").glob("*.yaml")}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("classes", [2, 3])
class TestEveryLoss:
    def test_is_finite_when_saturated(self, name, classes):
        logits, labels = random_batch(0, classes)
        right = 200 * losses.one_hot(logits, labels) - 100
        for extreme in right, -right, 100 * logits.sign():
            for truth in labels, torch.zeros_like(labels):
                leaf = extreme.float().requires_grad_()
                value = loss_of(name, leaf, truth)
                value.backward()
                assert value.isfinite() and leaf.grad.isfinite().all()

    def test_gradient_matches_finite_differences(self, name, classes):
        logits, labels = random_batch(1, classes)
        inputs = (logits.requires_grad_(),)
        assert torch.autograd.gradcheck(lambda x: loss_of(name, x, labels), inputs, fast_mode=True)

    def test_prefers_the_truth(self, name, classes):
        logits, labels = random_batch(2, classes)
        right = 10 * losses.one_hot(logits, labels)
        assert loss_of(name, right, labels) < loss_of(name, logits, labels)


@given(st.integers(0, 10_000), st.integers(2, 4), st.booleans())
def test_lovasz_equals_the_plain_formula(seed, classes, lacks_a_class):
    logits, labels = random_batch(seed, classes)
    labels = labels.clamp(max=classes - 1 - lacks_a_class)
    terms = []
    for index in labels.unique():
        truth = (labels == index).flatten().double()
        errors, order = (truth - logits.softmax(1)[:, index].flatten()).abs().sort(descending=True)
        inside = truth[order]
        jaccard = 1 - (truth.sum() - inside.cumsum(0)) / (truth.sum() + (1 - inside).cumsum(0))
        terms.append(errors @ jaccard.diff(prepend=jaccard.new_zeros(1)))
    assert float(losses.lovasz(logits, labels)) == pytest.approx(np.mean(terms), abs=1e-9)


@given(st.integers(0, 10_000), st.integers(2, 4), st.floats(0, 1))
def test_distance_maps_match_scipy(seed, classes, density):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=(19, 23)) * (rng.random((19, 23)) < density**3)
    for index, found in enumerate(np.moveaxis(signed_distances(labels, classes), -1, 0)):
        inside = labels == index
        edt = ndimage.distance_transform_edt
        expected = edt(~inside) - edt(inside) if 0 < inside.mean() < 1 else 0 * inside
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_share_of_nothing_is_the_baseline():
    batch = random_batch(3, 2)
    assert loss_of("boundary", *batch, surface_share=0) == losses.cce_dice(*batch)


def test_a_parameter_out_of_range_is_named(make_arm):
    with pytest.raises(UserError, match=r"loss\.alpha is 1\.5"):
        make_arm("loss=tversky", "loss.alpha=1.5")
