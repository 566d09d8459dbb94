import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK
import tifffile
from data_sets import CASES, digests, load, names, photograph, refused, write_folder
from mask_files import TRUTH, save

from workbench.data.pixels import PixelFormat
from workbench.messages import UserError

SHAPE, AFFINE = (9, 8, 5), np.diag([0.7, 0.8, 3, 1])
ORGAN = np.zeros(SHAPE, np.uint8)
ORGAN[1:4, 2:7, 1:3], ORGAN[5:7, 1:3, 2:5] = 1, 2
TURN = [[1, -1], [2, 1], [0, -1]]


def scan(name):
    return photograph(name, SHAPE, np.int16) - 1000


def write(path, values, affine=AFFINE, turn=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        return tifffile.imwrite(path, values.T, photometric="minisblack")
    volume = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
    nifti = path if ".nii" in path.name else path.with_suffix(".nii")
    (volume.as_reoriented(np.array(turn)) if turn else volume).to_filename(nifti)
    if nifti != path:
        SimpleITK.WriteImage(SimpleITK.ReadImage(nifti), path)
        nifti.unlink()


def write_volumes(root, suffix=".nii.gz", affine=AFFINE):
    for split, cases in CASES.items():
        for name in cases:
            write(root / split / f"images/{name}{suffix}", scan(name), affine)
            write(root / split / f"masks/{name}{suffix}", ORGAN, affine)
    return root


def write_nnunet(root, **description):
    for name in "abcdef":
        part = "Ts" if name == "f" else "Tr"
        write(root / f"images{part}/{name}_0000.nii.gz", scan(name))
        write(root / f"images{part}/{name}_0001.nii.gz", scan(name * 2).astype("f4") * 1e2)
        write(root / f"labels{part}/{name}.nii.gz", ORGAN)
    labels = {"background": 0, "liver": 1, "tumour": 2}
    description = {"channel_names": {"0": "CT", "1": "PET"}, "labels": labels} | description
    (root / "dataset.json").write_text(json.dumps(description))
    return root


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".tif"])
def test_every_format_is_the_same_data(tmp_path, suffix):
    dataset = load(write_volumes(tmp_path / "theirs", suffix), spacing=[0.7, 0.8, 3])
    assert digests(dataset) == digests(load(write_volumes(tmp_path / "plain")))
    case = dataset.cases[0]
    assert dataset.dims == 3 and case.spacing == (0.7, 0.8, 3) and dataset.ct_channels is None
    assert np.array_equal(case.read_image(), scan("a")[..., None])
    assert np.array_equal(case.read_classes(), ORGAN)


def test_the_voxels_behind_an_unchanged_header_are_read_again(tmp_path):
    before = load(write_volumes(tmp_path, ".mhd"))
    write(tmp_path / "train/images/a.mhd", scan("new"))
    assert load(tmp_path).training_digest != before.training_digest


@pytest.mark.parametrize("scale", [[1, 1, 2, 1], [-1, 1, 1, 1]])
def test_spacing_and_orientation_are_in_the_digests(tmp_path, scale):
    plain = load(write_volumes(tmp_path / "plain"))
    other = load(write_volumes(tmp_path / "other", affine=AFFINE * scale))
    assert not set(digests(plain)) & set(digests(other))


def test_a_mask_in_another_orientation_is_turned_and_on_another_grid_refused(tmp_path):
    before = load(write_volumes(tmp_path))
    write(tmp_path / "train/masks/a.nii.gz", ORGAN, turn=TURN)
    after = load(tmp_path)
    assert digests(after) == digests(before)
    assert np.array_equal(after.cases[0].read_classes(), ORGAN)
    write(tmp_path / "train/masks/a.nii.gz", ORGAN, AFFINE * [1, 1, 2, 1])
    assert "spacing" in refused(tmp_path)


def test_a_copy_in_another_orientation_and_type_is_a_leak(tmp_path):
    write(write_volumes(tmp_path) / "test/images/d.nii.gz", scan("a").astype("f4"), turn=TURN)
    assert "same image" in refused(tmp_path)


@pytest.mark.parametrize("case", ["train/images/a", "test/images/d"])
@pytest.mark.parametrize("values", [photograph(1, SHAPE), scan(1).astype("f8") * 64])
def test_volumes_keep_their_values_whatever_their_types(tmp_path, case, values):
    write(write_volumes(tmp_path) / f"{case}.nii.gz", values)
    read = {each.name: each.read_image() for each in load(tmp_path).cases}
    assert np.array_equal(read[case[-1]][..., 0], values)
    assert np.array_equal(read["b"][..., 0], scan("b"))


def test_signed_slices_load_although_one_has_no_negative_pixel(tmp_path):
    for path in write_folder(tmp_path).glob("*/images/*.png"):
        pixels = photograph(path.stem, TRUTH.shape).astype(np.int16) - 100 * (path.stem != "a")
        tifffile.imwrite(path.with_suffix(".tif"), pixels)
        path.unlink()
    dataset = load(tmp_path)
    assert dataset.pixels == PixelFormat(1, "float32")
    assert [case.read_image().min() for case in dataset.cases] == [0, -100, -100, -100]


