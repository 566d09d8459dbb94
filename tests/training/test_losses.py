import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from workbench.data.dataset import IGNORED
from workbench.files import shipped
from workbench.messages import UserError
from workbench.training import losses
from workbench.training.distance_maps import signed_distances
from workbench.training.targets import Loss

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


def through_wrapper(name, batch_dice=False, has_ignored=False):
    return Loss({"_target_": f"workbench.training.losses.{name}"}, batch_dice, has_ignored)


@pytest.mark.parametrize("name", NAMES)
class TestInEveryShape:
    def test_a_volume_counts_as_its_voxels_do(self, name):
        logits, labels = random_batch(4, 3)
        flat = logits, labels, logits.flip(0)
        loss = through_wrapper(name)
        assert loss(*(each.unflatten(-2, (2, 3)) for each in flat)) == pytest.approx(loss(*flat))

    def test_batch_dice_takes_the_batch_as_one_sample(self, name):
        logits, labels = random_batch(5, 3)
        batch = logits, labels, logits.flip(0)
        joined = (torch.cat(list(each), -1)[None] for each in batch)
        assert through_wrapper(name, True)(*batch) == pytest.approx(through_wrapper(name)(*joined))

    def test_ignored_pixels_might_as_well_be_cut_off(self, name):
        logits, labels = random_batch(6, 3)
        labels[..., 4:] = IGNORED
        batch = logits, labels, logits.flip(0)
        expected = through_wrapper(name)(*(each[..., :4] for each in batch))
        assert through_wrapper(name, has_ignored=True)(*batch) == pytest.approx(expected)

    def test_a_batch_that_is_all_ignored_teaches_nothing(self, name):
        logits, labels = random_batch(7, 3)
        loss = through_wrapper(name, has_ignored=True)
        value = loss(logits.requires_grad_(), torch.full_like(labels, IGNORED), logits.detach())
        value.backward()
        assert value.isfinite() and not logits.grad.any()


def test_anybodys_loss_learns_nothing_from_ignored_pixels():
    logits, labels = random_batch(8, 3)
    labels[..., 4:] = IGNORED
    loss = Loss({"_target_": "torch.nn.CrossEntropyLoss"}, False, True)
    loss(logits.requires_grad_(), labels, None).backward()
    assert logits.grad[..., :4].all() and not logits.grad[..., 4:].any()


@pytest.mark.parametrize("space", [(20, 20), (10, 12, 14)])
def test_the_soft_skeleton_is_monais(space):
    soft_skel = pytest.importorskip("monai.losses.cldice").soft_skel
    mask = torch.rand(2, 2, *space, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(losses.soft_skeleton(mask, 3), soft_skel(mask, 3))


def test_cldice_minds_a_break_in_a_line_more_than_a_thinner_line():
    labels = torch.zeros(1, 9, 30, dtype=torch.long)
    labels[:, 2:7] = 1
    broken, thinner = labels.clone(), labels.clone()
    broken[..., 12:18], thinner[:, 2] = 0, 0  # as many pixels each
    shapes = torch.zeros(1, 2, 1, 1)
    one, other = (
        losses.cldice(20 * losses.one_hot(shapes, m), labels, 1) for m in (broken, thinner)
    )
    assert one > other + 0.05
