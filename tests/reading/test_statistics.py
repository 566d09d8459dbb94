import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from workbench import UserError, paired, verdicts
from workbench.stats.noise import Scores, noise_of
from workbench.stats.paired import own_pair
from workbench.stats.significance import p_values, threshold
from workbench.stats.verdicts import adjust, verdict


@pytest.mark.parametrize("name", ["clear_loss", "noisy_seeds", "uneven_cases"])
def test_paired_matches_the_reference(reference, name):
    case = json.loads((reference / "paired.json").read_text())[name]
    result = paired(case["arm"], case["baseline"])
    found = {key: getattr(result, key) for key in case["expected"]}
    assert found == pytest.approx(case["expected"], rel=1e-9, abs=1e-12)


SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "false_verdicts.py"))
DESIGNS, Noise = SIMULATION["DESIGNS"], SIMULATION["Noise"]
HARD = [Noise(5, 1), Noise(3, 0.1, 10, -0.9), Noise(20, 0.1, 10, 0.9, heavy=True)]


@pytest.mark.parametrize("name", [name for name, design in DESIGNS.items() if design.cases <= 30])
def test_equal_arms_seldom_get_a_verdict(name):
    design = DESIGNS[name]
    mixes = HARD if design.shared and design.other == "alike" else [HARD[0], Noise(5, 0.1, 10)]
    mixes = [Noise(0.1, 1)] if design.cases < 30 else mixes
    if design.folds and design.seeds > 1 and not design.shared:
        mixes = [Noise(3, 0.1, 10, of_seed=10)]
    worst = max(SIMULATION["false_verdict_rate"](design, noise, 4000) for noise in mixes)
    assert worst <= 0.065


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(2, 12), st.sampled_from([None, "same"]))
def test_the_strict_p_reaches_a_level_at_its_threshold(seed, seeds, cases, streams):
    rng = np.random.default_rng(seed)
    arms = rng.random((2, seeds, cases)) + rng.exponential(0.3) * rng.random((2, seeds, 1))
    noise = noise_of([(1, Scores.of(arms[0], streams)), (-1, Scores.of(arms[1], streams))])
    for level in 0.05, 0.004:
        under, over = (p_values(noise, threshold(noise, level) * x).strict for x in (0.999, 1.001))
        assert over < level < under


def test_shared_seeds_that_differ_only_case_by_case_keep_their_power():
    """Such noise is known well, so it must not be read at two degrees of freedom."""
    gaps = np.random.default_rng(0).normal(0, 120**0.5, (2000, 3, 40))
    noise = noise_of([(1, Scores.of(gaps, "same")), (-1, Scores.of(0 * gaps, "same"))])
    assert (p_values(noise, gaps.mean(axis=(1, 2)) + 2.5).strict < 0.05).mean() > 0.28


def test_shared_seeds_give_the_paired_t_test_on_seed_means():
    arm, baseline = np.array([0.70, 0.74, 0.79]), np.array([0.69, 0.72, 0.775])
    ease = np.linspace(0, 0.1, 5)
    result = paired(arm[:, None] + ease, baseline[:, None] + ease, shared_seeds=True)
    assert result.p == pytest.approx(stats.ttest_rel(arm, baseline).pvalue)


def test_shared_seeds_find_a_gain_that_common_noise_hides():
    rng = np.random.default_rng(0)
    base = 0.8 + rng.normal(0, 0.01, (3, 1)) + rng.normal(0, 0.01, (3, 40))
    arms = {"new": base + rng.normal(0.002, 0.001, (3, 40)), "base": base, "fixed": base[0] - 0.1}
    table = verdicts(arms, baseline="base", shared_seeds=True)
    assert list(table) == ["arm", "difference", "low", "high", "p", "q", "verdict"]
    assert list(table["verdict"]) == ["better", "worse"]
    assert table["q"].to_numpy() == pytest.approx(stats.false_discovery_control(table["p"]))
    assert list(verdicts(arms, "base", higher_is_better=False)["verdict"]) == [
        "unresolved",
        "better",
    ]


