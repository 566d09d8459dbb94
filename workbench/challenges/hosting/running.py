"""Running a program on each case: the hidden ones, or the public examples."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event

import pandas as pd

from workbench.challenges.hosting.checking import check_mask, refuse_overlap, require_formats
from workbench.challenges.hosting.folder import Challenge
from workbench.challenges.hosting.images import (
    Images,
    copy_examples,
    image_grid,
    list_images,
    may_be_channels,
    pair_images,
)
from workbench.challenges.programs.limits import MB, Failure, Limits
from workbench.challenges.programs.mounts import refuse_visible
from workbench.challenges.programs.sandbox import Program, require_sandbox, sandboxed
from workbench.challenges.programs.unpacking import unpack_program
from workbench.data.pairing import list_files
from workbench.files import read_json, replacing, value_digest, write_json
from workbench.formats.extensions import extension, stem
from workbench.formats.rasters import Raster, mask_dimensions, read_raster
from workbench.messages import UserError, count, note, some
from workbench.scoring.anatomy3 import parse_name, structure_files
from workbench.scoring.case_files import FilePair, entered_cases
from workbench.scoring.workers import cores, job_count, with_progress

CASES_FILE = "cases.csv"
PROGRESS = "progress"  # what a killed evaluation goes on from


@dataclass(frozen=True)
class CaseRun:
    case: str
    seconds: float
    peak_memory_mb: float
    failure: str | None
    cause: str  # in words that the program can influence, so not for its entrant


def run_hidden(
    challenge: Challenge, source: Path, folder: Path, jobs: int | None
) -> list[FilePair]:
    """Returns the cases to score. `folder` gets their logs and times."""
    _require_programs(challenge, source)
    images = list_images(challenge.images, may_be_channels(challenge.images, challenge.references))
    truths = pair_images(images, challenge.references, challenge.images)
    progress, logs, limits = folder / PROGRESS, folder / "logs", challenge.terms.limits
    shutil.rmtree(work := progress / "program", ignore_errors=True)
    work.mkdir(parents=True)
    try:
        program = unpack_program(source, work.resolve())
        done = progress / value_digest([program.digest, limits.model_dump()])
        if not done.exists():  # what another program left cannot go on without its logs
            for stale in {logs, *progress.iterdir()} - {work}:
                shutil.rmtree(stale, ignore_errors=True)
        runner = _Runner(challenge, program, done, logs, lambda case: read_raster(truths[case][0]))
        runs = runner.run_all({case: images[case] for case in truths}, jobs)
    finally:
        shutil.rmtree(work)
    with replacing(folder / CASES_FILE) as draft:
        pd.DataFrame(runs).to_csv(draft, index=False)
    masks = {run.case: [] if run.failure else list_files(runner.masks(run.case)) for run in runs}
    if challenge.labels:
        return [
            FilePair(stem(truth), None, truth, next(iter(masks[case]), None))
            for case, (truth,) in truths.items()
        ]
    references = structure_files(list_files(challenge.references))
    drawn = structure_files(mask for files in masks.values() for mask in files)
    missed = [replace(each, prediction=None) for each in entered_cases(references, references)]
    return entered_cases(references, drawn) or missed


def run_examples(challenge: Challenge, source: Path, jobs: int | None) -> list[tuple[CaseRun, str]]:
    """Each example's run and log."""
    _require_programs(challenge, source)
    if not challenge.examples.is_dir():
        raise UserError(
            f"--check runs a program on public examples, and {challenge.path} has none. Put some "
            f"images in {challenge.examples}."
        )
    dims = mask_dimensions(list_files(challenge.references)[0])
    as_channels = may_be_channels(challenge.images, challenge.references)
    with tempfile.TemporaryDirectory(dir=challenge.private.resolve(), prefix=".check-") as name:
        work = Path(name)
        copy_examples(challenge.examples, challenge.images, work / "examples")
        images = list_images(work / "examples", as_channels)
        program = unpack_program(source, work)
        folders = work / "done", work / "logs"
        runner = _Runner(challenge, program, *folders, lambda c: image_grid(images[c][0], dims))
        runs = runner.run_all(images, jobs)
        return [(run, runner.log(run.case).read_text("utf-8", "replace")) for run in runs]


def read_runs(folder: Path) -> pd.DataFrame | None:
    """The time and kind of failure of each case. None for an entry of masks."""
    path = folder / CASES_FILE
    return pd.read_csv(path, usecols=["seconds", "failure"]) if path.exists() else None


