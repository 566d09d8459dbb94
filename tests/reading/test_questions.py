"""Effects, tuning, several data sets, the paper's table, own names and the methods."""

import runpy
import shutil
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_runs import arm_info, rows, write_folds, write_run
from scipy import stats
from study_store import EASE, scores
from support import cli, write_arm

from workbench import Store, UserError, compare
from workbench.analysis.effects import effects
from workbench.analysis.methods import methods
from workbench.analysis.tuning import tunable_setting
from workbench.stats.effects import effect_weights

ROOT = Path(__file__).parents[2]
CHASE = ROOT / "records/published/chase"
SIMULATION = runpy.run_path(str(ROOT / "benchmarks/false_verdicts.py"))
LUCK = np.random.default_rng(0).normal(0, 0.002, (4, 3, 1))
VAL = [f"val{n}" for n in range(12)]
SHIFTS = {("cce_dice", "flips"): 0, ("cce_dice", "standard"): 0.02}
SHIFTS |= {("dice", "flips"): 0.04, ("dice", "standard"): 0.12}


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    store = tmp_path_factory.mktemp("ablation")
    for ((loss, augment), shift), luck in zip(SHIFTS.items(), LUCK, strict=True):
        settings = {"loss": loss} | ({"augment": augment} if augment != "flips" else {})
        write_arm(store, settings, EASE + shift + luck, training={"streams": "shared"})
    write_arm(store, {"model.filters": 4}, scores(-0.1))
    return store


def test_effects_are_t_tests_on_each_seeds_contrast(ablation):
    result = cli("effects", ablation, "--factors", "loss,augment", "--format", "csv")
    frame = result.frame
    assert list(frame["effect"]) == [
        "loss=dice",
        "augment=standard",
        "loss=dice x augment=standard",
    ]
    a, b, c, d = np.array(list(SHIFTS.values()))[:, None] + LUCK[..., 0]
    for n, values in enumerate([(c + d - a - b) / 2, (b + d - a - c) / 2, d - c - b + a]):
        test = stats.ttest_1samp(values, 0)
        expected = [values.mean(), *test.confidence_interval(), test.pvalue]
        assert list(frame.loc[n, ["difference", "low", "high", "p"]]) == pytest.approx(expected)
    assert set(frame["verdict"]) == {"better"} and "Left out" in result.err


def test_effects_of_any_design_leave_only_what_was_put_in():
    means = np.add.outer(np.add.outer([0, 1, 5], [0, 2]), [0, 7]).ravel()
    found = {key: weights @ means for key, weights in effect_weights([3, 2, 2]).items()}
    assert list(found.values()) == pytest.approx([1, 5, 2, 7] + [0] * 7)


def test_effects_on_a_distance_over_folds_of_subjects(tmp_path):
    rng, folds = np.random.default_rng(1), np.repeat(range(4), 6)
    columns = {"metric": "hd95", "definition": "hd95 in mm, v1"}
    columns["subject"] = [f"s{n // 2}" for n in range(24)]
    values = {}
    for a, b, c in product((0, 1), repeat=3):
        luck = rng.normal(0, 0.2, 4)[folds]  # of a run, which moves all of its fold
        values[a, b, c] = 9 + rng.normal(0, 0.001, 12).repeat(2) + luck - 2 * a + 3 * a * b
        write_folds(tmp_path, f"a={a} b={b} c={c}", [values[a, b, c]], folds, **columns)
    table = effects(tmp_path, "a,b,c", metric="hd95")
    found = table.frame.set_index("effect")
    for name, axes in {"a=1": [0], "a=1 x b=1": [0, 1], "a=1 x b=1 x c=1": [0, 1, 2]}.items():
        signed = (np.prod([2 * key[n] - 1 for n in axes]) * own for key, own in values.items())
        by_fold = sum(signed).reshape(4, 6).mean(axis=1) / 2 ** (3 - len(axes))
        expected = [by_fold.mean(), *stats.ttest_1samp(by_fold, 0).confidence_interval()]
        assert list(found.loc[name, ["difference", "low", "high"]]) == pytest.approx(expected)
    assert list(found["verdict"][["a=1", "a=1 x b=1"]]) == ["better", "worse"]
    assert "A x B x C" in table.to_markdown() and "start from a=0 b=0 c=0" in table.to_markdown()


