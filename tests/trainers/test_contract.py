"""What every trainer must do. A new one needs only its overrides in TINY."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from trainer_runs import arm_of, masks, record

from workbench.data.dataset import load_dataset
from workbench.store.record import WEIGHTS_FILE
from workbench.trainers.catalogue import TRAINERS, trainer_of
from workbench.trainers.running import for_trainers

NNUNET = os.environ.get("WORKBENCH_NNUNET_PYTHON")
MARKS = {
    "nnunet": [
        pytest.mark.slow,
        pytest.mark.skipif(not NNUNET, reason="no WORKBENCH_NNUNET_PYTHON"),
    ]
}
TINY = {
    "builtin": "model.filters=4 model.blocks=1 grid.size=16 train.batch_size=8 "
    "train.max_steps=24 train.validate_every=8",
    "command": "trainer=cut",
    "lightning": "trainer=small",
    "nnunet": f"trainer=nnunet trainer.python={NNUNET} trainer.epochs=1 trainer.epoch_steps=3",
}


class Interrupted(Exception):
    pass


@pytest.fixture(scope="module", params=[pytest.param(t, marks=MARKS.get(t, ())) for t in TRAINERS])
def arm(request, own):
    arm = arm_of(own, TINY[request.param])
    assert arm.trainer == request.param
    return arm


@pytest.fixture(scope="module")
def run(arm, dataset, tmp_path_factory):
    trainer_of(arm).check(for_trainers(dataset), "cpu")
    return record(arm, dataset, tmp_path_factory.mktemp("run"))


def test_it_predicts_every_case_outside_train(run, dataset):
    scores = run.all_parts()[0].scores().to_pandas()
    assert set(scores["case"]) == {case.name for case in dataset.split("val", "test")}
    assert scores["tp"].any() and len(masks(run)) == 5
    assert set(trainer_of(run.info.arm).libraries) <= run.info.versions.keys()
    assert run.has_history and bool(run.info.training.streams) == (
        run.info.arm.trainer == "builtin"
    )


def test_it_is_given_no_held_out_mask(arm, dataset, tmp_path, monkeypatch):
    dataset = load_dataset(replace(dataset.spec, folds=2, val_cases=12)).of_fold("1")

    def stop(self, task):
        raise Interrupted(task)

    monkeypatch.setattr(TRAINERS[arm.trainer], "train", stop)
    with pytest.raises(Interrupted) as stopped:
        record(arm, dataset, tmp_path)
    (task,) = stopped.value.args
    given = repr(replace(task, report=None))
    assert all(case.mask.digest in given for case in dataset.split("train", "val"))
    for case in dataset.split("cv", "test"):
        assert case.mask.digest not in given and str(case.files.mask) not in given
    assert {case.split for case in task.to_predict} == {"val", "cv", "test"}


def test_another_seed_gives_other_masks(run, arm, dataset, tmp_path):
    assert masks(record(arm, dataset, tmp_path, seed=2)) != masks(run)


def test_a_restart_in_the_same_work_folder_ends_alike(run, arm, dataset, tmp_path):
    def interrupt(*_):
        raise Interrupted

    try:
        record(arm, dataset, tmp_path, report=interrupt)
    except Interrupted:
        assert not list(tmp_path.glob("store/*/seed-*"))
    shutil.rmtree(tmp_path / "store")
    assert masks(record(arm, dataset, tmp_path)) == masks(run)


def test_kept_weights_give_the_recorded_masks(run, arm, dataset):
    if not run.has_weights:
        return
    model = trainer_of(arm).load(run.folder / WEIGHTS_FILE, 1, "cpu")
    scores = run.all_parts()[0].scores().to_pandas().set_index("case")
    for case in dataset.split("test"):
        drawn = model.predict(model.prepare(case.image.read(), case.name), None, case.name).labels
        found = np.sum(drawn & case.read_reference()), np.sum(drawn > case.read_reference())
        assert found == tuple(scores.loc[case.name, ["tp", "fp"]])
