"""Budgets, devices, and the names of arms that differ in a recipe's groups."""

import shutil
from pathlib import Path

import pytest
from format1.make_fixture import SWEEP
from support import cli
from sweep.tiny import sweep, write_folder

from workbench.store.arms import Arm, unnamed_differences
from workbench.store.store import Store
from workbench.sweep import local
from workbench.sweep.composing import composing
from workbench.sweep.launcher import Launcher
from workbench.sweep.options import shared_options
from workbench.sweep.planning import plan_sweep


@pytest.fixture
def data(tmp_path):
    return *write_folder(tmp_path / "data"), "records=store"


@pytest.fixture
def no_trial(monkeypatch):
    monkeypatch.setattr("workbench.sweep.running.check_arms", lambda *_: None)


def planned(*overrides, has_cards=False):
    with composing() as composer:
        composed = [composer.arm(each) for each in composer.expand(overrides)]
        plan = plan_sweep(composer, composed, [], shared_options(composed), lambda: has_cards)
    return [arm.info for arm in plan.arms]


@pytest.mark.parametrize(
    ("swept", "names"),
    [
        ("optimiser=muon,sgd", ["optimiser=muon", "optimiser=sgd"]),
        ("augment=auto,none", ["augment=auto", "augment=none"]),
        ("recipe=planned,epochs", ["recipe=planned", "recipe=epochs"]),
        ("budget=quick,standard", ["budget=quick", "budget=standard"]),
    ],
)
def test_a_group_gives_short_names_and_one_changed_key(data, swept, names):
    arms = planned(*data, swept)
    assert [arm.label for arm in arms] == names
    assert [set(arm.overrides) - {"data"} for arm in arms] == [set(), {swept.partition("=")[0]}]
    assert [Arm(arm).fits(names[1]) for arm in arms] == [False, True]
    assert not unnamed_differences(list(map(Arm, arms)))


@pytest.mark.parametrize(("has_cards", "budget"), [(False, "quick"), (True, "full")])
def test_the_default_budget_is_the_machines_and_the_device_is_in_no_id(data, has_cards, budget):
    (arm,) = planned(*data, has_cards=has_cards)
    assert arm.settings["train.budget"] == budget and f"budget={budget}" in arm.arguments
    for same in f"budget={budget}", f"train.budget={budget}":
        assert planned(*data, same, "device=cpu", has_cards=not has_cards)[0].id == arm.id


def test_a_store_keeps_the_budget_that_it_began_with(data):
    tiny = "train.max_steps=2", "model.filters=2", "train.batch_size=2", "seed=1"
    said = cli("sweep", *data, *tiny, "budget=standard").err
    assert "Plan: budget=standard; 2-D patches" in said and "2 steps of 2" in said
    first, second = planned(*data, *tiny, "loss=cce_dice,dice", has_cards=True)
    assert first.id == Store("store").baseline.id and second.label == "loss=dice"
    assert planned(*data, *tiny, "budget=quick", "reuse=settings")[0].id != first.id


@pytest.mark.parametrize(
    ("launcher", "has_cards"),
    [
        ("hydra/launcher=submitit_slurm cluster=submitit_slurm", True),
        ("hydra/launcher=submitit_slurm cluster=submitit_slurm device=cpu", False),
        ("hydra/launcher=submitit_slurm hydra.launcher.gres=gpu:1", True),
        ("hydra/launcher=submitit_slurm", False),
        ("hydra/launcher=ray cluster=ray hydra.launcher.ray.remote.num_gpus=1", True),
    ],
)
def test_a_clusters_cards_count(launcher, has_cards):
    with composing() as composer:
        arm = composer.arm(tuple(launcher.split()))
        launcher = Launcher(composer, arm.overrides, shared_options([arm]), torch=True)
        assert launcher.has_cards() == has_cards


def test_a_dry_run_prints_each_plan_that_differs(data, no_trial):
    out = " ".join(cli("sweep", *data, "budget=quick,standard", "dry_run=true").out.split())
    assert "Plan of budget=quick:" in out and "Plan of budget=standard:" in out
    assert cli("sweep", *data, "loss=cce,dice", "dry_run=true").out.count("Plan") == 1


def test_a_device_that_is_absent_is_refused(store):
    assert "device=cuda, but" in sweep(store, "device=cuda", status=2).err
    assert not store.exists()


@pytest.mark.parametrize(("runs", "cores", "spare"), [(5, 2, 1), (4, 2, 0), (15, 8, 0), (9, 8, 1)])
def test_a_few_left_over_runs_join_the_last_round(monkeypatch, runs, cores, spare):
    monkeypatch.setattr(local, "cores", lambda: cores)
    assert local._spare_runs([type("Job", (), {"threads": 1})] * runs) == spare


def test_a_released_store_on_the_earlier_recipe(tmp_path, no_trial):
    shutil.copytree(Path(__file__).parents[1] / "format1/fixture", tmp_path, dirs_exist_ok=True)
    command = *SWEEP.split(), "train.lr=0.02", "seed=1,2,3", "dry_run=true"
    anew = cli(*command)
    assert "3 runs to do" in anew.out
    assert "which have recipe=epochs. reuse=settings would continue those" in anew.err
    for remedy in "recipe=epochs", "reuse=settings":
        assert "1 run to do, 2 recorded" in cli(*command, remedy).out


def test_a_new_arm_does_not_meet_a_released_one_across_recipes(tmp_path, no_trial):
    shutil.copytree(Path(__file__).parents[1] / "format1/fixture", tmp_path, dirs_exist_ok=True)
    command = *SWEEP.split(), "train.lr=0.02", "seed=1", "dry_run=true"
    anew = cli(*command, "loss=focal")
    assert "2 runs to do" in anew.out and "loss=cce_dice trains again" in anew.err
    for losses in "loss=focal", "loss=cce_dice,focal":
        assert "(recipe=epochs), and the new arm" in cli(*command, losses, "reuse=settings").err
        assert "1 run to do" in cli(*command, losses, "reuse=settings", "recipe=epochs").out


def test_two_lines_of_a_study_that_are_one_arm_take_the_first_ones_name(data):
    assert [arm.label for arm in planned(*data, "study=tiling")] == ["grid=tiled", "grid=resized"]
