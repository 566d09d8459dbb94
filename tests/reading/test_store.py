import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_store import scores
from support import cli, write_arm

from workbench import Store, UserError, compare
from workbench.store.arms import Arm, find_arm, name_arms, unnamed_differences
from workbench.store.manifests import BUILT_IN, ArmInfo

DEFAULTS = {"loss": "cce_dice", "grid": "tiled", "model.filters": 8, "train.max_steps": None}


def arm(number, chosen, defaults=DEFAULTS):
    overrides = [key for key, value in chosen.items() if defaults.get(key) != value]
    settings = defaults | chosen
    return Arm(ArmInfo(f"{number:04}" * 3, "", "trained", False, settings, overrides, "", BUILT_IN))


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ([{}], ["loss=cce_dice"]),
        ([{}, {"loss": "focal"}], ["loss=cce_dice", "loss=focal"]),
        ([{}, {"model.filters": 4}], ["model.filters=8", "model.filters=4"]),
        (
            [{"model.filters": 4}, {"model.filters": 4, "grid": "resized"}],
            ["grid=tiled", "grid=resized"],
        ),
    ],
)
def test_a_name_is_what_tells_an_arm_from_the_others(settings, names):
    assert list(name_arms([arm(*each) for each in enumerate(settings)]).values()) == names


CHOICES = st.tuples(
    st.sampled_from(["cce_dice", "focal"]),
    st.sampled_from(["tiled", "resized"]),
    st.sampled_from([4, 8, 16]),
    st.sampled_from([None, 40, 80]),
)


@given(st.lists(CHOICES, min_size=1, max_size=6, unique=True))
def test_every_printed_name_finds_its_arm(choices):
    arms = [arm(n, dict(zip(DEFAULTS, each, strict=True))) for n, each in enumerate(choices)]
    names = name_arms(arms)
    assert [find_arm(names[each.id], arms) for each in arms] == arms


def test_a_changed_default_is_noticed():
    before = arm(0, {}, DEFAULTS | {"train.lr": 0.1})
    after = arm(1, {"loss": "focal"}, DEFAULTS | {"train.lr": 0.2})
    assert unnamed_differences([before, after]) == ["train.lr"]
    assert unnamed_differences([before, arm(2, {"train.lr": 0.2})]) == []


def test_a_name_that_fits_several_arms_or_none_lists_the_choices(tmp_path):
    for gamma in 1.0, 3.0:
        write_arm(tmp_path, {"loss": "focal", "loss.gamma": gamma}, scores())
    store = Store(tmp_path)
    assert store.arm("loss.gamma=3").settings["loss.gamma"] == 3
    with pytest.raises(UserError, match=r"fits several arms: 'loss.gamma=1.0', 'loss.gamma=3.0'"):
        store.arm("loss=focal")
    with pytest.raises(UserError, match=r"no arm 'dice'. It holds 'loss.gamma=1.0'"):
        store.arm("dice")


def test_a_name_means_the_newest_version_unless_it_says_otherwise(tmp_path, capsys):
    write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    old, *_ = write_arm(tmp_path, {"loss": "mine"}, scores(-0.1), code="old")
    write_arm(tmp_path, {"loss": "mine"}, scores(0.1), code="new")
    older = f"loss=mine@{old.info.arm.id[:4]}"
    assert f"Other versions, not shown: {older}." in compare(tmp_path).notes
    frame = compare(tmp_path, arms=["loss=mine", older], baseline="loss=cce_dice").frame
    assert list(frame["arm"][1:]) == ["loss=mine", older]
    assert list(frame["verdict"][1:]) == ["better", "worse"]
    assert "means its version" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("new_seeds", "shown"),
    [((1, 0), "old"), ((3, 0), "old"), ((3, 2), "old"), ((3, 3), "new"), ((5, 2), "new")],
)
def test_tables_read_versions_that_belong_together_and_hold_the_most(tmp_path, new_seeds, shown):
    for code, counts in ("old", (3, 3)), ("new", new_seeds):
        for loss, seeds in zip(["cce_dice", "focal"], counts, strict=True):
            write_arm(tmp_path, {"loss": loss}, scores(seeds=5)[:seeds], code=code)
    store = Store(tmp_path)
    assert [arm.runs[0].info.training.code_digest for arm in store.arms] == [shown] * 2
    assert store.arm("loss=cce_dice") is store.arms[0]
    assert len(store.newer(store.arms[0])) == (shown == "old")


