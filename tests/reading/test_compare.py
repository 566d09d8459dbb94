import numpy as np
import pytest
from study_store import EASE, FLAGGED, GROUPS, SUBJECTS, scores
from support import cli, write_arm

from workbench import UserError, compare, paired
from workbench.store.attempts import Attempt

BASE, FOCAL = {"loss": "cce_dice"}, {"loss": "focal"}


def two_arms(store, shift=0.02, base=None, **focal):
    write_arm(store, BASE, scores(), **(base or {}))
    return write_arm(store, FOCAL, scores(shift), **(base or {}) | focal)


def row(table, arm="loss=focal", subset="all"):
    return (
        table.frame.drop_duplicates(["arm", "subset"]).set_index(["arm", "subset"]).loc[arm, subset]
    )


def notes(table):
    return " ".join(table.notes)


def test_a_row_is_the_paired_difference_whatever_the_order_of_cases(tmp_path):
    write_arm(tmp_path, BASE, scores())
    write_arm(tmp_path, FOCAL, scores(0.02)[:, ::-1], case=[f"case{n:03}" for n in range(12)][::-1])
    found, expected = row(compare(tmp_path)), paired(scores(0.02), scores())
    for key in "difference", "low", "high", "p", "floor", "multiple":
        assert found[key] == pytest.approx(getattr(expected, key))
    assert found["verdict"] == "better"


def test_a_subject_counts_once(tmp_path):
    two_arms(tmp_path, base={"subject": ["a"] * 6 + ["b", "b", "c", "c", None, None]})

    def folded(values):
        return np.stack([part.mean(axis=1) for part in np.split(values, [6, 8, 10, 11], 1)], 1)

    table, expected = compare(tmp_path), paired(folded(scores(0.02)), folded(scores()))
    assert (row(table)["cases"], row(table)["subjects"]) == (12, 5)
    assert (row(table)["low"], row(table)["p"]) == pytest.approx((expected.low, expected.p))
    assert "12 (5)" in table.to_text()


def test_each_subset_has_its_own_floor_and_family(tmp_path):
    two_arms(tmp_path, base=GROUPS)
    write_arm(tmp_path, {"loss": "dice"}, scores(0.0001), **GROUPS)
    found = row(compare(tmp_path, by="flagged"), subset="flagged=true")
    expected = paired(scores(0.02)[:, FLAGGED], scores()[:, FLAGGED])
    assert found["cases"] == 4
    assert (found["floor"], found["q"]) == pytest.approx((expected.floor, 2 * expected.p))
    with pytest.raises(UserError, match=r"no attribute 'site'.*flagged"):
        compare(tmp_path, by="site")


def test_an_attribute_may_have_any_name(tmp_path):
    two_arms(tmp_path, base={"run": GROUPS["flagged"], "subset": GROUPS["disease"]})
    assert row(compare(tmp_path, by="run"), subset="run=true")["cases"] == 4
    assert cli("cases", tmp_path, "--worst", 1).status == 0


def test_a_margin_makes_a_narrow_interval_equivalent(tmp_path):
    two_arms(tmp_path, 0.00001)
    verdicts = [row(compare(tmp_path, margin=margin))["verdict"] for margin in (None, 1e-5, 0.01)]
    assert verdicts == ["unresolved", "unresolved", "equivalent"]
    with pytest.raises(UserError, match="positive"):
        compare(tmp_path, margin=0)


@pytest.mark.parametrize(("metric", "called"), [("hd95", "worse"), ("iou", "better")])
def test_a_verdict_follows_the_metrics_direction(tmp_path, metric, called):
    two_arms(tmp_path, base={"metric": metric})
    assert row(compare(tmp_path, metric=metric))["verdict"] == called


def test_one_run_is_enough_only_for_a_deterministic_arm(tmp_path):
    write_arm(tmp_path, BASE, scores())
    write_arm(tmp_path, "observer", scores(0.05)[0])
    write_arm(tmp_path, "one seed", scores(0.05)[:1])
    assert list(compare(tmp_path).frame["verdict"]) == ["baseline", "better", "needs seeds"]


