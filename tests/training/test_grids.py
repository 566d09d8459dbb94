import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from workbench.formats.geometry import Geometry
from workbench.messages import UserError
from workbench.training.grids import Orientation, WorkingGrid
from workbench.training.prediction import likeliest
from workbench.training.sampling import cut_out
from workbench.training.settings import GridSettings
from workbench.training.sliding_window import Windows, place_windows, through_windows

shapes = st.lists(st.integers(1, 14), min_size=2, max_size=3)


def grid_of(kind, size, **more):
    return GridSettings.checked({"kind": kind, "size": size, **more}, "grid")


@given(shapes, st.integers(3, 16), st.floats(0, 0.6), st.sampled_from([None, 20]), st.booleans())
def test_windows_put_together_again_are_the_image(shape, size, share, window, on_tiles):
    grid = grid_of("tiled", size, overlap=int(share * size), window=window)
    image = torch.rand(*shape, 2, generator=torch.Generator().manual_seed(0))
    windows = place_windows(shape, grid, [4] * len(shape), on_tiles)
    whole = through_windows(
        lambda each: each.movedim(-1, 1), image, torch.zeros(2), windows, "gaussian", 500
    )
    torch.testing.assert_close(whole.movedim(0, -1), image)


def test_windows_are_no_larger_and_no_more_than_the_case_needs():
    grid = grid_of("tiled", 32, window=64, overlap=0.25)
    assert place_windows([20, 41, 100], grid, [8] * 3, False) == [
        Windows(32, [0]),
        Windows(48, [0]),
        Windows(64, [0, 36]),
    ]


def test_blending_favours_the_window_whose_centre_is_nearer():
    def numbers(blend):
        windows = [Windows(8, [0]), Windows(8, [0, 4])]
        numbered = torch.arange(2.0).view(2, 1, 1, 1).expand(2, 1, 8, 8)
        whole = through_windows(
            lambda _: numbered, torch.zeros(8, 12, 1), None, windows, blend, 128
        )
        return whole[0, 0, 4:8]

    assert numbers("mean").tolist() == [0.5] * 4
    assert numbers("gaussian").round().tolist() == [0, 0, 1, 1]


@given(shapes, st.integers(-5, 0), st.integers(6, 20))
def test_a_box_that_overhangs_is_padded(shape, start, size):
    array = np.random.default_rng(0).integers(1, 9, shape)
    box = np.empty([size] * len(shape), int)
    cut_out(array, [start] * len(shape), box, -1)
    inside = (slice(20 + start, 20 + start + size),) * len(shape)
    np.testing.assert_array_equal(box, np.pad(array, 20, constant_values=-1)[inside])


@given(st.permutations(range(3)), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3))
def test_any_orientation_of_a_volume_gives_the_same_array(order, signs):
    ras = np.arange(2 * 3 * 4).reshape(2, 3, 4)
    stored = ras.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
    affine = np.diag([0.5, 1, 3, 1])[:, [*order, 3]] * [*signs, 1]
    orientation = Orientation.of(Geometry(affine), 3)
    assert orientation.spacing == (3, 1, 0.5)
    np.testing.assert_array_equal(orientation.apply(stored), ras.T)
    np.testing.assert_array_equal(orientation.undo(ras.T), stored)


@pytest.mark.parametrize("spacing", [0.7, 2, 3, [2, 2, 1]])
def test_resampling_neither_moves_a_structure_nor_changes_its_volume(spacing):
    offsets = np.indices((48, 48, 48)).T - [20.3, 25, 23.5]
    ball = (np.linalg.norm(offsets, axis=-1) < 12).astype(np.uint8)
    grid = WorkingGrid.of(ball.shape, Geometry(np.eye(4)), grid_of("tiled", 8, spacing=spacing))
    for found in grid.mask(ball), grid.image(ball[..., None].astype(np.float32))[..., 0]:
        centre = (np.array(ndimage.center_of_mass(found)) + 0.5) * grid.spacing - 0.5
        np.testing.assert_allclose(centre, ndimage.center_of_mass(ball.T), atol=0.25)
        assert found.sum() * np.prod(grid.spacing) == pytest.approx(ball.sum(), rel=0.03)


@pytest.mark.parametrize("shape", [(64, 64), (99, 37), (10, 70)])
def test_a_resized_arms_masks_shrink_by_nearest_pixel_as_in_pillow(shape):
    mask = np.random.default_rng(0).integers(5, size=shape, dtype=np.uint8)
    expected = Image.fromarray(mask).resize((16, 16), Image.Resampling.NEAREST)
    grid = WorkingGrid.of(shape, None, grid_of("resized", 16))
    np.testing.assert_array_equal(grid.mask(mask), expected)


def test_images_shrink_without_aliasing():
    stripes = np.tile(np.array([200, 0, 0, 0], np.uint8), (64, 16))[..., None]
    assert (WorkingGrid.of((64, 64), None, grid_of("resized", 16)).image(stripes) == 50).all()


@given(st.integers(1, 5))
def test_likeliest_is_argmax_ties_included(classes):
    values = torch.randint(3, (classes, 9, 9), generator=torch.Generator().manual_seed(0)).float()
    assert torch.equal(likeliest(values).long(), values.argmax(0))


@pytest.mark.parametrize("overlap", [16, 20, 1.5, -1, 0.99])
def test_an_overlap_that_leaves_no_stride_is_refused(overlap):
    with pytest.raises(UserError, match=r"grid\.overlap"):
        grid_of("tiled", 16, overlap=overlap)
