"""Pixels that do not count, and structures that overlap."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK
from data_sets import CASES, digests, load, names, photograph, refused, write_folder
from mask_files import TRUTH, disc, save, save_volume

from workbench.data.dataset import IGNORED

CUP, BAND, VIEW = disc(radius=6), disc(radius=14) & ~TRUTH, disc(radius=20)
CLASSES = TRUTH.astype(np.uint8) + CUP


def structures(dataset, case):
    """Each structure's pixels, as scoring forms them."""
    reference = case.read_reference()
    return {name: np.isin(reference, key) for key, name in dataset.labels.structures.items()}


def assert_holds(dataset, case, **expected):
    np.testing.assert_equal(structures(dataset, case), expected)


@pytest.mark.parametrize("classes", [TRUTH.astype(np.uint8), CLASSES])
@pytest.mark.parametrize("void", [255, -1])
def test_a_void_label_is_asked_about_and_then_ignored(tmp_path, classes, void):
    write_folder(tmp_path, np.where(BAND, void, classes.astype(np.int32)), suffix=".tif")
    assert f"data.ignore={void}" in refused(tmp_path)
    dataset = load(tmp_path, ignore=void)
    assert dataset.has_ignored and dataset.classes == classes.max() + 1
    assert np.array_equal(dataset.cases[0].read_classes(), np.where(BAND, IGNORED, classes))
    assert np.array_equal(dataset.cases[0].read_reference(), classes)


def test_ignored_pixels_are_part_of_the_data(tmp_path):
    plain, void = (np.where(BAND, n, TRUTH).astype(np.uint8) for n in (1, 255))
    one, other = (
        load(write_folder(tmp_path / str(n), mask), ignore=255)
        for n, mask in enumerate([plain, void])
    )
    assert not set(digests(one)) & set(digests(other))
    assert one.cases[0].array_key != other.cases[0].array_key
    assert "anything that is not ignored" in refused(write_folder(tmp_path / "white"), ignore=255)


def test_dataset_json_gives_regions_and_the_ignored_label(tmp_path):
    for name in "abcde":
        save(tmp_path / f"imagesTr/{name}_0000.png", photograph(name))
        save(tmp_path / f"labelsTr/{name}.png", CLASSES + np.uint8(3) * BAND)
    labels = {"background": 0, "disc": [1, 2], "cup": 2, "ignore": 3}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    dataset = load(tmp_path, "nnunet", folds=5)
    assert dataset.structure_classes == [[1, 2], [2]]
    assert_holds(dataset, dataset.cases[0], disc=TRUTH, cup=CUP)
    assert np.array_equal(dataset.cases[0].read_classes(), np.where(BAND, IGNORED, CLASSES))
    typed = load(tmp_path, "nnunet", folds=5, structures={"disc": [1, 2], "cup": 2})
    assert digests(typed) == digests(dataset)
    apart = load(tmp_path, "nnunet", folds=5, structures={1: "rim", 2: "cup"})
    assert apart.has_ignored and not set(digests(apart)) & set(digests(dataset))


def test_the_background_may_be_white(tmp_path):
    write_folder(tmp_path, np.uint8([255, 128, 0])[CLASSES])
    dataset = load(tmp_path, structures={0: "cup", 128: "rim", 255: "background"})
    assert_holds(dataset, dataset.cases[0], cup=CUP, rim=TRUTH & ~CUP)
    assert np.array_equal(dataset.cases[0].read_classes(), CLASSES) and not dataset.notes


def test_a_manifests_within_column_limits_what_counts(tmp_path):
    whole = load(write_folder(tmp_path))
    save(tmp_path / "view.png", VIEW)
    rows = [
        f"{name},{split}/images/{name}.png,{split}/masks/{name}.png,{split},"
        + "view.png" * (name != "b")
        for split in CASES
        for name in CASES[split]
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["case,image,mask,split,Within", *rows]))
    dataset = load(tmp_path / "cases.csv")
    a, b, *_ = dataset.cases
    assert np.array_equal(a.read_classes(), np.where(VIEW, TRUTH, IGNORED)) and not a.attributes
    assert np.array_equal(b.read_classes(), TRUTH)
    assert dataset.has_ignored and not set(digests(dataset)) & set(digests(whole))
    save(tmp_path / "view.png", VIEW & False)
    assert "field of view that marks nothing" in refused(tmp_path / "cases.csv")


