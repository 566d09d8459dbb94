"""Handing jobs to one of Hydra's own launchers, such as Ray's or submitit's."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig

from workbench.messages import UserError, explain, note
from workbench.store.attempts import is_claimed, read_attempt
from workbench.sweep.composing import Composer, quoted
from workbench.sweep.job import MOST_STARTS, Job, run_job
from workbench.sweep.progress import Progress


@dataclass(frozen=True)
class Task:
    """Hydra's task function. It carries resolved jobs, so a later edit of a config moves none."""

    jobs: Sequence[Job]

    def __call__(self, config: DictConfig) -> str | None:
        return run_job(self.jobs[config.job])


def launch_on_cluster(
    composer: Composer, overrides: Sequence[str], jobs: Sequence[Job], progress: Progress
) -> None:
    logs = f"hydra.sweep.dir={quoted(str(jobs[0].beacon.parent))}"
    config = composer.compose((*overrides, logs))
    if config.hydra.runtime.choices["hydra/launcher"] == "ray":
        _join_ray(config.hydra.launcher.ray, max(job.threads for job in jobs))
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(composer.loader, Callbacks(config)), Task(jobs), config
    )
    # A launcher raises at its first dead job, so what is left goes round again.
    left = list(range(len(jobs)))
    for _ in range(MOST_STARTS + 1):
        try:
            returns = launcher.launch([[f"+job={n}"] for n in left], initial_job_idx=0)
        except Exception as error:
            trouble = f"the launcher stopped: {explain(error).strip()}"
        else:
            for n, returned in zip(left, returns, strict=True):
                done = returned.status == JobStatus.COMPLETED
                progress.finish(jobs[n], returned.return_value if done else "its worker failed")
            return
        while any(is_claimed(job.store, job.arm.id, job.seed) for job in jobs):
            time.sleep(1)
        progress.refresh()
        left = [n for n in left if not progress.has_finished(jobs[n])]
        if not any(_has_started(jobs[n]) for n in left):
            break
        note(f"{trouble.splitlines()[0]} Launching the unfinished runs again.")
    for n in left:
        progress.finish(jobs[n], jobs[n].fail(trouble.splitlines()[0], trouble))


def _has_started(job: Job) -> bool:
    attempt = read_attempt(job.folder)
    return bool(attempt and attempt.sweep == job.sweep)


def _join_ray(config: DictConfig, threads: int) -> None:
    """Connect first, to ask for a card only where there is one: Ray would wait for ever."""
    import ray

    try:
        ray.init(**{str(key): value for key, value in config.init.items()})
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
