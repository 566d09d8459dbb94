import shlex
from dataclasses import replace

import numpy as np
import pytest
from made_runs import write_folds
from scipy import stats as scipy_stats
from support import cli, write_arm

from workbench.analysis.commands import seed_commands, sweep_command
from workbench.analysis.readers import published_store
from workbench.stats.noise import Scores, noise_of
from workbench.stats.power import Design, Side, detectable, power
from workbench.stats.significance import p_values
from workbench.store.manifests import SeedRule
from workbench.store.store import Store
from workbench.store.writing import publish_seed_rule


def noise(rng, side, cases):
    if not (side.of_seed or side.residual):
        return np.zeros(cases)
    shifts = rng.normal(0, side.of_seed**0.5, (side.seeds, 1))
    return shifts + rng.normal(0, side.residual**0.5, (side.seeds, cases))


def scores(rng, design, differences):
    """The baseline's scores, then each arm's."""
    level = rng.normal(0.8, 0.03, design.cases)
    gains = (rng.normal(each, design.of_case**0.5, design.cases) for each in differences)
    arms = [level + gain + noise(rng, design.arm, design.cases) for gain in gains]
    return level + noise(rng, design.baseline, design.cases), *arms


def simulated_power(design, difference, trials=2000):
    """Of the first arm, in a table whose other arms equal the baseline."""
    rng, differences = np.random.default_rng(0), [difference] + [0] * (design.family - 1)
    draws = (scores(rng, design, differences) for _ in range(trials))
    base, *arms = (
        Scores(np.reshape(each, (trials, -1, 1, design.cases)), each[0].ndim == 1)
        for each in zip(*draws, strict=True)
    )
    gains = [(arm.by_unit - base.by_unit).mean(axis=-1) for arm in arms]
    noises = [noise_of([(1, arm), (-1, base)]) for arm in arms]
    tables = np.transpose([each.strict for each in map(p_values, noises, gains)])
    return np.mean(
        (scipy_stats.false_discovery_control(tables, axis=1)[:, 0] < 0.05) & (gains[0] > 0)
    )


def sides(seeds, of_seed, residual):
    return (Side(seeds, of_seed**2, residual**2),) * 2


REGIMES = {
    "seeds dominate": Design(*sides(3, 0.01, 0.005), 0.002**2, 40, 1),
    "cases dominate": Design(*sides(3, 0.0005, 0.004), 0.02**2, 30, 2),
    "residuals only": Design(*sides(3, 0, 0.02), 0, 20, 3),
    "four subjects": Design(*sides(5, 0.003, 0.005), 0.005**2, 4, 4),
    "eleven arms": Design(*sides(3, 0.004, 0.01), 0.01**2, 50, 11),
    "noisy arm": Design(Side(4, 0.02**2, 1e-4), Side(4, 0.002**2, 1e-4), 0.005**2, 30, 2),
    "noisy baseline": Design(Side(3, 0.001**2, 1e-5), Side(3, 0.01**2, 1e-4), 0, 30, 5),
    "deterministic arm": Design(Side(1), Side(6, 0.005**2, 1e-4), 0.01**2, 25, 1),
    "many seeds": Design(*sides(20, 0.01, 0.01), 0.005**2, 30, 2),
}


@pytest.mark.parametrize("target", [0.4, 0.8])
@pytest.mark.parametrize("regime", REGIMES)
def test_power_is_within_five_points_of_a_simulation(regime, target):
    design = REGIMES[regime]
    difference = detectable(design, target)
    assert power(design, difference) == pytest.approx(target, abs=0.005)
    assert simulated_power(design, difference) == pytest.approx(target, abs=0.05)


@pytest.mark.parametrize("of_run", [0.001, 0.01])
@pytest.mark.parametrize(
    ("layout", "seeds", "streams"),
    [
        ("seeds", 3, "same"),
        ("cv", 2, "same"),
        ("cv", 2, None),
        ("test", 2, "same"),
        ("test", 3, None),
    ],
)
def test_the_power_of_paired_runs_is_that_of_a_simulation(layout, seeds, streams, of_run):
    rng, trials, held_out = np.random.default_rng(0), 2000, np.arange(30) % 5
    folds = 1 if layout == "seeds" else 5
    laid_out = {
        "cv": {"held_out": np.tile(held_out, (seeds, 1))},
        "test": {"folds": tuple("abcde")},
    }

    def arm():
        runs = rng.normal(0, of_run, (trials, seeds, folds, 1))
        runs = runs[:, :, None, held_out, 0] if layout == "cv" else runs
        own = rng.normal(0, 0.01, (*runs.shape[:3], 30)) + rng.normal(0, 0.01, (trials, 1, 1, 30))
        return Scores((runs + own) / 2**0.5, streams=streams, **laid_out.get(layout, {}))

    new, base = arm(), arm()
    side = Side(seeds, of_run**2 / folds, 1e-4 / new.values.shape[2], fold_freedom=folds - 1)
    design = Design(side, Side(1), 1e-4, 30, 1, True, layout == "cv", 0 if streams else 2)
    found = detectable(design, 0.8) + (new.by_unit - base.by_unit).mean(axis=-1)
    hits = p_values(noise_of([(1, new), (-1, base)]), found).strict < 0.05
    assert hits.mean() == pytest.approx(0.8, abs=0.04)


