"""Working through cases in parallel, with a progress bar."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_JOBS = 8  # by default: each holds a case in memory


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_count(jobs: int | None) -> int:
    return jobs or min(cores(), MOST_JOBS)


def with_progress(items: Iterable[Item], doing: str, total: int) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, doing, total, console=Console(stderr=True), transient=True)


def map_cases(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None = None
) -> list[Result]:
    """Results in order. Threads will do, since decoding and NumPy let go of the interpreter."""
    with ThreadPoolExecutor(job_count(jobs)) as pool:
        try:
            results: Iterable[Result] = pool.map(work, items)
            if len(items) > 1:
                results = with_progress(results, "Scoring", len(items))
            return list(results)
        finally:
            pool.shutdown(cancel_futures=True)


def map_arrivals(
    work: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[Result]:
    """Results in order, each worked out while the next item is made. Items do not pile up."""
    with ThreadPoolExecutor(jobs) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            if len(running) == jobs:
                yield running.popleft().result()
            running.append(pool.submit(work, item))
        yield from (each.result() for each in running)
