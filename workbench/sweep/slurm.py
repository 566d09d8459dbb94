"""SLURM's queue, through submitit, with the settings of Hydra's launcher for it."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import SlurmInfoWatcher

from workbench.messages import count, note
from workbench.sweep.cluster import Death, Outcome
from workbench.sweep.job import Job, run_on_node

FEWEST_CPUS = 4  # beside a card, for decoding and scoring
LONGEST_PAUSE = 30  # seconds between questions to the scheduler, which others share
COMMAND_SECONDS = 60
# What submitit takes for any executor. Its other keys start with the executor's name.
GENERAL = (
    *("name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node"),
    *("tasks_per_node", "stderr_to_stdout"),
)
ENDINGS = {
    "CANCELLED": Death("its job was cancelled", again=False),
    "OUT_OF_MEMORY": Death("its job ran out of memory. Raise hydra.launcher.mem_gb", again=False),
    "DEADLINE": Death("its job could not end by its deadline", again=False),
    "NODE_FAIL": Death("its node failed"),
    "BOOT_FAIL": Death("its node did not boot"),
    "PREEMPTED": Death("its job was pre-empted"),
    "TIMEOUT": Death("its job reached hydra.launcher.timeout_min"),
    "FAILED": Death("its job died"),
    "COMPLETED": Death("its job ended with no result"),
}


class Task(submitit.helpers.Checkpointable):
    """Being checkpointable, it is requeued at its time limit."""

    def __call__(self, job: Job, marker: Path) -> str | None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit's handler would outlast scancel
        return run_on_node(job, marker)


class SubmititQueue:
    """Where SLURM is not asked for, submitit runs its tasks as processes of this machine."""

    def __init__(self, settings: dict[str, Any], jobs: Sequence[Job], marker: Path) -> None:
        self.on_slurm, self.marker = "partition" in settings, marker
        self.settings = {key: value for key, value in settings.items() if key != "_target_"}
        if self.on_slurm and settings["cpus_per_task"] is None:
            self.settings["cpus_per_task"] = max(FEWEST_CPUS, *(job.threads for job in jobs))
        if jobs[0].device == "cpu":  # so that no card is held idle
            self.settings["gpus_per_node"] = None
        self.tasks: dict[str, tuple[Job, Any]] = {}  # by SLURM's id
        self.listed: set[str] = set()
        self.submitted_at = self.asked_at = 0.0

    def submit(self, jobs: Sequence[Job]) -> None:
        """Ctrl-C waits for sbatch's answer, since only that names the array to cancel."""
        with ThreadPoolExecutor(1) as apart:
            apart.submit(self._submit, jobs).result()

    def _submit(self, jobs: Sequence[Job]) -> None:
        if self.on_slurm:  # sbatch inherits this, and so outlasts a signal to the whole group
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        kind = "slurm" if self.on_slurm else "local"
        given = {k if k in GENERAL else f"{kind}_{k}": v for k, v in self.settings.items()}
        first = {key: given.pop(key) for key in ["slurm_max_num_timeout"] if key in given}
        executor = submitit.AutoExecutor(given.pop(f"{kind}_submitit_folder"), kind, **first)
        executor.update_parameters(**given)
        tasks = executor.map_array(Task(), jobs, [self.marker] * len(jobs))
        self.tasks |= {task.job_id: (job, task) for job, task in zip(jobs, tasks, strict=True)}
        self.submitted_at = time.monotonic()
        if self.on_slurm:
            array = tasks[0].job_id.partition("_")[0]
            note(f"Submitted {count(len(jobs), 'run')} as SLURM job {array}.")
            self.listed |= set(self._queue() or ())

    def ended(self) -> list[tuple[Job, Outcome]]:
        states, outcomes = self._states(), []  # before the results, so that none comes between
        for id, (job, task) in list(self.tasks.items()):
            if task.paths.result_pickle.exists():
                outcome = _result(task)
            elif death := ENDINGS.get(states.get(id, "")):
                if self.on_slurm and death.again:  # or SLURM may requeue it as well
                    _ask("scancel", id)
                outcome = Death(death.reason, death.again, _log(task))
            else:
                continue
            del self.tasks[id]
            outcomes.append((job, outcome))
        return outcomes

    def _states(self) -> dict[str, str]:
        if not self.on_slurm:
            return {id: "FAILED" for id, (_, task) in self.tasks.items() if task.done()}
        now = time.monotonic()
        pause = min((now - self.submitted_at) / 10, LONGEST_PAUSE)
        if not self.tasks or now - self.asked_at < pause:
            return {}
        self.asked_at, queue = now, self._queue()
        states = queue or {}
        if unlisted := self.tasks.keys() - states:
            arrays = ",".join({id.partition("_")[0] for id in unlisted})
            accounts = _ask("sacct", "-o", "JobID,State,NodeList", "--parsable2", "-j", arrays)
            # Without accounts, nothing is left of a task that was cancelled while it was pending.
            gone = dict.fromkeys(unlisted & self.listed if queue is not None else (), "CANCELLED")
            states = gone | _read_states(accounts or "") | states
        self.listed |= set(queue or ())
        return states

    def _queue(self) -> dict[str, str] | None:
        """It lists ended tasks for some minutes, and needs no accounting database."""
        listing = _ask("squeue", "--me", "--all", "--array", "--states=all", "-h", "-o", "%i|%T")
        return None if listing is None else _read_states(f"JobID|State\n{listing}")

    def close(self) -> None:
        if not self.on_slurm:
            for _, task in self.tasks.values():
                task.cancel()
        elif self.tasks and _ask("scancel", *self.tasks) is None:
            note(f"Some jobs may still be queued. To end them: scancel {' '.join(self.tasks)}")


def _ask(*command: str) -> str | None:
    """What one of SLURM's commands prints, or None if it fails."""
    # A user's own defaults, such as SQUEUE_PARTITION, would hide tasks.
    own = "SQUEUE_", "SCANCEL_", "SACCT_"
    variables = {key: value for key, value in os.environ.items() if not key.startswith(own)}
    try:
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, env=variables, timeout=COMMAND_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None


def _read_states(table: str) -> dict[str, str]:
    rows = SlurmInfoWatcher().read_info(table)
    return {id: row["State"].partition(" ")[0] for id, row in rows.items()}  # CANCELLED by 1000


def _result(task: Any) -> Outcome:
    try:
        return task.results()[0]
    except FailedJobError as error:
        return Death("its job could not start the run", again=False, log=str(error))


def _log(task: Any) -> str:
    return task.stderr() or (
        f"Job {task.job_id} left no log in {task.paths.folder}. If it ran, its node cannot see "
        "that folder."
    )
