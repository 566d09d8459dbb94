"""A trainer's predictions take the same path to a record as files do."""

from dataclasses import replace

import numpy as np
import pytest
from mask_files import save, score
from support import cli

from workbench import measure
from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.arrays import Prediction, score_predictions
from workbench.scoring.collapse import ended_collapsed
from workbench.scoring.recording import record_run
from workbench.scoring.replay import Replay
from workbench.scoring.workers import map_arrivals
from workbench.store.manifests import ArmInfo
from workbench.store.store import Store
from workbench.store.writing import drafting

METRICS = parse_metrics("dice,hd95")


@pytest.fixture
def dataset():
    return load_dataset(DataSpec("synthetic", train_cases=2, val_cases=1, test_cases=2, size=64))


def predicted(dataset, draw=lambda truth: np.roll(truth, 1, 0)):
    cases = dataset.split("val", "test")
    return [Prediction(case.split, case.name, draw(case.read_reference())) for case in cases]


def record(store, dataset, predictions, **facts):
    with drafting(store) as draft:
        scored = score_predictions(dataset, predictions, METRICS, draft, jobs=2)
        return record_run(store, draft, scored, ArmInfo("0" * 10, "net", "trained"), 1, **facts)


@pytest.mark.parametrize(
    ("draw", "collapsed"),
    [(lambda truth: np.roll(truth, 1, 0), False), (np.zeros_like, True), (np.ones_like, True)],
)
def test_arrays_and_files_give_the_same_record(tmp_path, dataset, draw, collapsed):
    store, predictions = tmp_path / "store", predicted(dataset, draw)
    record(store, dataset, predictions)
    for case, prediction in zip(dataset.split("val", "test"), predictions, strict=True):
        save(tmp_path / "r" / f"{case.name}.png", case.read_reference())
        save(tmp_path / "p" / f"{case.name}.png", prediction.labels)
    score(tmp_path / "r", tmp_path / "p", "--into", store, "--arm", "files", metrics="dice,hd95")
    assert "2 runs" in cli("rescore", store, "--metrics", "assd").out
    opened = Store(store)
    arrays, files = (
        opened.scores([arm]).drop(columns="arm").sort_values(["case", "metric"], ignore_index=True)
        for arm in opened.arms
    )
    assert len(arrays) == 9 and arrays.equals(files)
    assert [arm.runs[0].info.collapsed for arm in opened.arms] == [collapsed] * 2


def test_a_run_is_replayed_with_its_images_and_fold(tmp_path, dataset):
    predictions = predicted(dataset)
    run = record(tmp_path, dataset, predictions, fold="2")
    assert run.info.evaluation == dataset.evaluation_digest
    assert cli("rescore", tmp_path, "--metrics", "assd").status == 0
    assert set(Store(tmp_path).scores()["fold"]) == {"2"}
    (arrays,) = Replay(Store(tmp_path)).arrays(run, predictions[-1].case)
    assert np.array_equal(arrays.prediction, predictions[-1].labels)
    assert np.array_equal(arrays.image, dataset.split("test")[-1].read_image())


def test_the_reference_is_resampled_to_the_model_grid(tmp_path, dataset):
    halved = [
        Prediction(each.split, each.case, each.labels, each.labels[1::2, 1::2])
        for each in predicted(dataset, lambda truth: truth)
    ]
    record(tmp_path, dataset, halved)
    assert Store(tmp_path).scores(metric="dice", grid="model")["value"].tolist() == [1, 1, 1]


def test_a_faulty_prediction_is_named_and_leaves_no_record(tmp_path, dataset):
    *sound, last = predicted(dataset)
    cropped = Prediction(last.split, last.case, last.labels[1:])
    for faulty in [], [cropped], [last, last]:
        with pytest.raises(UserError, match=last.case):
            record(tmp_path, dataset, sound + faulty)
    assert not Store(tmp_path).versions


def test_arrivals_do_not_pile_up():
    made = []
    for done in map_arrivals(int, (made.append(n) or n for n in range(20)), 2):
        assert len(made) <= done + 3
    assert done == 19


def soft(dataset, gain):
    """Maps that are certain of nothing: the structure lies at `gain`, and the rest at half that."""
    for case in dataset.split("test", "val"):
        chance = np.float32(gain / 2) * (1 + case.read_reference().astype(np.float32))
        planes = np.stack([1 - chance, chance])
        yield Prediction(case.split, case.name, planes.argmax(0).astype("u1"), None, planes.copy)


def test_a_trainer_s_threshold_is_chosen_on_validation_cases(tmp_path, dataset):
    metrics = parse_metrics("dice,roc_auc")
    with drafting(tmp_path) as draft:
        scored = score_predictions(dataset, soft(dataset, 0.305), metrics, draft, threshold="val")
        run = record_run(tmp_path, draft, scored, ArmInfo("0" * 10, "net", "trained"), 1)
    assert (run.info.threshold, run.info.threshold_on_val) == (0.3, True)
    assert scored.rows["value"].tolist() == [1] * 6


def test_probabilities_are_not_asked_for_unless_a_metric_needs_them(tmp_path, dataset):
    lazy = [replace(each, probabilities=pytest.fail) for each in predicted(dataset)]
    assert record(tmp_path, dataset, lazy).info.threshold is None
    with drafting(tmp_path) as draft, pytest.raises(UserError, match="no probabilities"):
        score_predictions(dataset, predicted(dataset), parse_metrics("roc_auc"), draft)


@pytest.mark.parametrize(
    ("val_dice", "collapsed"),
    [
        ([0.3, 0.6, 0.0], True),
        ([0.5, 0.13, 0.13], True),
        ([0.0, 0.6, 0.5], False),
        ([0.7, 0.7], False),
    ],
)
def test_a_collapse_after_the_kept_weights(val_dice, collapsed):
    assert ended_collapsed(val_dice) == collapsed


def test_one_spacing_serves_every_axis():
    assert measure(np.eye(4), np.eye(4)[::-1], "hd", spacing=0.5)["value"].tolist() == [
        pytest.approx(0.5 * 5**0.5)
    ]
