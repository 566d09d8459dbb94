"""Tables that a user sets side by side give the same number for the same thing."""

import numpy as np
import pandas as pd
import pytest
from mask_files import TRUTH, disc, refusal, save, save_volume
from support import cli, write_arm

from workbench import Study, cases, compare, leaderboard

SUBJECTS = ["ann", "ann", "ann", "bo", None]
DICE = np.array([[0.9, 0.8, 0.7, 0.5, 0.2], [0.9, 0.9, 0.9, 0.5, 0.3]])
MEAN = (0.85 + 0.5 + 0.25) / 3


def test_a_subject_counts_once_in_every_mean(tmp_path):
    gaps = np.array([0.03, 0.03, 0.03, 0.0, 0.0])
    metrics = ["dice"] * 5 + ["cldice"] * 5
    columns = {"case": list("abcde") * 2, "subject": SUBJECTS * 2, "site": list("xxyyy") * 2}
    write_arm(tmp_path, "net", np.hstack([DICE, DICE + gaps]), metric=metrics, **columns)
    study = Study(tmp_path)
    by_site = compare(tmp_path, by="site").frame["mean"]
    assert by_site[0] == pytest.approx(MEAN)
    for summary in cases(tmp_path, metric="dice", by="site"), study.summary("", by="site"):
        assert list(summary.frame["mean"]) == pytest.approx(list(by_site))
    assert leaderboard(tmp_path).tables["winners"].frame["value"][0] == pytest.approx(MEAN)
    row = study.agreement("", ["cldice"]).frame.iloc[0]
    assert [row["mean"], row["gap"], row["cases"]] == pytest.approx([MEAN + 0.01, 0.01, 5])
    assert study.paired("", ["gap"], beside="cldice").frame["gap"][0] == pytest.approx(0.01)


def test_the_mean_that_score_prints_is_that_of_its_record(tmp_path):
    for volume, x in ("1_1", 30), ("1_2", 31), ("2_1", 40):
        for folder, mask in ("r", TRUTH), ("p", disc(x)):
            name = f"{volume}_CT_wb_58_1.nii.gz"
            save_volume(tmp_path / folder / name, np.dstack([mask] * 2).astype(np.uint8))
    into = "--into", tmp_path / "store", "--arm", "net"
    printed = cli("score", tmp_path / "r", tmp_path / "p", "--metrics", "dice", *into).out
    assert printed.split("(mean)")[1].split()[1] == compare(tmp_path / "store").cells()[1][3]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("case,hd95,definition\na,3,in pixels\nb,4,in pixels\n", "definitions"),
        ("case,hd95,definition\nc,3,in mm\nd,4,in mm\n", "same cases"),
        ("case,dice\na,0.5\nb,0.5\n", "no score 'hd95'"),
    ],
)
def test_a_summary_averages_only_seeds_that_were_scored_alike(tmp_path, second, cause):
    for seed, text in enumerate(["case,hd95,definition\na,1,in mm\nb,2,in mm\n", second], 1):
        (tmp_path / "s.csv").write_text(text)
        cli("import", tmp_path / "s.csv", "--into", tmp_path / "s", "--arm", "net", "--seed", seed)
    for more in ["--summary"], ["--worst", 1]:
        assert cause in refusal(cli("cases", tmp_path / "s", "--metric", "hd95", *more))


def test_a_summary_of_all_metrics_passes_over_one_that_a_seed_lacks(tmp_path):
    for seed, text in enumerate(["case,dice,hd95\na,0.5,1\n", "case,dice\na,0.7\n"], 1):
        (tmp_path / "s.csv").write_text(text)
        more = "--arm", "net", "--seed", seed
        frame = pd.read_csv(tmp_path / "s.csv").melt("case", var_name="metric")
        frame.assign(definition="ours").to_csv(tmp_path / "s.csv", index=False)
        cli("import", tmp_path / "s.csv", "--into", tmp_path / "s", *more)
    table = cases(tmp_path / "s", summary=True)
    assert table.frame[["metric", "mean"]].to_numpy().tolist() == [["dice", pytest.approx(0.6)]]
    assert "hd95 of net" in " ".join(table.notes)


def test_a_summary_says_when_its_arms_cannot_be_compared(tmp_path):
    write_arm(tmp_path, "a", [0.8, 0.9])
    write_arm(tmp_path, "b", [0.8, 0.9], case=["x", "y"])
    assert "same cases" in " ".join(cases(tmp_path, summary=True).notes)


def test_a_study_on_a_distance_has_a_summary(tmp_path):
    write_arm(tmp_path, "net", [2.0, 4.0], metric="hd95")
    assert list(Study(tmp_path, metric="hd95").summary("").frame["mean"]) == [3]


def test_plan_and_report_take_the_arms_that_compare_does(tmp_path):
    write_arm(tmp_path, {"loss": "dice"}, DICE, split="val")
    write_arm(tmp_path, "observer", DICE[0])
    assert cli("plan", tmp_path, "--detect", 0.1, "--split", "val").status == 0
    assert cli("report", tmp_path, "--split", "val", "--out", tmp_path / "r.html").status == 0
    assert "no validation scores: observer" in (tmp_path / "r.html").read_text()


def test_subjects_count_whichever_arms_are_in_view(tmp_path):
    write_arm(tmp_path, "knows", DICE, subject=SUBJECTS)
    write_arm(tmp_path, "a", DICE)
    write_arm(tmp_path, "b", DICE + np.linspace(0, 0.05, 5))
    keys = ["mean", "difference", "low", "subjects"]
    whole, part = (compare(tmp_path, "a", arms).frame.iloc[-1] for arms in (None, ["b"]))
    assert list(part[keys]) == list(whole[keys]) and part["subjects"] == 3
    assert cases(tmp_path, ["a"], summary=True).frame["mean"][0] == pytest.approx(MEAN)


def test_score_keeps_validation_cases_out_of_the_test_mean(tmp_path):
    for case, x in ("a", 30), ("b", 33), ("c", 40):
        for folder in "r", "val" if case == "c" else "test":
            save(tmp_path / folder / f"{case}.png", TRUTH)
        save(tmp_path / "p" / f"{case}.png", disc(x))
    into = "--metrics", "dice", "--into", tmp_path / "store", "--arm"
    for split in "val", "test":
        cli("score", tmp_path / split, tmp_path / split, *into, split, "--split", split)
    printed = cli("score", tmp_path / "r", tmp_path / "p", *into, "net").out
    for split in "val", "test":
        mean = compare(tmp_path / "store", "net", ["net"], split=split).cells()[1][3]
        assert printed.split(f"({split} mean)")[1].split()[1] == mean
