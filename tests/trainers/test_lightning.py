"""A user's LightningModule as a trainer."""

import pandas as pd
import pytest
from trainer_runs import arm_of, masks, record, scores

from workbench import UserError
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.running import for_trainers

CALLBACK = "+trainer.fit.callbacks.a._target_=pytorch_lightning.callbacks."


def history(run):
    return pd.read_parquet(run.folder / "history.parquet")


def test_a_datamodule_in_any_order_is_scored_by_name(own, dataset, tmp_path):
    line = "trainer=small trainer.fit.max_epochs=20"
    theirs = arm_of(own, f"{line} +trainer.datamodule._target_=small_net.Data")
    trainer_of(theirs).check(for_trainers(dataset), "cpu")
    run = record(theirs, dataset, tmp_path, metrics=("dice", "roc_auc"))
    assert scores(run).query("metric == 'roc_auc'")["value"].min() > 0.7
    assert list(history(run)["step"]) == list(range(2, 42, 2))
    assert history(run)["loss"].iloc[-1] < history(run)["loss"].iloc[0]


def test_a_callback_of_the_users_chooses_the_weights(own, dataset, tmp_path):
    first = "+trainer.fit.callbacks.a.monitor=epochs_left +trainer.fit.callbacks.a.mode=max"
    best = record(
        arm_of(own, f"trainer=small {CALLBACK}ModelCheckpoint {first}"), dataset, tmp_path
    )
    short = record(arm_of(own, "trainer=small trainer.fit.max_epochs=1"), dataset, tmp_path / "b")
    assert (best.info.training.kept_step, best.info.training.steps) == (2, 8)
    assert masks(best) == masks(short)


def test_a_restart_goes_on_from_its_checkpoint(own, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.trainers.lightning.fitting.CHECKPOINT_SECONDS", 0)
    begun = record(arm_of(own, "trainer=small trainer.fit.max_epochs=2"), dataset, tmp_path)
    ended = history(record(arm_of(own, "trainer=small"), dataset, tmp_path, seed=2))
    assert list(ended["epoch"]) == [1, 2, 3, 4] and ended[:2].equals(history(begun))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("+trainer.channels=1", "trial batch failed with RuntimeError.* 1 channels"),
        ("+trainer.depth=1", "unexpected keyword argument 'depth'"),
        ("trainer._target_=builtins.dict", "is not a LightningModule"),
        ("trainer._target_=small_net.Nett", "Nett"),
        ("trainer.fit.max_epochs=null", "say how long"),
        ("+trainer.fit.devices=2", "the sweep sets that"),
        ("+trainer.loader.batch_size=0", "trainer.loader.batch_size is 0"),
    ],
)
def test_a_module_that_cannot_train_is_refused_beforehand(own, dataset, line, said):
    with pytest.raises(UserError, match=said):
        trainer_of(arm_of(own, f"trainer=small {line}")).check(for_trainers(dataset), "cpu")


@pytest.mark.parametrize("output", [[0.0, 0.25, 1.0000001], [-99.0, -1.0986123, 99.0]])
def test_one_channel_holds_probabilities_or_logits(output):
    import torch

    from workbench.trainers.lightning.modules import class_planes

    assert class_planes(torch.tensor([output]))[1] == pytest.approx([0, 0.25, 1])
