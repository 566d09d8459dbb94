"""Processes of our own, which start with torch imported and never outlive their sweep."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection
from typing import Any, Literal

from workbench.messages import UserError

METHOD = "forkserver" if sys.platform == "linux" else "spawn"  # Apple's GPU survives no fork
SERVER_LOST = 255  # the status of a process whose fork server was killed


class Died(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(_cause(status))
        crashes = signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE
        self.blame: Literal["run", "machine"] = (
            "run" if 0 <= status < SERVER_LOST or -status in crashes else "machine"
        )


class Worker:
    """Calls one function in a new process, with only the given card in sight."""

    def __init__(
        self, function: Callable[..., Any], *arguments: Any, card: str | None = None
    ) -> None:
        if METHOD == "forkserver":
            _start_fork_server()
        card = os.environ.get("CUDA_VISIBLE_DEVICES") if card is None else card
        context: Any = multiprocessing.get_context(METHOD)
        self.answer, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(sender, card, function, arguments))
        self.process.start()
        sender.close()

    def result(self) -> Any:
        try:
            value = self.answer.recv()
        except EOFError:
            self.process.join()
            raise Died(self.process.exitcode) from None
        finally:
            self.kill()
        if isinstance(value, UserError | OSError):
            raise value
        return value

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.answer.close()


@cache
def _start_fork_server() -> None:
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["workbench.sweep.preload"])
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the other check does not survive a fork
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # so Ctrl-C cannot break its imports
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, before)


def _cause(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-status).name}{hint}"


def _work(
    answer: Connection, card: str | None, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)  # what a user's model prints must not land in the table
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # the fork server's may be out of date
    if card is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = card
    try:
        answer.send(function(*arguments))
    except (UserError, OSError) as error:
        answer.send(error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
