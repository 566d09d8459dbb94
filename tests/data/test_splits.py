import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data_sets import load, names, photograph, refused, write_folder, write_manifest
from hypothesis import given
from hypothesis import strategies as st
from mask_files import TRUTH, save

from workbench.data.dataset import load_dataset
from workbench.data.spec import SPLITS, DataSpec, ListedCase
from workbench.data.splits import choose_cases
from workbench.messages import UserError

RARE = set("0123456789")
HUNDRED = [
    ListedCase(name, "train", Path(), Path(), {"Site": "rare" if name in RARE else "common"})
    for name in map(str, range(100))
]
EYES = [(f"{n}{eye}", "train" if n < 10 else "test", f"p{n}") for n in range(12) for eye in "LR"]


@pytest.mark.parametrize("column", ["subject", "Subject", "SUBJECT", "patient_no", "Subject ID"])
@pytest.mark.parametrize("spelling", ["p1", "P1"])
def test_a_subject_on_two_sides_is_refused(tmp_path, column, spelling):
    rows = [("a", "train", "p1"), ("b", "val", "p2"), ("c", "test", spelling)]
    message = refused(write_manifest(tmp_path, rows, f"split,{column}"))
    assert "same subject" in message and "a.png (train)" in message and "c.png (test)" in message


def test_unknown_subjects_are_not_one_person(tmp_path):
    rows = [("a", "train", "NA"), ("b", "val", ""), ("c", "test", "NA"), ("d", "test", "")]
    dataset = load(write_manifest(tmp_path, rows, "split,subject"))
    assert [case.attributes for case in dataset.cases] == [{}] * 4


def test_two_columns_that_could_be_the_subject_are_not_guessed_between(tmp_path):
    rows = [("a", "train", "1", "1"), ("b", "val", "2", "2"), ("c", "test", "1", "3")]
    manifest = write_manifest(tmp_path, rows, "split,patient,subject_id")
    assert "data.subject=patient" in refused(manifest)
    assert "same subject" in refused(manifest, subject="patient")
    assert len(load(manifest, subject="subject_id").cases) == 3


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize(
    ("suffix", "saved"),
    [
        (".png", lambda grey: grey),
        (".bmp", lambda grey: np.dstack([grey] * 3)),
        (".tif", lambda grey: grey.astype(np.uint16) * 257),
    ],
)
def test_an_identical_image_on_two_sides_is_refused_in_any_form(tmp_path, split, suffix, saved):
    write_folder(tmp_path)
    grey = photograph("copy", TRUTH.shape)
    save(tmp_path / "train/images/a.png", grey)
    save(tmp_path / split / f"images/copy{suffix}", saved(grey))
    save(tmp_path / split / "masks/copy.png", TRUTH)
    message = refused(tmp_path)
    assert "same image" in message and "a.png (train)" in message
    assert f"copy{suffix} ({split})" in message


def test_the_draw_never_parts_a_repeated_image(tmp_path):
    manifest = write_manifest(tmp_path, [(str(n),) for n in range(24)], "")
    for n in range(24):
        save(tmp_path / f"images/{n}.png", photograph(n % 16, (8, 8)))
    dataset = load(manifest, test_cases=8)
    sides = {(case.image.digest, case.split) for case in dataset.cases}
    assert len(sides) == len({digest for digest, _ in sides}) == 16
    assert len(names(dataset)["val"]) == 4 and "Left out of the test cases" in dataset.notes[-1]
    assert names(load(manifest, test_cases=8, train_cases=1))["test"] == names(dataset)["test"]


@pytest.mark.parametrize("name", ["patient{:03}_frame{}", "sub-{}_ses-{}", "acdc_Patient_{}_{}"])
def test_names_that_tell_the_subject_keep_its_cases_together(tmp_path, name):
    people = {name.format(n, frame): n for n in range(10) for frame in (1, 12)}
    root = write_folder(tmp_path, cases={"train": people})
    dataset = load(root, folds=5).of_fold("0")
    assert len({(people[case.name], case.split) for case in dataset.cases}) == 10
    assert "data.subject=none" in dataset.notes[0]
    write_folder(root, cases={"test": [name.format(3, 7)]})
    assert "same subject" in refused(root)
    assert not any(case.attributes for case in load(root, subject="none").cases)


@pytest.mark.parametrize("name", ["img_{}_p{}", "p256_{}{}", "patient{}{}", "slide{}_{}"])
def test_other_names_give_no_subjects(tmp_path, name):
    write_folder(tmp_path, cases={"train": [name.format(n, k) for n in range(3) for k in (1, 2)]})
    assert not any(case.attributes for case in load(tmp_path, test_cases=1).cases)