def _require_programs(challenge: Challenge, source: Path) -> None:
    if not challenge.images.is_dir():
        raise UserError(
            f"{challenge.path} has no images to give a program. Submit masks, or make a challenge "
            "with `workbench challenge init --images`."
        )
    require_sandbox(challenge.terms.limits)
    refuse_overlap(challenge, source)
    refuse_visible(challenge.private)


def _parallel_runs(limits: Limits) -> int:
    """As many as the cores and the memory hold. A GPU is not shared."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    fitting = memory // ((limits.memory_mb + limits.output_mb) * MB)
    return 1 if limits.gpu else max(1, min(job_count(None), fitting))


@dataclass(frozen=True)
class _Runner:
    challenge: Challenge
    program: Program
    done: Path  # each finished case's masks and outcome
    logs: Path
    grid: Callable[[str], Raster]

    def masks(self, case: str) -> Path:
        return self.done / f"{case}.masks"

    def log(self, case: str) -> Path:
        return self.logs / f"{case}.log"

    def run_all(self, images: Images, jobs: int | None) -> list[CaseRun]:
        jobs, stop = jobs or _parallel_runs(self.challenge.terms.limits), Event()
        threads = max(1, cores() // jobs)
        self.logs.mkdir(exist_ok=True)
        outcomes = {case: self.done / f"{case}.json" for case in images}
        waiting = [case for case, path in outcomes.items() if not path.exists()]
        if finished := len(images) - len(waiting):
            note(f"Resuming after {count(finished, 'finished case')}.")

        def run(case: str) -> None:
            write_json(outcomes[case], asdict(self._run(case, images[case], threads, stop)))

        with ThreadPoolExecutor(jobs) as pool:
            try:
                running = [pool.submit(run, case) for case in waiting]
                for each in with_progress(as_completed(running), "Running", len(running)):
                    each.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
        return [CaseRun(**read_json(path)) for path in outcomes.values()]

    def _run(self, case: str, files: Sequence[Path], threads: int, stop: Event) -> CaseRun:
        shutil.rmtree(self.masks(case), ignore_errors=True)
        self.masks(case).mkdir(parents=True)
        with sandboxed(self.program, files, self.challenge.terms.limits, threads, stop) as ended:
            self.log(case).write_bytes(ended.log)
            failure = ended.failure
            cause = f"Its exit status was {ended.status}." if failure == Failure.error else ""
            if not failure:
                # A lone x_0000 may be a case or a channel, and a program cannot tell which.
                names = {case, stem(files[0]), stem(files[0]).removesuffix("_0000")}
                failure, cause = self._take_masks(case, names, ended.output)
        return CaseRun(
            case, round(ended.seconds, 3), round(ended.peak_bytes / MB, 1), failure, cause
        )

    def _take_masks(self, case: str, names: set[str], output: Path) -> tuple[Failure | None, str]:
        """Nothing of the program runs any more, so a file stays what it was found to be."""
        labels = self.challenge.labels

        def is_own(path: Path) -> bool:
            if labels:
                return stem(path) in names
            return bool((file := parse_name(path)) and file.case.lower() == case.lower())

        try:
            held = sorted(output.iterdir())
            found = {path: path.lstat() for path in held if extension(path) and is_own(path)}
            if not found:
                there = some(repr(path.name) for path in held) or "nothing"
                return Failure.no_mask, f"/output holds {there}, and no mask named as {case}."
            if not all(stat.S_ISREG(facts.st_mode) for facts in found.values()):
                return Failure.bad_mask, "The mask is a link or a special file. Write a plain one."
            size = sum(facts.st_size for facts in found.values())  # a file's holes take no room
            if size > self.challenge.terms.limits.output_mb * MB:
                return Failure.output, ""
            masks = [Path(shutil.copyfile(path, self.masks(case) / path.name)) for path in found]
        except PermissionError:
            return Failure.bad_mask, "/output or the mask may not be read."
        grid = self.grid(case)
        try:
            require_formats(masks)
            if not labels:
                structure_files(masks)
            elif len(masks) > 1:
                raise UserError(f"{some(masks)} are all masks of one case. Write one.")
            for mask in masks:
                check_mask(grid, mask, labels)
        except UserError as error:
            return Failure.bad_mask, str(error).replace(str(self.masks(case)), "/output")
        return None, ""
