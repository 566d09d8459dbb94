"""A sweep on SLURM: with stand-ins for its commands, and then for real."""

import json
import os
import pickle
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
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

from workbench.store import attempts
from workbench.store.store import Store
from workbench.sweep import cluster
from workbench.sweep.job import HELD, run_job, run_on_node
from workbench.sweep.workers import Worker

pytest.importorskip("submitit", reason="needs the slurm extra")
ON_SLURM = "hydra/launcher=submitit_slurm"
COMMANDS = {
    "sbatch": 'echo >> count; n=$(grep -c "" count); cp "$1" asked-$n; echo Submitted batch job $n',
    "sacct": "echo 'JobID|State|NodeList'; cat states",
    "squeue": "exit 1",
    "scancel": 'echo "$@" >> cancelled',
    "srun": "exit 1",
}


class StandIn:
    """A scheduler that does only what a test tells it."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        for name in "count", "states", "cancelled":
            (folder / name).touch()
        for name, script in COMMANDS.items():
            self.define(name, script)

    def define(self, name, script):
        (self.folder / name).write_text(f'#!/bin/sh\ncd "{self.folder}"\n{script}\n')
        (self.folder / name).chmod(0o755)

    def read(self, name):
        return (self.folder / name).read_text()

    @property
    def submissions(self):
        return self.read("count").count("\n")

    def submitted(self, task):
        def found():
            return list(self.store.glob(f".local/sweeps/*/.submitit/{task}/*_submitted.pkl"))

        wait_until(found, seconds=60)
        return found()[0]

    def end(self, task, state):
        self.submitted(task)
        with (self.folder / "states").open("a") as states:
            states.write(f"{task}|{state}|node\n")

    def run(self, task):
        path = self.submitted(task)
        self.answer(task, Worker(run_on_node, *pickle.loads(path.read_bytes()).args).result())

    def answer(self, task, result):
        (draft := self.folder / "result").write_bytes(pickle.dumps(("success", result)))
        draft.rename(self.submitted(task).with_name(f"{task}_0_result.pkl"))

    def sweep(self, act, *overrides, status=0):
        def stop_on_error(future):
            if future.exception():
                os.kill(os.getpid(), signal.SIGTERM)

        acting = ThreadPoolExecutor(1).submit(act)
        acting.add_done_callback(stop_on_error)
        try:
            return sweep(self.store, ON_SLURM, *overrides, status=status)
        finally:
            acting.result()


@pytest.fixture
def slurm(tmp_path, store, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.02)
    return StandIn(folder, store)


def test_it_is_asked_for_a_card_a_run_and_its_refusal_is_one_message(slurm, store):
    slurm.define("sbatch", 'cp "$1" asked; echo "invalid partition" >&2; exit 1')
    result = sweep(store, "seed=1,2,3", ON_SLURM, "hydra.launcher.partition=long", status=2)
    assert "The launcher started no run" in result.err and "invalid partition" in result.err
    for line in "gpus-per-node=1", "cpus-per-task=4", "requeue", "partition=long", "array=0-2":
        assert f"#SBATCH --{line}" in slurm.read("asked")
    sweep(store, ON_SLURM, "device=cpu", status=2)
    assert "gpus" not in slurm.read("asked")


def test_each_task_meets_its_own_end_while_another_is_pending(slurm, store):
    def act():
        slurm.end("1_0", "NODE_FAIL")
        slurm.end("1_1", "OUT_OF_MEMORY")
        slurm.end("1_2", "CANCELLED by 1000")
        slurm.run("2")
        slurm.run("1_3")

    result = slurm.sweep(act, "seed=1,2,3,4", status=1)
    assert [folder.name for folder in records(store)] == ["seed-1", "seed-4"]
    assert slurm.submissions == 2 and "--array" not in slurm.read("asked-2")
    assert "seed 2: its job ran out of memory. Raise hydra.launcher.mem_gb" in result.err
    assert "seed 3: its job was cancelled" in result.err and result.err.count("\nFAILED") == 2
    assert {run.blame for run in Store(store).arms[0].unfinished} == {"machine"}


def test_a_task_that_keeps_dying_is_given_up(slurm):
    def act():
        for task in "1234":
            slurm.end(task, "FAILED")

    assert "seed 1: its job died. See " in slurm.sweep(act, status=1).err
    assert slurm.submissions == 4


def test_stopping_the_sweep_cancels_what_it_queued(slurm):
    def act():
        slurm.submitted("1_1")
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGTERM)

    slurm.sweep(act, "seed=1,2", status=143)
    assert slurm.read("cancelled") == "1_0 1_1\n"


def test_ctrl_c_before_sbatch_has_answered_cancels_its_array(slurm):
    interrupted = "os.kill(os.getppid(), 2); os.kill(os.getpid(), 2); time.sleep(0.3)"
    program = f"import os, time; {interrupted}; print('Submitted batch job 1')"
    (slurm.folder / "sbatch").write_text(f"#!{sys.executable}\n{program}\n")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sweep(slurm.store, ON_SLURM, "seed=1,2", status=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert slurm.read("cancelled") == "1_0 1_1\n"


def test_no_task_waits_for_a_run_that_another_sweep_holds(slurm, store):
    def act():
        job, _ = pickle.loads(slurm.submitted("1_0").read_bytes()).args
        other, _ = pickle.loads(slurm.submitted("1_1").read_bytes()).args
        with attempts.claim(store, *job.key):
            slurm.answer("1_0", answer := Worker(run_job, job, 0).result())
            assert Worker(run_job, other).result() is None  # while its task is still pending
            assert answer == HELD and slurm.submissions == 1
        slurm.run("2")  # the holder has died

    slurm.sweep(act, "seed=1,2")
    assert len(records(store)) == 2 and "1_1" in slurm.read("cancelled").split()


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["slurmctld", "slurmd", "ip"])), reason="needs SLURM")
@pytest.mark.skipif(os.geteuid() != 0, reason="SLURM's daemons need root")
def test_a_kill_a_requeue_and_scancel_train_nothing_twice_and_leave_no_job(
    store, own, unbroken, tmp_path
):
    (state := tmp_path / "slurm").mkdir()
    namespaces = own_namespace("--net", "--uts", "--pid", "--fork", "--mount-proc")
    before = [
        *namespaces,
        sys.executable,
        Path(__file__).with_name("on_slurm.py"),
        state,
        own.folder,
    ]
    command = own.flag, *WATCHED, "seed=1,2,3,4", "device=cpu"
    process = start(store, *command, ON_SLURM, "hydra.launcher.cpus_per_task=1", before=before)
    out, err = process.communicate()
    assert process.returncode == 0, err
    status, tasks = json.loads(out)
    assert status == 1 and err.count("Submitting it again") == 1, err
    assert [tasks[task] for task in ("1_0", "1_1", "1_2")] == ["FAILED", "COMPLETED", "CANCELLED"]
    assert list(tasks.values()).count("COMPLETED") == 2 and "PENDING" not in tasks.values()
    assert all(f"seed {seed}: FAILED" in err for seed in (3, 4)) and "was cancelled" in err
    assert_same_results(store, unbroken)
    sweep(store, *command)
    redone = 12 - 8  # the steps since the checkpoint
    assert list(own.steps.groupby("seed").size()) == [STEPS + redone] * 3 + [STEPS]
