"""Verdicts that the score alone would get wrong."""

import numpy as np
import pytest
from made_runs import arm_info, rows, write_run
from scipy import stats
from support import cli, write_arm

from workbench import Study, cases, compare, paired, verdicts
from workbench.store.attempts import Attempt

EASE = np.linspace(0.6, 0.8, 10)
NOISE = np.random.default_rng(0).normal(0, 0.002, (2, 3, 10))
BASE, FOCAL = "loss=cce_dice", "loss=focal"


def write(store, name, shift=0.0, seeds=(1, 2, 3), settings=None, **facts):
    arm = arm_info(name, **settings or {})
    for seed, noise in zip(seeds, NOISE[int(name != BASE)], strict=False):
        write_run(store, arm, seed, rows(EASE + shift + noise), **facts)
    return arm


def write_lesions(store, name, shift, false_pixels):
    """Ten cases with a lesion, and twenty without."""
    columns = {"status": ["ok"] * 10 + ["absent"] * 20, "ill": ["yes"] * 10 + ["no"] * 20}
    columns |= {"tp": [80] * 10 + [0] * 20, "fn": [20] * 10 + [0] * 20}
    columns["fp"] = [10] * 10 + list(np.broadcast_to(false_pixels, 20))
    for seed, noise in enumerate(NOISE[int(name != BASE)], 1):
        values = [*(EASE + shift + noise), *[np.nan] * 20]
        write_run(store, arm_info(name), seed, rows(values, **columns))


def called(table, arm=FOCAL):
    return list(table.frame.loc[table.frame["arm"] == arm, "verdict"])


@pytest.mark.parametrize(
    ("shift", "base", "own", "expected"),
    [
        (0.05, 0, 2000, ["mixed", "worse", "worse"]),
        (0.05, 1, np.arange(20) + 2000, ["mixed", "unresolved", "worse"]),
        (-0.05, 2000, 0, ["mixed", "better", "better"]),
        (0.05, 2000, 0, ["better", "better", "better"]),
        (0.05, 0, 0, ["better", "unresolved"]),
    ],
)
def test_false_alarms_have_rows_and_a_say(tmp_path, shift, base, own, expected):
    write_lesions(tmp_path, BASE, 0, base)
    write_lesions(tmp_path, FOCAL, shift, own)
    assert called(compare(tmp_path)) == expected
    wide = Study(tmp_path, [BASE, FOCAL]).paired("", ["verdict"])
    assert called(wide) == expected[:1] and "false alarms" in wide.cells()[0]


def test_false_alarms_reach_subsets_and_pooled_scores(tmp_path):
    write_lesions(tmp_path, BASE, 0, 0)
    write_lesions(tmp_path, FOCAL, 0.05, [500] * 15 + [0] * 5)
    frame = compare(tmp_path, by="ill").frame.groupby(["metric", "subset"]).last()
    assert frame["verdict"]["dice"].to_dict() == {"all": "mixed", "ill=yes": "better"}
    assert frame["mean"]["false_alarms", "ill=no"] == 0.75
    assert frame["mean"]["false_pixels", "all"] == 375
    assert "mixed (more false alarms)" in " ".join(compare(tmp_path).to_markdown().split())
    summary = cases(tmp_path, pooled=True).frame
    assert list(summary["pooled"]) == pytest.approx([1600 / 1900, 1600 / 9400])
    assert list(summary["false_alarms"]) == [0, 15]
    healthy = cases(tmp_path, pooled=True, by="ill").frame.query("subset == 'ill=no'")
    assert list(healthy["false_alarms"]) == [0, 15] and healthy["mean"].isna().all()
    assert len(cases(tmp_path, worst=1, by="ill").frame) == 2


@pytest.mark.parametrize("shift", [0.05, 0.0, -0.05])
@pytest.mark.parametrize("blame", ["run", "machine"])
def test_an_arm_that_failed_by_its_own_fault_is_unstable(tmp_path, shift, blame):
    write(tmp_path, BASE)
    Attempt(write(tmp_path, FOCAL, shift), 4, failure="it ended", blame=blame).save(tmp_path)
    usual = {0.05: "better", 0.0: "equivalent", -0.05: "worse"}[shift]
    assert called(compare(tmp_path, margin=0.02)) == ["unstable" if blame == "run" else usual]


@pytest.mark.parametrize(
    ("shift", "expected"), [(0.05, "better"), (0.0, "unresolved"), (-0.05, "unresolved")]
)
def test_an_unstable_baseline_wins_nothing(tmp_path, shift, expected):
    Attempt(write(tmp_path, BASE), 4, failure="Diverged", blame="run").save(tmp_path)
    write(tmp_path, FOCAL, shift)
    table = compare(tmp_path, margin=0.02)
    assert called(table) == [expected] and "baseline (1 of 4 runs failed)" in table.to_markdown()


def test_an_arm_with_no_surviving_run_has_a_row(tmp_path):
    write(tmp_path, BASE)
    Attempt(arm_info(FOCAL), 1, failure="Diverged", blame="run").save(tmp_path)
    assert called(compare(tmp_path)) == ["unstable"]
    for format in "table", "markdown", "latex", "json":
        assert "unstable" in cli("compare", tmp_path, "--by", "structure", "--format", format).out


@pytest.mark.parametrize(("shift", "expected"), [(0.05, "unstable"), (-0.5, "worse")])
def test_a_collapsed_arm_can_only_lose(tmp_path, shift, expected):
    write(tmp_path, BASE)
    write(tmp_path, FOCAL, shift, collapsed=True)
    assert called(compare(tmp_path)) == [expected]