def test_one_factor_is_the_paired_table():
    arms, keys = ["loss=dice", "loss=focal"], ["difference", "low", "high", "q", "verdict"]
    paired = compare(CHASE, arms=arms).frame[keys][1:].reset_index(drop=True)
    pd.testing.assert_frame_equal(effects(CHASE, "loss", arms=arms).frame[keys], paired)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"factors": "los"}, "Choose from augment, loss, model.filters"),
        ({"factors": "loss,model.filters"}, "no arm 'loss=dice model.filters=4'"),
    ],
)
def test_a_broken_design_is_named(ablation, options, cause):
    with pytest.raises(UserError, match=cause):
        effects(ablation, **options)


def test_no_effect_favours_a_collapsed_arm(tmp_path):
    for n, (a, b) in enumerate(product("01", "01")):
        for seed, values in enumerate(scores(0.05 * n), 1):
            arm = arm_info(f"a={a} b={b}")
            write_run(tmp_path, arm, seed, rows(values), collapsed=(n, seed) == (2, 1))
    assert list(effects(tmp_path, "a,b").frame["verdict"])[:2] == ["unstable", "better"]


def write_rate(store, loss, rate, val, test, folds=()):
    """`val` and `test` are shifts: one, one for each fold, or a column for the seeds."""
    arm = replace(
        arm_info(f"loss={loss}", folds, **{"train.lr": rate}), overrides=["loss", "train.lr"]
    )
    for n, fold in enumerate(folds):
        held = rows(scores(test)[0], "cv")[n :: len(folds)]
        write_run(
            store, arm, 1, pd.concat([held, rows(scores(val[n])[0], "val", case=VAL)[:4]]), fold
        )
    for seed in range(3 * (not folds)):
        both = [rows(scores(test)[seed], "test"), rows(scores(val)[seed], "val", case=VAL)]
        write_run(store, arm, seed + 1, pd.concat(both))


@pytest.fixture(scope="module")
def rates(tmp_path_factory):
    store = tmp_path_factory.mktemp("rates")
    write_rate(store, "cce", 0.001, 0.03, 0.0)
    write_rate(store, "cce", 0.01, 0.0, 0.09)  # the best on the test cases alone
    write_rate(store, "dice", 0.001, -0.05, -0.05)
    write_rate(store, "dice", 0.01, 0.04, 0.04)
    return store


def test_validation_cases_alone_choose(rates):
    tuned = cli("compare", rates, "--tune", "train.lr", "--format", "csv").frame
    assert list(tuned["arm"]) == ["loss=cce", "loss=dice"]
    assert list(tuned["train.lr"]) == [0.001, 0.01] and tuned["verdict"][1] == "better"
    plain = compare(rates, "loss=cce train.lr=0.001", ["loss=dice train.lr=0.01"]).frame
    keys = ["mean", "difference", "low", "high", "q"]
    pd.testing.assert_frame_equal(tuned[keys], plain[keys])
    paper = compare(rates, tune="train.lr", layout="paper").to_markdown()
    assert "| loss=dice | 0.01 |" in paper and "chose each method's train.lr" in paper
    assert "default changed" not in " ".join(compare(rates, tune="train.lr").notes)
    turned = compare(rates, "loss=dice", tune="train.lr", rename="loss=cce=CE").frame
    assert list(turned.loc[1, ["arm", "verdict"]]) == ["CE", "worse"]


def test_tuning_is_suggested_and_needs_validation_cases(rates, tmp_path):
    assert "--tune train.lr" in cli("compare", rates).out
    assert tunable_setting(Store(CHASE).arms) is None
    assert "cannot judge" in cli("compare", rates, "--tune", "train.lr", "--split", "val").err
    for rate in 1, 2:
        write_arm(tmp_path, f"net lr={rate}", scores(rate / 100))
    assert "Only validation cases" in cli("compare", tmp_path, "--tune", "lr").err


def test_held_out_cases_that_are_recorded_as_validation_too_do_not_choose(tmp_path):
    for rate, fold in product((1, 2), (0, 1)):
        held = rows(scores(rate / 100)[0], "cv")[fold::2]
        both = pd.concat([held, held.assign(split="val")])
        write_run(tmp_path, arm_info(f"net lr={rate}"), 1, both, str(fold))
    assert "repeat their test or held-out" in cli("compare", tmp_path, "--tune", "lr").err


