"""The same scores through Hydra's launchers as on this machine."""

import os
import signal
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from sweep.tiny import STEPS, WATCHED, assert_same_results, own_namespace, records, start, sweep

from workbench.data.spec import DataSpec
from workbench.store.store import Store
from workbench.sweep.cluster import TaskFunction
from workbench.sweep.job import Job, run_job
from workbench.sweep.workers import Worker

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
needs_submitit = pytest.mark.skipif(not find_spec("submitit"), reason="needs the slurm extra")
REDONE = 12 - 8  # the steps between a checkpoint and the signal


@needs_ray
def test_ray_gives_the_same_scores_on_two_nodes_with_a_worker_killed(store, own, unbroken):
    on_ray = [*own_namespace("--net"), sys.executable, Path(__file__).with_name("on_ray.py")]
    own.signal_at_step_12(signal.SIGKILL)
    (own.folder / "meet").touch()
    command = own.flag, *WATCHED, "seed=1,2", "hydra/launcher=ray"
    with tempfile.TemporaryDirectory() as short:  # a socket's path holds about 100 characters
        process = start(store, *command, before=on_ray, env=os.environ | {"RAY_TMPDIR": short})
        out, err = process.communicate()
    assert process.returncode == 0, err
    assert out.startswith("dice on validation cases")
    steps = own.steps
    assert (steps["parent"].nunique(), steps["pid"].nunique()) == (2, 3)
    assert len(steps) == 2 * STEPS + REDONE and len(records(store)) == 2
    assert_same_results(store, unbroken)


@needs_submitit
def test_submitit_gives_the_same_scores_after_a_requeue_and_a_kill(store, own, unbroken):
    sweep(store, own.flag, *WATCHED, "seed=2")
    own.signal_at_step_12(signal.SIGUSR2, signal.SIGKILL)
    result = sweep(store, own.flag, *WATCHED, "seed=1,2", "hydra/launcher=submitit_local")
    assert result.err.count("Launching the unfinished runs again") == 1
    submitted = list(store.glob(".local/sweeps/*/.submitit/*/*_submitted.pkl"))
    assert len(submitted) == 2  # seed 1 and its second launch: the recorded seed is never queued
    assert len(own.steps) == 2 * STEPS + 2 * REDONE and len(records(store)) == 2
    assert_same_results(store, unbroken)


@needs_submitit
def test_slurm_is_asked_for_a_card_a_run_and_its_refusal_is_one_message(
    store, tmp_path, monkeypatch
):
    for name in "sbatch", "srun":
        script = f'#!/bin/sh\ncp "$1" "{tmp_path}/asked"\necho "invalid partition" >&2\nexit 1\n'
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    launcher = "hydra/launcher=submitit_slurm", "hydra.launcher.partition=long"
    result = sweep(store, "seed=1,2,3", *launcher, status=2)
    assert "The launcher started no run" in result.err and "invalid partition" in result.err
    asked = (tmp_path / "asked").read_text()
    for line in "gpus-per-node=1", "cpus-per-task=4", "requeue", "partition=long", "array=0-2":
        assert f"#SBATCH --{line}" in asked


def job_like(swept, data):
    arm = Store(swept).arms[0]
    code = arm.runs[0].info.training.code_digest
    return Job(swept, arm.info, 9, None, 1, ("dice",), None, data, "", code, "a sweep")


def test_a_worker_says_when_it_cannot_see_the_store_or_the_data(swept, tmp_path):
    job = job_like(swept, DataSpec("folder", root=str(tmp_path / "on another disk")))
    blind = TaskFunction([job], marker_file=swept / "not on this node")
    assert f"cannot see the store, {swept}" in blind(SimpleNamespace(job=0))
    assert f"cannot see the data, {job.data.root}" in Worker(run_job, job).result()


def test_a_worker_refuses_data_that_changed_while_it_waited(swept):
    job = job_like(swept, DataSpec("synthetic", size=32, train_cases=2, val_cases=2, test_cases=2))
    assert "its data is not what the sweep started with" in Worker(run_job, job).result()
    assert len(records(swept)) == 4
