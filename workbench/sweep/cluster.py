"""Handing jobs to one of Hydra's own launchers, such as Ray's or submitit's."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from workbench.messages import UserError, explain, note
from workbench.store.layout import LOCAL
from workbench.sweep.composing import Composer, quoted
from workbench.sweep.job import MOST_STARTS, Job, first_line, run_job, unseen
from workbench.sweep.progress import Progress

FEWEST_SLURM_CPUS = 4  # beside a card, for decoding and scoring


@dataclass(frozen=True)
class TaskFunction:
    """Hydra's task function. It carries resolved jobs, so a later edit of a config moves none."""

    jobs: Sequence[Job]
    marker_file: Path  # a worker that finds it sees the same store as the sweep

    def __call__(self, config: DictConfig) -> str | None:
        job = self.jobs[config.job]
        return run_job(job) if self.marker_file.exists() else unseen(f"the store, {job.store}")


def asks_for_cards(composer: Composer, overrides: tuple[str, ...]) -> bool:
    settings = composer.compose(overrides).hydra.launcher
    if "ray" not in settings:
        further = settings.get("additional_parameters") or {}
        asked = (f"{key}={value}" for key, value in {**settings, **further}.items() if value)
        return any(re.match("gpus|gres=.*gpu", each) for each in asked)
    ray = deepcopy(settings.ray)
    if ray.remote.num_gpus is None:
        with redirect_stdout(sys.stderr), _on_ray(ray, 1):
            pass
    return bool(ray.remote.num_gpus)


def launch_on_cluster(
    composer: Composer, overrides: Sequence[str], jobs: Sequence[Job], progress: Progress
) -> None:
    logs = jobs[0].store / LOCAL / "sweeps" / jobs[0].sweep
    logs.mkdir(parents=True)
    task = TaskFunction(jobs, logs / "started")
    task.marker_file.touch()
    config = composer.compose((*overrides, f"hydra.sweep.dir={quoted(str(logs))}"))
    settings, threads = config.hydra.launcher, max(job.threads for job in jobs)
    if "partition" in settings and settings.cpus_per_task is None:
        settings.cpus_per_task = max(threads, FEWEST_SLURM_CPUS)
    if jobs[0].device == "cpu":  # so that no card is held idle
        key = "ray.remote.num_gpus" if "ray" in settings else "gpus_per_node"
        if OmegaConf.select(settings, key, default=0) != 0:
            OmegaConf.update(settings, key, 0 if "ray" in settings else None)
    context = HydraContext(composer.loader, Callbacks(config))
    joined = _on_ray(settings.ray, threads) if "ray" in settings else nullcontext()
    try:
        with redirect_stdout(sys.stderr), joined:  # Ray prints its news where the table goes
            launcher = Plugins.instance().instantiate_launcher(context, task, config)
            _launch_until_done(launcher, task, progress)
    except KeyboardInterrupt:
        if "submitit_folder" in settings:
            note("The jobs that were submitted go on by themselves. On SLURM, scancel stops them.")
        raise


def _launch_until_done(launcher: Launcher, task: TaskFunction, progress: Progress) -> None:
    """A launcher raises at its first dead job, so what is left goes round again."""
    jobs, left = task.jobs, list(range(len(task.jobs)))
    for rounds_left in reversed(range(MOST_STARTS + 1)):
        try:
            returns = launcher.launch([[f"+job={n}"] for n in left], initial_job_idx=0)
        except Exception as error:
            trouble = explain(error).strip()
        else:
            for n, returned in zip(left, returns, strict=True):
                done = returned.status == JobStatus.COMPLETED
                _finish(jobs[n], returned.return_value if done else "its worker failed", progress)
            return
        while any(job.is_claimed() for job in jobs):
            time.sleep(1)
        progress.refresh()
        if not any(job.own_attempt() or progress.has_finished(job) for job in jobs):
            raise UserError(
                f"The launcher started no run. Its logs are in {task.marker_file.parent}, which "
                f"every node must see at that path. It says: {trouble}"
            )
        if not (left := [n for n in left if not progress.has_finished(jobs[n])]):
            return
        if rounds_left:
            note(f"Launching the unfinished runs again, after: {first_line(trouble)}")
    for n in left:
        progress.finish(jobs[n], jobs[n].fail(f"its job died: {first_line(trouble)}", trouble))


def _finish(job: Job, failure: str | None, progress: Progress) -> None:
    if failure and not job.own_attempt():  # its worker could not write to the store
        job.fail(failure)
    progress.finish(job, failure)


@contextmanager
def _on_ray(config: DictConfig, threads: int) -> Iterator[None]:
    """Connect first, to ask for a card only where there is one: Ray would wait for ever."""
    import ray

    options: Any = OmegaConf.to_container(config.init, resolve=True)
    try:
        ray.init(**options)
    except ConnectionError as error:
        raise UserError(
            "There is no Ray cluster to join. Start one with `ray start --head`, or name yours "
            "with RAY_ADDRESS or hydra.launcher.ray.init.address=HOST:PORT."
        ) from error
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if config.remote.num_gpus is None:
        config.remote.num_gpus = int(any(node.get("GPU") for node in nodes))
    if config.remote.num_cpus is None:
        config.remote.num_cpus = min(threads, max(node.get("CPU", 0) for node in nodes)) or threads
    try:
        yield
    finally:
        ray.shutdown()