def test_one_seed_of_folds_does_not_rule_out_more_seeds(tmp_path):
    """The runs differ case by case, which one seed cannot tell from a gain that varies by case."""
    rng, folds = np.random.default_rng(0), np.arange(40) % 5
    for name in "loss=cce_dice", "loss=focal":
        write_folds(tmp_path, name, rng.normal(0.8, 0.02, (1, 40)), folds)
    assert 1 < planned(tmp_path, 0.01)["seeds_needed"][1] <= 10
    assert "best case" in cli("plan", tmp_path, "--detect", 0.01).out


def test_arms_that_will_share_their_seeds_are_planned_as_paired(tmp_path):
    rng = np.random.default_rng(0)
    base = 0.8 + rng.normal(0, 0.02, (5, 1)) + rng.normal(0, 0.002, (5, 30))
    for loss, values in ("cce_dice", base), ("focal", base[:3] + rng.normal(0, 0.002, (3, 30))):
        write_arm(tmp_path, {"loss": loss}, values, training={"streams": "shared"})
    result = cli("plan", tmp_path, "--detect", 0.005, "--format", "csv")
    assert result.frame["seeds_needed"][1] == 5 and "seed=1,2,3,4,5" in result.err
    assert result.frame["power"][1] > 0.99 and np.isnan(result.frame["power_now"][1])


def test_no_fixed_seeds_are_added_to_arms_of_seed_auto(tmp_path):
    store = Store(pilot(tmp_path, REGIMES["seeds dominate"]))
    assert "workbench sweep" in cli("plan", tmp_path, "--detect", 0.02).out
    publish_seed_rule(store.arms[1], SeedRule(3, 10, "dice", "test"))
    printed = cli("plan", tmp_path, "--detect", 0.02).out
    assert "max_seeds" in printed and "workbench sweep" not in printed
    assert "power now" not in printed and "not paired" in printed


def test_no_plan_asks_for_more_than_fifty_seeds(tmp_path):
    pilot(tmp_path, Design(*sides(3, 0.01, 0.0001), 0, 40), [0])
    result = cli("plan", tmp_path, "--detect", 0.001)
    assert "Even 50 seeds will not do" in result.out and "workbench sweep" not in result.out


def test_two_deterministic_arms_have_the_power_of_a_paired_t_test():
    design = Design(Side(1), Side(1), 0.02**2, 12)
    exact = scipy_stats.nct.sf(scipy_stats.t.ppf(0.975, 11), 11, 0.015 / 0.02 * 12**0.5)
    assert power(design, 0.015) == pytest.approx(exact, abs=0.005)


def pilot(store, design, differences=(0, 0), **columns):
    baseline, *arms = scores(np.random.default_rng(1), design, differences)
    for loss, values in zip(["cce_dice", "focal", "dice"], [baseline, *arms], strict=False):
        write_arm(store, {"loss": loss}, values, **columns)
    return store


def planned(store, detect, *more):
    return cli("plan", store, "--detect", detect, "--format", "csv", *more).frame


def test_the_planned_seeds_have_their_power_and_their_cost(tmp_path):
    truth = Design(*sides(12, 0.01, 0.01), 0.004**2, 60, 2)
    frame = planned(pilot(tmp_path, truth), 0.0105)
    seeds = frame["planned_seeds"][0]
    assert seeds == frame["seeds_needed"].max() > 12
    assert 0.8 <= frame["power"].min() < 0.83
    assert list(frame["runs"]) == [seeds - 12] * 3
    assert frame["hours"].sum() == pytest.approx(3 * (seeds - 12) / 60)

    matrices = Store(tmp_path).scores().groupby("arm")["value"]
    base, arm = (matrices.get_group(f"loss={n}").to_numpy() for n in ("cce_dice", "focal"))
    of_seed = [each.reshape(12, 60).mean(axis=1).var(ddof=1) - 1e-4 / 60 for each in (arm, base)]
    seen = Design(*(Side(seeds, each, 1e-4) for each in of_seed), truth.of_case, 60, 2)
    assert simulated_power(seen, 0.0105, 500) == pytest.approx(frame["power"][1], abs=0.1)