def test_an_arm_without_validation_scores_is_named_and_left_out(tmp_path):
    two_arms(tmp_path, base={"split": "val"})
    write_arm(tmp_path, "observer", EASE)
    table = compare(tmp_path, split="val")
    assert len(table.frame) == 2 and "no validation scores: observer" in notes(table)
    assert "no such scores: observer" in cli("cases", tmp_path, "--split", "val").out
    with pytest.raises(UserError, match="observer: no val cases"):
        compare(tmp_path, arms=["observer"], split="val")


def test_absent_structures_leave_every_arm_and_missed_ones_stay(tmp_path):
    rows = {"case": list("aabbcc"), "structure": ["disc", "cup"] * 3}
    rows |= {"tp": [8, 8, 8, 0, 8, 8], "fn": [1, 1, 1, 0, 1, 1]}
    status = ["ok", "ok", "ok", "absent", "ok"]
    base, other = [0.9, 0.7, 0.6, np.nan, 0.8, 0.6], [0.9, 0.7, 0.6, np.nan, 0.8, 0]
    write_arm(tmp_path, "base", base, status=[*status, "ok"], fp=0, **rows)
    write_arm(tmp_path, "other", other, status=[*status, "missed"], fp=3, **rows)
    table = compare(tmp_path, by="structure")
    assert row(table, "base")["mean"] == pytest.approx((0.8 + 0.6 + 0.7) / 3)
    assert row(table, "other")["difference"] == pytest.approx(-0.3 / 3)
    assert row(table, "other", "structure=cup")["cases"] == 2
    assert "dice leaves out 1 empty reference" in notes(table)
    assert "over all runs: other has 1. They count in the means" in notes(table)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"grid": "model"}, "on the model grid, not the source grid"),
        ({"definition": "dice, v0"}, "definitions of dice differ.*'dice, v0'.*workbench rescore"),
        ({"reference": ["r"] * 11 + ["other"]}, "different references, on 1 case: case011"),
        ({"tp": 9}, "different references"),
        ({"case": [f"case{n:03}" for n in range(1, 13)]}, "same cases.*lacks case000"),
        ({"case": ["case000"] * 12}, "case case000 twice"),
        ({"status": ["absent"] + ["ok"] * 11}, "same structures.*vessel in case000"),
        ({"evaluation": "other"}, "different versions of the validation and test cases"),
        ({"metric": "iou"}, "no score 'dice', only iou.*workbench rescore"),
        ({"subject": "nobody"}, "different values of subject"),
    ],
)
def test_scores_made_differently_are_never_subtracted(tmp_path, change, said):
    two_arms(tmp_path, base=SUBJECTS, **change)
    with pytest.raises(UserError, match=said):
        compare(tmp_path)


def test_an_undefined_score_drops_no_case(tmp_path):
    write_arm(tmp_path, "a", [0.5, 0.6, 0.7])
    write_arm(tmp_path, "b", [0.5, np.nan, 0.7], status=["ok", "undefined", "ok"])
    with pytest.raises(UserError, match="no value for b on case001"):
        compare(tmp_path)
    summary = cli("cases", tmp_path, "--summary", "--format", "csv").frame
    assert list(summary["mean"].isna()) == [False, True]


def test_scores_without_a_definition_compare_only_on_request(tmp_path):
    two_arms(tmp_path, definition="undeclared 1")
    assert "--trust-imports" in cli("compare", tmp_path).err
    assert "On request" in cli("compare", tmp_path, "--trust-imports").out


def test_a_plain_comparison_has_no_cautions(tmp_path):
    two_arms(tmp_path, base=GROUPS)
    assert compare(tmp_path, by="flagged").notes == [
        "Verdicts allow for the noise of seeds and cases, and need q < 0.05. "
        "Each metric and subset is tested on its own, so q is p."
    ]


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"shift": np.where(FLAGGED, 0.04, -0.02)}, "loss=focal moves in opposite directions"),
        ({"training": {"stop_reason": "cap", "kept_step": 30}}, "still improving: loss=focal."),
        ({"training": {"device": "cuda"}}, "differ in device"),
        ({"training": {"precision": "bf16"}}, "differ in precision"),
    ],
)
def test_what_would_mislead_is_pointed_out(tmp_path, keywords, said):
    two_arms(tmp_path, base=GROUPS, **keywords)
    assert said in notes(compare(tmp_path, by="flagged"))


