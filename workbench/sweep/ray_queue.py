"""Ray's queue, with the settings of Hydra's launcher for it."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from workbench.messages import UserError, explain, note
from workbench.sweep.cluster import Death, Outcome
from workbench.sweep.job import Job, first_line, run_on_node

Node = Mapping[str, float]  # its resources


@contextmanager
def joined(options: dict[str, Any]) -> Iterator[list[Node]]:
    """Connect to the cluster, unless the caller has, and yield its nodes."""
    import ray

    ours = not ray.is_initialized()
    with redirect_stdout(sys.stderr):  # Ray prints its news where the table goes
        try:
            if ours:
                ray.init(**options)
        except ConnectionError as error:
            raise UserError(
                "There is no Ray cluster to join. Start one with `ray start --head`, or name yours "
                "with RAY_ADDRESS or hydra.launcher.ray.init.address=HOST:PORT."
            ) from error
        try:
            yield [node["Resources"] for node in ray.nodes() if node["Alive"]]
        finally:
            if ours:
                ray.shutdown()


def request(asked: dict[str, Any], nodes: Sequence[Node], threads: int) -> dict[str, Any]:
    """Fill in what a run asks for so that one node has it all, or Ray would wait for ever."""
    cards, cpus = asked.get("num_gpus"), asked.get("num_cpus")
    if cards is None:
        cards = int(any(node.get("GPU") for node in nodes))
    most = max((node.get("CPU", 0) for node in nodes if node.get("GPU", 0) >= cards), default=0)
    if cpus is None:
        cpus = min(threads, most) or threads
    if cpus > most:
        note(
            f"No node of the Ray cluster fits num_cpus={cpus:g} with num_gpus={cards:g}, so the "
            "runs wait until one joins. Those keys are under hydra.launcher.ray.remote."
        )
    return asked | {"num_gpus": cards, "num_cpus": cpus}


def _work(job: Job, marker: Path, cards: float) -> str | None:
    if not cards:  # Ray leaves all of the node's in sight, which are other tasks'
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return run_on_node(job, marker)


class RayQueue:
    def __init__(
        self, remote: dict[str, Any], nodes: Sequence[Node], jobs: Sequence[Job], marker: Path
    ) -> None:
        import ray

        no_card = {"num_gpus": 0} if jobs[0].device == "cpu" else {}
        asked = request(remote | no_card, nodes, max(job.threads for job in jobs))
        self.ray, self.work = ray, ray.remote(**asked)(_work)
        self.arguments = marker, asked["num_gpus"]
        self.tasks: dict[Any, Job] = {}

    def submit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.tasks[self.work.remote(job, *self.arguments)] = job

    def ended(self) -> list[tuple[Job, Outcome]]:
        if not self.tasks:
            return []
        ready, _ = self.ray.wait(list(self.tasks), num_returns=len(self.tasks), timeout=0)
        return [(self.tasks.pop(task), self._result(task)) for task in ready]

    def _result(self, task: Any) -> Outcome:
        try:
            return self.ray.get(task)
        except self.ray.exceptions.RayError as error:  # after Ray's own retries
            trouble = explain(error)
            return Death(f"its task died: {first_line(trouble)}", again=False, log=trouble)

    def close(self) -> None:
        for task in self.tasks:
            self.ray.cancel(task, force=True)