def test_where_seeds_cannot_help_the_subjects_that_would_are_given(tmp_path):
    truth = Design(*sides(3, 0.001, 0.002), 0.03**2, 80)
    pilot(tmp_path, truth, [0], subject=[f"s{n // 2}" for n in range(80)])
    result = cli("plan", tmp_path, "--detect", 0.004)
    assert "No number of seeds will do for loss=focal" in result.out
    assert "40 test subjects" in result.out and "workbench sweep" not in result.out
    row = planned(tmp_path, 0.004).iloc[1]
    again = planned(tmp_path, 0.004, "--cases", int(row["cases_needed"])).iloc[1]
    assert again["seeds_needed"] == row["with_seeds"]
    halved = Design(*sides(int(row["with_seeds"]), 0.001, 0.0014), truth.of_case / 2, 0)
    enough = replace(halved, cases=int(row["cases_needed"]))
    assert 0.6 < simulated_power(enough, 0.004, 200) < 0.95  # the pilot's own error is in this


def test_the_plan_tells_nothing_of_the_differences(tmp_path):
    design = REGIMES["seeds dominate"]
    level, apart = (pilot(tmp_path / str(gain), design, (gain, -gain)) for gain in (0, 0.05))
    numbers = [planned(store, 0.02).select_dtypes("number") for store in (level, apart)]
    np.testing.assert_allclose(*numbers, rtol=1e-6)


def test_a_larger_family_a_higher_power_and_a_subset_need_more(tmp_path):
    pilot(tmp_path, Design(*sides(3, 0.001, 0.04), 0, 40), flagged=["true", "false"] * 20)
    plain = planned(tmp_path, 0.012)["planned_seeds"][0]
    for more in ("--family", 11), ("--power", 0.95), ("--subset", "flagged=true"):
        assert planned(tmp_path, 0.012, *more)["planned_seeds"][0] > plain


def test_a_baseline_alone_and_single_runs_are_planned_for(tmp_path):
    baseline, arm = scores(np.random.default_rng(2), REGIMES["seeds dominate"], [0])
    write_arm(tmp_path, {"loss": "cce_dice"}, baseline)
    assert "a rough guide" in " ".join(cli("plan", tmp_path, "--detect", 0.02).out.split())
    write_arm(tmp_path, {"loss": "focal"}, arm[:1])
    write_arm(tmp_path, "observer", arm[1])
    frame = planned(tmp_path, 0.02).set_index("arm")
    assert frame["runs"]["loss=focal"] == frame["planned_seeds"].iloc[0] - 1
    assert frame["runs"]["observer"] == 0
    refused = cli("plan", tmp_path, "--detect", 0.02, "--baseline", "loss=focal")
    focal = Store(tmp_path).arm("loss=focal")
    assert refused.status == 2 and f"arms={focal.id} seed=1,2,3" in refused.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--detect", "0"], "positive"),
        (["--detect", "nan"], "positive"),
        (["--detect", "0.1", "--power", "80"], "such as 0.8"),
        (["--detect", "0.1", "--family", "1"], "2 arms"),
        (["--detect", "0.1", "--subset", "structure=liver"], "structure=vessel"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    result = cli("plan", pilot(tmp_path, REGIMES["seeds dominate"]), *arguments)
    assert result.status == 2 and message in result.err


def test_scores_that_never_vary_are_refused(tmp_path):
    for loss in "cce_dice", "focal":
        write_arm(tmp_path, {"loss": loss}, np.tile([0.7, 0.8, 0.9], (3, 1)))
    assert "no noise" in cli("plan", tmp_path, "--detect", 0.01).err


def test_seed_commands_name_arms_by_id_and_join_those_with_the_same_seeds(tmp_path):
    folder = tmp_path / "my records"
    for loss in "cce_dice", "focal", "dice":
        write_arm(folder, {"loss": loss}, [[0.5, 0.6]])
    store = Store(folder)
    a, b, c = store.arms
    commands = seed_commands(store, {a: [1, 2, 7], b: list(range(1, 21)), c: [1, 2, 7]})
    assert [shlex.split(command)[2:] for command in commands] == [
        ["data=synthetic", f"arms={a.id},{c.id}", "seed=1,2,7", f"records={folder}"],
        ["data=synthetic", f"arms={b.id}", "seed=range(1,21)", f"records={folder}"],
    ]


def test_a_sweep_command_asks_for_the_data_that_an_exported_store_forgot():
    words = shlex.split(sweep_command(Store(published_store()), None, "study=losses"))
    assert words[2:-1] == ["data=chase", "data.root=PATH", "study=losses"]
