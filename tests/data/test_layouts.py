import shutil
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest
from data_sets import CASES, digests, load, names, photograph, refused, write_folder, write_manifest
from mask_files import TRUTH, save
from PIL import Image

from workbench.data.dataset import PixelFormat, load_dataset
from workbench.data.pairing import match_names
from workbench.data.spec import DataSpec
from workbench.messages import UserError

FIVES = {"train_cases": 148, "val_cases": 40, "balance": "disease", "structures": {"1": "vessel"}}
ROWS = [("a", "train"), ("b", "train"), ("c", "val"), ("d", "test")]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{name}.png", "{split}/masks/{name}_mask.png"),
        ("{split}/images/{name}_0000.png", "{split}/labels/{name}.tif"),
        ("{long}/Image/{name}.PNG", "{long}/Ground Truth/{name}.png"),
        ("images/{split}/{name}.png", "annotations/{long}/{name}.png"),
        ("{split}/{name}.png", "{split}/{name}_mask.png"),
        ("{split}/images/{name}.png", "{split}/masks/Mask_{name}.png"),
    ],
)
def test_folders_load_alike_however_they_are_arranged(tmp_path, image, mask):
    spelt = {"train": "Training", "val": "validation", "test": "TESTING"}
    for split, cases in CASES.items():
        for name in cases:
            parts = {"split": split, "long": spelt[split], "name": name}
            save(tmp_path / "theirs" / image.format(**parts), photograph(name))
            save(tmp_path / "theirs" / mask.format(**parts), TRUTH)
    dataset = load(tmp_path / "theirs")
    assert names(dataset) == CASES
    assert digests(dataset) == digests(load(write_folder(tmp_path / "plain")))


def test_a_folder_without_splits_is_told_what_to_add_and_that_works(tmp_path):
    root = write_folder(tmp_path, cases={"all": "abcdefghij"}) / "all"
    message = refused(root)
    assert "or data.test_cases=2" in message and "test/images" in message
    split = names(load(root, test_cases=2))
    assert [len(cases) for cases in split.values()] == [6, 2, 2]
    assert sorted(name for cases in split.values() for name in cases) == list("abcdefghij")


def test_a_folder_of_something_else_says_what_it_holds_and_needs(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "train/masks").rename(tmp_path / "train/drawings")
    message = refused(tmp_path)
    assert "holds drawings, images" in message and "images and masks" in message
    assert "is not a folder" in refused(tmp_path / "nowhere")


def test_two_folders_that_could_be_the_masks_are_not_guessed_between(tmp_path):
    before = digests(load(write_folder(tmp_path)))
    shutil.copytree(tmp_path / "test/masks", tmp_path / "test/labels")
    assert "labels and masks, and either may be the references" in refused(tmp_path)
    assert digests(load(tmp_path, masks="Masks")) == before
    assert "has no folder drawn" in refused(tmp_path, masks="drawn")
    (tmp_path / "test/masks").rename(tmp_path / "test/fov")
    assert load(tmp_path).cases[-1].within
    assert digests(load(tmp_path, within=False)) == before


def test_a_place_without_its_layout_does_not_train_on_generated_data(tmp_path):
    assert "Add data=folder" in refused(write_folder(tmp_path), "synthetic")
    assert "data=csv" in refused(tmp_path, manifest="cases.csv")


def test_generated_data_has_the_asked_size_and_attributes():
    counts = {"train_cases": 4, "val_cases": 2, "test_cases": 3}
    dataset = load_dataset(DataSpec("synthetic", size=48, **counts))
    assert [len(cases) for cases in names(dataset).values()] == [4, 2, 3]
    assert all(case.read_image().shape == (48, 48, 3) for case in dataset.cases)
    assert {case.attributes["flagged"] for case in dataset.cases} == {"true", "false"}
    assert not dataset.notes


def test_a_manifests_further_columns_are_attributes(tmp_path):
    rows = [("a", "Training", "X", "TRUE"), ("b", "dev", "", "false"), ("c", "test", "007", "")]
    dataset = load(write_manifest(tmp_path, rows, "Split,site,Flagged"))
    assert [(case.split, case.attributes) for case in dataset.cases] == [
        ("train", {"site": "X", "flagged": "true"}),
        ("val", {"flagged": "false"}),
        ("test", {"site": "007"}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("images/b.png", "images/x.png", "line 3: there is no file"),
        ("images/b.png", "", "line 3: image is blank"),
        ("images/b.png", "masks/b.png", "line 3: .* both image and mask"),
        (",val", ",holdout", "line 4: 'holdout' is not a split"),
        ("b,images", "A,images", "Two train cases are named a"),
        (",split", ",Subset", "column Subset seems to give each case's split"),
        (",test", ",train", "no test split.*`split` column"),
    ],
)
def test_a_manifests_mistakes_name_their_line(tmp_path, old, new, said):
    manifest = write_manifest(tmp_path, ROWS)
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(UserError, match=said):
        load(manifest)


def test_a_second_column_of_images_is_not_taken_for_an_attribute(tmp_path):
    rows = [(name, split, f"{name}.png", "images/a.png") for name, split in ROWS]
    manifest = write_manifest(tmp_path, rows, "split,image_name,image_t2")
    assert ": image_t2 may be another channel" in refused(manifest)


def test_generated_data_is_the_pool_of_its_folds():
    spec = DataSpec("synthetic", size=32, train_cases=4, val_cases=2, test_cases=1, folds=2)
    fold = load_dataset(spec).of_fold("1")
    assert Counter(case.split for case in fold.cases) == {"train": 2, "val": 1, "cv": 3, "test": 1}


