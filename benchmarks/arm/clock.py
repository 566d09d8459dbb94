"""Timing that all three sides share."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import median

STEPS = 9
WARM_UP = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def paced(batches: Iterable, durations: list[float]) -> Iterator:
    """Pass a few batches on, noting how long each took to load and to train on."""
    start = time.perf_counter()
    for batch in islice(batches, STEPS):
        yield batch
        durations.append(time.perf_counter() - start)
        start = time.perf_counter()


def report(steps: list[float], case: float | None) -> None:
    print(json.dumps({"step": median(steps[WARM_UP:]), "case": case}))
