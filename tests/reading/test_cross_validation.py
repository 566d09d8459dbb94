import numpy as np
import pandas as pd
import pytest
from made_runs import arm_info, rows, write_folds, write_run
from scipy import stats
from support import cli, write_study

from workbench import Store, Study, UserError, cases, compare, paired
from workbench.store.attempts import Attempt

FOLDS = np.arange(20) % 5
SITE = np.array(list("ABCDE"))[FOLDS]
EASE = np.linspace(0.7, 0.85, 20)


def scores(shift, seeds=1, folds=FOLDS):
    rng = np.random.default_rng(int(1000 * shift))
    return EASE + shift + rng.normal(0, 0.004, (seeds, 5))[:, folds] + rng.normal(0, 0.001, 20)


def two_arms(store, seeds=1, names=("loss=cce_dice", "loss=focal"), **keywords):
    write_folds(store, names[0], scores(0, seeds), FOLDS, **keywords)
    return write_folds(store, names[1], scores(0.03, seeds), FOLDS, **keywords)


def last(table):
    return table.frame.iloc[-1]


@pytest.mark.parametrize(
    "keywords", [{}, {"seeds": 2}, {"names": "ab"}, {"names": "ab", "split": "test"}]
)
def test_folds_get_the_t_test_on_their_mean_differences(tmp_path, keywords):
    two_arms(tmp_path, **keywords)
    seeds = keywords.get("seeds", 1)
    gaps = (scores(0.03, seeds) - scores(0, seeds)).mean(axis=0)
    expected = stats.ttest_1samp([gaps[fold == FOLDS].mean() for fold in range(5)], 0)
    row = last(compare(tmp_path))
    assert (row["low"], row["high"]) == pytest.approx(tuple(expected.confidence_interval()))
    assert list(row[["seeds", "folds", "cases", "verdict"]]) == [seeds, 5, 20, "better"]


def test_folds_that_agree_by_luck_leave_the_cases_noise(tmp_path):
    gaps = np.repeat([-0.01, 0.0, 0.01, 0.02], 5)
    write_folds(tmp_path, "a", [EASE], FOLDS)
    write_folds(tmp_path, "b", [EASE + gaps], FOLDS)
    half = stats.t.ppf(0.975, 4) * stats.sem(gaps)
    assert last(compare(tmp_path))["high"] == pytest.approx(0.005 + half)


def test_every_reading_command_takes_cv_without_a_test_split(tmp_path):
    two_arms(tmp_path, site=SITE)
    base, focal = Store(tmp_path).arms
    write_study(tmp_path, "losses", {"cce_dice": base.runs, "focal": focal.runs})
    for command in "compare", "cases", "cases --pooled", "cases --worst 2", "plan --detect 0.01":
        assert "cross-validation" in cli(*command.split(), tmp_path).out
    for reader in "losses", "quality":
        assert "cross-validation" in cli("read", reader, tmp_path).out
    assert list(cases(tmp_path).frame["fold"][:5]) == ["0"] * 4 + ["1"]
    means = cases(tmp_path, summary=True).frame["mean"]
    assert list(means) == pytest.approx(list(compare(tmp_path).frame["mean"]))
    assert Study(tmp_path, "losses").paired("", ["verdict"]).frame["verdict"][1] == "better"


