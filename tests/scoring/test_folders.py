"""Pairing folders, and what is decided over a whole set."""

import tracemalloc

import numpy as np
import pytest
from mask_files import GUESS, TRUTH, dice, disc, refusal, save, score, values
from support import cli

from workbench.scoring.case_files import FilePair
from workbench.scoring.cases import score_cases
from workbench.scoring.pairs import ScoreOptions


def folder(path, names, mask=TRUTH):
    for name in names:
        save(path / name, mask)
    return path


def test_untidy_folders_pair(tmp_path):
    truths = folder(tmp_path / "réf 1", ["a.JPG", "b.jpg", "caf\u00e9 1.png", "v1.2.png"])
    guesses = folder(tmp_path / "p", ["a.png", "b.TIF", "cafe\u0301 1.gif", "v1.2.png"])
    for junk in "Thumbs.db", ".DS_Store", "._a.png", "dataset.json":
        (guesses / junk).write_text("junk")
    scores = values(score(truths, guesses), "case")
    assert scores == dict.fromkeys(["a", "b", "caf\u00e9 1", "v1.2"], 1)


@pytest.mark.parametrize("suffixes", [("_mask", ""), ("", "_0000"), ("_1stHO", "-pred_seg")])
@pytest.mark.parametrize("cases", [["x_1"], ["x_1", "x_2"], ["1_A", "2_A"]])
def test_a_constant_suffix_is_dropped(tmp_path, suffixes, cases):
    sides = [
        folder(tmp_path / side, [f"{case}{suffix}.png" for case in cases])
        for side, suffix in zip("rp", suffixes, strict=True)
    ]
    assert list(values(score(*sides), "case")) == cases


@pytest.mark.parametrize(
    ("truths", "guesses", "named"),
    [
        (["a.png", "b.png"], ["a.png"], ["b.png"]),
        (["a.png", "b.png"], ["a_p.png", "b_p.png", "overview.png"], ["1 file", "overview.png"]),
        (["a.png", "a.tif"], ["a.png"], ["a.png", "a.tif"]),
        (["scan_1.png"], ["scan_2.png"], ["scan_1.png"]),
    ],
)
def test_orphans_and_namesakes_are_named(tmp_path, truths, guesses, named):
    message = refusal(score(folder(tmp_path / "r", truths), folder(tmp_path / "p", guesses)))
    assert all(name in message for name in named), message


def test_patterns_pick_from_one_folder(tmp_path):
    folder(tmp_path, ["a.jpg", "gt_a.png"])
    folder(tmp_path, ["a_2nd.png"], GUESS)
    assert "--reference-pattern" in refusal(score(tmp_path, tmp_path))
    picked = ["--reference-pattern", "gt_*.png", "--prediction-pattern"]
    scores = values(score(tmp_path, tmp_path, *picked, "*_2nd"), "case")
    assert scores == {"a": pytest.approx(dice(TRUTH, GUESS))}
    assert "that fit '*_3rd'" in refusal(score(tmp_path, tmp_path, *picked, "*_3rd"))


def test_folds_join_but_never_overlap(tmp_path):
    truths = folder(tmp_path / "r", ["a.png", "b.png"])
    folds = folder(tmp_path / "0", ["b.png"]), folder(tmp_path / "1", ["a.png"])
    assert values(score(truths, *folds), "case") == {"a": 1, "b": 1}
    folder(folds[0], ["a.tif"])
    assert "predict the same case" in refusal(score(truths, *folds))


def test_a_case_with_one_label_is_read_by_the_labels_of_the_set(tmp_path):
    pairs = {"a": (1, 255), "b": (255, 255), "c": (128, 1), "d": (0, 128), "e": (1, 1)}
    for case, labels in pairs.items():
        for side, label in zip("rp", labels, strict=True):
            save(tmp_path / side / f"{case}.png", TRUTH * np.uint8(label))
    frame = score(tmp_path / "r", tmp_path / "p").frame
    assert len(frame) == 15
    present = frame.dropna(subset="value")[["case", "structure", "value"]].to_numpy().tolist()
    assert present == [["a", "1", 0], ["b", "255", 1], ["c", "128", 0], ["e", "1", 1]]


def test_the_table_for_reading_has_means_units_and_statuses(tmp_path):
    for case, masks in {"a": (1, 1), "b": (1, 0), "c": (0, 1)}.items():
        for side, shown in zip("rp", masks, strict=True):
            save(tmp_path / side / f"{case}.png", TRUTH & bool(shown))
    text = cli("score", tmp_path / "r", tmp_path / "p", "--metrics", "dice,hd").out
    lines = [line.split() for line in text.splitlines()]
    assert ["c", "1", "absent", "absent"] in lines and ["(mean)", "1", "0.5000", "40.0000"] in lines
    assert "in pixels: hd" in text and "1 structure missed" in text


def test_a_file_for_each_structure(tmp_path):
    liver = save(tmp_path / "r.png", TRUTH * np.uint8(58))
    drawn = save(tmp_path / "p.png", GUESS * np.uint8(9))
    cases = [FilePair("a", "liver", liver, drawn), FilePair("a", "spleen", liver, None)]
    rows = [row for row in score_cases(cases, ScoreOptions()).rows() if row["metric"] == "dice"]
    assert [(row["structure"], row["value"], row["status"]) for row in rows] == [
        ("liver", pytest.approx(dice(TRUTH, GUESS)), "ok"),
        ("spleen", 0, "missed"),
    ]


def test_ten_times_the_cases_take_no_more_memory(tmp_path):
    def peak(cases):
        names = [f"{number}.png" for number in range(cases)]
        masks = folder(tmp_path / str(cases), names, disc(400, 400, 300, (1000, 1000)))
        tracemalloc.start()
        assert score(masks, masks, "--jobs", 1).status == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # imports
    assert peak(30) < 1.1 * peak(3)