def test_a_record_that_lacks_later_fields_opens(tmp_path):
    runs = write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    before = compare(tmp_path).to_csv()
    for run in runs:
        stored = json.loads((run.folder / "run.json").read_text())
        del stored["fold"], stored["training"]["streams"], stored["arm"]["arguments"]
        (run.folder / "run.json").write_text(json.dumps(stored | {"unheard_of": 1}))
    assert compare(tmp_path).to_csv() == before
    assert cli("verify", tmp_path).status == 0


def test_an_outside_arm_named_like_a_trained_one_stays_apart(tmp_path):
    write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    write_arm(tmp_path, {"loss": "focal"}, scores(0.1))
    write_arm(tmp_path, "loss=focal", scores(-0.1))
    frame, store = compare(tmp_path).frame, Store(tmp_path)
    assert list(frame["verdict"]) == ["baseline", "better", "worse"]
    assert [store.arm(name) for name in frame["arm"]] == store.arms


def test_the_remembered_baseline_leads_the_table(tmp_path):
    write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    run, *_ = write_arm(tmp_path, {"loss": "focal"}, scores(0.1))
    Store(tmp_path).remember(baseline=run.info.arm.id)
    assert list(compare(tmp_path).frame["arm"]) == ["loss=focal", "loss=cce_dice"]


def test_copying_folders_merges_two_stores(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    write_arm(here, {"loss": "cce_dice"}, scores()[:2])
    run, *_ = write_arm(there, {"loss": "cce_dice"}, scores())
    run.folder.parent.rename(there / f"another-label-{run.info.arm.id}")
    write_arm(there, {"loss": "focal"}, scores(0.02))
    shutil.copytree(there, here, dirs_exist_ok=True)
    assert compare(here).to_csv() == compare(there).to_csv()


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("run.json", lambda text: text.replace(b'"format": 2', b'"format": 99'), "format 99"),
        ("run.json", lambda text: text[:40], "damaged"),
        ("scores.parquet", lambda text: text[:40], "damaged"),
        ("../../store.json", lambda text: text[:4], "damaged"),
    ],
)
def test_an_unreadable_file_is_refused_by_name(tmp_path, file, change, said):
    run, *_ = write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    Store(tmp_path).remember(baseline=run.info.arm.id)
    path = (run.folder / file).resolve()
    path.write_bytes(change(path.read_bytes()))
    result = cli("compare", tmp_path)
    assert result.status == 2 and str(path) in result.err and said in result.err


@pytest.mark.parametrize("command", ["compare", "list", "cases"])
def test_a_missing_or_empty_store_gets_one_message(tmp_path, command):
    assert "is not a folder of records" in cli(command, tmp_path / "nothing").err
    assert "holds no records" in cli(command, tmp_path).err


def test_a_value_alone_names_an_arm():
    chosen = {}, {"loss": "focal"}, {"loss": "focal", "model.filters": 16}
    arms = [arm(n, each) for n, each in enumerate(chosen)]
    found = [find_arm(name, arms) for name in ("cce_dice", "focal", "tiled", "16")]
    assert found == [arms[0], arms[1], None, None]


def test_a_structure_is_renamed_before_an_arm_with_that_value(tmp_path):
    write_arm(tmp_path, {"loss": "dice"}, scores(0), structure="liver")
    write_arm(tmp_path, {"loss": "liver"}, scores(0.02), structure="liver")
    frame = compare(tmp_path, by="structure", rename=["liver=Liver", "dice=Plain"]).frame
    assert set(frame["arm"]) == {"Plain", "loss=liver"} and "structure=Liver" in set(
        frame["subset"]
    )


def test_a_version_that_never_finished_goes_unmentioned(tmp_path):
    write_arm(tmp_path, {"loss": "dice"}, scores(0))
    store = Store(tmp_path)
    store.versions.insert(0, Arm(replace(store.versions[0].info, id="0" * 12)))
    assert len(store.versions) == 2 and "version" not in " ".join(compare(store).notes)