def test_tuning_tells_planned_values_in_order_and_the_end_of_the_range(tmp_path):
    for rate, shift in (1e-05, 0), ("auto", 0.02), (0.001, 0.01):
        plan = {"train.lr": 0.04} if rate == "auto" else {}
        both = {"split": ["test"] * 12 + ["val"] * 12, "training": {"plan": plan}}
        write_arm(tmp_path, {"train.lr": rate}, np.tile(scores(shift), 2), **both)
    table = compare(tmp_path, tune="train.lr")
    assert list(table.frame["train.lr"]) == ["0.04"]
    assert "of 1e-05, 0.001, 0.04." in table.notes[0] and "at an end" in table.notes[1]


def test_each_fold_chooses_on_its_own_validation_cases(tmp_path):
    folds = ["0", "1", "2"]
    write_rate(tmp_path, "cce", 0.001, [0, 0, 0], 0.0, folds)
    write_rate(tmp_path, "dice", 0.001, [0.1, 0.1, 0], 0.03, folds)
    write_rate(tmp_path, "dice", 0.01, [0, 0, 0.01], 0.09, folds)
    row = compare(tmp_path, tune="train.lr").frame.iloc[1]
    assert row["train.lr"] == "0.001 (2 folds), 0.01 (1 fold)"
    assert row["difference"] == pytest.approx(0.05, abs=0.002)


def test_a_gain_that_choosing_could_explain_gets_no_verdict(tmp_path):
    write_rate(tmp_path, "cce", 0.001, 0.0, 0.0)
    write_rate(tmp_path, "dice", 0.001, 0.01, 0.01)
    write_rate(tmp_path, "dice", 0.01, np.array([[-0.06], [0.03], [-0.03]]), 0.0)
    row = compare(tmp_path, tune="train.lr").frame.iloc[1]
    assert row["q"] < 0.05 and (row["verdict"], row["remark"]) == ("unresolved", "luck of tuning")


@pytest.mark.parametrize("name", SIMULATION["SWEEPS"])
def test_equal_arms_seldom_get_an_effect_or_win_by_tuning(name):
    noise = SIMULATION["Noise"](5, 0.3, 10, 0, heavy=True)
    assert SIMULATION["sweep_rate"](SIMULATION["SWEEPS"][name], noise, 3000) <= 0.065


@pytest.fixture(scope="module")
def organs(tmp_path_factory):
    root = tmp_path_factory.mktemp("organs")
    shifts = {"cce_dice": (0, 0), "dice": (0.03, 0.02), "focal": (0.04, -0.03), "iou": (0.05, 0)}
    for loss, both in shifts.items():
        for name, shift in zip(("liver", "spleen"), both, strict=True):
            write_arm(root / name, {"loss": loss, "data": name}, scores(shift))
    write_arm(root / "liver", {"grid": "resized", "data": "liver"}, scores(0.06))
    return root / "liver", root / "spleen"


def test_an_overall_verdict_holds_on_every_data_set(organs):
    result = cli("compare", *organs, "--baseline", "loss=cce_dice", "--format", "csv")
    parts = dict(list(result.frame.groupby("dataset")))
    assert list(parts["overall"]["verdict"]) == ["better", "mixed", "unresolved", "unresolved"]
    assert list(parts["overall"]["remark"])[2:] == ["better on 1 of 2", "run on 1 of 2"]
    for store in organs:
        alone = compare(store).frame["q"]
        assert list(parts[store.name]["q"]) == pytest.approx(list(alone), nan_ok=True)
    assert "on every one of these data sets" in result.err
    assert "once" in cli("compare", organs[0], organs[0]).err


def test_an_effect_on_several_data_sets(organs):
    arms = ["loss=dice", "loss=focal"]
    frame = effects(organs, "loss", "loss=cce_dice", arms).frame
    assert list(frame.query("dataset == 'overall'")["verdict"]) == ["better", "mixed"]