def test_fold_runs_on_a_test_split_are_paired_by_fold_and_are_no_extra_seeds(tmp_path):
    values = {"loss=cce_dice": scores(0, 10), "loss=focal": scores(0.03, 10)}
    for name, own in values.items():
        for place, run in enumerate(own):
            fold = str(place % 5)
            both = pd.concat([rows(run), rows(run, "cv", case=[f"c{n}" for n in range(20)])])
            held = both[(both["split"] == "test") | (np.tile(FOLDS, 2) == place % 5)]
            write_run(tmp_path, arm_info(name, "01234"), place // 5 + 1, held, fold)
    by_fold = [each.reshape(2, 5, 20).mean(axis=0) for each in values.values()]
    row, expected = last(compare(tmp_path)), paired(*by_fold[::-1], shared_seeds=True)
    assert list(row[["split", "seeds", "folds", "paired_by"]]) == ["test", 2, 5, "fold"]
    assert (row["low"], row["p"]) == pytest.approx((expected.low, expected.p))
    assert last(compare(tmp_path, split="cv"))["verdict"] == "better"
    assert cli("plan", tmp_path, "--detect", 0.004).status == 0


@pytest.mark.parametrize(("seeds", "called"), [(1, "needs seeds"), (3, "better")])
def test_a_subset_within_one_fold_rests_on_seeds(tmp_path, seeds, called):
    two_arms(tmp_path, seeds, site=SITE, half=["x"] * 10 + ["y"] * 10)
    frame = compare(tmp_path, by="SITE,half").frame.groupby("subset").last()
    assert frame["verdict"]["site=A"] == called
    assert (frame["verdict"]["half=x"], frame["folds"]["half=x"]) == ("better", 5)


def test_a_seed_that_lacks_a_fold_is_left_out_and_named(tmp_path):
    two_arms(tmp_path, 2, only={(1, fold) for fold in "01234"} | {(2, "0")})
    write_folds(tmp_path, "partial", scores(0.05), FOLDS, only={(1, "0"), (1, "1")})
    for table in compare(tmp_path), cases(tmp_path, summary=True):
        assert list(table.frame["arm"]) == ["loss=cce_dice", "loss=focal"]
        assert "loss=focal seed 2 (fold 1, 2, 3, 4), partial seed 1" in " ".join(table.notes)
    with pytest.raises(UserError, match="partial has no seed with all its folds"):
        compare(tmp_path, baseline="partial")


def test_a_fold_that_diverged_makes_the_arm_unstable(tmp_path):
    write_folds(tmp_path, "loss=cce_dice", scores(0), FOLDS)
    arm = write_folds(tmp_path, "loss=focal", scores(0.03), FOLDS, only={(1, f) for f in "0123"})
    Attempt(arm, 1, fold="4", failure="Diverged", blame="run").save(tmp_path)
    row = last(compare(tmp_path))
    assert (row["verdict"], row["remark"]) == ("unstable", "1 of 5 runs failed")


def test_arms_on_other_folds_or_none_are_compared_by_case(tmp_path):
    write_folds(tmp_path, "a", scores(0), FOLDS)
    other = np.arange(20) // 4
    write_folds(tmp_path, "other folds", scores(0.03, folds=other), other)
    write_run(tmp_path, arm_info("observer", deterministic=True), 1, rows(EASE + 0.03))
    write_run(tmp_path, arm_info("one run"), 1, rows(EASE + 0.03, "cv"))
    for seed, own in enumerate(scores(0.04, 3), 1):
        write_run(tmp_path, arm_info("seeded"), seed, rows(own, "cv"))
    frame = compare(tmp_path).frame[1:]
    assert list(frame["verdict"]) == ["better", "better", "needs seeds", "better"]
    assert set(frame["paired_by"]) == {"case"}


def test_an_outside_arm_may_spell_attributes_otherwise(tmp_path):
    people = [f"p{n}" for n in range(20)]
    write_folds(tmp_path, "loss=dice", scores(0), FOLDS, site="Leeds", subject=people)
    other = rows(EASE + 0.03, SITE="LEEDS", subject=[each.upper() for each in people])
    write_run(tmp_path, arm_info("observer", deterministic=True), 1, other)
    row = last(compare(tmp_path, by="site"))
    assert list(row[["subset", "subjects", "verdict"]]) == ["site=Leeds", 20, "better"]


def test_an_ensemble_on_the_test_cases_stands_beside_its_folds(tmp_path):
    two_arms(tmp_path, names="ab")
    for name in "ab":
        write_run(tmp_path, arm_info(name), 1, rows(EASE, case=[f"t{n}" for n in range(20)]))
    assert last(compare(tmp_path))["verdict"] == "needs seeds"
    assert last(compare(tmp_path, split="cv"))["verdict"] == "better"


def test_validation_cases_that_folds_share_count_once(tmp_path):
    for name, shift in ("loss=cce_dice", 0), ("loss=focal", 0.03):
        for fold, own in enumerate(scores(shift, 5)):
            write_run(
                tmp_path, arm_info(name, "01234"), 1, rows(own, "val")[fold != FOLDS], str(fold)
            )
    row = last(compare(tmp_path, split="val"))
    assert (row["cases"], row["verdict"]) == (20, "better")


@pytest.mark.parametrize("healthy", [False, True])
def test_folds_that_split_a_subject_give_no_verdict(tmp_path, healthy):
    """Also where the subject's case in the other fold has an empty reference."""
    columns = {"subject": [f"s{n // 2}" for n in range(20)]}
    if healthy:
        columns |= {"status": ["ok", "absent"] * 10, "tp": [8, 0] * 10, "fn": [1, 0] * 10}
    two_arms(tmp_path, **columns)
    table = compare(tmp_path)
    row = table.frame.iloc[1]
    assert (row["verdict"], row["remark"]) == ("unresolved", "folds split subjects")
    assert np.isnan(row["low"]) and "split some subjects" in " ".join(table.notes)
    assert "split some subjects" in " ".join(cli("leaderboard", tmp_path).out.split())
    write_folds(tmp_path, "whole", scores(0), np.arange(20) // 4, **columns)
    assert "flatters it" in cli("leaderboard", tmp_path).err


def test_false_alarms_within_one_fold_hold_up_a_verdict(tmp_path):
    """One site has only healthy patients, so one run made all the false alarms."""
    ill = FOLDS > 0
    columns = {"status": np.where(ill, "ok", "absent"), "tp": 8 * ill, "fn": 1 * ill}
    for name, shift, marks in ("a", 0, 0), ("b", 0.03, 900):
        write_folds(tmp_path, name, scores(shift), FOLDS, fp=np.where(ill, 1, marks), **columns)
    row = compare(tmp_path).frame.iloc[1]
    assert (row["verdict"], row["remark"]) == ("unresolved", "more false alarms")
    assert row["q"] < 0.01


def test_a_ranking_at_equal_steps_reads_whole_seeds_and_no_survivors(tmp_path):
    arms = {name: arm_info(f"loss={name}", "01") for name in ("cce_dice", "focal", "dice")}
    runs = {"cce_dice": [0.7, 0.8], "focal": [0.6, 0.7, 0.99], "dice": [0.9, 0.9]}
    for name, best in runs.items():
        for n, dice in enumerate(best):
            held, history = rows(EASE, "cv")[n % 2 :: 2], {"step": [900], "val_dice": [dice]}
            write_run(tmp_path, arms[name], n // 2 + 1, held, str(n % 2), history)
    Attempt(arms["dice"], 2, fold="0", failure="Diverged", blame="run").save(tmp_path)
    frame = Study(tmp_path, [f"loss={name}" for name in arms]).at_common_budget("").frame
    assert list(frame["at_budget"]) == pytest.approx([0.75, 0.65, 0.9])
    assert list(frame["rank_at_budget"].fillna(0)) == [1, 2, 0]
    assert frame["label"][2] == "loss=dice (unstable)"


def test_a_plan_counts_each_fold_as_a_run(tmp_path):
    two_arms(tmp_path)
    result = cli("plan", tmp_path, "--detect", 0.0055, "--format", "csv")
    seeds = result.frame["planned_seeds"][0]
    assert 1 < seeds <= 10 and list(result.frame["runs"]) == [5 * (seeds - 1)] * 2
    assert "folds=5" in result.err
