"""seed=auto, with made-up scores in place of training."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli
from sweep.tiny import DATA

import workbench
from workbench.analysis.examples import gains_and_losses
from workbench.analysis.loading import load_panel
from workbench.analysis.overview import case_table
from workbench.store.manifests import RunInfo, Training
from workbench.store.store import Store
from workbench.store.writing import drafting, publish, publish_seed_rule, write_scores
from workbench.sweep import launcher

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/auto_seeds.py"))
# What each arm gains on the baseline, seed by seed.
GAINS = {
    "base": [0] * 12,
    "large": [0.100, 0.101, 0.099] * 4,
    "none": [0.01, -0.01, 0] * 4,
    "small": [0.03, 0.01, 0.02] * 4,
    "slow": [0.021, 0.001, 0.011] * 4,
}
ARMS = "trainer.how=base,large,none,small"


class Runs:
    """Stands in for the local launcher. `faults` has a run's blame, or an exception to raise."""

    def __init__(self):
        self.made, self.faults, self.on_test = [], {}, GAINS

    def __call__(self, jobs, cards, workers, progress):
        for job in jobs:
            self.made.append(run := (job.arm.settings["trainer.how"], job.seed))
            if isinstance(fault := self.faults.get(run), BaseException):
                raise fault
            progress.finish(job, job.fail("It broke", blame=fault) if fault else self.record(job))

    def record(self, job):
        how, rng = job.arm.settings["trainer.how"], np.random.default_rng(job.seed)
        luck, parts = rng.normal(0, 0.02), []
        for split in ["val", "test", *["cv"] * bool(job.fold)]:
            gain = (self.on_test if split == "test" else GAINS)[how][job.seed - 1]
            own = np.random.default_rng([job.seed, int(job.fold or 0), *how.encode()])
            rows = {"split": split, "value": 0.7 + luck + gain + own.normal(0, 0.001, 12)}
            cases = [f"{split}{job.fold if split == 'cv' else ''}-{n}" for n in range(12)]
            rows |= {"case": cases, "structure": "vessel", "metric": "dice", "grid": "source"}
            rows |= {"definition": "dice", "status": "ok", "reference": "r", "tp": 8, "fp": 1}
            parts.append(pd.DataFrame(rows | {"fn": 1}))
        with drafting(job.store) as draft:
            write_scores(draft, pd.concat(parts), job.arm.label, job.seed, job.fold)
            info = RunInfo(job.arm, job.seed, job.evaluation, Training(), fold=job.fold)
            publish(job.store, draft, info)


def arguments(*overrides):
    Path("own/trainer").mkdir(parents=True, exist_ok=True)
    Path("own/trainer/made.yaml").write_text("command: echo {cases} {out} {how}\nhow: base\n")
    return [*DATA, "trainer=made", "--config-dir=own", "records=store", "seed=auto", *overrides]


def sweep(*overrides, status=0):
    result = cli("sweep", *arguments(*overrides))
    assert result.status == status, result.err
    return result


def seeds():
    return {arm.settings["trainer.how"]: len(arm.seeds) for arm in Store("store").arms}


def rows(store="store", **options):
    frame = workbench.compare(store, **options).frame
    return frame.set_index(frame["arm"].str.partition("how=")[2].replace("", "base"))


@pytest.fixture
def runs(monkeypatch):
    monkeypatch.setattr(launcher, "launch_locally", made := Runs())
    return made


