"""An upgrade costs no run, unless it changes results."""

import os
import shutil
from pathlib import Path

import pytest
from format1.make_fixture import SWEEP
from support import cli
from sweep.tiny import DATA, records, start, sweep

from workbench.files import shipped
from workbench.store.store import Store
from workbench.trainers.builtin import Builtin

BOTH = "loss=cce_dice,dice"


def test_a_comment_in_every_source_file_trains_nothing_again(swept, tmp_path):
    for name in "workbench", "conf":
        source = shipped("conf").parent / name
        shutil.copytree(source, tmp_path / "new" / name, ignore=shutil.ignore_patterns("*.pyc"))
    for path in [*tmp_path.glob("new/**/*.py"), *tmp_path.glob("new/**/*.yaml")]:
        path.write_text(path.read_text() + "\n# A comment.\n")
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    process = start(swept, BOTH, "seed=1,2", env=env | {"PYTHONPATH": str(tmp_path / "new")})
    assert "4 recorded, 0 to train" in process.communicate()[1]
    assert list(tmp_path.glob("new/workbench/training/**/*.pyc")), "the copy was not run"


def test_a_raised_behaviour_version_trains_again(swept, monkeypatch):
    monkeypatch.setattr(Builtin, "behaviour", Builtin.behaviour + 1)
    monkeypatch.setattr("workbench.sweep.running.check_arms", lambda *_: None)
    again = sweep(swept, BOTH, "dry_run=true")
    assert "2 runs to do" in again.out and "its code has changed" in again.err
    assert "0 runs to do" in sweep(swept, BOTH, "dry_run=true", "reuse=settings").out


def test_a_released_arm_is_reused_unless_its_behaviour_has_changed(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "format1/fixture", tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr("workbench.sweep.running.check_arms", lambda *_: None)
    arms = "arms=" + Store("trained").arm("loss=cce_dice train.lr=0.02").id
    command = "sweep", "data=folder", "data.root=pictures", "records=trained", "dry_run=true"
    assert "1 run to do, 2 recorded" in cli(*command, arms).out
    monkeypatch.setattr(Builtin, "behaviour", Builtin.behaviour + 1)
    assert "3 runs to do" in cli(*command, arms).out


@pytest.fixture
def new_default(tmp_path, monkeypatch):
    conf = Path(shutil.copytree(shipped("conf"), tmp_path / "conf"))
    config = conf / "recipe/epochs.yaml"
    config.write_text(config.read_text().replace("normalise: standardise", "normalise: scale"))
    monkeypatch.setattr("workbench.sweep.composing.shipped", lambda name: conf)
    monkeypatch.setattr("workbench.sweep.running.check_arms", lambda *_: None)


def test_reuse_settings_continues_arms_whose_defaults_have_changed(swept, new_default):
    assert "2 runs to do" in sweep(swept, BOTH, "dry_run=true").out
    for other in "train.normalise=scale", "train.flips=false":
        assert "2 runs to do" in sweep(swept, BOTH, "dry_run=true", "reuse=settings", other).out
    said = sweep(swept, "loss=dice", "seed=1,2,3", "reuse=settings").err
    assert "2 recorded, 1 to train" in said and "train.normalise=standardise" in said
    assert [arm.seeds for arm in Store(swept).versions if arm.fits("loss=dice")] == [[1, 2, 3]]


def test_stored_arms_are_continued_by_id_and_keep_their_baseline(swept, new_default):
    before = Store(swept)
    arm = before.arm("loss=dice")
    result = cli("sweep", *DATA, f"arms={arm.id}", "seed=1,2,3", f"records={swept}")
    assert "2 recorded, 1 to train" in result.err and len(records(swept)) == 5
    after = Store(swept)
    assert after.arm(arm.id).seeds == [1, 2, 3] and after.baseline.id == before.baseline.id


def test_reuse_settings_does_not_overrule_the_users_own_yaml(store, own):
    command = own.flag, "model=dropping", "train.max_steps=2"
    sweep(store, *command)
    config = own.folder / "model/dropping.yaml"
    config.write_text(config.read_text().replace("width: 6", "width: 7"))
    assert "1 run to do" in sweep(store, *command, "reuse=settings", "dry_run=true").out


def test_replacing_a_file_that_a_setting_names_trains_again(store, own, tmp_path):
    (own.folder / "weighted.py").write_text(
        "import scipy, torch, yaml\n"
        "def loss(logits, labels, file):\n"
        "    return float(open(file).read()) * torch.nn.functional.cross_entropy(logits, labels)\n"
    )
    (weight := tmp_path / "weight.txt").write_text("1")
    command = own.flag, "loss=cce", "loss._target_=weighted.loss", "+loss.file=weight.txt"
    sweep(store, *command)
    assert "PyYAML" in Store(store).arms[0].runs[0].info.versions
    assert "0 to train" in sweep(store, *command).err
    weight.write_text("2")
    assert "a file that a setting names" in sweep(store, *command, "dry_run=true").err


def test_a_released_arm_keeps_its_draw_when_the_rule_of_drawing_changes(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "format1/fixture", tmp_path, dirs_exist_ok=True)
    for path in list(Path("pictures/val").glob("*/*")):  # so that today's draw is another
        path.rename(Path("pictures/train", path.parent.name, path.name))
    shutil.rmtree("pictures/val", ignore_errors=True)
    result = cli(*SWEEP.split(), "train.lr=0.02", "seed=1,2,3", "reuse=settings")
    assert "Keeping the stored runs' draw" in result.err and "2 recorded, 1 to train" in result.err
    assert result.status == 0 and Store("trained").baseline.seeds == [1, 2, 3]