def test_files_with_and_without_a_spacing_ask_for_one(tmp_path):
    for path in write_volumes(tmp_path).glob("test/*/*"):
        path.unlink()
    write(tmp_path / "test/images/d.tif", scan("d"))
    write(tmp_path / "test/masks/d.tif", ORGAN)
    assert "d.tif has none" in refused(tmp_path)
    assert "has 2 numbers" in refused(tmp_path, spacing=[1, 2])
    assert [case.spacing for case in load(tmp_path, spacing=2).cases[2:]] == [
        (0.7, 0.8, 3),
        (2,) * 3,
    ]


def test_a_spacing_replaces_only_a_headers_placeholder(tmp_path):
    plain, bare = (
        write_volumes(tmp_path / "plain"),
        write_volumes(tmp_path / "bare", affine=np.eye(4)),
    )
    assert digests(load(bare, spacing=[0.7, 0.8, 3])) == digests(load(plain))
    assert "have their own" in refused(plain, spacing=1)


def test_a_pictures_spacing_is_given_along_x_first(tmp_path):
    assert load(write_folder(tmp_path), spacing=[0.5, 2]).cases[0].spacing == (2, 0.5)


def test_nnunets_layout_gives_channels_names_and_modalities(tmp_path):
    dataset = load(write_nnunet(tmp_path), "nnunet")
    assert names(dataset)["test"] == ["f"] and dataset.ct_channels == [True, False]
    assert dataset.labels.names == {1: "liver", 2: "tumour"}
    expected = np.stack([scan("f"), scan("ff").astype("f4") * 1e2], axis=-1)
    assert np.array_equal(dataset.cases[-1].read_image(), expected)
    with pytest.raises(UserError, match="has 1 channel, and the arm is trained on 2"):
        dataset.pixels.convert(expected[..., :1], "new", True, print)
    shutil.rmtree(tmp_path / "labelsTs")
    assert "Add folds=5" in refused(tmp_path, "nnunet")


def test_channels_are_the_same_in_one_file_in_several_and_in_columns(tmp_path):
    apart = write_nnunet(tmp_path / "apart")
    write(apart / "imagesTr/a_0001.nii.gz", scan("aa").astype("f4") * 1e2, turn=TURN)
    contents = [case.content for case in load(apart, "nnunet").cases]
    rows = ["case,image_ct,image_pet,image_quality,mask,split"]
    for name in "abcdef":
        part, split = ("Ts", "test") if name == "f" else ("Tr", "train")
        both = np.stack([scan(name), scan(name * 2).astype("f4") * 1e2], axis=-1)
        write(tmp_path / f"joined/images{part}/{name}.nii.gz", both)
        write(tmp_path / f"joined/labels{part}/{name}.nii.gz", ORGAN)
        images = ",".join(f"images{part}/{name}_000{n}.nii.gz" for n in (0, 1))
        rows.append(f"{name},{images},good,labels{part}/{name}.nii.gz,{split}")
    decathlon = {"modality": {"0": "CT", "1": "PET"}, "labels": {0: "background", 1: "a", 2: "b"}}
    (tmp_path / "joined/dataset.json").write_text(json.dumps(decathlon))
    (apart / "cases.csv").write_text("\n".join(rows))
    joined, listed = load(tmp_path / "joined", "nnunet"), load(apart / "cases.csv")
    assert [c.content for c in joined.cases] == [c.content for c in listed.cases] == contents
    assert joined.ct_channels == [True, False]
    assert listed.cases[0].attributes == {"image_quality": "good"}


def test_a_missing_or_unregistered_channel_is_refused(tmp_path):
    channel = write_nnunet(tmp_path) / "imagesTr/b_0001.nii.gz"
    write(channel, scan("bb"), AFFINE * [2, 1, 1, 1])
    assert "b_0001.nii.gz has 1.4 x 0.8 x 3 mm" in refused(tmp_path, "nnunet")
    channel.unlink()
    assert "lacks b_0001" in refused(tmp_path, "nnunet")
    for path in tmp_path.glob("images*/*_0001*"):
        path.unlink()
    assert "names 2 channels (CT, PET), and the images have 1" in refused(tmp_path, "nnunet")


def test_nnunets_pictures_load_and_numbered_cases_are_not_channels(tmp_path):
    for n in range(6):
        save(tmp_path / f"imagesTr/cell_{n:04}_0000.png", photograph(n))
        save(tmp_path / f"images/cell_{n:04}.png", photograph(n))
        for masks in "labelsTr", "masks":
            save(tmp_path / f"{masks}/cell_{n:04}.png", TRUTH)
    dataset = load(tmp_path, "nnunet", folds=2)
    assert dataset.dims == 2 and dataset.pixels == PixelFormat(3, "uint8")
    assert digests(dataset) == digests(load(tmp_path, folds=2))


def test_the_hippocampus_has_its_subjects_with_or_without_their_table(shared, tmp_path):
    root = shared / "data/hippocampus"
    for name in "imagesTr", "labelsTr", "dataset.json":
        (tmp_path / name).symlink_to(root / name)
    whole = load(tmp_path, "hippocampus", folds=5)
    table = pd.read_csv(root / "subjects.csv", index_col="case")["subject"]
    assert {case.name: case.attributes["subject"] for case in whole.cases} == table.to_dict()
    assert [len(whole.of_fold(fold).split("cv")) for fold in whole.folds] == [52] * 5
    assert whole.labels.names == {1: "Anterior", 2: "Posterior"} and whole.ct_channels == [False]
    assert "model-inferred" in whole.notes[0]
    assert digests(whole) == digests(load(root, "hippocampus", folds=5))
