"""The same scores on a cluster as on this machine."""

import errno
import fcntl
import os
import signal
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from sweep.tiny import STEPS, WATCHED, assert_same_results, own_namespace, records, start, sweep

from workbench.data.spec import DataSpec
from workbench.store.store import Store
from workbench.sweep.job import Job, run_job, run_on_node
from workbench.sweep.ray_queue import request
from workbench.sweep.workers import Worker

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
needs_submitit = pytest.mark.skipif(not find_spec("submitit"), reason="needs the slurm extra")
REDONE = 12 - 8  # the steps between a checkpoint and the signal


@pytest.mark.slow
@needs_ray
def test_ray_gives_the_same_scores_on_two_nodes_with_a_worker_killed(store, own, unbroken):
    on_ray = [*own_namespace("--net"), sys.executable, Path(__file__).with_name("on_ray.py")]
    own.signal_at_step_12(signal.SIGKILL)
    (own.folder / "meet").touch()
    command = own.flag, *WATCHED, "seed=1,2", "hydra/launcher=ray"
    variables = {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}
    with tempfile.TemporaryDirectory() as short:  # a socket's path holds about 100 characters
        process = start(store, *command, before=on_ray, env=variables | {"RAY_TMPDIR": short})
        out, err = process.communicate()
    assert process.returncode == 0, err
    assert out.startswith("dice on validation cases")
    steps = own.steps
    assert (steps["parent"].nunique(), steps["pid"].nunique()) == (2, 3)
    assert set(steps["card"]) == {""}  # none was asked for
    assert len(steps) == 2 * STEPS + REDONE and len(records(store)) == 2
    assert_same_results(store, unbroken)


@pytest.mark.slow
@needs_submitit
def test_submitit_gives_the_same_scores_after_a_requeue(store, own, unbroken):
    sweep(store, own.flag, *WATCHED, "seed=2")
    own.signal_at_step_12(signal.SIGUSR2)
    sweep(store, own.flag, *WATCHED, "seed=1,2", "hydra/launcher=submitit_local")
    assert len(list(store.glob(".local/sweeps/*/.submitit/*/*_submitted.pkl"))) == 1
    assert len(own.steps) == 2 * STEPS + REDONE and len(records(store)) == 2
    assert_same_results(store, unbroken)


@pytest.mark.parametrize(
    ("asked", "cpus", "cards", "waits"),
    [({}, 4, 1, False), ({"num_gpus": 0}, 8, 0, False), ({"num_cpus": 8}, 8, 1, True)],
)
def test_rays_request_fits_one_node(asked, cpus, cards, waits, capsys):
    nodes = [{"CPU": 16.0}, {"CPU": 4.0, "GPU": 1.0}]
    assert request(asked, nodes, threads=8) == {"num_cpus": cpus, "num_gpus": cards}
    assert ("wait until one joins" in capsys.readouterr().err) == waits


def test_a_store_without_flock_is_refused(store, monkeypatch):
    def flock(file, operation, real=fcntl.flock):
        if Path(f"/proc/self/fd/{getattr(file, 'name', file)}").readlink().is_relative_to(store):
            raise OSError(errno.ENOSYS, "Function not implemented")
        real(file, operation)

    monkeypatch.setattr(fcntl, "flock", flock)
    assert "without file locks" in sweep(store, status=2).err and not records(store)


def job_like(swept, data):
    arm = Store(swept).arms[0]
    code = arm.runs[0].info.training.code_digest
    return Job(swept, arm.info, 9, None, 1, ("dice",), None, data, "", code, "a sweep")


def test_a_worker_says_when_it_cannot_see_the_store_or_the_data(swept, tmp_path):
    job = job_like(swept, DataSpec("folder", root=str(tmp_path / "on another disk")))
    assert f"cannot see the store, {swept}" in run_on_node(job, swept / "not on this node")
    assert f"cannot see the data, {job.data.root}" in Worker(run_job, job).result()


def test_a_worker_refuses_data_that_changed_while_it_waited(swept):
    job = job_like(swept, DataSpec("synthetic", size=32, train_cases=2, val_cases=2, test_cases=2))
    assert "its data is not what the sweep started with" in Worker(run_job, job).result()
    assert len(records(swept)) == 4