@pytest.mark.parametrize(
    ("other", "shared"),
    [({}, True), ({"seeds": (1, 2, 4)}, False), ({"settings": {"model": "linknet"}}, False)],
)
def test_seeds_are_paired_only_where_runs_share_them(tmp_path, other, shared):
    write(tmp_path, BASE)
    write(tmp_path, FOCAL, **other)
    row = compare(tmp_path).frame.iloc[1]
    assert row["p"] == pytest.approx(paired(NOISE[1], NOISE[0], shared).p)
    assert row["paired_by"] == ("seed" if shared else "case")


@pytest.mark.parametrize("scale", [1, 100])
def test_an_interval_keeps_within_the_metrics_range(tmp_path, scale):
    for name, levels in (BASE, [0.0, 0.0, 0.0]), (FOCAL, [0.1, 0.9, 0.95]):
        for seed, level in enumerate(levels, 1):
            write_run(tmp_path, arm_info(name), seed, rows(scale * (level + EASE / 100)))
    assert compare(tmp_path).frame["high"][1] == scale


def test_an_unresolved_row_whose_interval_excludes_zero_says_why(tmp_path):
    gaps = np.tile([-0.01, 0.01], 5)
    for name, values in ("a", EASE), ("b", EASE + gaps + 0.008), ("c", EASE + gaps):
        write_run(tmp_path, arm_info(name, deterministic=True), 1, rows(values))
    table = compare(tmp_path)
    assert table.frame["low"][1] > 0 and table.cells()[2][-1] == "unresolved (2 tests)"
    assert "seeds" not in " ".join(table.notes)


@pytest.mark.parametrize(("t", "expected"), [(8, "unresolved (too few seeds)"), (11, "better")])
def test_two_seeds_need_the_t_of_one_degree_of_freedom(tmp_path, t, expected):
    base = 0.5 + EASE / 10 + np.array([[-0.001], [0.001]])
    other = base + t * 0.001
    write_arm(tmp_path, "a", base)
    write_arm(tmp_path, "b", other)
    table = compare(tmp_path)
    assert table.frame["q"][1] < 0.05 and table.cells()[2][-1] == expected
    assert list(verdicts({"a": base, "b": other})["verdict"]) == [expected.split()[0]]


@pytest.mark.parametrize(("t", "expected"), [(3.8, "unresolved (too few cases)"), (4, "better")])
def test_three_cases_need_the_t_of_two_degrees_of_freedom(tmp_path, t, expected):
    base = 0.5 + np.linspace(-0.01, 0.01, 5)[:, None] + EASE[:3] / 10
    gains = np.array([-0.01, 0, 0.01])
    write_arm(tmp_path, "a", base)
    write_arm(tmp_path, "b", base + gains + t * stats.sem(gains))
    table = compare(tmp_path)
    assert table.frame["q"][1] < 0.05 and table.cells()[2][-1] == expected


def test_marking_all_of_a_few_empty_references_holds_up_a_verdict(tmp_path):
    columns = {"status": ["ok"] * 6 + ["absent"] * 4, "tp": [8] * 6 + [0] * 4, "fn": 0}
    for name, noise, marks in zip("ab", NOISE, (0, 900), strict=True):
        write_arm(tmp_path, name, EASE + noise + marks / 9000, fp=marks, **columns)
    assert compare(tmp_path).cells()[2][-1] == "unresolved (more false alarms)"


def test_a_verdict_says_when_false_alarms_are_unknown(tmp_path):
    columns = dict.fromkeys(["tp", "fp", "fn"]) | {"status": ["ok"] * 9 + ["absent"]}
    for name, noise, shift in zip("ab", NOISE, (0, 0.05), strict=True):
        write_arm(tmp_path, name, EASE + noise + shift, **columns)
    assert compare(tmp_path).cells()[2][-1] == "better (false alarms unknown)"


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        ({"threshold": 0.5}, None),
        ({"threshold": 0.3}, "threshold of 0.5 for loss=cce_dice, 0.3 for loss=focal."),
        ({"threshold": 0.3, "threshold_on_val": True}, "loss=focal (chosen on validation cases)"),
    ],
)
def test_an_unusual_threshold_is_shown(tmp_path, facts, said):
    write(tmp_path, BASE, threshold=0.5)
    write(tmp_path, FOCAL, **facts)
    notes = " ".join(compare(tmp_path).notes)
    assert said in notes if said else "threshold" not in notes


@pytest.mark.parametrize(
    ("steps", "dice", "said"),
    [
        ([11, 22, 33, 44], [0.1, 0.26, 0.2, 0.2], "stopped after 44 steps"),
        ([250, 500, 750, 1000], [0.4, 0.55, 0.65, 0.72], "still rose by 0.07"),
        ([250, 500, 750, 1000], [0.865, 0.873, 0.881, 0.883], None),
        (range(50, 550, 50), [*np.linspace(0.5, 0.85, 6), 0.865, 0.873, 0.881, 0.883], None),
    ],
)
def test_an_undertrained_baseline_is_pointed_out(tmp_path, steps, dice, said):
    write(tmp_path, BASE, history={"step": steps, "val_dice": dice})
    notes = " ".join(compare(tmp_path).notes)
    assert said in notes if said else "undertrained" not in notes


@pytest.mark.parametrize("budget", ["quick", "full"])
def test_a_low_flat_curve_is_blamed_on_a_small_budget(tmp_path, budget):
    history = {"step": [300, 600], "val_dice": [0.1, 0.1]}
    write(tmp_path, BASE, settings={"budget": budget}, history=history)
    assert ("undertrained" in " ".join(compare(tmp_path).notes)) == (budget == "quick")
