"""An arm on scans of two channels, and its masks for new ones."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from mask_files import refusal, save
from support import cli
from sweep.conftest import set_apart

from workbench.scoring.kept import find_kept
from workbench.store.store import Store

AFFINE = np.array([[0, -0.8, 0, 30], [1.0, 0, 0, -12], [0, 0, 2.0, 5], [0, 0, 0, 1]])
TINY = "model.filters=4", "model.blocks=1", "train.max_steps=40", "train.batch_size=2", "seed=1"
ARM = "loss=cce_dice"


def write_case(images, masks, name, rng):
    labels = np.zeros((14, 18, 8), np.uint8)
    corner = rng.integers(1, 5)
    labels[corner : corner + 6, 2:8, 1:5], labels[3:9, corner + 8 : corner + 13, 3:7] = 1, 4
    for folder in images, masks:
        folder.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(labels, AFFINE), masks / f"{name}.nii.gz")
    for channel, label in enumerate([1, 4]):
        scan = (100 * (labels == label) + rng.normal(200, 10, labels.shape)).astype(np.int16)
        nib.save(nib.Nifti1Image(scan, AFFINE), images / f"{name}_{channel:04}.nii.gz")


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    with set_apart(tmp_path_factory.mktemp("scans")) as root:
        rng = np.random.default_rng(0)
        for name, part in zip("abcdef", ["Tr"] * 5 + ["Ts"], strict=True):
            write_case(root / f"images{part}", root / f"labels{part}", name, rng)
        labels = {"background": 0, "one": 1, "other": 4}
        facts = {"channel_names": {"0": "T1", "1": "T2"}, "labels": labels}
        (root / "dataset.json").write_text(json.dumps(facts))
        result = cli("sweep", "data=nnunet", f"data.root={root}", "records=store", *TINY)
        assert result.status == 0, result.err
    return root


def kept(scans):
    return nib.load(find_kept(Store(scans / "store").arms[0].runs[0].folder, "test", "f"))


def test_a_file_for_each_channel_gives_the_records_own_mask(scans):
    command = "predict", scans / "store", ARM, scans / "imagesTs", "--out", "out", "--probabilities"
    assert cli(*command).status == 0
    mask = nib.load("out/f.nii.gz")
    assert np.array_equal(mask.dataobj, kept(scans).dataobj) and np.allclose(mask.affine, AFFINE)
    assert set(np.unique(mask.dataobj)) == {0, 1, 4}
    with np.load("out/f.npz") as saved:
        likeliest = np.array([0, 1, 4])[saved["probabilities"].argmax(0)]
    assert np.array_equal(likeliest, sitk.GetArrayFromImage(sitk.ReadImage("out/f.nii.gz")))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_a_scan_with_other_axes_gets_the_same_mask_on_its_own_grid(scans, tmp_path, suffix):
    for channel in "0000", "0001":
        scan = sitk.DICOMOrient(sitk.ReadImage(scans / f"imagesTs/f_{channel}.nii.gz"), "IRA")
        sitk.WriteImage(scan, f"f_{channel}{suffix}")
    assert cli("predict", scans / "store", ARM, tmp_path, "--out", "out").status == 0
    mask = sitk.ReadImage(f"out/f{suffix}")
    for fact in "GetSize", "GetSpacing", "GetOrigin", "GetDirection":
        assert getattr(mask, fact)() == pytest.approx(getattr(scan, fact)(), abs=1e-4)
    expected = sitk.DICOMOrient(sitk.ReadImage(kept(scans).get_filename()), "IRA")
    assert np.array_equal(sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(expected))


def test_a_picture_or_a_lone_channel_is_refused(scans, tmp_path):
    picture = save(tmp_path / "flat.png", np.eye(8, dtype=bool))
    lone = shutil.copy(scans / "imagesTs/f_0000.nii.gz", tmp_path)
    for image, said in (picture, "is 2-D"), (lone, "has 1 channel"):
        assert said in refusal(cli("predict", scans / "store", ARM, image, "--out", "out"))


def test_a_threshold_needs_one_structure(scans):
    command = "sweep", "data=nnunet", f"data.root={scans}", "threshold=val", *TINY
    assert "several structures" in refusal(cli(*command))