def test_data_sets_may_differ_in_units_false_alarms_and_budgets(tmp_path):
    for name, unit, budget in ("a", "mm", "quick"), ("b", "pixels", "full"):
        facts = {"metric": "hd95", "definition": f"hd95 in {unit}, v1"}
        facts |= {"tp": [0] + [8] * 11, "fn": 0} if name == "b" else {}
        for loss, own, shift in ("cce", "quick", 0), ("dice", budget, -0.05):
            arm = arm_info(f"loss={loss}", budget=own)
            for seed, values in enumerate(scores(shift), 1):
                write_run(tmp_path / name, arm, seed, rows(values, **facts))
    stores = [tmp_path / "a", tmp_path / "b"]
    table = compare(stores, metric="hd95")
    overall = table.frame.query("dataset == 'overall'")
    assert list(overall["remark"]) == ["run on 1 of 2"] * 2 and "mm" not in table.title
    text = compare(stores, metric="hd95", layout="paper").to_markdown()
    assert "b false alarms" in text and "| run on 1 of 2 |" in text
    assert "n = 12 in a and 1 to 12 in b" in text


def test_small_scores_keep_their_digits_and_a_tolerance_is_told(tmp_path):
    for name, shift in ("a", 0), ("b", 0.1):
        for metric in "fallout", "nsd":
            facts = {"metric": metric, "definition": f"{metric} in mm, v1"}
            write_arm(tmp_path / metric, name, scores(shift) / 1e4, **facts)
    first, second = compare(tmp_path / "fallout", metric="fallout", layout="paper").body
    assert float(first[1].text.split()[0]) == pytest.approx(scores().mean() / 1e4, rel=0.01)
    assert first[1].best and not second[1].best
    assert "NSD (tolerance 1 mm)" in compare(tmp_path / "nsd", metric="nsd").to_markdown()


def test_markers_write_effects_tuning_and_methods(ablation, rates, organs, tmp_path):
    def block(marker):
        return f"<!-- workbench: {marker} -->\n<!-- /workbench -->\n\n"

    def number(marker):
        return f'<span data-workbench="{marker}"></span>\n\n'

    (path := tmp_path / "p.md").write_text(
        f"<!-- workbench: store {ablation} rename=loss=dice=Soft -->\n"
        + block("table factors=loss,augment columns=effect,verdict")
        + number("difference factors=loss,augment kind=interaction format=.2f")
        + number("verdict arm=model.filters=4")
        + f"<!-- workbench: store {rates} rename=loss=dice=Soft"
        + " rename='loss=dice train.lr=0.01=Fast' -->\n"
        + number("train.lr tune=train.lr arm=Soft")
        + block("methods tune=train.lr")
        + f"<!-- workbench: store {organs[1]} -->\n"
        + block("table layout=paper arm=loss=dice")
    )
    assert cli("paper", path).status == 0 and cli("paper", path, "--check").status == 0
    text = path.read_text()
    for fact in "| Soft x augment=standard | better |", ">0.06<", ">worse<", ">0.01<", "For Soft,":
        assert fact in text
    assert "Benjamini" in text.rpartition("Table:")[2] and "bold" not in text


def test_the_papers_table_has_the_numbers_and_verdicts_of_the_paired_one(organs):
    text = compare(organs[1], layout="paper").to_markdown()
    values = scores(0.02).mean(axis=0)
    assert f"| loss=dice | **{values.mean():.3f} ± {values.std(ddof=1):.3f}** \\* |" in text
    assert text.count("**") == 2 and "† |" in text
    assert "t-test" in text and "Benjamini-Hochberg" in text and "3 seeds" in text


