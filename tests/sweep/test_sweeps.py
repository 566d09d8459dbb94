"""Everyday sweeps: what they train, what they reuse, and what they print."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import cli
from sweep.tiny import (
    DATA,
    RECIPE,
    STEPS,
    arguments,
    assert_same_results,
    records,
    results,
    start,
    sweep,
    write_folder,
)

from workbench.store.store import Store


def test_a_sweep_closes_with_the_validation_table(first_sweep):
    store, result = first_sweep
    assert len(records(store)) == 4
    assert "2 arms x 2 seeds" in result.err and "[4/4]" in result.err
    table = cli("compare", store, "--split", "val").out
    assert result.out.splitlines()[:6] == table.splitlines()[:6]
    assert "validation cases, paired against loss=cce_dice" in result.out
    assert (store / ".gitignore").read_text() == "*\n"
    assert not list(store.glob("*/unfinished-*"))


def test_the_command_is_quiet_and_minds_neither_slurm_variables_nor_odd_paths(tmp_path, own):
    store = tmp_path / "mes résultats, lr=0.1 ${x} [a]"
    data = write_folder(tmp_path / "données d'été=1")
    slurm = {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "2"}
    process = start(store, *data, own.flag, "loss=cce,smoothed", env=os.environ | slurm)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert len(records(store)) == 2
    said = [line for line in err.replace("a user's own chatter", "").splitlines() if line]
    ours = "Checking 2 arms", "2 arms x 1 seed", "Plan: ", "Training on", "["
    assert all(line.startswith(ours) for line in said), err
    assert "chatter" not in out
    assert all(len(line) <= 100 for line in out.splitlines() if "résultats" not in line)
    assert {path.name for path in tmp_path.iterdir()} == {"own", store.name, "données d'été=1"}


def imports_of(store, *overrides):
    command = [sys.executable, "-X", "importtime", "-m", "workbench.sweep"]
    done = subprocess.run([*command, *arguments(store, *overrides)], capture_output=True, text=True)
    return done, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_a_recorded_sweep_imports_no_torch(swept, first_sweep):
    done, imported = imports_of(swept, "loss=cce_dice,dice", "seed=1,2")
    assert "4 recorded, 0 to train" in done.stderr
    assert done.stdout.splitlines()[:6] == first_sweep[1].out.splitlines()[:6]
    assert "pandas" in imported and "torch" not in imported


def test_a_mistyped_key_is_refused_before_the_heavy_imports(store):
    done, imported = imports_of(store, "model.filter=8,16")
    assert done.returncode == 2
    assert "There is no setting model.filter. Did you mean model.filters?" in done.stderr
    assert "hydra" in imported and not {"torch", "pandas"} & imported


def test_only_what_is_missing_runs(swept):
    before = {folder: folder.stat().st_mtime_ns for folder in records(swept)}
    assert "2 recorded, 1 to train" in sweep(swept, "seed=range(1,4)").err
    assert before.items() < {f: f.stat().st_mtime_ns for f in records(swept)}.items()


def test_a_seed_gives_the_same_scores_whatever_ran_before(first_sweep, store):
    sweep(store, "loss=dice,cce_dice", "seed=2,1", "workers=1")
    assert_same_results(store, first_sweep[0])
    histories = [history["loss"].sum() for _, history in results(first_sweep[0]).values()]
    assert len(set(histories)) == 4


def test_seed_0_is_a_seed_and_the_store_is_named_after_the_data(tmp_path):
    assert cli("sweep", *DATA, *RECIPE, "seed=0").status == 0
    assert [folder.name for folder in records(tmp_path / "records/synthetic")] == ["seed-0"]


def test_stores_merge_by_copying(swept, tmp_path):
    sweep(other := tmp_path / "other", "loss=dice", "seed=3")
    for folder in other.glob("*-*"):
        shutil.copytree(folder, swept / folder.name, dirs_exist_ok=True)
    assert "3 recorded, 0 to train" in sweep(swept, "loss=dice", "seed=1,2,3").err
    assert cli("verify", swept).status == 0


def test_a_dry_run_lists_and_estimates_but_writes_nothing(swept, tmp_path):
    files = {path: path.stat().st_mtime_ns for path in swept.rglob("*")}
    out = sweep(swept, "loss=dice,focal", "seed=2,3", "dry_run=true").out
    rows = [line.split() for line in out.splitlines() if line.startswith("loss=")]
    assert rows[0] == ["loss=dice", "2", "recorded", str(STEPS)]
    assert [(row[3], row[-1]) for row in rows[1:]] == [("train", "s")] * 3
    assert "3 runs to do, 1 recorded" in out and "About" in out
    assert files == {path: path.stat().st_mtime_ns for path in swept.rglob("*")}
    assert "No estimate" in sweep(tmp_path / "new", "dry_run=true").out
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("study", "arms"), [("losses", 12), ("boundary", 3), ("tiling_more", 3)])
def test_a_shipped_study_expands_to_its_arms(store, study, arms):
    out = sweep(store, f"study={study}", "dry_run=true").out
    assert f"{arms} runs to do" in out


def test_the_tiling_study_matches_steps_and_closes_on_the_test_cases(store):
    result = sweep(store, "study=tiling", "data.recipe.tiled.batch_size=2")
    assert "dice on test cases" in result.out and "workbench read tiling" in result.out
    found = Store(store)
    steps = {(a.settings["grid"], a.runs[0].info.training.epoch_steps) for a in found.arms}
    assert steps == {("tiled", 8), ("resized", 2), ("resized", 8)}
    (study,) = found.studies
    assert list(study.arms) == ["tiled", "resized, same cap", "resized, matched steps"]
    assert found.arm(study.arms["resized, matched steps"]).settings["train.epoch_steps"] == 8
    assert "3 recorded, 0 to train" in cli("sweep", *study.command, f"records={store}").err
    on_model_grid = found.scores(grid="model")["arm"].unique()
    assert len(on_model_grid) == 2 and all("resized" in name for name in on_model_grid)


def test_a_users_study_shares_runs_with_other_sweeps(swept, own):
    result = sweep(swept, own.flag, "study=mine")
    assert "4 arms x 1 seed" in result.err and "1 recorded, 3 to train" in result.err
    assert "loss=focal loss.gamma=3" in result.out and "train.flips=false" in result.out
    (study,) = (each for each in Store(swept).studies if each.name == "mine")
    assert list(study.arms)[:2] == ["loss=dice", "loss=focal loss.gamma=1"]
    again = cli("sweep", *Store(swept).arm("loss.gamma=3").arguments, "seed=1", f"records={swept}")
    assert "0 to train" in again.err


def test_metrics_are_added_to_recorded_runs_and_scored_in_new_ones(swept):
    metrics = "metrics=hd95,cldice(peels=12,erosion=square)"
    said = sweep(swept, "loss=cce_dice,dice", "seed=1,3", metrics).err
    assert "2 recorded, 2 to train" in said and "Added metrics to 4 recorded runs" in said
    held = Store(swept).scores().groupby(["arm", "seed"])["metric"].agg(frozenset)
    assert len(held) == 6 and held.nunique() == 1
    assert {"dice", "hd95", "cldice(peels=12,erosion=square)"} <= held.iloc[0]
    assert "Added" not in sweep(swept, "loss=cce_dice,dice", metrics).err
    cli("prune", swept, "--yes")
    pruned = sweep(swept, "loss=cce_dice,dice", "metrics=[assd]", status=1)
    assert "masks were pruned" in pruned.err and "paired against" in pruned.out


def test_probability_metrics_come_from_the_weights_as_they_would_from_training(swept, tmp_path):
    command = "loss=dice", "baseline=loss=dice", "metrics=roc_auc"
    assert "0 to train" in sweep(swept, *command).err
    sweep(fresh := tmp_path / "fresh", *command)
    added, own = (
        Store(each).scores(metric="roc_auc").query("seed == 1") for each in (swept, fresh)
    )
    assert len(own) == 7 and list(added["value"]) == list(own["value"])


def test_a_threshold_is_chosen_on_validation_cases_and_trains_nothing(swept):
    def dice():
        return (
            Store(swept).scores(metric="dice", split="val").groupby(["arm", "seed"])["value"].mean()
        )

    before, both = dice(), ("loss=cce_dice,dice", "seed=1,2")
    assert "0 to train, 4 to predict" in sweep(swept, *both, "threshold=val").err
    assert (dice() >= before).all() and (dice() > before).any()
    assert cli("verify", swept, "--retrain", "--arms", "loss=dice", "--seed", 1).status == 0
    assert "predict" not in sweep(swept, *both).err and dice().equals(before)


def test_a_changed_test_set_costs_a_prediction_and_no_training(swept):
    result = sweep(swept, "loss=dice", "data.test_cases=6")
    assert "0 to train, 4 to predict" in result.err
    assert len(records(swept)) == 4
    assert set(cli("compare", swept, "--format", "csv").frame["cases"]) == {6}
    new = Store(swept).scores(split="test", metric="dice")
    assert "predict" not in sweep(swept, "loss=dice").err
    old = Store(swept).scores(split="test", metric="dice")
    assert len(old.merge(new, on=["arm", "seed", "case", "value"])) == len(old) == 16


def test_a_changed_test_set_needs_the_weights(swept):
    cli("prune", swept, "--yes")
    assert "no weights to predict" in sweep(swept, "data.test_cases=6", status=2).err
    assert cli("compare", swept).status == 0


def test_moved_data_is_the_same_data_and_changed_data_is_not(store, tmp_path):
    sweep(store, *write_folder(tmp_path / "here"))
    moved = write_folder(tmp_path / "there")
    assert "1 recorded, 0 to train" in sweep(store, *moved).err
    for path in (tmp_path / "there/train").glob("*/train_000.png"):
        path.unlink()
    assert "training or validation cases have changed" in sweep(store, *moved).err
    assert len(records(store)) == 2


def test_editing_a_loss_trains_that_arm_again_and_reuses_the_baseline(swept, own):
    command = own.flag, "loss=cce_dice,smoothed"
    assert "1 recorded, 1 to train" in sweep(swept, *command).err
    own.edit()
    assert "2 recorded, 0 to train" in sweep(swept, *command, "reuse=settings").err
    again = sweep(swept, *command).err
    assert "loss=smoothed trains again: its code has changed" in again
    assert "1 recorded, 1 to train" in again
    found = Store(swept)
    versions = [arm for arm in found.versions if arm.settings["loss"] == "smoothed"]
    assert len(set(found.history(versions).groupby("arm")["loss"].sum())) == 2


def test_a_loss_in_the_working_folder_needs_no_config(store, own, monkeypatch):
    monkeypatch.chdir(own.folder)
    sweep(store, "loss=cce", "loss._target_=mine.smoothed")
    assert Store(store).arms[0].settings["loss._target_"] == "mine.smoothed"


@pytest.mark.skipif(not find_spec("monai"), reason="needs the monai extra")
def test_the_monai_examples_train(store):
    overrides = "grid.size=32", "train.batch_size=2", "train.max_steps=4", "train.lr=0.001"
    sweep(store, "model=monai_unetpp", "loss=monai_dice_focal", *overrides)
    ((scores, history),) = results(store).values()
    assert scores["case"].nunique() == 7 and history["loss"].between(0, 2).all()


def test_help_and_cfg_are_hydras_and_train_nothing(tmp_path):
    def hydra(*given):
        command = [sys.executable, "-m", "workbench", "sweep", *given]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "Example:" in hydra("--help")
    assert "gamma: 2.0" in hydra("loss=focal", "baseline=loss=dice", "--cfg", "job")
    assert not list(tmp_path.iterdir())
