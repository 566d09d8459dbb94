"""What the workbench says to its user: mistakes to mend, and notes on standard error."""

import sys
from collections.abc import Iterable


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