def test_the_lowest_distance_is_bold_unless_its_arm_is_unstable(tmp_path):
    for name, size in ("far", 9), ("near", 5), ("lucky", 1):
        for seed, values in enumerate(size * scores(), 1):
            held = rows(values, metric="hd95", definition="hd95 in mm, v1")
            write_run(tmp_path, arm_info(name), seed, held, collapsed=name == "lucky")
    table = compare(tmp_path, metric="hd95", layout="paper")
    assert [(row[1].best, row[1].mark) for row in table.body] == [(0, ""), (1, "*"), (0, "!")]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_document_gets_the_papers_table_and_compiles(organs, tmp_path):
    (tmp_path / "p.tex").write_text(
        f"% workbench: store {organs[0]}\n"
        f"% workbench: table t.tex layout=paper with={organs[1]} rename='loss=dice=50% {{a}}_&'"
        " rename='loss=iou=[λ≥Ω]' rename='loss=focal=*\\\\'\n% workbench: methods m.tex\n"
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\begin{table}\input{t}\end{table}\raggedright\input{m}"
        r"\end{document}"
    )
    assert cli("paper", tmp_path / "p.tex").status == 0
    assert r"50\% \{a\}\_\&" in (tmp_path / "t.tex").read_text()
    command = ["pdflatex", "-interaction=nonstopmode", "p"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
    assert b"Overfull" not in log


def test_own_names_reach_rows_titles_and_subsets(organs):
    names = "loss=cce_dice=U-Net", "loss=focal=Focal (g=2)", "vessel=Vein"
    text = cli("compare", organs[1], "--by", "structure", "--rename", *names).out
    assert "against U-Net" in text and "Focal (g=2)" in text and "structure=Vein" in text
    assert "cce_dice" not in text and "vessel" not in text


@pytest.mark.parametrize("command", ["list", "cases --summary --by structure", "report --out"])
def test_own_names_reach_every_reading_command(organs, command, tmp_path):
    name, *words = command.split()
    page, names = tmp_path / "r.html", ["loss=focal=Sharp", "vessel=Vein"]
    result = cli(name, organs[1], *words, *[page] * (name == "report"), "--rename", *names)
    text = page.read_text() if name == "report" else result.out
    assert "Sharp" in text and "vessel" not in text and ("Vein" in text or name == "list")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("loss=fcal=F", "no arm"),
        ("loss=focal", "no arm"),
        ("F", "no new name"),
        ("loss=iou=loss=dice", "Two arms"),
    ],
)
def test_a_wrong_rename_is_refused(organs, name, cause):
    assert cause in cli("compare", organs[1], "--rename", name).err


def test_methods_of_the_published_study():
    text = cli("methods", CHASE, "--arms", "loss=focal", "--format", "latex").out
    facts = "12 cases of 6 subjects", "1,440 steps", "Adam", "0.005", "focal loss (gamma 2)"
    for fact in (*facts, "3 seeds (1, 2 and 3)", r"loss=cce\_dice", "t-test"):
        assert fact in text


def test_methods_tell_every_difference_between_arms(tmp_path):
    recipe = Store(CHASE).baseline.settings | {"train.batch_dice": True, "grid.size": [8, 8, 4]}
    recipe |= {"grid.spacing": 2.0}
    changes = {"train.batch_dice": False, "data.train_cases": 5, "augment": "other"}
    for settings in recipe, recipe | changes:
        write_arm(tmp_path, settings, scores(), reference_spacing="1 x 1 x 1")
    text = methods(tmp_path).render()
    assert "computed over the whole batch" in text and "4 voxels, at a spacing of 2 mm" in text
    for change in "computed per sample", "5 training cases", "augment set to other":
        assert change in text.partition("was the same as")[2]


def test_methods_count_voxels_where_runs_plan_other_patches(tmp_path):
    for seed in 1, 2:
        settings = {"train.schedule": "cosine", "grid.size": [32, 40, 8 * seed]}
        arm = replace(arm_info("loss=x"), trainer="builtin", settings=settings)
        write_run(tmp_path, arm, seed, rows(scores()[seed], structure="vessel"))
    assert "16 voxels" in methods(tmp_path).render()


def test_methods_give_a_command_with_its_own_settings(tmp_path):
    settings = {"trainer": "mine", "trainer.command": "fit {idea}", "trainer.idea": "wide"}
    mine = replace(arm_info("loss=x"), trainer="command", settings=settings)
    write_run(tmp_path, mine, 1, rows(scores()[0], structure="vessel"))
    assert "trained by running fit {idea} (idea wide)." in methods(tmp_path).render()


def test_methods_give_planned_values_and_other_trainers(tmp_path):
    write_arm(tmp_path, {"train.lr": "auto"}, scores(), training={"plan": {"train.lr": 0.04}})
    mine = replace(arm_info("loss=x"), trainer="command", settings={"trainer.width": 7})
    write_run(tmp_path, mine, 1, rows(scores()[0], structure="vessel"))
    write_arm(tmp_path, "observer", scores()[0])
    text = methods(tmp_path).render()
    assert "train.lr 0.04" in text and "width 7" in text
    assert "observer was deterministic" in text