def test_only_provenance_that_can_move_scores_is_pointed_out(tmp_path):
    old = {"workbench": "0.1", "pandas": "3.0", "torch": "2.12", "kornia": "0.7"}
    new = {"workbench": "0.2", "pandas": "3.1", "torch": "2.13", "kornia": "0.8", "monai": "1.6"}
    for settings, versions, n in (BASE, old, 1), (FOCAL, new, 2):
        training = {"behaviour": n, "source_digest": f"with {n} comments"}
        write_arm(tmp_path, settings, scores(n / 100), training=training, versions=versions)
    assert [note for note in compare(tmp_path).notes if "differ in" in note] == [
        f"The runs differ in {name}: {first} for loss=cce_dice; {second} for loss=focal."
        for name, first, second in [
            ("the version of the builtin trainer", 1, 2),
            ("torch", "2.12", "2.13"),
            ("kornia", "0.7", "0.8"),
        ]
    ]


@pytest.mark.parametrize(("source", "said"), [("old", False), ("ours", True)])
def test_own_code_is_compared_only_within_a_format(tmp_path, source, said):
    """Format 1 has one digest for the user's code and ours, so it equals no later digest."""
    for gamma, code, ours in (1, "old", source), (2, "new", "ours"):
        settings = {"loss": "mine", "loss._target_": "mine.Loss", "loss.gamma": gamma}
        write_arm(tmp_path, settings, scores(), code=code, training={"source_digest": ours})
    assert ("differ in your code" in notes(compare(tmp_path))) == said


@pytest.mark.parametrize("begun", [BASE, FOCAL])
def test_one_run_on_changed_code_leaves_a_finished_verdict_standing(tmp_path, begun):
    write_arm(tmp_path, BASE, scores(seeds=5))
    write_arm(tmp_path, FOCAL, scores(0.02, seeds=5))
    before = compare(tmp_path)
    (run,) = write_arm(tmp_path, begun, scores(-0.1, seeds=1), code="edited")
    table = compare(tmp_path)
    assert table.frame.equals(before.frame) and row(table)["verdict"] == "better"
    said = f"has begun: loss={begun['loss']}@{run.info.arm.id[:4]} (1 seed)"
    for command in ["compare"], ["cases", "--summary"]:
        assert said in " ".join(cli(command[0], tmp_path, *command[1:]).out.split())


def test_a_finished_newer_version_takes_over(tmp_path):
    two_arms(tmp_path)
    two_arms(tmp_path, -0.02, base={"code": "edited"})
    table = compare(tmp_path)
    assert row(table)["verdict"] == "worse" and "has begun" not in notes(table)


def test_an_arm_at_the_cap_that_had_peaked_is_not_marked(tmp_path):
    two_arms(tmp_path, training={"stop_reason": "cap"})
    assert "still improving" not in notes(compare(tmp_path))


def test_two_noisy_seeds_get_no_verdict_and_a_caution(tmp_path):
    write_arm(tmp_path, BASE, scores())
    write_arm(tmp_path, FOCAL, scores(seeds=2) + np.array([[0.003], [-0.025]]))
    table = compare(tmp_path)
    assert row(table)["multiple"] > 10 and row(table)["verdict"] == "unresolved"
    assert "Only two seeds for loss=focal" in notes(table)


def test_a_failed_seed_is_never_dropped_in_silence(tmp_path):
    run, *_ = two_arms(tmp_path)
    Attempt(run.info.arm, 4, failure="Diverged: the loss was not finite").save(tmp_path)
    assert "loss=focal seed 4, failed: Diverged" in notes(compare(tmp_path))
    assert cli("list", tmp_path, "--format", "csv").frame["state"].iloc[-1] == "failed"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"collapsed": false', '"collapsed": true', "predicting nothing"),
        ('"data_digest": "data"', '"data_digest": "more"', "loss=focal trained on other cases"),
    ],
)
def test_facts_in_a_record_reach_the_table(tmp_path, old, new, said):
    for run in two_arms(tmp_path):
        path = run.folder / "run.json"
        path.write_text(path.read_text().replace(old, new))
    assert said in notes(compare(tmp_path))
