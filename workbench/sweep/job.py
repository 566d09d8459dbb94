"""One run's work, the same in a local process and on a cluster's node."""

import errno
import re
import socket
import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError, explain
from workbench.store import attempts
from workbench.store.arms import Arm
from workbench.store.attempts import CHECKPOINT_FILE, TRACEBACK_FILE, Attempt
from workbench.store.layout import find_record
from workbench.store.progress import History, ProgressWriter, RunProgress, read_progress
from workbench.store.record import HISTORY_FILE, Run, describe_run, read_parquet
from workbench.trainers.builtin import card_count
from workbench.trainers.catalogue import needs_torch
from workbench.trainers.identity import Code
from workbench.trainers.loggers import RunLog
from workbench.trainers.recorded_data import Scored
from workbench.trainers.running import RunSpec, evaluation_of, predict_and_record, train_and_record

MOST_STARTS = 3
HELD = "another process is at work on it"
CLAIM_SECONDS = 5  # on a cluster. Whoever only looks at a claim holds it for an instant.
DIVERGED = "Diverged"  # how the reason starts
# What a user's code may meet through no fault of its own.
MACHINE_ERRNOS = {
    getattr(errno, name)
    for name in ("ENOSPC", "EDQUOT", "EFBIG", "EIO", "ENOMEM", "EMFILE", "ENFILE", "ESTALE")
}
MACHINE_MESSAGES = re.compile(
    "out of memory|can't allocate memory|ALLOC_FAILED|CUDA error: (?!device-side|an illegal)"
)


@dataclass(frozen=True)
class Job(RunSpec):
    data: DataSpec
    evaluation: str
    code_digest: str
    sweep: str
    trained: bool = False  # its weights are kept, and only a new set of cases is to be scored
    scored: Scored = ()  # its cases outside train, for where they are not today's draw
    retry: bool = False  # though it has raised an error before
    logger: str | None = None
    import_path: list[str] = field(default_factory=lambda: list(sys.path))

    def __str__(self) -> str:
        return f"{self.arm.label} {describe_run(self.seed, self.fold)}"

    @property
    def key(self) -> tuple[str, int, str | None]:
        return self.arm.id, self.seed, self.fold

    @property
    def folder(self) -> Path:
        return attempts.attempt_folder(self.store, self.arm, self.seed, self.fold)

    def record(self) -> Run | None:
        folder = find_record(self.store, *self.key)
        return Run.open(folder) if folder else None

    def is_done(self) -> bool:
        run = self.record()
        return bool(run and is_scored(run, self.evaluation))

    def is_claimed(self) -> bool:
        return attempts.is_claimed(self.store, *self.key)

    @property
    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT_FILE).exists()

    @property
    def progress(self) -> RunProgress:
        return read_progress(self.folder)

    def with_resumed_threads(self) -> "Job":
        """CPU arithmetic depends on the thread count, so a run ends with the one it began with."""
        known = attempts.read_attempt(self.folder)
        return replace(self, threads=known.threads) if known and self.has_checkpoint else self

    def own_attempt(self) -> Attempt | None:
        """The stored attempt, if this sweep made it."""
        known = attempts.read_attempt(self.folder)
        return known if known and known.sweep == self.sweep else None

    def own_fault(self) -> str | None:
        """Why the run has failed by its own fault, in any sweep."""
        known = attempts.read_attempt(self.folder)
        return known.failure if known and known.blame == "run" and not self.record() else None

    def standing_failure(self) -> str | None:
        """A failure that is a result. Trying until a run survives would flatter its arm."""
        fault = self.own_fault()
        return fault if fault and (fault.startswith(DIVERGED) or not self.retry) else None

    def attempt(self) -> Attempt:
        new = Attempt(self.arm, self.seed, self.sweep, self.with_resumed_threads().threads)
        return self.own_attempt() or replace(new, fold=self.fold)

    def fail(
        self, reason: str, trace: str | None = None, blame: Literal["run", "machine"] = "machine"
    ) -> str:
        if blame == "machine" and self.own_fault():  # a kill must not hide the earlier failure
            return reason
        with suppress(OSError):  # a full disk: the sweep still hears the reason
            replace(self.attempt(), failure=reason, blame=blame).save(self.store)
            (self.folder / TRACEBACK_FILE).write_text(trace or reason, encoding="utf-8")
        return reason


Failure = tuple[Job, str]  # and its reason


