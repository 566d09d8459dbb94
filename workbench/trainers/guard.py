"""Runs its arguments as a program, and leaves none of that program's processes behind.

It is a script, which starts without the workbench. Its standard input is a pipe from the run's
worker, which the system closes however the worker ends.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    """Returns the program's exit status, or 128 and the signal that ended it, as a shell would."""
    if sys.platform == "linux":  # orphans then become our children, even from another session
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    as_usual = signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ
    program = os.posix_spawnp(
        command[0], command, os.environ, file_actions=no_input, setpgroup=0, setsigdef=as_usual
    )

    def stop(*_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program, signal.SIGKILL)

    def stop_with_worker() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=stop_with_worker, daemon=True).start()
    while (ended := os.wait())[0] != program:
        pass
    stop()
    while orphans := _children():
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
        for orphan in orphans:
            os.waitpid(orphan, 0)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.name))
    return found


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