def test_blank_slices_are_no_leak_and_join_no_subjects(tmp_path):
    manifest = write_manifest(tmp_path, EYES, "split,subject")
    for n in range(12):
        save(tmp_path / f"images/{n}L.png", np.zeros((8, 8), bool))
    whole = load(manifest, folds=5)
    assert [len(whole.of_fold(fold).split("cv")) for fold in whole.folds] == [4] * 5


def test_a_records_cases_are_found_although_the_draw_has_changed(tmp_path):
    rows = [(str(n),) for n in range(30)]
    then = load(write_manifest(tmp_path, rows[:12], ""), test_cases=4)
    assert (
        names(load(write_manifest(tmp_path, rows, ""), test_cases=4))["val"] != names(then)["val"]
    )
    now = load_dataset(then.spec, {(c.split, c.name) for c in then.split("val", "test")})
    assert now.split("val", "test") == then.split("val", "test")


def test_validation_is_drawn_by_subject(tmp_path):
    dataset = load(write_manifest(tmp_path, EYES, "split,subject"))
    train, val = ({c.attributes["subject"] for c in dataset.split(s)} for s in ("train", "val"))
    assert (len(train), len(val), train & val) == (8, 2, set())
    assert dataset.notes == ["Drew 4 validation cases from train, by subject."]


def test_the_draw_is_the_same_in_every_process_and_row_order(tmp_path):
    here = names(load(write_manifest(tmp_path / "one", EYES, "split,subject")))
    manifest = write_manifest(tmp_path / "other", EYES[::-1], "split,subject")
    script = (
        "import sys; from workbench.data.layouts import *; from workbench.data.splits "
        "import *; spec = DataSpec('csv', manifest=sys.argv[1]); "
        "print(*(c.name for c in choose_cases(list_cases(spec), spec)[0] if c.split == 'val'))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", script, manifest], env=environment)
    assert there.decode().split() == here["val"]


def test_one_training_subject_cannot_spare_a_validation_case(tmp_path):
    rows = [("a", "train", "p1"), ("b", "train", "p1"), ("c", "test", "p2")]
    assert "too few" in refused(write_manifest(tmp_path, rows, "split,subject"))


def draw(cases, **settings):
    chosen = choose_cases(cases, DataSpec("csv", **settings))[0]
    return {split: {case.name for case in chosen if case.split == split} for split in SPLITS}


def test_every_drawn_split_has_its_share_of_a_rare_value():
    splits = draw(HUNDRED, balance="site", test_cases=20)
    assert [len(names & RARE) for names in splits.values()] in ([6, 2, 2], [7, 1, 2])
    assert len(draw(HUNDRED, balance="site", test_cases=20, train_cases=8)["train"] & RARE) == 4
    with pytest.raises(UserError, match="no attribute 'city', only Site"):
        draw(HUNDRED, balance="city", test_cases=20)


@given(st.integers(1, 83), st.integers(1, 83), st.sampled_from([None, "site"]))
def test_more_test_cases_are_given_in_full_and_move_no_validation_case(one, other, balance):
    fewer, more = (draw(HUNDRED, test_cases=n, balance=balance) for n in sorted([one, other]))
    assert fewer["val"] == more["val"] and fewer["test"] <= more["test"]
    assert len(more["test"]) == max(one, other)


@pytest.mark.parametrize(
    ("key", "most"), [("test_cases", 83), ("val_cases", 79), ("train_cases", 64)]
)
def test_a_number_is_given_or_refused(key, most):
    assert len(draw(HUNDRED, **{"test_cases": 20, key: most})[key.removesuffix("_cases")]) == most
    with pytest.raises(UserError, match=r"data\.\w+_cases is \d+, but .* has only"):
        draw(HUNDRED, **{"test_cases": 20, key: most + 1})


@given(st.lists(st.integers(1, 4), min_size=8, max_size=30), st.integers(1, 40), st.integers(1, 3))
def test_a_smaller_training_set_is_part_of_a_larger_and_moves_nothing_else(sizes, fewer, tested):
    cases = [
        ListedCase(f"{subject}-{n}", "train", Path(), Path(), {"subject": str(subject)})
        for subject, size in enumerate(sizes)
        for n in range(size)
    ]
    whole = choose_cases(cases, DataSpec("csv", test_cases=tested))[0]
    fewer = min(fewer, sum(case.split == "train" for case in whole))
    small = choose_cases(cases, DataSpec("csv", train_cases=fewer, test_cases=tested))[0]
    assert sorted(case.name for case in whole) == sorted(case.name for case in cases)
    assert len({(case.attributes["subject"], case.split) for case in whole}) == len(sizes)
    assert all(case in whole for case in small)
    assert all(case.split == "train" for case in whole if case not in small)
