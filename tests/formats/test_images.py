import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from mask_files import TRUTH, save
from PIL import Image

from workbench.formats.images import label_extension, read_image, write_labels
from workbench.formats.rasters import read_raster

DEEP = np.random.default_rng(0).integers(0, 65536, (6, 8, 4), np.uint16)


@pytest.mark.parametrize(
    ("suffix", "channels"),
    [(".png", 1), (".png", 3), (".png", 4), (".tif", 1), (".tif", 3), (".pgm", 1), (".ppm", 3)],
)
def test_sixteen_bit_photographs_keep_their_depth_and_order(tmp_path, suffix, channels):
    path = tmp_path / f"é{suffix}"
    path.write_bytes(cv2.imencode(suffix, DEEP[..., :channels])[1].tobytes())
    image = read_image(path).values
    assert image.dtype == np.uint16
    assert np.array_equal(image, DEEP[..., : min(channels, 3)][..., ::-1])


def test_a_palette_is_expanded_and_floats_stay_floats(tmp_path):
    colours = (DEEP[..., :3] >> 8).astype(np.uint8)
    indexed = Image.fromarray(colours).quantize()
    assert np.array_equal(
        read_image(save(tmp_path / "a.png", indexed)).values, indexed.convert("RGB")
    )
    floats = DEEP[..., :1] / np.float32(7)
    assert np.array_equal(read_image(save(tmp_path / "a.tif", floats[..., 0])).values, floats)


@pytest.mark.parametrize("label", [1, 255, 300])
def test_a_written_mask_reads_back(tmp_path, label):
    write_labels(tmp_path / "a.png", TRUTH * label, None)
    assert np.array_equal(read_raster(tmp_path / "a.png").values, TRUTH * label)


SCAN = np.random.default_rng(0).integers(0, 999, (7, 6, 5, 2), np.int16)
AFFINE = np.array([[0, -0.9, 0, 4], [0.7, 0, 0, -9], [0, 0, 2.5, 1], [0, 0, 0, 1]])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("as_vectors", [False, True])
def test_a_volume_has_its_channels_last(tmp_path, suffix, as_vectors):
    nibabel.Nifti1Image(SCAN, AFFINE).to_filename(tmp_path / "a.nii")
    image = SimpleITK.ReadImage(tmp_path / "a.nii")
    image = SimpleITK.Compose([image[..., 0], image[..., 1]]) if as_vectors else image
    SimpleITK.WriteImage(image, tmp_path / f"b{suffix}")
    values, geometry = read_image(tmp_path / f"b{suffix}")
    assert values.dtype == np.int16 and np.array_equal(values, SCAN)
    assert np.allclose(geometry.affine, AFFINE)


@pytest.mark.parametrize(
    ("array", "options", "dims", "expected"),
    [
        (SCAN.transpose(2, 3, 1, 0), {"imagej": True, "metadata": {"axes": "ZCYX"}}, None, SCAN),
        (SCAN.T, {"ome": True, "metadata": {"axes": "CZYX"}}, None, SCAN),
        (SCAN.T, {}, 3, SCAN),
        (SCAN.swapaxes(0, 2), {}, 3, SCAN),
        (SCAN.T[0, :3], {"photometric": "rgb", "planarconfig": 2}, 3, SCAN[:, :, :3, :1]),
        (
            SCAN.T[0, :4],
            {"photometric": "rgb", "planarconfig": 2},
            2,
            SCAN[..., :4, 0].swapaxes(0, 1),
        ),
        (SCAN.T[0], {}, 2, SCAN[..., 0].swapaxes(0, 1)),
        (SCAN[:, :, 0], {}, 2, SCAN[:, :, 0]),
        (SCAN[..., :4, 0], {"photometric": "rgb"}, 2, SCAN[..., :4, 0]),
    ],
)
def test_a_tiff_keeps_slices_and_channels_apart(tmp_path, array, options, dims, expected):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    assert np.array_equal(read_image(tmp_path / "a.tif", dims).values, expected)


@pytest.mark.parametrize("kind", [np.int16, np.int32, np.int64])
def test_a_signed_slice_has_one_depth_whatever_its_values(tmp_path, kind):
    for lowest in 0, -1000:
        tifffile.imwrite(tmp_path / "a.tif", SCAN[..., 0, 0].astype(kind) + lowest)
        values = read_image(tmp_path / "a.tif").values
        assert values.dtype == np.float32 and np.array_equal(values, SCAN[..., 0, :1] + lowest)


@pytest.mark.parametrize("suffix", [".nii", ".nhdr", ".mhd", ".tif"])
def test_labels_are_written_on_the_grid_of_their_image(tmp_path, suffix):
    source = tmp_path / f"a{suffix}"
    nibabel.Nifti1Image(SCAN[..., 0], AFFINE).to_filename(tmp_path / "scan.nii")
    write_labels(source, SCAN[..., 0], read_image(tmp_path / "scan.nii").geometry)
    geometry, labels = read_image(source).geometry, (SCAN[..., 1] % 3).astype(np.uint8)
    write_labels(path := tmp_path / f"b{label_extension(source, 3)}", labels, geometry)
    written = read_raster(path)
    assert np.array_equal(written.values, labels) and written.geometry.spacing == (0.7, 0.9, 2.5)
    assert suffix == ".tif" or np.allclose(written.geometry.affine, AFFINE)


@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (0, 0)])
def test_every_library_lays_written_labels_where_it_lays_their_image(tmp_path, codes):
    image = nibabel.Nifti1Image(SCAN[..., 0], None)
    image.set_qform(AFFINE * [1, -1, 1, 1], codes[0])
    image.set_sform(AFFINE, codes[1])
    image.to_filename(source := tmp_path / "a.nii")
    write_labels(path := tmp_path / "b.nii", SCAN[..., 1], read_image(source).geometry)
    assert np.allclose(nibabel.load(path).affine, nibabel.load(source).affine)
    ours, theirs = (
        (*i.GetDirection(), *i.GetOrigin()) for i in map(SimpleITK.ReadImage, (path, source))
    )
    assert ours == pytest.approx(theirs, abs=1e-5)
