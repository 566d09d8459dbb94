"""`workbench.run_sweep`, as a script or a notebook calls it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import hydra
import pytest
from sweep.tiny import WATCHED, arguments, assert_same_results

import workbench


def test_it_returns_the_commands_table_from_any_thread_beside_the_callers_hydra(
    first_sweep, swept, tmp_path, capsys
):
    (tmp_path / "mine.yaml").write_text("answer: 42")
    command, import_path = arguments(swept, "loss=cce_dice,dice"), list(sys.path)
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        table = ThreadPoolExecutor(1).submit(workbench.run_sweep, [*command, "seed=3"]).result()
        assert hydra.compose("mine").answer == 42
    assert list(table.frame["arm"]) == ["loss=cce_dice", "loss=dice"]
    assert [arm.seeds for arm in workbench.Store(swept).arms] == [[1, 2, 3]] * 2
    assert not capsys.readouterr().out and sys.path == import_path
    again = workbench.run_sweep(arguments(first_sweep[0], "loss=cce_dice,dice", "seed=1,2"))
    assert again.to_text() == first_sweep[1].out


@pytest.mark.parametrize(
    ("given", "message"),
    [("loss=focul", "There is no loss=focul"), (["--config-dir"], "expected one argument")],
)
def test_a_mistake_raises(given, message):
    with pytest.raises(workbench.UserError, match=message):
        workbench.run_sweep(given)


def test_a_sweep_in_which_every_run_fails_raises(store, own):
    with pytest.raises(workbench.UserError, match="no table"):
        workbench.run_sweep(arguments(store, own.flag, *WATCHED, "loss.fault=raise"))


def test_settings_are_columns_that_join_the_scores(swept):
    store = workbench.Store(swept)
    settings = store.settings().set_index("arm")
    assert settings.loc["loss=dice", ["loss", "train.max_steps"]].tolist() == ["dice", 24]
    joined = store.scores().merge(store.settings(), on="arm")
    assert len(joined) == len(store.scores()) and set(joined["loss"]) == {"cce_dice", "dice"}


@pytest.mark.slow
def test_a_script_with_no_main_guard_sweeps_with_spawn_as_on_macos(store, own, unbroken, tmp_path):
    command = arguments(store, own.flag, *WATCHED, "device=cpu")
    (script := tmp_path / "script.py").write_text(
        "import workbench, workbench.sweep.workers as workers\n"
        "workers.METHOD = 'spawn'\n"
        f"print(len(workbench.run_sweep({command!r}).frame))\n"
    )
    process = subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True)
    assert process.communicate()[0] == "1\n"
    assert set(own.steps["parent"]) == {process.pid}  # and no fork server
    assert_same_results(store, unbroken)
