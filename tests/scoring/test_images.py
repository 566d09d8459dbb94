import cv2
import numpy as np
import pytest
from mask_files import TRUTH, save
from PIL import Image

from workbench.formats.masks import read_mask, write_mask
from workbench.formats.pictures import read_image

DEEP = np.random.default_rng(0).integers(0, 65536, (6, 8, 4), np.uint16)


@pytest.mark.parametrize(
    ("suffix", "channels"),
    [(".png", 1), (".png", 3), (".png", 4), (".tif", 1), (".tif", 3), (".pgm", 1), (".ppm", 3)],
)
def test_sixteen_bit_photographs_keep_their_depth_and_order(tmp_path, suffix, channels):
    path = tmp_path / f"é{suffix}"
    path.write_bytes(cv2.imencode(suffix, DEEP[..., :channels])[1].tobytes())
    image = read_image(path)
    assert image.dtype == np.uint16
    assert np.array_equal(image, DEEP[..., : min(channels, 3)][..., ::-1])


def test_a_palette_is_expanded_and_floats_stay_floats(tmp_path):
    colours = (DEEP[..., :3] >> 8).astype(np.uint8)
    indexed = Image.fromarray(colours).quantize()
    assert np.array_equal(read_image(save(tmp_path / "a.png", indexed)), indexed.convert("RGB"))
    floats = DEEP[..., :1] / np.float32(7)
    assert np.array_equal(read_image(save(tmp_path / "a.tif", floats[..., 0])), floats)


@pytest.mark.parametrize("label", [1, 255, 300])
def test_a_written_mask_reads_back(tmp_path, label):
    write_mask(tmp_path / "a.png", TRUTH * label)
    assert np.array_equal(read_mask(tmp_path / "a.png").values, TRUTH * label)
