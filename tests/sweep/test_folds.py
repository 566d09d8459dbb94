"""Cross-validation from end to end: three folds of seven cases, and three test cases."""

import json
import shutil

import numpy as np
import pytest
from data_sets import photograph
from mask_files import save
from PIL import Image
from support import cli
from sweep.conftest import set_apart
from sweep.tiny import records, sweep, write_folder

from workbench.scoring.kept import kept_mask
from workbench.store.store import Store

BOTH = "recipe=epochs", "folds=3", "loss=cce_dice,dice"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    with set_apart(tmp_path_factory.mktemp("folds")) as folder:
        data = write_folder(folder / "data", test_cases=3)
        return folder, data, sweep(folder / "store", *data, *BOTH, "seed=null")


@pytest.fixture
def data(first):
    return first[1]


@pytest.fixture
def folded(first, store):
    return shutil.copytree(first[0] / "store", store)


def test_each_case_is_scored_by_the_one_run_that_held_it_out(first, folded):
    assert "2 arms x 1 seed x 3 folds" in first[2].err and len(records(folded)) == 6
    scores = Store(folded).scores(metric="dice")
    held_out = scores.query("split == 'cv'")
    assert held_out.groupby("case").size().tolist() == [2] * 7
    assert set(held_out.groupby("case")["fold"].nunique()) == {1}
    assert not scores.duplicated(["arm", "fold", "case"]).any()
    assert set(scores.query("split == 'test'").groupby("case").size()) == {6}


def test_the_closing_table_is_of_the_held_out_cases(first, folded):
    table = cli("compare", folded, "--split", "cv").out
    assert first[2].out.splitlines()[:5] == table.splitlines()[:5]


def test_only_a_missing_fold_is_trained(folded, data):
    lost = Store(folded).arm("loss=dice").runs[1]
    shutil.rmtree(lost.folder)
    assert Store(folded).arm("loss=dice").seeds == []
    rows = [line.split() for line in sweep(folded, *data, *BOTH, "dry_run=true").out.splitlines()]
    assert [row[:5] for row in rows if row[3:4] == ["to"] and row[0] == "loss=dice"] == [
        ["loss=dice", "1", "1", "to", "train"]
    ]
    arm = Store(folded).arm("loss=dice")
    again = cli("sweep", *data, "folds=3", f"arms={arm.id}", f"records={folded}")
    assert "2 recorded, 1 to train" in again.err
    assert Store(folded).arm("loss=dice").runs[1].info.files == lost.info.files
    assert "0 to train" in cli("sweep", *arm.arguments, f"records={folded}").err


@pytest.mark.parametrize("other", ["folds=2", "folds=null"])
def test_a_store_keeps_its_folds(folded, data, other):
    assert "Sweep with folds=3" in sweep(folded, *data, other, status=2).err


def test_a_store_without_folds_takes_none(swept):
    assert "Leave folds= out" in sweep(swept, "folds=2", status=2).err


def test_further_metrics_and_test_cases_train_nothing(folded, data, tmp_path):
    assert "to 6 recorded runs" in sweep(folded, *data, *BOTH, "metrics=hd95").err
    before = Store(folded).scores(metric="dice", split="cv")
    assert len(Store(folded).scores(metric="hd95", split="cv")) == len(before)
    more = write_folder(tmp_path / "more", test_cases=4)
    assert "0 to train, 6 to predict" in sweep(folded, *more, *BOTH).err
    assert Store(folded).scores(metric="dice", split="cv").equals(before)
    assert Store(folded).scores(split="test")["case"].nunique() == 4


def test_an_export_is_retrained_fold_by_fold(folded, first, tmp_path):
    cli("export", folded, tmp_path / "shared")
    command = "--retrain", "--arms", "loss=dice", "--data", first[0] / "data", "--format", "csv"
    table = cli("verify", tmp_path / "shared", *command).frame
    assert table["fold"].nunique() == 3 and table["identical"].all()


def test_a_file_of_folds_may_move_but_not_change(store, data, first, tmp_path):
    names = sorted(path.stem for path in first[0].glob("data/[tv][ra]*/images/*"))

    def with_file(name, cut):
        sides = names[:cut], names[cut:]
        splits = [{"train": a, "val": b} for a, b in (sides, sides[::-1])]
        (tmp_path / name).write_text(json.dumps(splits))
        return sweep(store, *data, "recipe=epochs", f"folds={name}").err

    assert "2 to train" in with_file("splits_final.json", 3)
    assert "0 to train" in with_file("renamed.json", 3)
    assert "trains again" in with_file("renamed.json", 4)


def test_predict_averages_the_folds_unless_one_is_named(folded, first, tmp_path):
    def predict(out, *more):
        images = first[0] / "data/test/images"
        result = cli("predict", folded, "loss=dice", images, "--out", out, "--probabilities", *more)
        assert result.status == 0, result.err
        with np.load(f"{out}/test_000.npz") as saved:
            return np.asarray(Image.open(f"{out}/test_000.png")), saved["probabilities"][:, 0]

    alone = [predict(fold, "--fold", fold) for fold in "012"]
    for run, (mask, _) in zip(Store(folded).arm("loss=dice").runs, alone, strict=True):
        assert np.array_equal(mask, Image.open(kept_mask(run.folder, "test", "test_000")))
    mask, mean = predict("mean")
    np.testing.assert_allclose(mean, np.mean([each for _, each in alone], axis=0), atol=1e-6)
    assert np.array_equal(mask, 255 * mean.argmax(0)) and mask.any()
    image = save(tmp_path / "new.png", photograph("new"))
    command = "predict", folded, "loss=dice", image, "--out", "other"
    assert "only 0, 1, 2" in cli(*command, "--fold", "7").err
    shutil.rmtree(Store(folded).arm("loss=dice").runs[1].folder)
    assert "lacks fold 1" in cli(*command).err
