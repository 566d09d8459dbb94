import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage

from workbench.training.sampling import run_seed

RANDOM = "train.sampling=random", "grid.size=12"


def places(arm, steps=6):
    drawn = (arm.batches.sampler.at(step).patches for step in range(steps))
    return [(patch.case.case.name, *patch.corner) for patches in drawn for patch in patches]


def test_a_batch_depends_only_on_the_seed_and_the_step(make_arm, any_data):
    overrides = *RANDOM, "augment=standard", "augment.share=0.7", "loss=boundary"
    first, again = (make_arm(*overrides, data=any_data).batches for _ in range(2))
    batches = [first.at(step) for step in range(5)]
    torch.manual_seed(99)
    torch.testing.assert_close(again.at(4), batches[4], atol=0, rtol=0)
    assert not torch.equal(batches[4].images, batches[3].images)


def test_augmentation_does_not_move_the_patches(make_arm, any_data):
    plain = places(make_arm(*RANDOM, "augment=none", data=any_data))
    assert places(make_arm(*RANDOM, "augment=standard", data=any_data)) == plain
    assert places(make_arm(*RANDOM, data=any_data, seed=2)) != plain


def test_each_fold_has_its_own_seed():
    assert run_seed(1, None) == 1
    assert len({run_seed(seed, fold) for seed in (1, 2) for fold in (None, "0", "1")}) == 6


def test_tiles_hold_each_pixel_once_a_pass(make_arm, any_data):
    arm = make_arm("grid.size=14", "train.batch_size=1", "augment=none", data=any_data)
    seen = sum((arm.batches.at(step).labels == 1).sum() for step in range(arm.budget.epoch))
    assert seen == sum((case.read_classes() == 1).sum() for case in any_data.split("train"))


def test_a_share_of_patches_is_centred_on_foreground(make_arm, volumes):
    def share(wanted):
        overrides = "train.sampling=random", "grid.size=2", f"train.foreground={wanted}"
        batches = make_arm(*overrides, "train.batch_size=200", data=volumes).batches
        return batches.at(0).labels.flatten(1).any(1).float().mean().item()

    assert share(1) == 1 and share(0) < 0.3
    assert share(0.5) == pytest.approx((1 + share(0)) / 2, abs=0.1)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1, 4)])
def test_image_labels_and_distances_are_warped_together(make_arm, write_volumes, spacing):
    data = write_volumes((24, 24, 24 // spacing[2]), spacing, levels=(0, 2000, 2000))
    warps = "augment.rotation=40", "augment.scale=0.3", "augment.share=1", "augment.turns=true"
    overrides = *RANDOM, "grid.size=[20,20,6]", "train.foreground=1", "loss=boundary"
    batch = make_arm(*overrides, *warps, data=data).batches.at(0)
    assert not torch.equal(batch.labels, make_arm(*overrides, data=data).batches.at(0).labels)
    bright, inside = batch.images[:, 0] > batch.images.max() / 2, batch.labels > 0
    for other in bright, batch.distances[:, 0] > 0:
        assert 2 * (other & inside).sum() / (other.sum() + inside.sum()) > 0.9


def test_distances_are_in_millimetres(make_arm, write_volumes):
    data = write_volumes((20, 18, 6), (0.5, 0.5, 2))
    overrides = "grid.size=[20,18,6]", "loss=boundary", "augment=none"
    batch = make_arm(*RANDOM, *overrides, data=data).batches.at(0)
    outside = batch.labels[0].numpy() != 1
    expected = ndimage.distance_transform_edt(outside, (2, 0.5, 0.5))
    np.testing.assert_allclose(batch.distances[0, 1][outside], expected[outside], rtol=1e-6)


def test_blur_is_gaussian(make_arm):
    augmenter = make_arm("augment.blur=2").batches.augmenter
    images = torch.rand(1, 12, 14, 3)
    blurred = augmenter._blur(images, torch.full((1, 1, 1, 1), -0.5), 0)
    expected = ndimage.gaussian_filter(images, (0, 1, 1, 0), mode="nearest")
    np.testing.assert_allclose(blurred, expected, atol=1e-5)


@pytest.mark.parametrize("sampling", ["random", "tiles"])
def test_each_channel_of_a_scan_is_padded_on_its_own_scale(make_arm, write_volumes, sampling):
    def with_pet(volume, _, kind):
        ct = np.asarray(volume.dataobj, np.float32)
        both = np.stack([ct - 1000, ct / 100], -1)
        return nibabel.Nifti1Image(both, volume.affine) if kind == "images" else volume

    arm = make_arm(f"train.sampling={sampling}", data=write_volumes(store=with_pet))
    images = arm.batches.at(0).images
    assert images.abs().max() < 10
    # Most of each patch lies beyond its case.
    assert (images.median() == 0) == (sampling == "random")