def test_seeds_go_to_the_unresolved_arms_and_every_table_allows_for_it(runs):
    result = sweep(ARMS)
    assert seeds() == {"base": 6, "large": 3, "none": 3, "small": 6}
    assert "4 arms x 3 to 10 seeds" in result.err and "adds seed 4 for" in result.err
    assert (
        "on validation cases" in result.out and "until validation Dice had a verdict" in result.out
    )
    table = rows()
    assert list(table["verdict"]) == ["baseline", "better", "unresolved", "better"]
    assert list(table["paired_by"][1:]) == ["seed"] * 3 and table["max_seeds"].max() == 10
    assert table.loc["large", "difference"] == pytest.approx(0.1, abs=0.001)  # on seeds 1 to 3
    assert list((table["low"] > 0)[1:]) == list((table["p"] < 0.05)[1:])

    scores = Store("store").scores(split="test").pivot_table("value", ["arm", "seed"], "case")
    small, base = (scores.loc[table.loc[arm, "arm"]] for arm in ("small", "base"))
    fixed = workbench.verdicts({"base": base, "small": small}, shared_seeds=True).iloc[0]
    assert table.loc["small", "p"] == pytest.approx(4.89 * fixed["p"], rel=0.01)
    assert table.loc["small", "low"] < fixed["low"]

    assert cli("export", "store", "copy").status == 0 and cli("verify", "copy").status == 0
    assert list(rows("copy")["p"][1:]) == pytest.approx(list(table["p"][1:]))
    effects = workbench.effects("store", "trainer.how").frame
    assert list(effects["p"]) == pytest.approx(list(table["p"][1:]))
    assert "up to 10 seeds" in cli("methods", "store").out
    caption = workbench.compare("store", layout="paper").title
    assert "after each added seed" in caption and "those that it shares" in caption
    assert "seed=auto added seeds" in cli("leaderboard", "store").out
    assert table["floor"].nunique() == 1
    store = Store("store")
    panel = load_panel(store, store.arms)
    by_case = case_table(panel, [], differences=True).frame
    assert [by_case[arm.id].mean() for arm in store.arms[1:]] == pytest.approx(
        list(table["difference"][1:])
    )
    (example,) = gains_and_losses(store, panel, store.arms[1], 1)
    assert f"{by_case[store.arms[1].id].max():+.4f}" in example.reason
    assert cli("report", "store", "--out", "page.html").status == 0
    assert "seed=auto added seeds" in Path("page.html").read_text()

    runs.made.clear()
    assert workbench.run_sweep(arguments(ARMS)).to_text() == result.out and not runs.made
    assert cli("prune", "store", "--arms", "trainer.how=none", "--remove", "--yes").status == 0
    assert len(list(Path("store").glob("*/seeds.json"))) == 3


def test_test_cases_choose_no_seeds_unless_a_study_has_fixed_its_analysis(runs):
    runs.on_test = dict.fromkeys(GAINS, GAINS["none"]) | {"base": GAINS["base"]}
    sweep("trainer.how=base,small", "max_seeds=4")
    assert seeds() == {"base": 4, "small": 4}
    assert rows()["max_seeds"].count() == 1  # a seed's luck shows in every split
    assert "may need more seeds" in " ".join(workbench.compare("store").notes)

    Path("own/study").mkdir()
    lines = "reader: losses\narms: {base: trainer.how=base, small: trainer.how=small}\n"
    Path("own/study/fixed.yaml").write_text(lines)
    assert "until test Dice" in sweep("study=fixed", "records=fixed", "max_seeds=4").out
    assert [len(arm.seeds) for arm in Store("fixed").arms] == [3, 3]


def test_a_killed_sweep_goes_on_and_a_larger_limit_leaves_the_verdicts_that_stand(runs):
    arms = "trainer.how=base,large,slow"
    runs.faults["slow", 4] = KeyboardInterrupt()
    sweep(arms, "max_seeds=5", status=130)
    runs.faults.clear()
    sweep(arms)  # the store knows the limit
    before, against_slow = rows(), rows(baseline="trainer.how=slow").loc["large", "p"]
    assert seeds()["slow"] == 5 and before.loc["slow", "verdict"] == "unresolved"
    sweep(arms, "max_seeds=12")
    after = rows()
    assert after.loc["slow", "verdict"] == "better" and list(after["max_seeds"][1:]) == [5, 12]
    assert [arm.seed_rule.raised for arm in Store("store").arms] == [0, 0, 1]
    assert after.loc["large", "p"] == before.loc["large", "p"]
    assert len(runs.made) == sum(seeds().values()) + 1
    assert rows(baseline="trainer.how=slow").loc["large", "p"] == against_slow