def test_frames_are_matched_by_their_labels():
    rng = np.random.default_rng(0)
    base = pd.DataFrame(rng.normal(0.8, 0.05, (3, 6)), [1, 2, 3], list("abcdef"))
    new = base + rng.normal(0.01, 0.001, (3, 6))
    assert paired(new.iloc[::-1, ::-1], base, True) == paired(new.values, base.values, True)
    assert paired(new.mean()[::-1], base).p == pytest.approx(paired(new.mean().values, base).p)
    with pytest.raises(UserError, match="Only one side has the case"):
        paired(new.rename(columns={"a": "z"}), base)
    with pytest.raises(UserError, match="Only one side has the seed 4, 1"):
        paired(new.rename({1: 4}), base, shared_seeds=True)


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"baseline": "c"}, "no arm 'c'"),
        ({"shared_seeds": True}, "b against a: The arm has 2 seeds and the baseline 3"),
        ({"bounds": (0, 0.5)}, "outside the bounds"),
    ],
)
def test_verdicts_names_a_mistake(keywords, said):
    with pytest.raises(UserError, match=said):
        verdicts({"a": np.ones((3, 4)), "b": np.ones((2, 4))}, **keywords)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_q_is_benjamini_hochberg(p):
    assert adjust(p) == pytest.approx(stats.false_discovery_control(p))


def test_an_untested_row_is_no_part_of_the_family():
    assert adjust([0.01, np.nan, 0.04]) == pytest.approx([0.02, np.nan, 0.04], nan_ok=True)


def test_two_deterministic_arms_get_the_paired_t_test():
    arm, baseline = np.random.default_rng(1).random((2, 9))
    result, expected = paired(arm, baseline), stats.ttest_rel(arm, baseline)
    assert (result.low, result.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert result.p == pytest.approx(expected.pvalue)
    assert np.isnan(result.multiple)


def test_noise_from_seeds_alone_gives_welchs_test():
    arm, baseline = np.array([0.70, 0.74, 0.79]), np.array([0.68, 0.69, 0.67, 0.70])
    ease = np.linspace(0, 0.1, 5)
    result = paired(arm[:, None] + ease, baseline[:, None] + ease)
    assert result.p == pytest.approx(stats.ttest_ind(arm, baseline, equal_var=False).pvalue)


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(2, 12))
def test_swapping_the_sides_mirrors_the_interval(seed, seeds, cases):
    arm, baseline = np.random.default_rng(seed).random((2, seeds, cases))
    there, back = paired(arm, baseline), paired(baseline, arm)
    assert (there.low, there.high, there.p) == pytest.approx((-back.high, -back.low, back.p))


def test_the_floor_is_a_gap_or_its_standard_error():
    assert paired([0.5, 0.5], [[0.7, 0.8], [0.6, 0.7]]).floor == pytest.approx(0.1)
    crossing = np.array([[0.7, 0.8], [0.8, 0.7]])
    assert paired([0.5, 0.5], crossing).floor == pytest.approx(0.1)
    assert own_pair(crossing) == pytest.approx(0)


def test_one_run_keeps_its_difference_and_multiple_but_gets_no_verdict():
    result = paired([[0.9, 1.0]], [[0.7, 0.8], [0.6, 0.7]])
    assert (result.difference, result.multiple) == pytest.approx((0.25, 2.5))
    assert verdict(result, np.nan, 1) == "needs seeds"


@pytest.mark.parametrize(
    ("arm", "baseline", "reason"),
    [
        ([[0.9], [0.8]], [[0.1], [0.2]], "one case"),
        ([0.3, 0.8, 0.4], [0.2, 0.7, 0.3], "the same everywhere"),
    ],
)
def test_without_measurable_noise_there_is_no_interval(arm, baseline, reason):
    result = paired(arm, baseline)
    assert np.isnan(result.low) and reason in result.reason
    assert verdict(result, np.nan, 1, margin=5) == "unresolved"


@pytest.mark.parametrize("arm", [[0.5], [0.5, np.nan], [], np.ones((2, 2, 2))])
def test_bad_arrays_are_refused(arm):
    with pytest.raises(UserError, match="The arm has"):
        paired(arm, [0.5, 0.6])
