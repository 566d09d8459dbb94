"""One run's work, the same in a local process and on a cluster's node."""

import socket
import subprocess
import sys
import traceback
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.data.spec import DataSpec
from workbench.files import shipped
from workbench.messages import UserError, explain
from workbench.scoring.workers import cores
from workbench.store.attempts import (
    CHECKPOINT_FILE,
    PROGRESS_FILE,
    TRACEBACK_FILE,
    Attempt,
    attempt_folder,
    claim,
    clear_attempt,
    read_attempt,
)
from workbench.store.layout import find_record
from workbench.store.record import ArmInfo, Run
from workbench.training.settings import ArmSettings

PIXELS_A_THREAD = 2**17  # of a batch: below this, runs side by side beat threads within one
MOST_THREADS = 8
MOST_STARTS = 3


@dataclass(frozen=True)
class Job:
    store: Path
    arm: ArmInfo
    seed: int
    data: DataSpec
    evaluation: str
    code_digest: str
    threads: int
    sweep: str
    commit: str | None
    trained: bool = False  # its weights are kept, and only a new set of cases is to be scored
    config_dir: str | None = None  # so that a suggested command can name it
    import_path: list[str] = field(default_factory=lambda: list(sys.path))

    def __str__(self) -> str:
        return f"{self.arm.label} seed {self.seed}"

    @property
    def folder(self) -> Path:
        return attempt_folder(self.store, self.arm, self.seed)

    def record(self) -> Run | None:
        folder = find_record(self.store, self.arm.id, self.seed)
        return Run.open(folder) if folder else None

    def is_done(self) -> bool:
        run = self.record()
        return bool(run and is_scored(run, self.evaluation))

    @property
    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT_FILE).exists()

    @property
    def progress(self) -> float:
        """The share of its steps that it has taken."""
        try:
            return float((self.folder / PROGRESS_FILE).read_text())
        except (OSError, ValueError):  # not started, or caught in mid-write
            return 0.0

    def with_resumed_threads(self) -> "Job":
        """CPU arithmetic depends on the thread count, so a run ends with the one it began with."""
        known = read_attempt(self.folder)
        return replace(self, threads=known.threads) if known and self.has_checkpoint else self

    def own_attempt(self) -> Attempt | None:
        """The stored attempt, if this sweep made it."""
        known = read_attempt(self.folder)
        return known if known and known.sweep == self.sweep else None

    def attempt(self) -> Attempt:
        threads = self.with_resumed_threads().threads
        return self.own_attempt() or Attempt(self.arm, self.seed, self.sweep, threads)

    def fail(self, reason: str, trace: str | None = None) -> str:
        with suppress(OSError):  # a full disk: the sweep still hears the reason
            replace(self.attempt(), failure=reason).save(self.store)
            (self.folder / TRACEBACK_FILE).write_text(trace or reason, encoding="utf-8")
        return reason


def new_sweep_id() -> str:
    return uuid.uuid4().hex[:12]


def is_scored(run: Run, evaluation: str) -> bool:
    return any(part.info.evaluation == evaluation for part in run.all_parts())


def run_job(job: Job) -> str | None:
    """Do the run unless somebody else has. Returns why it failed, if it did."""
    sys.path += [folder for folder in job.import_path if folder not in sys.path]
    with ExitStack() as held:
        try:
            held.enter_context(claim(job.store, job.arm.id, job.seed))
            if not job.is_done():
                _attempt(job)
            clear_attempt(job.store, job.arm, job.seed)
        except Exception as error:  # one failure is one failure
            return job.fail(first_line(explain(error)), traceback.format_exc())
    return None


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _attempt(job: Job) -> None:
    from workbench.sweep.recording import record_run

    attempt = job.attempt()
    saved = (job.folder / CHECKPOINT_FILE).stat().st_mtime_ns if job.has_checkpoint else 0
    starts = attempt.starts + 1 if saved == attempt.checkpoint_time else 1
    if starts > MOST_STARTS:
        raise UserError(f"its process died {MOST_STARTS} times without making progress")
    replace(attempt, failure=None, starts=starts, checkpoint_time=saved).save(job.store)
    record_run(replace(job, threads=attempt.threads))


def unseen(what: str) -> str:
    return (
        f"the worker on {socket.gethostname()} cannot see {what}. Put the store and the data on a "
        "file system that every node shares, at the same path"
    )


def default_threads(settings: ArmSettings) -> int:
    """Set by the arm and the machine, never by the sweep: CPU arithmetic depends on it."""
    pixels = settings.train.batch_size * settings.grid.size**2
    return max(1, min(pixels // PIXELS_A_THREAD, MOST_THREADS, cores()))


def current_commit() -> str | None:
    """Of the workbench's checkout or, where it is installed, of the working folder's."""
    checkout = shipped("conf").parent
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):
        folder = checkout if (checkout / ".git").exists() else None
        return subprocess.check_output(
            command, cwd=folder, stderr=subprocess.DEVNULL, text=True
        ).strip()
    return None