class CannotStartError(UserError):
    """No fault of the arm's."""


def is_scored(run: Run, evaluation: str) -> bool:
    return any(part.info.evaluation == evaluation for part in run.all_parts())


def run_on_node(job: Job, marker: Path) -> str | None:
    """A worker that finds `marker` sees the same store as the sweep."""
    return run_job(job, CLAIM_SECONDS) if marker.exists() else unseen(f"the store, {job.store}")


def run_job(job: Job, patience: float = -1) -> str | None:
    """Do the run unless somebody else has. Returns why it failed, if it did.

    It waits for another's claim for `patience` seconds, or for ever, and then returns HELD.
    """
    sys.path += [folder for folder in job.import_path if folder not in sys.path]
    with ExitStack() as held:
        try:
            try:
                held.enter_context(attempts.claim(job.store, *job.key).acquire(patience))
            except TimeoutError:
                return HELD
            if failure := job.standing_failure():
                return failure
            if not job.is_done():
                _attempt(job)
            attempts.clear_attempt(job.store, job.arm, job.seed, job.fold)
        except Exception as error:  # one failure is one failure
            reason, trace = first_line(explain(error)), traceback.format_exc()
            return job.fail(reason, trace, _blame(error, job))
    return None


def _blame(error: Exception, job: Job) -> Literal["run", "machine"]:
    if isinstance(error, CannotStartError | MemoryError) or MACHINE_MESSAGES.search(str(error)):
        return "machine"
    modules = {
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    if "submitit.core.job_environment" in modules:  # its signal handler could not requeue the job
        return "machine"
    if not isinstance(error, OSError):
        return "run"
    targets = (target.rpartition(".")[0] for target in Arm(job.arm).own_code)
    in_own_code = not modules.isdisjoint(targets)
    return "run" if in_own_code and error.errno not in MACHINE_ERRNOS else "machine"


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _attempt(job: Job) -> None:
    attempt = job.attempt()
    saved = (job.folder / CHECKPOINT_FILE).stat().st_mtime_ns if job.has_checkpoint else 0
    starts = attempt.starts + 1 if saved == attempt.checkpoint_time else 1
    if starts > MOST_STARTS:
        raise CannotStartError(f"its process died {MOST_STARTS} times without making progress")
    if not job.own_fault():  # which stands until the run has a record
        begun = replace(attempt, failure=None, blame=None, starts=starts, checkpoint_time=saved)
        begun.save(job.store)
    try:
        if needs_torch(job.arm):
            card_count(job.device)
        job, dataset = replace(job, threads=attempt.threads), _unchanged_dataset(job)
    except UserError as error:
        raise CannotStartError(str(error)) from error
    if run := job.record():
        predict_and_record(job, dataset, run)
    else:
        _train(job, dataset)


def _train(job: Job, dataset: Dataset) -> None:
    write, log, run = ProgressWriter(job.folder), RunLog(job.logger, job, job.folder), None

    def report(
        step: int, steps: int | None = None, loss: float | None = None, history: History = ()
    ) -> None:
        write(step, steps, loss, history)
        log.add(history)

    try:
        run = train_and_record(job, dataset, job.folder, report)
        if job.logger and run.has_history:  # a trainer need not have reported its last rows
            log.add(read_parquet(run.folder / HISTORY_FILE).to_pylist())
    finally:
        log.close(recorded=run is not None)


def _unchanged_dataset(job: Job) -> Dataset:
    """Load the data, refusing to file a run under an id that no longer describes it."""
    for place in filter(None, [job.data.root, job.data.manifest]):
        if not Path(place).exists():
            raise CannotStartError(unseen(f"the data, {place}"))
    if Code.of(job.arm).digest != job.code_digest:
        raise CannotStartError(
            "its code, or a file that a setting names, is not what the sweep started with. "
            "Repeat the sweep"
        )
    dataset = load_dataset(job.data)
    planned = job.arm.data_digest, job.evaluation
    if dataset.training_digest != job.arm.data_digest and job.scored:
        dataset = load_dataset(job.data, job.scored)
    if (dataset.training_digest, evaluation_of(dataset, job.threshold)) != planned:
        raise CannotStartError("its data is not what the sweep started with. Repeat the sweep")
    return dataset.of_fold(job.fold)


def unseen(what: str) -> str:
    return (
        f"the worker on {socket.gethostname()} cannot see {what}. Put the store and the data on a "
        "file system that every node shares, at the same path"
    )
