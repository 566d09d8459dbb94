"""Real records through verify, retraining, export, prune and rescore."""

import json
import shutil

import pytest
from support import cli
from sweep.tiny import records, sweep, write_folder

ONE_RUN = "--arms", "loss=dice", "--seed", "1"


def retrain(store, *options, status=0):
    result = cli("verify", store, "--retrain", *options)
    assert result.status == status, result.err
    return result


def test_a_record_holds_its_provenance_and_verify_names_a_damaged_file(swept):
    run = json.loads((records(swept)[0] / "run.json").read_text())
    assert {"torch", "pytorch-lightning", "numpy"} <= run["versions"].keys()
    assert (run["training"]["steps"], run["training"]["stop_reason"]) == (24, "cap")
    assert cli("verify", swept).status == 0
    weights = records(swept)[0] / "artifacts/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    result = cli("verify", swept)
    assert result.status == 1 and "weights.safetensors" in result.out


def test_a_rescored_and_pruned_run_retrains_to_the_same_scores(swept):
    assert cli("rescore", swept, "--metrics", "hd95").status == 0
    assert cli("prune", swept, "--yes").status == 0
    assert cli("compare", swept, "--metric", "hd95").status == 0
    files = set(swept.rglob("*"))
    out = retrain(swept, "--seed", "1").out
    assert out.count("identical") == 2 and "the same code, device" in out
    assert set(swept.rglob("*")) == files


def test_retraining_reports_the_difference_and_what_has_changed(store, own):
    sweep(store, own.flag, "loss=smoothed", "model=dropping")
    own.edit()
    manifest = records(store)[0] / "run.json"
    run = json.loads(manifest.read_text())
    run["versions"]["torch"] = "2.0.1"
    manifest.write_text(json.dumps(run))
    (row,) = json.loads(retrain(store, own.flag, "--format", "json", status=1).out)
    assert row["identical"] is False and row["largest"] > 0
    assert row["difference"] == pytest.approx(row["retrained"] - row["recorded"])
    assert "code " in row["changes"] and "torch 2.0.1 to" in row["changes"]


def test_a_record_that_lacks_later_settings_predicts_and_retrains(swept, tmp_path):
    for manifest in swept.glob("*/seed-*/run.json"):
        run = json.loads(manifest.read_text())
        for key in "train.jitter", "train.compile", "grid.blend":
            del run["arm"]["settings"][key]
        manifest.write_text(json.dumps(run))
    assert "identical" in retrain(swept, *ONE_RUN).out
    write_folder(tmp_path / "new")
    said = cli("predict", swept, "loss=dice", tmp_path / "new/test/images", "--out", tmp_path)
    assert "Wrote 4 masks" in said.out and "has changed" not in said.err
    assert "4 recorded, 0 to train" in sweep(swept, "loss=cce_dice,dice", "seed=1,2").err


def test_retraining_takes_the_records_threads(store, own):
    sweep(store, own.flag, "loss=watched", "threads=2", "train.max_steps=2")
    retrain(store, own.flag)
    assert list(own.steps["threads"]) == [2] * 4


@pytest.mark.parametrize("options", [(), ("--keep-names",)])
def test_an_export_gives_the_same_table_and_retrains(swept, tmp_path, options):
    assert cli("export", swept, tmp_path / "copy", *options).status == 0
    assert cli("compare", tmp_path / "copy").out == cli("compare", swept).out
    assert "identical" in retrain(tmp_path / "copy", *ONE_RUN).out


def test_moved_data_is_named_anew_and_checked_by_digest(store, tmp_path):
    here, there = tmp_path / "here", tmp_path / "là bas"
    sweep(store, *write_folder(here), "loss=dice", "data.structures={1:artery}", "grid=resized")
    cli("export", store, copy := tmp_path / "copy")
    here.rename(there)
    assert "--data" in retrain(store, status=2).err and "--data" in retrain(copy, status=2).err
    for each in store, copy:
        assert "identical" in retrain(each, "--data", there).out
    for split, cases in ("test", "test cases"), ("train", "training and validation cases"):
        masks = sorted((there / split / "masks").iterdir())
        shutil.copy(masks[0], masks[1])
        for each in store, copy:
            assert f"The {cases} of {there}" in retrain(each, "--data", there, status=2).err


def test_retraining_follows_a_changed_test_set(store):
    sweep(store, "loss=dice")
    sweep(store, "loss=dice", "data.test_cases=5")
    assert "identical" in retrain(store).out


def test_an_export_of_drawn_splits_retrains(store, tmp_path):
    data = write_folder(tmp_path / "data", test_cases=8)
    for split in "train", "val":
        shutil.rmtree(tmp_path / "data" / split)
    (tmp_path / "data/test").rename(tmp_path / "data/train")
    sweep(store, *data, "data.test_cases=3")
    cli("export", store, tmp_path / "copy")
    assert "identical" in retrain(tmp_path / "copy", "--data", tmp_path / "data").out


def test_a_seed_that_was_never_run_is_refused(swept):
    assert "at seed 9" in retrain(swept, "--seed", "9", status=2).err
