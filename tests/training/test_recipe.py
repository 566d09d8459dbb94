import cv2
import nibabel
import numpy as np
import pytest

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError
from workbench.training import api, recipe
from workbench.training.levels import plan_levels
from workbench.training.prepared import PreparedCase
from workbench.training.settings import without_neutral


@pytest.fixture
def plan(flat):
    return lambda data, *overrides: recipe.plan(flat("data=folder", *overrides), data)


def photographs(root, side, width):
    """Three training images: lines of a width, within a round field of view."""
    rng = np.random.default_rng(0)
    for number, split in enumerate(["train"] * 3 + ["val", "test"]):
        mask = np.zeros((side, side), np.uint8)
        for ends in rng.integers(side // 5, side * 4 // 5, (6, 2, 2)).tolist():
            cv2.line(mask, *ends, 255, width)
        image = cv2.circle(np.zeros_like(mask), (side // 2,) * 2, side // 2, 200, -1) - mask // 4
        for kind, values in ("images", image), ("masks", mask):
            (root / split / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(root / split / kind / f"{number}.png", values)
    return load_dataset(DataSpec(layout="folder", root=str(root)))


def test_large_photographs_shrink_as_far_as_their_thinnest_structure_allows(plan, tmp_path):
    thin, thick = (plan(photographs(tmp_path / str(w), 1500, w)) for w in (4, 20))
    assert thin["grid.spacing"] == pytest.approx(5 / 3, abs=0.25)
    assert thick["grid.spacing"] == pytest.approx(1500 / 512, abs=0.1)
    assert thin["train.max_steps"] >= 1000  # however few the images


def test_thick_slices_get_in_plane_kernels_and_keep_their_number(plan, write_volumes):
    planned = plan(write_volumes((96, 96, 9), (1.5, 1.5, 10)))
    assert planned["grid.spacing"] == [1.5, 1.5, 10]
    levels = plan_levels(planned["model.blocks"], planned["grid.size"][::-1], (10, 1.5, 1.5))
    assert levels[0].kernel == (1, 3, 3) and levels[1].stride == (1, 2, 2)
    assert levels[-1].kernel == (3, 3, 3)


def test_ct_is_normalised_by_the_training_set_and_mr_by_the_case(flat, write_volumes):
    for levels, method in ((-1000, 40, 80), "ct"), ((100, 300, 500), "standardise"):
        data = write_volumes(levels=levels)
        settings = recipe.planned(flat("data=folder"), data)
        first, second = (PreparedCase(c, settings, 3).normalisation for c in data.cases[:2])
        assert settings.train.normalise == method
        assert np.array_equal(first, second) == (method == "ct")


def test_a_wider_network_is_augmented_sooner(plan, tmp_path):
    data = photographs(tmp_path, 64, 4)
    twenty_passes = "grid.size=64", "train.batch_size=3", "train.max_steps=20"
    chosen = [plan(data, f"budget={each}", *twenty_passes)["augment"] for each in recipe.BUDGETS]
    assert chosen == ["flips", "standard", "standard"]


def test_no_axis_is_flipped_that_tells_two_structures_apart(plan, volumes, write_volumes, dataset):
    def turned(volume, *_):
        return nibabel.Nifti1Image(np.asarray(volume.dataobj).swapaxes(0, 1), volume.affine)

    assert plan(volumes, "augment=flips")["train.flips"] is False
    assert plan(write_volumes(store=turned), "augment=flips")["train.flips"] == ["x"]
    assert plan(dataset, "augment=flips")["train.flips"] is True


def test_only_training_cases_are_looked_at(plan, volumes, write_volumes):
    def enlarged(volume, number, _):
        scale = np.diag([3, 3, 3, 1]) if number >= 4 else np.eye(4)
        return nibabel.Nifti1Image(np.asarray(volume.dataobj), volume.affine @ scale)

    assert plan(write_volumes(store=enlarged)) == plan(volumes)


def test_what_is_given_is_kept_and_the_rest_follows(plan, flat, dataset):
    planned = plan(dataset, "grid.size=128", "train.max_epochs=3")
    assert "grid.size" not in planned and planned["train.batch_size"] == 4
    assert planned["train.max_steps"] is None
    steps = [plan(dataset, f"budget={b}")["train.max_steps"] for b in recipe.BUDGETS]
    assert steps == sorted(set(steps))
    assert recipe.plan(flat("data=fives"), dataset) == {}


def test_a_size_for_the_wrong_number_of_axes_is_named(plan, volumes):
    with pytest.raises(UserError, match=r"grid.size is \[16, 16\], and the images are 3-D"):
        plan(volumes, "grid.size=[16,16]")


@pytest.mark.parametrize("grid", ["tiled", "resized"])
def test_volumes_stored_any_way_are_learnt_and_return_to_their_grid(
    flat, write_volumes, tmp_path, grid
):
    def stored(volume, number, _):
        volume = volume.slicer[:, :, ::2] if number % 3 == 2 else volume
        return volume.as_reoriented([[1, -1], [2, 1], [0, -1]]) if number % 2 else volume

    data = write_volumes(store=stored)
    overrides = f"grid={grid}", "train.max_steps=40", "train.batch_size=2", "train.lr=0.03"
    settings = flat("data=folder", "model.blocks=1", *overrides)
    fitted = api.train(settings, data, 1, "0", tmp_path, 1, lambda *_: None, "cpu")
    fitted.segmenter.trained.save(tmp_path / "weights")
    loaded = api.Segmenter.load(tmp_path / "weights", settings, 1, "cpu")
    for case in data.split("val", "test"):
        made = loaded.predict(case.read_image(), case.geometry)
        labels, truth = made.labels(), case.read_reference()
        np.testing.assert_array_equal(made.probabilities().argmax(0), labels)
        assert ((labels == truth) & (truth > 0)).sum() / ((labels > 0) | (truth > 0)).sum() > 0.6


def test_a_key_of_somebody_elses_model_is_never_taken_for_neutral(flat):
    ours = flat()
    theirs = ours | {"model._target_": "mine.Net"}
    assert "model.deep_supervision" in without_neutral(theirs).keys() - without_neutral(ours).keys()
