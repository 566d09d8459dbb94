"""Seeing runs through a cluster's queue. The store says what is done, the queue what has died."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from workbench.messages import UserError, explain, note
from workbench.sweep.job import HELD, Job, first_line
from workbench.sweep.progress import Progress

POLL_SECONDS = 1.0
MOST_SUBMISSIONS = 4  # of one run


@dataclass(frozen=True)
class Death:
    """A task that ended without an answer from its worker."""

    reason: str
    again: bool = True  # whether the same task might do better
    log: str | None = None


Outcome = Death | str | None  # or what `run_on_node` returned


class Queue(Protocol):
    def submit(self, jobs: Sequence[Job]) -> None: ...

    def ended(self) -> list[tuple[Job, Outcome]]:
        """The tasks that have ended since the last call."""

    def close(self) -> None:
        """Cancel the tasks that have not ended."""


def launch_on_cluster(queue: Queue, jobs: Sequence[Job], progress: Progress) -> None:
    waiting = list(jobs)
    queued: dict[object, Job] = {}
    deaths: Counter[object] = Counter()
    with closing(queue):
        while True:
            # A run that another sweep holds waits here, where it costs no card.
            waiting = [job for job in waiting if not progress.has_finished(job)]
            if free := [job for job in waiting if not job.is_claimed() and not job.is_done()]:
                _submit(queue, free, progress, alone=not (queued or deaths))
                queued |= {job.key: job for job in free}
                waiting = [job for job in waiting if job.key not in queued]
            busy = (not progress.has_finished(job) or job.is_claimed() for job in queued.values())
            settled = not waiting and not any(busy)
            time.sleep(POLL_SECONDS)
            for job, outcome in queue.ended():
                del queued[job.key]
                if progress.settle(job):
                    continue
                deaths[job.key] += isinstance(outcome, Death)
                if outcome == HELD:
                    waiting.append(job)
                elif not isinstance(outcome, Death):
                    _finish(job, outcome, progress)
                elif outcome.again and deaths[job.key] < MOST_SUBMISSIONS:
                    note(f"{job}: {outcome.reason}. Submitting it again.")
                    waiting.append(job)
                else:
                    _finish(job, outcome.reason, progress, outcome.log)
            if settled:
                return


def _submit(queue: Queue, jobs: Sequence[Job], progress: Progress, alone: bool) -> None:
    try:
        queue.submit(jobs)
    except Exception as error:
        trouble = explain(error).strip()
        if alone:
            raise UserError(f"The launcher started no run. It says: {trouble}") from error
        for job in jobs:  # and the tasks that are queued go on
            _finish(job, f"it could not be submitted: {first_line(trouble)}", progress, trouble)


def _finish(job: Job, failure: str | None, progress: Progress, log: str | None = None) -> None:
    if failure and not job.is_claimed():
        job.fail(failure, log)
    progress.finish(job, failure)
