import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from workbench.messages import UserError
from workbench.training import grids
from workbench.training.settings import GridSettings


def grid_of(kind, size, overlap=0, blend="gaussian"):
    return GridSettings.checked(
        {"kind": kind, "size": size, "overlap": overlap, "blend": blend}, "grid"
    )


sides = st.integers(1, 40)


@given(sides, sides, st.integers(1, 48), st.floats(0, 0.9), st.sampled_from(["gaussian", "mean"]))
def test_tiling_then_reassembly_is_the_identity(height, width, size, share, blend):
    grid = grid_of("tiled", size, int(share * size), blend)
    image = torch.rand(height, width, 2, generator=torch.Generator().manual_seed(0))
    whole = grids.through_tiles(lambda tiles: tiles.permute(0, 3, 1, 2), image, grid, 5)
    torch.testing.assert_close(whole.permute(1, 2, 0), image)


@given(sides, sides, st.integers(1, 48))
def test_training_tiles_hold_each_pixel_once_and_pad_with_background(height, width, size):
    mask = np.arange(1, height * width + 1).reshape(height, width)
    tiles = np.stack(list(grids.training_tiles(mask, size)))
    assert tiles.shape == (grid_of("tiled", size).training_tiles(height, width), size, size)
    assert sorted(tiles[tiles > 0]) == list(mask.ravel())


def test_blending_favours_the_tile_whose_centre_is_nearer():
    def tile_numbers(blend):
        grid = grid_of("tiled", 8, 4, blend)
        numbered = torch.arange(2.0).view(2, 1, 1, 1).expand(2, 1, 8, 8)
        return grids.through_tiles(lambda _: numbered, torch.zeros(8, 12, 1), grid, 2)[0, 0, 4:8]

    assert tile_numbers("mean").tolist() == [0.5] * 4
    assert tile_numbers("gaussian").round().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("shape", [(64, 64), (99, 37), (10, 70)])
def test_masks_shrink_by_nearest_pixel_as_in_pillow(shape):
    mask = np.random.default_rng(0).integers(5, size=shape, dtype=np.uint8)
    expected = Image.fromarray(mask).resize((16, 16), Image.Resampling.NEAREST)
    np.testing.assert_array_equal(grids.mask_for_model(mask, grid_of("resized", 16)), expected)


def test_images_shrink_without_aliasing():
    stripes = np.tile(np.array([200, 0, 0, 0], np.uint8), (64, 16))[..., None]
    assert (grids.image_for_model(stripes, grid_of("resized", 16)) == 50).all()


@given(st.integers(1, 5))
def test_likeliest_is_argmax_ties_included(classes):
    values = torch.randint(3, (classes, 9, 9), generator=torch.Generator().manual_seed(0)).float()
    assert torch.equal(grids.likeliest(values).long(), values.argmax(0))


@pytest.mark.parametrize("overlap", [16, 20, 1.5, -1, 0.99])
def test_an_overlap_that_leaves_no_stride_is_refused(overlap):
    with pytest.raises(UserError, match=r"grid\.overlap"):
        grid_of("tiled", 16, overlap)
