from support import cli, write_arm
from sweep.tiny import records, sweep

from workbench.store.store import Store


def test_the_first_arm_is_the_baseline_unless_another_is_named(swept):
    assert "against loss=dice" in sweep(swept, "loss=dice,cce_dice").out
    assert "against loss=dice" in cli("compare", swept).out
    named = sweep(swept, "loss=dice,cce_dice", "baseline=loss=cce_dice")
    assert "against loss=cce_dice" in named.out
    assert len(records(swept)) == 4


def test_a_sweep_of_one_arm_meets_the_stores_baseline(swept):
    result = sweep(swept, "loss=dice", "seed=3")
    assert "against loss=cce_dice" in result.out and "1 to train" in result.err


def test_a_baseline_that_is_nowhere_is_trained_with_the_shared_settings(store):
    shared = "train.batch_size=4"
    out = sweep(store, "loss=focal", "loss.gamma=3", shared, "baseline=loss=dice").out
    assert "against loss=dice\n" in out
    assert [arm.settings["train.batch_size"] for arm in Store(store).arms] == [4, 4]


def test_a_stored_baseline_keeps_its_own_training_set(swept):
    sweep(swept, "data.train_cases=2", "data.test_cases=5")
    found = Store(swept)
    assert found.baseline.settings["data.train_cases"] == 4 and len(records(swept)) == 5


def test_a_stale_baseline_is_trained_again_unless_its_version_is_named(swept, own):
    sweep(swept, own.flag, "loss=smoothed,dice")
    old = Store(swept).baseline.id
    own.edit()
    for pinned in "reuse=settings", f"baseline=loss=smoothed@{old[:4]}":
        assert "0 to train" in sweep(swept, own.flag, "loss=dice", pinned).err
    assert "loss=smoothed trains again" in sweep(swept, own.flag, "loss=dice").err
    assert Store(swept).baseline.id != old


def test_a_baseline_on_other_cases_gives_way(swept):
    assert "takes its place" in sweep(swept, "loss=dice", "data.val_cases=2").err
    assert Store(swept).baseline.settings["data.val_cases"] == 2


def test_an_outside_arm_can_be_the_baseline(swept):
    rows = Store(swept).scores(metric="dice", split="val").query("arm == 'loss=dice' and seed == 1")
    columns = {key: rows[key].to_numpy() for key in ("case", "definition", "reference", "tp", "fn")}
    write_arm(swept, "second observer", rows["value"], split="val", **columns)
    assert "against second observer" in sweep(swept, "baseline=second observer").out
