"""Running another program for a run: its log, its history so far, and how it ended."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.messages import UserError
from workbench.store.attempts import CHECKPOINT_FILE
from workbench.trainers.contract import Task
from workbench.trainers.history import History, read_history

LOG_FILE = "log.txt"
POLL_SECONDS = 1
# No fault of the program's. SLURM announces a time limit with SIGUSR2.
STOPPED = {
    128 + getattr(signal, name): name for name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGUSR2")
}


def output_folder(task: Task) -> Path:
    """Empty, so that nothing of an earlier start can pass for a prediction."""
    shutil.rmtree(out := task.work.absolute() / "out", ignore_errors=True)
    out.mkdir()
    return out


def run_program(
    command: Sequence[str], task: Task, out: Path, variables: Mapping[str, str] | None = None
) -> History:
    """Returns the rows of the history.csv that it left in `out`."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(task.threads))
    environment = {**os.environ, **threads, "PYTHONUNBUFFERED": "1", **(variables or {})}
    if task.device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    guarded = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")), *command]
    with (task.work / LOG_FILE).open("a", encoding="utf-8") as log:
        print("$", shlex.join(command), file=log, flush=True)
        # In a session of its own, the guard outlives a kill of the sweep's whole process group.
        with subprocess.Popen(
            guarded,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        ) as guard:
            status = _follow(guard, task, out / "history.csv")
        if status:
            raise _failure(status, task.work / LOG_FILE)
        try:
            return read_history(out / "history.csv")
        except UserError as error:  # no reason to lose a trained run
            print(f"The history was left out: {error}", file=log)
            return []


def _follow(guard: subprocess.Popen[bytes], task: Task, path: Path) -> int:
    rows: History = []
    while True:
        with suppress(subprocess.TimeoutExpired):
            status = guard.wait(POLL_SECONDS)
            return status if status >= 0 else 128 - status  # a signal ended the guard itself
        with suppress(UserError, OSError):  # not begun, or caught in mid-write
            if path.read_bytes().endswith(b"\n") and len(new := read_history(path)) > len(rows):
                rows = new
                _mark_progress(task.work / CHECKPOINT_FILE, int(rows[-1]["step"]))
        last = rows[-1] if rows else {}
        task.report(int(last.get("step", 0)), None, last.get("loss"), rows)


def _mark_progress(marker: Path, step: int) -> None:
    """A run is started again for as long as each start gets further than those before."""
    if not marker.exists() or step > int(marker.read_text() or 0):
        marker.write_text(str(step))


def _failure(status: int, log: Path) -> Exception:
    if status in STOPPED:
        hint = ", perhaps for lack of memory" * (STOPPED[status] == "SIGKILL")
        return ChildProcessError(f"its program was ended by {STOPPED[status]}{hint}. Log: {log}")
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 4096, 0))
        last = file.read().decode(errors="replace").strip().splitlines()[-1].strip()
    said = "" if last.startswith("$ ") else f": {last[:300].rstrip('.')}"
    return UserError(f"its program exited with status {status}{said}. Log: {log}")
