"""Showing how far a sweep has come. It reads the store, so it works for any launcher."""

import threading
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from workbench.messages import duration
from workbench.sweep.job import Job

POLL_SECONDS = 1
LOG_SECONDS = 60  # between lines where there is no terminal to redraw


class Progress:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        self.outcomes: dict[tuple[str, int, str | None], str | None] = {}
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = BarColumn(), TextColumn("{task.description}")
        self.bar = Bar(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal
        )
        self.task = self.bar.add_task("", total=len(jobs))
        self.started = self.logged = time.monotonic()
        self.done_at_start = self._done()
        self.lock, self.ended = threading.RLock(), threading.Event()
        self.poller = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        self.bar.start()
        self.poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.poller.join()
        if self.console.is_terminal:
            self.bar.stop()

    @property
    def failures(self) -> list[tuple[Job, str]]:
        return [(j, why) for j in self.jobs if (why := self.outcomes.get(j.key))]

    def has_finished(self, job: Job) -> bool:
        return job.key in self.outcomes

    def finish(self, job: Job, failure: str | None) -> None:
        with self.lock:
            if not self.has_finished(job):
                self.outcomes[job.key] = failure
                self._log(f"{job}: {f'FAILED, {failure}' if failure else 'done'}")

    def refresh(self) -> None:
        for job in self.jobs:
            if self.has_finished(job):
                continue
            if (attempt := job.own_attempt()) and attempt.failure:
                self.finish(job, attempt.failure)
            elif job.is_done():
                self.finish(job, None)

    def _poll(self) -> None:
        while not self.ended.wait(max(POLL_SECONDS, len(self.jobs) / 50)):
            self.refresh()
            self.bar.update(self.task, completed=self._done(), description=self._status())
            if not self.console.is_terminal and time.monotonic() - self.logged > LOG_SECONDS:
                self._log("working")

    def _done(self) -> float:
        return sum(1 if self.has_finished(job) else 0.95 * job.progress for job in self.jobs)

    def _status(self) -> str:
        status, done = f"{len(self.outcomes)}/{len(self.jobs)}", self._done()
        if self.done_at_start < done < len(self.jobs):
            pace = (time.monotonic() - self.started) / (done - self.done_at_start)
            status += f", about {duration(pace * (len(self.jobs) - done))} left"
        return status

    def _log(self, text: str) -> None:
        self.logged = time.monotonic()
        self.console.print(f"[{self._status()}] {text}")
