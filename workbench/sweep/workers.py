"""Processes of our own, which start with their imports done and never outlive their sweep."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, Literal

from workbench.messages import UserError

METHOD = "forkserver" if sys.platform == "linux" else "spawn"  # Apple's GPU survives no fork
WITH_TORCH, WITHOUT_TORCH = "workbench.sweep.preload", "workbench.sweep.job"
SERVER_LOST = 255  # the status of a process whose fork server was killed

_preloaded: list[str] = []  # by the fork server that is running


class Died(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(_cause(status))
        crashes = signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE
        self.blame: Literal["run", "machine"] = (
            "run" if 0 <= status < SERVER_LOST or -status in crashes else "machine"
        )


class Worker:
    """Calls one function in a new process, with only the given card in sight.

    `torch` has the fork server import that too, which takes seconds.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        card: str | None = None,
        torch: bool = True,
    ) -> None:
        if METHOD == "forkserver":
            _start_fork_server(torch)
        # The fork server's environment is that of the first sweep in this process.
        variables = {**os.environ, **({} if card is None else {"CUDA_VISIBLE_DEVICES": card})}
        context: Any = multiprocessing.get_context(METHOD)
        self.answer, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(sender, variables, function, arguments))
        with _without_main(), _interrupts_held() if METHOD == "spawn" else nullcontext():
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


def _start_fork_server(torch: bool) -> None:
    # An earlier sweep's server would import torch for every run. It can end once it is idle.
    if torch and _preloaded == [WITHOUT_TORCH] and not multiprocessing.active_children():
        forkserver._forkserver._stop()  # type: ignore[attr-defined]
        _preloaded.clear()
    if not _preloaded:
        _preloaded.append(WITH_TORCH if torch else WITHOUT_TORCH)
    forkserver.set_forkserver_preload(_preloaded)
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the other check does not survive a fork
    with _interrupts_held():
        forkserver.ensure_running()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C cannot break the imports of a process that starts in this block."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # first, since starting it lifts the hold
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _without_main() -> Iterator[None]:
    """A new process would import the caller's script, and so start its sweep again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _cause(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-status).name}{hint}"


def _work(
    answer: Connection,
    variables: dict[str, str],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)  # what a user's model prints must not land in the table
    os.environ.clear()
    os.environ.update(variables)
    try:
        answer.send(function(*arguments))
    except (UserError, OSError) as error:
        answer.send(error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