def test_a_round_that_was_cut_short_is_finished_before_the_next(runs):
    runs.faults["small", 4] = KeyboardInterrupt()
    sweep("trainer.how=base,slow,small", status=130)
    runs.made.clear()
    sweep("trainer.how=base,slow,small", status=130)
    assert runs.made == [("small", 4)]


def test_seeds_by_hand_past_the_limit_pay_as_a_raise_does(runs):
    arms = "trainer.how=base,slow"
    sweep(arms, "max_seeds=4")
    sweep(arms, "seed=4,5")
    by_hand = rows().loc["slow", "p"]
    assert "with further ones set by hand" in cli("methods", "store").out
    for arm in Store("store").arms:
        publish_seed_rule(arm, replace(arm.seed_rule, max_seeds=5, raised=1))
    assert rows().loc["slow", "p"] == pytest.approx(by_hand)


def test_tuning_chooses_on_the_seeds_that_every_value_has(runs, monkeypatch):
    monkeypatch.setitem(GAINS, "small", [0.03, 0.01, 0.02, -0.2])  # a seed that is bad for all
    monkeypatch.setitem(GAINS, "base", [0, 0, 0, -0.22])
    sweep("trainer.how=base,none,small", "max_seeds=4")
    sweep("trainer.how=base,small", "seed=4")
    assert seeds() == {"base": 4, "none": 3, "small": 4}
    assert list(workbench.compare("store", tune="trainer.how").frame["trainer.how"]) == ["small"]


def test_stored_seeds_count_and_an_arm_with_fixed_seeds_keeps_its_test(runs):
    sweep("trainer.how=base,large", "seed=2,5")
    fixed = rows().loc["large", "p"]
    sweep("trainer.how=small")  # against the store's baseline
    assert runs.made[4:8] == [("base", 1), ("small", 2), ("small", 5), ("small", 1)]
    assert seeds()["base"] == seeds()["small"] > 3
    assert list(rows()["max_seeds"].notna()) == [False, False, True]
    assert rows().loc["large", "p"] == fixed


def test_failed_runs(runs):
    runs.faults = {("small", 4): "machine", ("slow", 2): "run", ("base", 5): "run"}
    arms = "trainer.how=base,slow,small"
    assert "adds no seeds while a run is missing" in sweep(arms, status=1).err
    del runs.faults["small", 4]
    sweep(arms, status=1)
    assert seeds()["slow"] == 2 and list(rows()["verdict"][1:]) == ["unstable", "better"]
    assert runs.made.count(("base", 5)) == runs.made.count(("slow", 2)) == 1


def test_with_folds_the_held_out_cases_decide_from_the_first_seed(runs):
    runs.on_test = dict.fromkeys(GAINS, GAINS["base"])
    result = sweep("trainer.how=base,large", "folds=3", "data.train_cases=9")
    assert seeds() == {"base": 1, "large": 1} and "better" in result.out
    rule = json.loads(next(Path("store").glob("*/seeds.json")).read_text())
    assert (rule["first_seeds"], rule["max_seeds"], rule["split"]) == (1, 3, "cv")


def test_a_dry_run_gives_the_first_runs_and_the_most(runs):
    printed = sweep(ARMS, "dry_run=true", "max_seeds=6").out
    assert "12 runs to do" in printed and "up to 12 runs" in printed
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("seed=1,2 max_seeds=5", "Add seed=auto"),
        ("max_seeds=3", "from 4 to 50"),
        ("seed=auto,1", "or auto"),
    ],
)
def test_mistakes(given, said):
    assert said in sweep(*given.split(), status=2).err


def test_false_verdicts_and_savings_in_simulation():
    noise = BENCHMARK["Noise"](0.1, 0.05, correlation=-0.9, unequal=10)
    design = BENCHMARK["Design"](cases=12)
    assert 0.03 < BENCHMARK["false_verdicts"](design, noise, 3000, give_up=False) < 0.065
    power, runs, unrelated, _ = BENCHMARK["simulated_savings"](0.8, (0, 0, 1, 3), 100)
    assert power > 0.6 and runs < unrelated / 2