def test_a_manifest_is_followed_when_it_or_its_files_move(tmp_path):
    manifest = write_manifest(tmp_path / "old", ROWS)
    together = load(manifest)
    manifest = shutil.copy(manifest, tmp_path / "apart.csv")
    apart = load(manifest, root=str(tmp_path / "old"))
    renamed = shutil.copy(manifest, tmp_path / "renamed.csv")
    assert digests(load_dataset(apart.spec.moved_to(renamed))) == digests(together)
    new = (tmp_path / "old").rename(tmp_path / "new")
    for spec, place in (together.spec, new), (together.spec, new / "cases.csv"), (apart.spec, new):
        assert digests(load_dataset(spec.moved_to(place))) == digests(together)


def test_chase_splits_by_child_and_takes_the_first_observer(shared):
    root = shared / "data/chase_db1"
    dataset = load(root, "chase")
    for split, children in ("train", range(1, 7)), ("val", (7, 8)), ("test", range(9, 15)):
        assert [(case.name, case.attributes["subject"]) for case in dataset.split(split)] == [
            (f"Image_{child:02}{eye}", f"child {child:02}") for child in children for eye in "LR"
        ]
    first = dataset.cases[0]
    assert np.array_equal(first.read_reference(), Image.open(root / "Image_01L_1stHO.png"))
    assert np.array_equal(first.read_image(), Image.open(root / "Image_01L.jpg"))
    assert not dataset.notes


def test_the_fives_sample_loads_and_says_that_it_is_small(shared):
    dataset = load(shared / "data/fives_sample", "fives", **FIVES)
    assert [len(cases) for cases in names(dataset).values()] == [4, 1, 4]
    assert "4 of 148 training cases and 1 of 40 validation" in dataset.notes[-1]
    assert dataset.labels.names == {1: "vessel"} and dataset.pixels == PixelFormat(3, "uint8")
    grades = pd.read_csv(shared / "data/fives_test_quality.csv", index_col="Number")
    for case in dataset.split("test"):
        row = grades.loc[int(case.name.split("_")[0]), ["IC", "Blur", "LC"]]
        assert case.attributes["flagged"] == str((row == 0).any()).lower()
        assert case.attributes["disease"] == "AMD"
        assert 0.02 < case.read_reference().mean() < 0.15  # 28_A is RGBA, and all opaque


def write_fives(root, test_grades):
    """The archive's names and faults, with tiny pictures."""
    root /= "FIVES A Fundus Image Dataset for AI-based Vessel Segmentation"
    train_grades = [["ADGN"[n // 150], n + 1, 1, 1, 1] for n in range(600)]
    book = openpyxl.Workbook()
    for split, rows in ("train", train_grades), ("test", test_grades):
        sheet = book.create_sheet(split.title())
        for row in [["Disease", "Number", "IC", "Blur", "LC"], *rows]:
            sheet.append(row)
        for disease, number, *_ in rows:
            name, mask = f"{number}_{disease}.png", Image.fromarray(np.eye(4, dtype=bool))
            mask = Image.new("L", (4, 4)) if name in ("447_G.png", "448_G.png") else mask
            image = photograph((split, number // 2 if number < 300 else number), (4, 4, 3))
            save(root / split / "Original" / name, image)
            save(root / split / "Ground truth" / name, mask.convert(["RGB", "RGBA"][number % 2]))
    (root / "train/Original/Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    book.save(root / "Quality Assessment.xlsx")


def test_the_whole_fives_archive_gives_the_studys_cases(shared, tmp_path):
    write_fives(tmp_path, pd.read_csv(shared / "data/fives_test_quality.csv").to_numpy().tolist())
    dataset = load(tmp_path, "fives", **FIVES)
    for split, each in ("train", 37), ("val", 10), ("test", 50):
        diseases = Counter(case.attributes["disease"] for case in dataset.split(split))
        assert diseases == dict.fromkeys(["AMD", "DR", "glaucoma", "normal"], each)
    assert sum(case.attributes["flagged"] == "true" for case in dataset.split("test")) == 67
    train, val = ({case.image.digest for case in dataset.split(s)} for s in ("train", "val"))
    assert not train & val and "repeats" in dataset.notes[-1]
    everything = load(tmp_path, "fives", **FIVES | {"train_cases": None})
    assert names(everything)["val"] == names(dataset)["val"]
    assert [case.name for case in everything.cases if not case.mask.present] == ["447_G", "448_G"]


@pytest.mark.parametrize(
    ("first", "second", "paired"),
    [
        ("img_01", "mask_01", True),
        ("volume-3", "segmentation-3", True),
        ("liver_1", "lung_1", False),
    ],
)
def test_only_a_prefix_that_names_a_role_is_dropped(tmp_path, first, second, paired):
    _, renamed = match_names({first: tmp_path / "a"}, {second: tmp_path / "b"})
    assert list(renamed) == [first if paired else second]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"train_cases": 0}, "data.train_cases is 0. It must be greater than 0"),
        ({"val_cases": 2.5}, "data.val_cases is 2.5. It must be a whole number"),
        ({"test_cases": True}, "data.test_cases is True"),
        ({"structures": ["disc"]}, "It must be names by label, such as {1:disc,2:cup}"),
        ({"rot": "here"}, "There is no setting data.rot, only layout, root"),
    ],
)
def test_a_wrong_setting_is_named_with_what_is_wanted(given, said):
    with pytest.raises(UserError) as refusal:
        DataSpec.from_config({"name": "mine", "layout": "folder", "recipe": {}} | given)
    assert said in str(refusal.value)
