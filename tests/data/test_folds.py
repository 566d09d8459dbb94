import json
import shutil
from collections import Counter

import numpy as np
import pytest
from data_sets import digests, load, refused, write_folder, write_manifest
from mask_files import save

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError

SITES = ["Oslo", "Oslo", "Bergen", "Tromsø"]
EYES = [(f"{n}{eye}", f"p{n}", SITES[n % 4]) for n in range(24) for eye in "LR"[: 1 + (n % 3 > 0)]]


@pytest.fixture
def eyes(tmp_path):
    return write_manifest(tmp_path, EYES, "subject,site")


def members(dataset, split):
    """By fold, the names in a split."""
    return {fold: [c.name for c in dataset.of_fold(fold).split(split)] for fold in dataset.folds}


def write_splits(folder, held_out, everyone=tuple(row[0] for row in EYES)):
    folds = [{"train": [n for n in everyone if n not in val], "val": val} for val in held_out]
    (folder / "splits_final.json").write_text(json.dumps(folds))
    return "splits_final.json"


@pytest.mark.parametrize("folds", [2, 5, "SITE"])
def test_each_case_is_held_out_once_and_no_subject_is_parted(eyes, folds):
    whole = load(eyes, folds=folds)
    held_out = [name for names in members(whole, "cv").values() for name in names]
    assert sorted(held_out) == sorted(row[0] for row in EYES)
    for fold in map(whole.of_fold, whole.folds):
        assert len(fold.cases) == len(EYES) and digests(fold) == digests(whole)
        assert len({(case.attributes["subject"], case.split) for case in fold.cases}) == 24
        assert 0 < len(fold.split("val")) / len(fold.split("train", "val")) < 0.16


def test_folds_are_even_in_size_and_in_the_balanced_attribute(eyes):
    assert [len(names) for names in members(load(eyes, folds=5), "cv").values()] == [8] * 5
    whole = load(eyes, folds=5, balance="site")
    for fold in map(whole.of_fold, whole.folds):
        sites = Counter(case.attributes["site"] for case in fold.split("cv"))
        assert sites == {"Oslo": 4, "Bergen": 2, "Tromsø": 2}


def test_an_attributes_values_are_left_out_in_turn(eyes):
    whole = load(eyes, folds="site")
    assert whole.folds == ["Bergen", "Oslo", "Tromsø"]
    for case in whole.of_fold("Oslo").cases:
        assert (case.split == "cv") == (case.attributes["site"] == "Oslo")


def test_a_repeated_image_joins_its_subjects(eyes):
    before = members(load(eyes, folds=5), "cv")
    pair = [before[fold][0] for fold in "01"]
    shutil.copy(*(eyes.parent / f"images/{name}.png" for name in pair))
    whole = load(eyes, folds=5)
    for fold in map(whole.of_fold, whole.folds):
        assert len({case.split for case in fold.cases if case.name in pair}) == 1


def test_a_splits_file_is_followed_and_its_place_changes_no_id(eyes, tmp_path):
    held_out = [["0L", "1L", "1R"], ["2L", "2R"]]
    whole = load(eyes, folds=write_splits(tmp_path, held_out))
    assert members(whole, "cv") == dict(zip("01", held_out, strict=True))
    moved = (tmp_path / "splits_final.json").rename(tmp_path / "other.json")
    assert digests(load(eyes, folds=str(moved))) == digests(whole)
    other = load(eyes, folds=write_splits(tmp_path, held_out[::-1]))
    assert not set(digests(other)) & set(digests(whole))


@pytest.mark.parametrize(
    ("held_out", "said"),
    [
        ([["1L"]], "Fold 0 trains on 1R and holds out 1L"),
        ([["0L"], ["0L"]], "holds out 0L in several folds"),
        ([["0L", "nobody"]], "names nobody"),
        ([[]], "is not a list of folds"),
    ],
)
def test_a_faulty_splits_file_is_refused(eyes, tmp_path, held_out, said):
    assert said in refused(eyes, folds=write_splits(tmp_path, held_out))


@pytest.mark.parametrize(
    ("folds", "said"),
    [(1, "a number from 2"), (25, "has 24"), ("city", "no attribute"), ("x.json", "no file")],
)
def test_impossible_folds_are_refused(eyes, folds, said):
    assert said in refused(eyes, folds=folds)


def test_a_subject_at_two_sites_is_a_leak(eyes):
    eyes.write_text(eyes.read_text("utf-8").replace("p1,Oslo", "p1,Bergen", 1), "utf-8")
    assert "holds out 1L, which are one subject" in refused(eyes, folds="site")


def test_a_validation_split_joins_the_pool_and_test_cases_stay_apart(tmp_path):
    write_folder(tmp_path, cases={"train": "abcdef", "val": "gh", "test": "ij"})
    for path in tmp_path.glob("val/*/g.png"):
        path.rename(path.with_stem("a"))
    whole = load(tmp_path, folds=4)
    held_out = sorted(name for names in members(whole, "cv").values() for name in names)
    assert held_out == [*"abcdef", "val_a", "val_h"]
    assert members(whole, "test") == {fold: ["i", "j"] for fold in "0123"}
    shutil.rmtree(tmp_path / "test")
    assert load(tmp_path, folds=4).training_digest == whole.training_digest


def test_validation_has_foreground_and_owes_nothing_to_held_out_masks(eyes, tmp_path):
    before = members(load(eyes, folds=5), "cv")
    kept = {names[0] for names in before.values()}
    for name, *_ in EYES:
        if name not in kept:
            save(tmp_path / f"masks/{name}.png", np.zeros((8, 8), bool))
    whole = load(eyes, folds=5)
    assert members(whole, "cv") == before
    for split in "train", "val":
        assert all(kept.intersection(names) for names in members(whole, split).values())
    save(tmp_path / f"masks/{before['0'][-1]}.png", np.eye(8, dtype=bool))
    assert members(load(eyes, folds=5), "val")["0"] == members(whole, "val")["0"]


def test_a_learning_curve_keeps_the_scored_cases(eyes):
    small, whole = load(eyes, folds=5, train_cases=6), load(eyes, folds=5)
    assert small.evaluation_digest == whole.evaluation_digest
    assert small.training_digest != whole.training_digest
    assert all(len(names) in (6, 7) for names in members(small, "train").values())
    assert "data.train_cases is 35, but fold 0" in refused(eyes, folds=5, train_cases=35)


def test_a_splits_file_is_followed_when_it_moves_with_the_data(tmp_path):
    manifest = write_manifest(tmp_path / "old", EYES, "subject,site")
    before = load(manifest, folds=str(manifest.parent / write_splits(manifest.parent, [["0L"]])))
    new = manifest.parent.rename(tmp_path / "new")
    assert digests(load_dataset(before.spec.moved_to(new))) == digests(before)


def test_a_folds_recorded_spec_finds_its_cases(eyes):
    fold = load(eyes, folds=5).of_fold("3")
    again = load_dataset(DataSpec.from_config(json.loads(json.dumps(vars(fold.spec)))))
    assert again.cases == fold.cases and digests(again) == digests(fold)
    with pytest.raises(UserError, match="no fold '2'"):
        fold.of_fold("2")
