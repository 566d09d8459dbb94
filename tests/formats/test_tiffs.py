"""However a TIFF or a two-colour palette was saved, its mask is the same."""

import numpy as np
import pytest
import tifffile
from mask_files import GUESS, TRUTH, dice, refusal, save, score, values
from PIL import Image

from workbench.formats.geometry import Grid
from workbench.formats.rasters import read_layers, read_raster
from workbench.messages import UserError

STACK = np.random.default_rng(0).integers(0, 3, (6, 9, 8), np.uint8)  # z, y, x
INVERTING = np.arange(255, -1, -1, dtype=np.uint8).repeat(3).reshape(256, 3)


def written(path, array, **options):
    tifffile.imwrite(path, array, **options)
    return path


def indexed(path, indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return save(path, picture)


@pytest.mark.parametrize("mask", [TRUTH, ~TRUTH], ids=["small", "large"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (bool, {}),
        (np.uint8, {"photometric": "miniswhite"}),
        (np.uint16, {"photometric": "miniswhite", "imagej": True}),
        (np.uint8, {"colormap": INVERTING.T * np.uint16(257)}),
        (np.int64, {"compression": "lzw"}),
        (np.uint64, {"bigtiff": True, "tile": (16, 16)}),
        (np.float64, {"byteorder": ">", "compression": "zlib"}),
        (np.int8, {"compression": "packbits"}),
    ],
)
def test_the_stored_numbers_are_the_mask(tmp_path, mask, kind, options):
    truth = written(tmp_path / "a.tif", mask.astype(kind), **options)
    assert values(score(truth, save(tmp_path / "b.png", GUESS))) == {"1": dice(mask, GUESS)}


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif"])
def test_an_inverting_lut_changes_nothing(tmp_path, suffix):
    picture = Image.fromarray(~TRUTH * np.uint8(255))
    picture.putpalette(INVERTING.tobytes())
    path = save(tmp_path / f"a{suffix}", picture, optimize=False)
    assert np.array_equal(read_raster(path).values != 0, ~TRUTH)


@pytest.mark.parametrize("mask", [TRUTH, ~TRUTH], ids=["numbers kept", "looks kept"])
def test_where_0_shows_as_white_the_border_is_the_background(tmp_path, mask):
    palette = indexed(tmp_path / "a.png", mask, [(255, 255, 255), (0, 0, 0)])
    fax = save(tmp_path / "a.tif", Image.fromarray(mask), compression="group4", tiffinfo={262: 0})
    for path in palette, fax:
        assert np.array_equal(read_raster(path).values != 0, TRUTH)


def test_a_border_of_both_colours_needs_the_foreground_named(tmp_path):
    half = np.indices(TRUTH.shape)[1] > 30
    path = indexed(tmp_path / "a.png", half, [(255, 255, 255), (0, 0, 0)])
    plain = save(tmp_path / "b.png", half.astype(np.uint8))
    assert "--colours '#000000=1,#ffffff=0'" in refusal(score(path, plain))
    assert values(score(path, plain, "--colours", "#000000=1,#ffffff=0")) == {"1": 1}


@pytest.mark.parametrize(
    ("slices", "options"),
    [
        (3, {"photometric": "rgb", "planarconfig": "separate"}),  # tifffile's own choice for 3 or 4
        (4, {"photometric": "rgb", "planarconfig": "separate"}),
        (6, {"truncate": True}),
        (6, {"truncate": True, "imagej": True, "metadata": {"axes": "ZYX"}}),
        (6, {"ome": True, "metadata": {"axes": "ZYX"}}),
        (6, {"metadata": None, "compression": "lzw"}),
    ],
)
def test_a_stack_has_all_its_slices(tmp_path, slices, options):
    raster = read_raster(written(tmp_path / "a.tif", STACK[:slices], **options))
    assert np.array_equal(raster.values, STACK[:slices].T) and raster.geometry is None


def test_pages_that_were_appended_are_a_stack(tmp_path):
    for page in STACK:
        path = written(tmp_path / "a.tif", page, append=True)
    assert np.array_equal(read_raster(path).values, STACK.T)
    with pytest.raises(UserError, match="several images that differ"):
        read_raster(written(path, STACK[0, :4], append=True))


def test_channels_never_become_slices(tmp_path):
    both = np.stack([STACK == 1, STACK == 2], axis=1).astype(np.uint8)
    path = written(tmp_path / "a.tif", both, imagej=True, metadata={"axes": "ZCYX"})
    raster = read_layers(path)
    assert raster.layered and np.array_equal(raster.values[..., 1], STACK.T == 2)
    with pytest.raises(UserError, match="a channel for each class"):
        read_raster(path)
    with pytest.raises(UserError, match="one time point"):
        read_layers(written(path, both, imagej=True, metadata={"axes": "TZYX"}))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("classes", [2, 3, 4, 5])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("space", [(9, 8), (8, 9, 6)])
def test_a_bare_array_of_probabilities_finds_its_axes_by_its_partner(
    tmp_path, classes, axis, space
):
    maps = np.random.default_rng(0).random((*space, classes), np.float32)
    stored = np.moveaxis(maps.swapaxes(0, 2) if len(space) == 3 else maps, -1, axis)
    raster = read_layers(written(tmp_path / "a.tif", stored), like=Grid("reference", space))
    assert raster.layered and np.array_equal(raster.values, maps)


IMAGEJ = {"imagej": True, "resolution": (2, 4)}
OME = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3000}


@pytest.mark.parametrize(
    "options",
    [
        IMAGEJ | {"metadata": {"axes": "ZYX", "spacing": 3, "unit": "micron"}},
        IMAGEJ | {"metadata": {"axes": "ZYX", "spacing": 3, "unit": "\\u00B5m"}},
        IMAGEJ | {"metadata": {"axes": "ZYX", "spacing": 0.003, "unit": "um", "zunit": "mm"}},
        {"ome": True, "metadata": OME | {"PhysicalSizeZUnit": "nm"}},
    ],
)
def test_a_calibrated_stack_is_measured_in_millimetres(tmp_path, options):
    stack = np.zeros_like(STACK)
    stack[2, 3, 3] = 1
    truth = written(tmp_path / "a.tif", stack, **options)
    for axis, step in enumerate([0.003, 0.00025, 0.0005]):
        guess = written(tmp_path / "b.tif", np.roll(stack, 1, axis))
        assert values(score(truth, guess, metrics="hd")) == {"1": pytest.approx(step)}
    assert values(score(truth, guess, "--spacing", "2,3,4", metrics="hd")) == {"1": 2}


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    "options",
    [{"metadata": None, "compression": "zlib"}, {"imagej": True, "truncate": True}, {"ome": True}],
)
def test_a_truncated_stack_is_not_a_shorter_one(tmp_path, capfd, share, options):
    path = written(tmp_path / "a.tif", STACK.repeat(9, axis=1), **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UserError, match="damaged"):
        read_layers(path)
    assert not capfd.readouterr().err
