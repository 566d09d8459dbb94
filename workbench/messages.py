"""What the workbench says to its user: mistakes to mend, and notes on standard error."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake the user can mend. Its text names the file or key, the cause and the remedy."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def some(things: Iterable[object], most: int = 5) -> str:
    """List the first few things, and count the rest."""
    names = [str(thing) for thing in things]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def plain_exits() -> Iterator[None]:
    """End a command on a mistake or a disk's refusal with one message and no traceback."""
    try:
        yield
    except BrokenPipeError:  # the reader of a pipe, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        note(f"error: {explain(error)}")
        sys.exit(2)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"the disk is full ({error}). No record was harmed: free some space "
            "(`workbench prune`, `workbench cache --clear`) and repeat the command."
        )
    if isinstance(error, UserError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}"
