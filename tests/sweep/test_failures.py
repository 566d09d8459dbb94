"""One failure is one failure, and the same command then goes on where it stopped."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import cli
from sweep.tiny import (
    STEPS,
    WATCHED,
    assert_same_results,
    own_namespace,
    records,
    start,
    sweep,
    wait_until,
)

from workbench.store.store import Store


def states(store):
    return list(cli("list", store, "--format", "csv").frame["state"])


def test_failed_runs_stop_no_others_and_are_all_listed(store, own):
    faults = "loss.fault=null,raise,diverge,die,collapse"
    result = sweep(
        store, own.flag, *WATCHED, faults, "train.max_steps=40", "train.validate_every=40", status=1
    )
    reasons = {"raise": "ValueError: the twelfth batch", "diverge": "not finite", "die": "SIGKILL"}
    for table in result.out, cli("compare", store).out:
        text = " ".join(table.split())
        assert "kept in the means: loss.fault=collapse" in text
        for fault, reason in reasons.items():
            assert f"loss.fault={fault} seed 1, failed" in text and reason in text
    assert result.err.count("\nFAILED") == 3
    assert sorted(states(store)) == ["collapsed", "done", "failed", "failed", "failed"]
    (trace,) = store.glob("*raise*/unfinished-1/traceback.txt")
    assert "mine.py" in trace.read_text() and str(trace) in result.err


def test_a_runs_own_fault_stands_and_the_machines_does_not(store, own):
    def blames():
        arms = Store(store).arms
        return {arm.settings["loss.fault"]: each.blame for arm in arms for each in arm.unfinished}

    command = own.flag, *WATCHED, "loss.fault=diverge,read,memory", "train.validate_every=24"
    expected = {"diverge": "run", "read": "run", "memory": "machine"}
    assert "add retry=true" in sweep(store, *command, status=1).err and blames() == expected
    again = sweep(store, *command, status=1).err
    assert "2 failed, 1 to train" in again and again.count("\nFAILED") == 3
    own.signal_at_step_12(signal.SIGKILL, signal.SIGKILL)
    assert "1 failed, 2 to train" in sweep(store, *command, "retry=true", status=1).err
    assert blames() == expected
    (own.folder / "needed").touch()
    sweep(store, *command, "retry=true", status=1)
    assert blames() == {"diverge": "run", "memory": "machine"}


def test_a_failed_baseline_leaves_a_table_of_the_rest(store, own):
    alone = sweep(store, own.flag, *WATCHED, "loss.fault=raise", status=1)
    assert "There is no table" in alone.err and not alone.out
    result = sweep(store, own.flag, *WATCHED, "loss.fault=raise,null", status=1)
    assert "the next arm stands in" in result.out


def test_a_killed_run_goes_on_from_its_checkpoint_with_its_threads(store, own, unbroken):
    command = own.flag, *WATCHED, "seed=1,2", "workers=1"
    own.signal_at_step_12(signal.SIGKILL)
    assert "seed 1, failed" in " ".join(sweep(store, *command, status=1).out.split())
    assert "to resume" in sweep(store, *command, "dry_run=true").out
    assert "(1 from a checkpoint)" in sweep(store, *command, "threads=2").err
    steps = own.steps.query("seed == 1")
    assert len(steps) == 12 + STEPS - 8 and set(steps["threads"]) == {1}
    assert states(store) == ["done", "done"]
    assert_same_results(store, unbroken)


def test_a_run_that_failed_before_any_checkpoint_takes_a_new_thread_count(store, own):
    command = own.flag, *WATCHED, "train.validate_every=13", "train.max_steps=13"
    own.signal_at_step_12(signal.SIGKILL)
    sweep(store, *command, status=1)
    sweep(store, *command, "threads=2")
    assert Store(store).arms[0].runs[0].info.training.threads == 2


def test_a_run_that_stopped_early_does_not_train_again_when_resumed(store, own):
    command = own.flag, *WATCHED, "loss.fault=collapse", "train.patience=1"
    (own.folder / "pause").touch()
    blocker = block_publishing(store, own)
    sweep(store, *command, status=1)
    blocker.result()
    steps = len(own.steps)
    sweep(store, *command)
    training = Store(store).arms[0].runs[0].info.training
    assert len(own.steps) == steps == training.steps < STEPS
    assert training.stop_reason == "patience"


def block_publishing(store, own):
    """Once the run pauses, put a file where its draft wants a folder."""

    def block():
        wait_until(lambda: len(own.steps) == 12)
        (draft,) = (store / ".local/drafts").iterdir()
        (draft / "artifacts").touch()
        (own.folder / "pause").unlink()

    return ThreadPoolExecutor(1).submit(block)


def test_what_a_kill_leaves_beside_a_record_is_cleared(swept):
    leftover = records(swept)[0].with_name("unfinished-1")
    leftover.mkdir()
    (leftover / "checkpoint.pt").touch()
    sweep(swept)
    assert not leftover.exists()


def test_two_sweeps_on_one_store_train_each_run_once(store, own, unbroken):
    command = own.flag, *WATCHED, "seed=1,2", "workers=1"
    (own.folder / "meet").touch()
    other = start(store, *command)
    wait_until(lambda: len(own.steps) == 12)
    assert states(store) == ["running"]
    ours = sweep(store, *command)
    out, err = other.communicate()
    assert other.returncode == 0, err
    assert out == ours.out
    assert list(own.steps.groupby(["seed", "pid"]).size()) == [STEPS, STEPS]
    assert cli("verify", store).status == 0
    assert_same_results(store, unbroken)


FILL_AND_FREE = """
mount -t tmpfs -o size=1m tmpfs "$DISK" && cp -R "$KEPT/." "$DISK" || exit 99
cat /dev/zero > "$DISK/ballast" 2> /dev/null
truncate -s -24K "$DISK/ballast"
"$@"
status=$?
rm "$DISK/ballast" && cp -R "$DISK" "$KEPT-after"
exit $status
"""


def test_a_full_disk_gives_a_clear_error_and_harms_no_record(swept, tmp_path):
    namespace = own_namespace("--mount")
    (disk := tmp_path / "disk").mkdir()
    shell = [*namespace, "sh", "-c", FILL_AND_FREE, "sh"]
    places = {"DISK": str(disk), "KEPT": str(swept)}
    process = start(disk, "loss=cce_dice,dice", "seed=1,3", before=shell, env=os.environ | places)
    out, err = process.communicate()
    if process.returncode == 99:
        pytest.skip("no tmpfs can be mounted")
    assert process.returncode == 1 and "Traceback" not in err
    assert "seed 3 and 1 more run: the disk is full" in err, err
    assert " ".join(out.split()).count("seed 3") == 2 and "Not in the table" in out
    after = tmp_path / "store-after"
    assert len(records(after)) == 4 and cli("verify", after).status == 0
    assert "2 recorded, 2 to train" in sweep(after, "loss=cce_dice,dice", "seed=1,3").err
