"""Each key changes something, and a wrong one is refused before anything trains."""

from collections import defaultdict

import pytest
from support import cli
from sweep.tiny import STEPS, arguments, records, sweep, write_folder

from workbench.store.store import Store

CHANGES = [
    *("model=linknet", "model=resunet", "model.filters=3", "model.blocks=2", "grid=resized"),
    *("grid.size=24", "grid.overlap=0.5", "grid.overlap=0.5 grid.blend=mean"),
    *("train.batch_size=3", "train.lr=0.02", "train.schedule=constant", "train.max_epochs=1"),
    *("train.max_steps=20", "train.max_epochs=1 train.epoch_steps=5", "train.validate_every=5"),
    *("train.normalise=scale", "train.flips=false", "train.jitter=0.3", "train.precision=bf16"),
    *("train.validate_every=1", "train.validate_every=1 train.patience=1", "data.train_cases=3"),
    "loss.cce_weight=0.9",
]


@pytest.mark.slow
def test_each_key_of_an_arm_changes_its_training(store, own):
    shared = f"train.max_steps={STEPS} train.validate_every=8"
    lines = "".join(f"  - {shared} {line}\n" for line in ["", *CHANGES])
    (own.folder / "study/keys.yaml").write_text(f"arms:\n{lines}")
    given = [each for each in arguments(store) if not each.startswith(("train.", "data.train"))]
    result = cli("sweep", *given, own.flag, "study=keys")
    assert result.status == 0, result.err
    alike = defaultdict(list)
    for arm in Store(store).arms:
        files = arm.runs[0].info.files
        alike[files["history.parquet"]].append(arm.info.label)
    assert len(alike) == len(CHANGES) + 1, [names for names in alike.values() if len(names) > 1]


def test_a_structures_name_changes_the_record_but_not_the_id(store, first_sweep):
    sweep(store, "data.structures={1:artery}")
    found = Store(store)
    assert found.arms[0].id == Store(first_sweep[0]).baseline.id
    assert set(found.scores()["structure"]) == {"artery"}


@pytest.mark.parametrize(("workers", "at_once"), [(1, False), (2, True)])
def test_runs_go_side_by_side_each_in_its_own_process(store, own, workers, at_once):
    if at_once:
        (own.folder / "meet").touch()
    sweep(store, own.flag, "loss=watched", "seed=1,2", f"workers={workers}")
    spans = own.steps.groupby("pid")["time"].agg(["min", "max", "size"])
    assert list(spans["size"]) == [STEPS, STEPS]
    assert (spans["min"].max() < spans["max"].min()) == at_once


def test_each_card_takes_a_run(store, own, monkeypatch):
    monkeypatch.setattr("workbench.sweep.launcher.find_cards", lambda *_: ["30", "50"])
    (own.folder / "meet").touch()
    sweep(store, own.flag, "loss=watched", "seed=1,2")
    assert set(own.steps["card"]) == {"30", "50"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("los=dice", "Did you mean loss?"),
        ("steps=20", "train.max_steps"),
        ("data.structures=vessel", "'data.structures={1:liver,2:spleen}'"),
        ("loss=dice,focl", "There is no loss=focl. Choose from boundary"),
        ("loss=focal,dice loss.gamma=1", "no setting loss.gamma with loss=dice"),
        ("+lr=0.1,0.2", "Nothing reads the setting lr"),
        ("+train.momentum=0.9", "no setting train.momentum"),
        ("+data.sise=1", "no setting data.sise"),
        ("train.lr=0.1,fast", "train.lr is 'fast'"),
        ("train.lr=interval(0,1)", "list the values"),
        ("train.lr=${nothing}", "nothing"),
        ("train.lr", "train.lr"),
        ("loss=dice, focal", "Cannot read the argument 'loss=dice,'"),
        ("records=", "It must be a folder"),
        ("~grid", "grid"),
        ("model=null", "model"),
        ("train.batch_size=4,0", "train.batch_size is 0"),
        ("grid.overlap=0,16", "grid.overlap is 16"),
        ("seed=1,two", "seed is [1, 'two']"),
        ("seed=-1", "whole numbers from 0"),
        ("seed=", "whole numbers from 0"),
        ("seed=range(1,100000000)", "99,999,999 values of seed"),
        ("train.lr=shuffle(range(0,1,1e-9))", "values of train.lr"),
        ("seed=range(1,2,0)", "step cannot be 0"),
        ("model.filters=range(1,100) grid.size=range(1,100)", "9,801 arms"),
        ("seed=range(0,6000) loss=cce,dice", "12,000 runs"),
        pytest.param("+loss.a=" + "[" * 5000, "nested too deeply", id="brackets"),
        pytest.param("+loss" + ".a" * 5000 + "=1", "nested too deeply", id="dots"),
        ("budget=standard", "data=synthetic fixes the whole recipe"),
        ("data=folder recipe=epochs budget=full", "recipe=epochs fixes the whole recipe"),
        ("budget=long", "quick, standard or full"),
        ("device=gpu", "'cuda'"),
        ("workers=0", "workers is 0"),
        ("threads=1,2", "one value of threads"),
        ("reuse=all", "'code' or 'settings'"),
        ("metrics=dice,hd59", "hd59"),
        ("arms=abc loss=dice", "Name only the data"),
        ("dry_run=maybe", "dry_run is 'maybe'"),
        ("data.val_cases=2,3", "could not be paired"),
        ("data=folder", "needs data.root"),
        ("data=folder data.root=nowhere", "is not a folder"),
        ("study=losses loss=dice", "sets loss itself"),
        ("study=nothing", "There is no study=nothing"),
        ("baseline=nobody", "no arm is called 'nobody'"),
        ("baseline=loss=focl", "There is no loss=focl"),
        ("cluster=ray", "Add hydra/launcher="),
        ("hydra/launcher=slurm", "submitit_slurm"),
        ("--config-dir=nowhere", "not a folder"),
        ("loss=cce +loss.gamma=2", "gamma"),
        ("loss=focal loss.gamma=2,-1", "loss.gamma=-1"),
        ("model.filters=4,0", "model.filters=0"),
        ("loss._target_=nowhere.loss", "cannot be imported"),
    ],
)
def test_a_wrong_setting_in_any_arm_stops_the_sweep_before_it_trains(store, overrides, message):
    result = sweep(store, *overrides.split(), status=2)
    assert message in result.err and "Traceback" not in result.err
    assert not store.exists()


@pytest.mark.parametrize("text", ["a: " + "[" * 100_000, "a: &a [*a]"], ids=["deep", "endless"])
def test_yaml_that_is_nested_too_deeply_is_refused(store, own, text):
    (own.folder / "loss/odd.yaml").write_text(text)
    assert "odd.yaml is nested more than" in sweep(store, own.flag, "loss=odd", status=2).err


@pytest.mark.parametrize("text", ["- loss=dice", "arms: loss=dice", "arms: []", "arms: [loss=dice"])
def test_a_malformed_study_is_named(store, own, text):
    (own.folder / "study/odd.yaml").write_text(text)
    assert "odd" in sweep(store, own.flag, "study=odd", status=2).err


def test_a_store_is_for_one_data_set(swept, tmp_path):
    assert "one data set" in sweep(swept, *write_folder(tmp_path / "other"), status=2).err
    assert len(records(swept)) == 4
