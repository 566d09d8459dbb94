"""The leaderboard, on the published means and on made-up stores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import write_folds
from mask_files import refusal
from scipy import stats
from support import cli, write_arm

from workbench import leaderboard
from workbench.files import shipped
from workbench.stats.ranks import places, rank_arms, winners
from workbench.store.attempts import Attempt

PUBLISHED = shipped("measurements") / "anatomy3_published.csv"


def table(result, name):
    return result.frame.query("table == @name")


def won(frame, *cell):
    rows = frame[(frame[["modality", "structure"]] == list(cell)).all(axis=1)]
    assert len(rows)
    return set(rows.loc[rows["winner"].astype(bool), "participant"])


def means_file(tmp_path, text):
    (tmp_path / "means.csv").write_text(text)
    return tmp_path / "means.csv"


def imported(tmp_path, rows, *more):
    """Rows of arm, case, structure and Dice."""
    pd.DataFrame(rows, columns=["arm", "case", "structure", "dice"]).to_csv(tmp_path / "s.csv")
    result = cli(
        "import", tmp_path / "s.csv", "--into", tmp_path / "store", "--deterministic", *more
    )
    assert result.status == 0, result.err
    return tmp_path / "store"


def test_the_shipped_means_are_the_published_ones(reference):
    expected = pd.read_csv(reference / "anatomy3/published_results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(PUBLISHED, skiprows=1), expected)


def test_anatomy3_winners():
    result = cli("leaderboard", PUBLISHED, "--format", "csv")
    dice, distances = table(result, "winners"), table(result, "distances")
    for lung in "left lung", "right lung":
        assert won(dice, "CT", lung) == {"Kahl", "Jimenez", "Cid"}
    assert won(dice, "CTce", "right lung") == {"Jimenez", "He", "Cid"}  # exactly 0.01 apart
    assert won(dice, "CT", "pancreas") == won(dice, "CTce", "pancreas") == set()
    assert list(distances["winner"]) == list(dice["winner"])
    differ = distances[distances["disagrees"].astype(bool)]
    assert set(differ["modality"] + " " + differ["structure"]) == {
        "CT 1st lumbar vertebra",
        "CT left rectus abdominis",
    }


def test_the_reader_needs_no_store_and_credits_both_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("read", "anatomy3")
    assert result.out.count("Goksel et al.") == 2 and result.out.count("disagrees") == 2, result.err
    lung = next(
        line for line in result.out.splitlines() if line.startswith("CT ") and "lung" in line
    )
    assert lung.split()[3:] == ["-", "*0.972", "0.952", "*0.972", "*0.972"]


def test_the_tie_and_the_cutoff_can_be_set():
    dice = leaderboard(PUBLISHED, tie=0, cutoff=0.4).tables["winners"].frame
    assert won(dice, "CT", "right lung") == {"Kahl", "Jimenez"}
    assert won(dice, "CT", "pancreas") == {"Jimenez"}
    assert "margin of 0 or more" in refusal(cli("leaderboard", PUBLISHED, "--tie", "nan"))
    assert "from 0 to 1" in refusal(cli("leaderboard", PUBLISHED, "--cutoff", 60))


def test_the_cutoff_is_inclusive_and_holds_for_each_tied_entry():
    means = np.array([[0.605, 0.6, 0.599, np.nan], [np.nan] * 4])
    assert winners(means, 1, 0.01, 0.6).tolist() == [[True, True, False, False], [False] * 4]
    assert winners(np.array([2.0, 2.4, 2.5, 3]), -1, 0.5, 2.4).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_means_as_people_type_them(tmp_path):
    text = (
        "Results\n\nParticipant;Structure;DICE;HD95\nA;Liver;0,9;2,5\nb;liver.;91 %;2,5\nB ;x;-;\n"
    )
    frame = leaderboard(means_file(tmp_path, text)).tables["distances"].frame
    assert frame[["structure", "participant", "winner", "disagrees"]].to_numpy().tolist() == [
        ["Liver", "A", True, False],
        ["Liver", "b", True, False],
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,liver,91,1", "from 0 to 1"),
        ("A,liver,0.9,-1", "no distance is negative"),
        ("A,liver,0.9,1\na,Liver,0.8,1", "lines 2, 3"),
        ("A,liver,0.9,1\n,spleen,0.8,1", "no participant"),
        ("A,liver,0.9 (0.1),1", "not a plain number"),
    ],
)
def test_ambiguous_means_are_refused(tmp_path, rows, cause):
    path = means_file(tmp_path, f"participant,structure,dice,assd\n{rows}\n")
    assert cause in refusal(cli("leaderboard", path))


def test_partial_entries_are_ranked_only_where_they_deliver(tmp_path):
    rows = [("full", case, organ, 0.8) for case in "abcd" for organ in ("liver", "spleen")]
    rows += [("part", case, "liver", 0.96) for case in "abc"]
    tables = leaderboard(imported(tmp_path, rows)).tables
    assert tables["winners"].cells()[1:] == [
        ["liver", "*0.800", "0.720"],
        ["spleen", "*0.800", "-"],
    ]
    assert "part 1." in " ".join(tables["winners"].notes)
    ranking = tables["ranking"].frame
    assert list(ranking["value"]) == pytest.approx([0.8, 0.36])
    assert ranking[["entered", "wins"]].to_numpy().tolist() == [[2, 2], [1, 0]]


def test_arms_that_cannot_be_compared_are_refused(tmp_path):
    write_arm(tmp_path / "1", "a", [0.8, 0.9])
    write_arm(tmp_path / "1", "b", [0.8, 0.9], reference="another")
    assert "different references" in refusal(cli("leaderboard", tmp_path / "1"))
    write_arm(tmp_path / "2", "a", [0.8, 0.9])
    write_arm(tmp_path / "2", "b", [0.8, 0.9], case=["x", "y"])
    assert "share no case" in refusal(cli("leaderboard", tmp_path / "2"))
    write_arm(tmp_path / "3", "a", [0.8, np.nan], status=["ok", "undefined"])
    assert "no value" in refusal(cli("leaderboard", tmp_path / "3"))


def test_a_collapsed_network_scores_nothing_but_has_entered(tmp_path):
    write_arm(tmp_path, {"loss": "dice"}, [[0.8, 0.9], [0.7, 0.8]])
    write_arm(tmp_path, {"loss": "cce"}, [[0, 0]], tp=0, fp=0, fn=9, status="missed")
    tables = leaderboard(tmp_path).tables
    assert tables["winners"].cells()[1] == ["vessel", "*0.800", "0.000"]
    assert list(tables["margins"].frame["verdict"]) == ["needs seeds"]
    assert "One run of loss=cce" in tables["ranking"].notes[-1]


def test_a_distance_ranks_downwards_with_no_margins_of_its_own(tmp_path):
    write_arm(tmp_path, "far", [3.005, 3.005], metric="hd")
    write_arm(tmp_path, "near", [3, 3], metric="hd")
    tables = leaderboard(tmp_path, "hd").tables
    assert list(tables["winners"].frame["winner"]) == [False, True]
    assert list(tables["ranking"].frame["participant"]) == ["near", "far"]


def test_the_two_rankings_can_differ(tmp_path):
    write_arm(tmp_path, "steady", [0.8, 0.8, 0.8, 0.8])
    write_arm(tmp_path, "brittle", [0.85, 0.85, 0.85, 0.1])
    for method, order, values in (
        ("mean-then-rank", ["steady", "brittle"], [0.8, 0.6625]),
        ("rank-then-mean", ["brittle", "steady"], [1.25, 1.75]),
    ):
        frame = table(
            cli("leaderboard", tmp_path, "--ranking", method, "--format", "csv"), "ranking"
        )
        assert list(frame["participant"]) == order
        assert list(frame["value"]) == pytest.approx(values)
        assert list(frame["best_rank"]) == [1, 1] and list(frame["worst_rank"]) == [2, 2]


def test_wins_and_ties_against_the_paired_t_test(tmp_path):
    best, wobble = np.linspace(0.7, 0.9, 12), np.tile([-1, 1], 6)
    others = {
        "clearly behind": (best - 0.05 + 0.01 * wobble, "win", True),
        "noisily behind": (best - 0.02 + 0.08 * wobble, "win", False),
        "truly level": (best - 0.001 + 0.004 * wobble, "tie", True),
        "noisily level": (best - 0.001 + 0.08 * wobble, "tie", False),
    }
    write_arm(tmp_path, "best", best)
    for name, (values, *_) in others.items():
        write_arm(tmp_path, name, values)
    frame = leaderboard(tmp_path).tables["margins"].frame.set_index("participant")
    for name, (values, *outcome) in others.items():
        interval = stats.ttest_rel(best, values).confidence_interval()
        assert list(frame.loc[name, ["low", "high"]]) == pytest.approx(list(interval))
        assert list(frame.loc[name, ["outcome", "survives"]]) == outcome


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_places_are_scipys(numbers):
    merit = np.array(numbers, float)
    assert list(places(merit)) == list(stats.rankdata(-merit, "min"))
    assert list(places(merit, 0.5)) == list(stats.rankdata(-merit))


def test_the_bootstrap_matches_its_exact_value():
    # The second arm is first unless the last of four cases is drawn: (3/4)^4 of the time.
    arms = [np.array([[0.8] * 4]), np.array([[0.85, 0.85, 0.85, 0.1]])]
    ranking = rank_arms(arms, np.zeros(4, int), np.arange(4), draws=4000)
    assert ranking.shares[1, 0] == pytest.approx(0.75**4, abs=0.025)


def test_seed_noise_widens_a_range_and_cells_weigh_alike():
    cells, units = np.array([0, 0, 0, 1]), np.array([0, 1, 2, 0])
    steady, noisy = np.array([[0.8, 0.8, 0.8, 0.6]]), np.array([[0.5] * 4, [0.7] * 4, [0.85] * 4])
    ranking = rank_arms([steady, noisy], cells, units)
    assert list(ranking.scores) == pytest.approx([0.7, 2.05 / 3])
    assert ranking.ranges.tolist() == [[1, 1], [2, 2]]
    certain = rank_arms([steady, noisy.mean(axis=0, keepdims=True)], cells, units)
    assert certain.ranges.tolist() == [[1, 2], [1, 2]]


def test_the_stability_figure_draws_the_shares(tmp_path):
    write_arm(tmp_path, "$brittle$", [0.85, 0.85, 0.85, 0.1])
    write_arm(tmp_path, "steady", [0.8] * 4)
    board = leaderboard(tmp_path)
    (axes,) = board.stability().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["steady", "$brittle$"]
    areas = axes.collections[1].get_sizes()
    assert areas[0] / areas[:2].sum() == pytest.approx(
        board.tables["ranking"].frame["first_share"][0]
    )
    assert cli("leaderboard", tmp_path, "--figure", tmp_path / "ranks.pdf").status == 0
    assert (tmp_path / "ranks.pdf").read_bytes().startswith(b"%PDF")
    assert "per-case" in refusal(cli("leaderboard", PUBLISHED, "--figure", tmp_path / "a.png"))


def test_only_an_entry_can_be_partial_and_not_a_network_or_a_seed(tmp_path):
    write_arm(tmp_path / "1", {"loss": "dice"}, [[0.8, 0.9]])
    write_arm(tmp_path / "1", "on more cases", [0.8, 0.9, 0.9])
    assert "loss=dice (seed 1) lacks vessel in case002" in refusal(
        cli("leaderboard", tmp_path / "1")
    )
    (tmp_path / "folds.csv").write_text("seed,case,dice\n1,a,0.9\n2,b,0.9\n")
    cli("import", tmp_path / "folds.csv", "--into", tmp_path / "2", "--arm", "net")
    assert "net (seed 1) lacks 1 in b" in refusal(cli("leaderboard", tmp_path / "2"))


@pytest.mark.parametrize("name", ["id", "kind", "run", "row", "absent", "missed", "cell"])
def test_an_attribute_may_have_any_name(tmp_path, name):
    write_arm(tmp_path, "a", [0.8, 0.9], **{name: ["x", "y"]})
    for by, means in (None, [0.85]), (name, [0.8, 0.9]):
        frame = leaderboard(tmp_path, by=by).tables["winners"].frame
        assert list(frame["value"]) == pytest.approx(means)


def test_modalities_are_kept_apart_however_the_heading_is_spelt(tmp_path):
    write_arm(tmp_path, "a", [0.8, 0.9], Modality=["CT", "MR"])
    assert list(leaderboard(tmp_path).tables["winners"].frame["value"]) == [0.8, 0.9]


def test_the_best_of_many_equal_entries_rarely_gets_a_verdict(tmp_path):
    rng, cells = np.random.default_rng(0), 150
    columns = {"case": list("abcdefghijklmnopqrst") * cells}
    columns["structure"] = np.repeat(np.arange(cells), 20).astype(str)
    for entry in range(12):
        write_arm(tmp_path, f"team {entry}", rng.normal(0.8, 0.05, 20 * cells), **columns)
    frame = leaderboard(tmp_path).tables["margins"].frame
    assert frame.loc[frame["verdict"] == "better", "structure"].nunique() / cells <= 0.08


def lesions(store, name, dice, alarms, pixels=2000):
    """Ten cases with a lesion and twenty without, on `alarms` of which the entry marks one."""
    values = np.r_[dice + np.tile([-0.01, 0.01], 5) * (1 + dice), [np.nan] * 20]
    counts = {"tp": [80] * 10 + [0] * 20, "fn": [9] * 10 + [0] * 20}
    counts["fp"] = [9] * 10 + [pixels] * alarms + [0] * (20 - alarms)
    status = ["ok"] * 10 + ["absent"] * 20
    write_arm(store, name, values, status=status, site=["a", "b"] * 10 + ["c"] * 10, **counts)


@pytest.mark.parametrize("ranking", ["mean-then-rank", "rank-then-mean"])
def test_false_alarms_count_in_the_rank_but_for_anatomy3s_rules(tmp_path, ranking):
    lesions(tmp_path, "painter", 0.93, 20)
    lesions(tmp_path, "careful", 0.85, 1)
    tables = leaderboard(tmp_path, ranking=ranking).tables
    assert list(tables["winners"].frame["value"]) == pytest.approx([9.3 / 30, 8.5 / 11])
    assert tables["false_alarms"].cells()[1] == ["vessel", "100%", "5%"]
    assert list(tables["ranking"].frame["participant"]) == ["careful", "painter"]
    assert list(tables["ranking"].frame["false_alarms"]) == pytest.approx([0.05, 1])
    margins = tables["margins"].frame
    assert list(margins["verdict"]) == ["mixed", "better"] and margins["survives"][0] is False

    tables = leaderboard(tmp_path, ranking=ranking, rules="anatomy3").tables
    assert list(tables["winners"].frame["value"]) == pytest.approx([0.93, 0.85])
    assert tables["ranking"].frame["participant"][0] == "painter" and "false_alarms" in tables


def test_false_alarms_count_where_a_site_has_no_lesion_at_all(tmp_path):
    lesions(tmp_path, "painter", 0.9, 20)
    frame = leaderboard(tmp_path, by="site").tables["winners"].frame
    assert list(frame["site"]) == ["a", "b"] and frame["value"].mean() == pytest.approx(4.5 / 20)


@pytest.mark.parametrize("ranking", ["mean-then-rank", "rank-then-mean"])
def test_marking_a_structure_that_no_reference_has_costs_rank(tmp_path, ranking):
    """Four cases with two organs. The painter marks a tumour in each: 8 scores and 4 misses."""
    for name, dice, rows in ("painter", [0.9, 0.8], 12), ("careful", [0.8, 0.9], 8):
        columns = {"case": list("abcd") * 3, "modality": ["CT"] * 12}
        columns["structure"] = np.repeat(["liver", "spleen", "tumour"], 4)
        columns |= {"status": ["ok"] * 8 + ["absent"] * 4, "tp": [8] * 8 + [0] * 4, "fn": [0] * 12}
        values = np.repeat([*dice, np.nan], 4)[:rows]
        write_arm(tmp_path, name, values, **{key: own[:rows] for key, own in columns.items()})
    tables = leaderboard(tmp_path, ranking=ranking).tables
    frame = tables["ranking"].frame
    assert frame[["participant", "rank"]].to_numpy().tolist() == [["careful", 1], ["painter", 2]]
    assert ranking != "mean-then-rank" or list(frame["value"]) == pytest.approx([0.85, 6.8 / 12])
    assert tables["false_alarms"].cells()[1:] == [["all", "tumour", "100%", "0%"]]
    assert list(tables["winners"].frame["value"]) == pytest.approx([0.9, 0.8, 0.8, 0.9])
    assert list(leaderboard(tmp_path, rules="anatomy3").tables["ranking"].frame["rank"]) == [1, 1]


def test_an_unstable_arm_wins_nothing_and_ranks_last(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.002, (3, 8))
    write_arm(tmp_path, {"loss": "dice"}, 0.8 + noise)
    run, *_ = write_arm(tmp_path, {"loss": "focal"}, 0.9 - noise)
    Attempt(run.info.arm, 4, failure="The loss became NaN", blame="run").save(tmp_path)
    tables = leaderboard(tmp_path).tables
    assert list(tables["winners"].frame["winner"]) == [True, False]
    last = tables["ranking"].frame.iloc[-1]
    assert (last["participant"], last["best_rank"]) == ("loss=focal", 2)
    assert last["remark"].startswith("unstable (1 of 4")
    assert not tables["margins"].frame["survives"].any()


@pytest.mark.parametrize("seeds", [1, 2])
def test_one_lucky_fold_does_not_settle_a_rank(tmp_path, seeds):
    folds, level = np.arange(100) % 5, np.linspace(0.7, 0.9, 100)
    write_folds(tmp_path, "loss=dice", [level] * seeds, folds)
    write_folds(tmp_path, "loss=focal", [level - 0.002 + 0.05 * (folds == 0)] * seeds, folds)
    ranking = leaderboard(tmp_path).tables["ranking"].frame
    assert list(ranking["value"]) == pytest.approx([0.808, 0.8])
    assert ranking["first_share"][0] == pytest.approx(1 - 0.8**5, abs=0.05)
