"""What a program may use for one case, and the ways in which a case can fail."""

from enum import StrEnum

from pydantic import StrictBool

from workbench.validation import Count, Settings

MB = 1_000_000


class Limits(Settings):
    seconds: Count = 600
    memory_mb: Count = 8000
    processes: Count = 1024  # threads included
    output_mb: Count = 500
    log_mb: Count = 1
    gpu: StrictBool = False


class Failure(StrEnum):
    """All that an entrant is told of a hidden case that failed."""

    time = "over the time limit"
    memory = "over the memory limit"
    processes = "over the process limit"
    output = "over the output limit"
    log = "over the log limit"
    error = "ending in an error"
    no_mask = "without a mask"
    bad_mask = "failing the format check"