def test_in_drives_layout_mask_is_the_field_of_view(tmp_path):
    for split, numbers in ("training", range(21, 26)), ("test", (1, 2)):
        for n in numbers:
            save(tmp_path / split / f"images/{n:02}_{split}.tif", photograph(n))
            save(tmp_path / split / f"mask/{n:02}_{split}_mask.gif", disc(radius=20 + n % 7))
            save(tmp_path / split / f"1st_manual/{n:02}_manual1.gif", TRUTH)
    for case in load(tmp_path).cases:
        view = disc(radius=20 + int(case.name) % 7)
        assert np.array_equal(case.read_classes(), np.where(view, TRUTH, IGNORED))
    shutil.rmtree(tmp_path / "test/1st_manual")  # as it is published today
    assert names(load(tmp_path, folds=5))["test"] == []


def write_structures(root, **by_case):
    """A folder for each case, with a file for each structure."""
    for split, cases in CASES.items():
        for name in cases:
            save(root / split / f"images/{name}.png", photograph(name))
            for structure, mask in by_case.get(name, {"disc": TRUTH, "cup": CUP}).items():
                save(root / split / f"masks/{name}/{structure}.png", mask)
    return root


def test_overlapping_files_give_the_classes_that_training_cases_hold(tmp_path):
    dataset = load(write_structures(tmp_path, b={"Disc": TRUTH}))
    assert dataset.classes == 3 and dataset.structure_classes == [[2], [1, 2]]
    assert_holds(dataset, dataset.cases[0], cup=CUP, disc=TRUTH)
    assert np.array_equal(dataset.cases[0].read_classes(), CLASSES)
    assert np.array_equal(dataset.cases[1].read_classes(), TRUTH)
    assert "absent: cup in b" in dataset.notes[0] and "3 is cup and disc" in dataset.notes[1]


@pytest.mark.parametrize("rim", [TRUTH, TRUTH & ~CUP])
def test_an_overlap_in_a_test_mask_is_scored_and_trains_nothing(tmp_path, rim):
    taught = {name: {"disc": rim, "cup": CUP} for name in "abcd"}
    before = load(write_structures(tmp_path, **taught))
    save(tmp_path / "test/masks/d/cup.png", disc(x=40, radius=6))
    after = load(tmp_path)
    assert after.training_digest == before.training_digest and after.classes == 3
    assert_holds(after, after.cases[-1], cup=disc(x=40, radius=6), disc=rim)
    assert after.cases[-1].read_classes().max() == 2
    save(tmp_path / "test/masks/d/fovea.png", CUP)
    assert "a test mask holds fovea" in refused(tmp_path)


def test_some_of_a_folders_structures_can_be_chosen(tmp_path):
    dataset = load(write_structures(tmp_path), structures={1: "cup"})
    assert np.array_equal(dataset.cases[0].read_classes(), CUP) and "disc" in dataset.notes[0]
    assert "segments cup, disc" in refused(tmp_path, structures={1: "liver"})


@pytest.mark.parametrize("layered", [False, True])
def test_slicers_segments_go_by_name_whatever_their_order(tmp_path, layered):
    cup = np.stack([CUP] * 2)
    drawn = {"cup": cup, "disc": np.stack([TRUTH if layered else TRUTH & ~CUP] * 2)}
    for split, cases in CASES.items():
        for name in cases:
            order = sorted(drawn, reverse=name in "bd")
            layers = np.stack([drawn[each] for each in order], -1).astype(np.uint8)
            mask = SimpleITK.GetImageFromArray(
                layers if layered else layers @ np.uint8([1, 2]), layered
            )
            for n, each in enumerate(order):
                facts = {"Name": each, "Layer": n * layered, "LabelValue": 1 if layered else n + 1}
                for key, value in facts.items():
                    mask.SetMetaData(f"Segment{n}_{key}", str(value))
            image = SimpleITK.GetImageFromArray(photograph(name, cup.shape))
            for volume, file in (image, f"images/{name}.nrrd"), (mask, f"masks/{name}.seg.nrrd"):
                (tmp_path / split / file).parent.mkdir(parents=True, exist_ok=True)
                SimpleITK.WriteImage(volume, tmp_path / split / file)
    dataset = load(tmp_path)
    for case in dataset.cases:
        assert_holds(dataset, case, **{name: each.T for name, each in drawn.items()})


def test_a_cropped_mask_is_refused_where_its_padding_would_be_a_structure(tmp_path):
    cropped, moved = np.pad(np.ones((2, 2, 2), np.uint8), 1, constant_values=2), np.eye(4)
    moved[:3, 3] = 2
    for split in "train", "val", "test":
        save_volume(tmp_path / split / "images/a.nii", photograph(split, (8, 8, 8)))
        save_volume(tmp_path / split / "masks/a.nii", cropped, moved)
    assert load(tmp_path).cases[0].mask.shape == [8, 8, 8]
    named = {0: "cup", 1: "rim", 2: "background"}
    assert "is cropped, and the background" in refused(tmp_path, structures=named)
