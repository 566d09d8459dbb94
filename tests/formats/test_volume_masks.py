"""Volumes through the command: formats, axes, spacings and refusals."""

import gzip
import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK
from mask_files import refusal, save, save_volume, score, values
from PIL import Image

AFFINE = np.array([[0.7, 0, 0, -10], [0, 1.171875, 0, 20], [0, 0, 3.3, 5], [0, 0, 0, 1]])
TRUTH = np.zeros((14, 12, 10), np.uint8)
TRUTH[2:7, 3:8, 2:5], TRUTH[9:12, 2:4, 5:8] = 1, 2
GUESS = np.roll(TRUTH, (1, 2, 1), (0, 1, 2))
METRICS = "dice,hd,assd"


@pytest.fixture
def truth(tmp_path):
    return save_volume(tmp_path / "truth.nii.gz", TRUTH, AFFINE)


@pytest.fixture
def guess(tmp_path):
    return save_volume(tmp_path / "guess.nii.gz", GUESS, AFFINE)


def same(one, other):
    ours, theirs = (score(*pair, metrics=METRICS).frame for pair in (one, other))
    assert ours["definition"].equals(theirs["definition"])
    return ours["value"].tolist() == pytest.approx(theirs["value"].tolist(), rel=1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_each_spacing_stays_with_its_axis(tmp_path, truth, axis):
    moved = save_volume(tmp_path / "p.nii", np.roll(TRUTH, 1, axis), AFFINE)
    step = AFFINE[axis, axis]
    scores = values(score(truth, moved, metrics=f"hd,nsd(tolerance={step})"), "metric")
    assert list(scores.values()) == pytest.approx([step, 1], rel=1e-12)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_flipped_and_permuted_axes_score_alike(tmp_path, truth, guess, order, signs):
    nibabel.load(guess).as_reoriented(np.c_[order, signs]).to_filename(tmp_path / "turned.nii")
    assert same((truth, guess), (truth, tmp_path / "turned.nii"))


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii"])
def test_formats_score_alike(tmp_path, truth, guess, suffix):
    others = [tmp_path / f"{name}{suffix}" for name in "rp"]
    for source, path in zip((truth, guess), others, strict=True):
        SimpleITK.WriteImage(SimpleITK.ReadImage(source), path)
    assert same((truth, guess), (others[0], guess)) and same((truth, guess), (truth, others[1]))


def test_a_tiff_stack_is_a_volume(tmp_path, truth, guess):
    for name, volume in {"r": TRUTH, "p": GUESS}.items():
        first, *rest = map(Image.fromarray, volume.T)
        save(tmp_path / f"{name}.tif", first, save_all=True, append_images=rest)
    stacks = tmp_path / "r.tif", tmp_path / "p.tif"
    assert same((truth, guess), (*stacks, "--spacing", "0.7,1.171875,3.3"))
    assert "kind of file" in refusal(score(truth, stacks[1]))


def test_odd_but_sound_nifti_files_score_alike(tmp_path, truth, guess):
    scaled = nibabel.Nifti1Image(GUESS * np.uint8(127), AFFINE)
    scaled.header.set_slope_inter(2 / 255, 0)
    metres = nibabel.Nifti1Image(GUESS, np.diag([1e-3] * 3 + [1]) @ AFFINE)
    metres.header.set_xyzt_units("meter", "sec")
    skewed = AFFINE + 1e-5
    skewed[0, 1], skewed[3] = 1e-3, (0, 0, 0, 1)
    big_endian = nibabel.Nifti1Header(endianness=">")
    images = {
        "scaled.nii": scaled,
        "float.nii": nibabel.Nifti1Image(GUESS * np.float32(0.996), AFFINE),
        "metres.nii": metres,
        "skewed.nii": nibabel.Nifti1Image(GUESS, skewed),
        "four-axes.nii": nibabel.Nifti1Image(GUESS[..., None], AFFINE),
        "big-endian.nii": nibabel.Nifti1Image(GUESS, AFFINE, big_endian, dtype=np.int16),
        "SECOND.NII.GZ": nibabel.Nifti2Image(GUESS, AFFINE),
    }
    for name, image in images.items():
        image.to_filename(tmp_path / name)
        assert same((truth, guess), (truth, tmp_path / name)), name
        assert same((guess, truth), (tmp_path / name, truth)) or name == "skewed.nii", name


def changed(row, column, value):
    affine = AFFINE.copy()
    affine[row, column] = value
    return affine


@pytest.mark.parametrize(
    ("volume", "affine", "words"),
    [
        (GUESS, changed(0, 3, -9), ["origin", "(-10, 20, 5)", "(-9, 20, 5)"]),
        (GUESS, changed(2, 2, 3), ["spacing", "1.171875 x 3.3 mm", "1.171875 x 3 mm"]),
        (GUESS, changed(1, 0, 0.02), ["direction", "(1, 0, 0)"]),
        (GUESS[1:], AFFINE, ["shape", "14 x 12 x 10", "13 x 12 x 10"]),
        (np.stack([GUESS] * 2, -1), AFFINE, ["14 x 12 x 10 x 2", "channel"]),
        (GUESS * np.float32(0.75), AFFINE, ["blurred labels", "whole number"]),
        (np.where(GUESS, np.nan, 0), AFFINE, ["NaN"]),
    ],
)
def test_a_prediction_that_does_not_fit_is_refused(tmp_path, truth, volume, affine, words):
    message = refusal(score(truth, save_volume(tmp_path / "p.nii", volume, affine)))
    assert all(word in message for word in ["p.nii", *words]), message


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("end", [0, 40, -6])
def test_a_truncated_volume_is_named(tmp_path, truth, guess, suffix, end):
    path = tmp_path / f"cut{suffix}"
    SimpleITK.WriteImage(SimpleITK.ReadImage(guess), path)
    path.write_bytes(path.read_bytes()[:end])
    assert f"cut{suffix} is damaged" in refusal(score(truth, path))


def test_a_header_past_the_limit_is_refused_unread(tmp_path, truth):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    nrrd = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(nrrd)
    for name in "a.nii.gz", "a.nrrd":
        assert "limit is 4,000,000,000" in refusal(score(truth, tmp_path / name))
