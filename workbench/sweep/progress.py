"""Showing how far a sweep has come. It reads the store, so it works for any launcher."""

import sys
import threading
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from workbench.messages import count, duration
from workbench.sweep.job import Failure, Job

POLL_SECONDS = 1
LOG_SECONDS = 30  # between reports where there is no terminal to redraw
MOST_SHOWN = 12  # runs


class Progress:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        self.outcomes: dict[tuple[str, int, str | None], str | None] = {}
        # A notebook sets FORCE_COLOR, but cannot redraw.
        self.console = Console(stderr=True, force_terminal=sys.stderr.isatty(), force_jupyter=False)
        self.live = Live(console=self.console, auto_refresh=False, transient=True)
        self.started = self.logged = time.monotonic()
        self.done_at_start = self._done()
        self.lock, self.ended = threading.RLock(), threading.Event()
        self.poller = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
        self.poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.poller.join()
        self.live.stop()

    @property
    def failures(self) -> list[Failure]:
        return [(j, why) for j in self.jobs if (why := self.outcomes.get(j.key))]

    def has_finished(self, job: Job) -> bool:
        return job.key in self.outcomes

    def finish(self, job: Job, failure: str | None) -> None:
        with self.lock:
            if not self.has_finished(job):
                alike = next((first for first, why in self.failures if why == failure), None)
                self.outcomes[job.key] = failure
                why = f"like {alike}" if alike else failure
                self._log(f"{job}: {f'FAILED, {why}' if failure else 'done'}")

    def settle(self, job: Job) -> bool:
        """Take its outcome from the store, if that has one. Returns whether it has finished."""
        if not self.has_finished(job):
            if (attempt := job.own_attempt()) and attempt.failure:
                self.finish(job, attempt.failure)
            elif job.is_done():
                self.finish(job, None)
        return self.has_finished(job)

    def _poll(self) -> None:
        while not self.ended.wait(max(POLL_SECONDS, len(self.jobs) / 50)):
            for job in self.jobs:
                self.settle(job)
            if self.console.is_terminal:
                bar = Table.grid(padding=(0, 1))
                bar.add_row(ProgressBar(len(self.jobs), self._done(), width=40), self._status())
                self.live.update(Group(*map(Text, self._running()), bar), refresh=True)
            elif time.monotonic() - self.logged > LOG_SECONDS:
                for line in self._running() or ["waiting for a run to start"]:
                    self._log(line)

    def _running(self) -> list[str]:
        jobs = [job for job in self.jobs if not self.has_finished(job) and job.is_claimed()]
        lines = [f"{job}: {job.progress}" for job in jobs[:MOST_SHOWN]]
        rest = len(jobs) - len(lines)
        return [*lines, f"and {count(rest, 'more run')}"] if rest else lines

    def _done(self) -> float:
        return sum(1 if self.has_finished(job) else 0.95 * job.progress.share for job in self.jobs)

    def _status(self) -> str:
        status, done = f"{len(self.outcomes)}/{len(self.jobs)}", self._done()
        if self.done_at_start < done < len(self.jobs):
            pace = (time.monotonic() - self.started) / (done - self.done_at_start)
            status += f", about {duration(pace * (len(self.jobs) - done))} left"
        return status

    def _log(self, text: str) -> None:
        self.logged = time.monotonic()
        self.console.print(Text(f"[{self._status()}] {text}"), soft_wrap=True)
