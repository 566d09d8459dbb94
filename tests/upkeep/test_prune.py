import io
import os

from support import cli

from workbench.store.attempts import claim
from workbench.store.store import Store


def test_nothing_goes_without_a_yes(store, monkeypatch):
    for answer in "", "\n", "n\n":
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        result = cli("prune", store)
        assert (result.status, len(list(store.rglob("artifacts")))) == (1, 9)
        assert "18.0 kB" in " ".join(result.out.split())
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert cli("prune", store, "--arms", "loss=dice").status == 0
    assert len(list(store.rglob("artifacts"))) == 6


def test_pruning_artifacts_leaves_a_sound_store(store):
    before = cli("compare", store).out
    cli("prune", store, "--yes")
    assert not list(store.rglob("*.safetensors"))
    assert cli("verify", store).status == 0
    assert cli("compare", store).out == before


def test_removing_an_arm(store):
    assert "--arms" in cli("prune", store, "--remove", "--yes").err
    assert cli("prune", store, "--remove", "--yes", "--arms", "loss=focal").status == 0
    assert [arm.settings["loss"] for arm in Store(store).arms] == ["dice", "cce_dice"]
    assert not list(store.glob("*focal*"))
    assert not list(store.glob(".local/drafts/*"))


def test_a_claimed_run_is_left_alone(store):
    arm = Store(store).arm("loss=dice")
    with claim(store, arm.id, 2):
        assert "running" in cli("prune", store, "--remove", "--yes", "--arms", "loss=dice").err
        cli("prune", store, "--yes")
    assert list(store.rglob("artifacts")) == [arm.runs[1].folder / "artifacts"]
    assert len(Store(store).arm("loss=dice").runs) == 3


def test_only_dead_drafts_go(store):
    drafts, arm_id = store / ".local/drafts", "0123456789ab"
    for name in f"{arm_id}-1", f"{arm_id}-2", "fresh", "stale":
        (drafts / name).mkdir()
    os.utime(drafts / "stale", (0, 0))
    with claim(store, arm_id, 1):
        cli("prune", store, "--yes")
    assert sorted(path.name for path in drafts.iterdir()) == [f"{arm_id}-1", "fresh"]
