"""The local launcher: a process a run, side by side over the cards or the cores."""

from collections.abc import Sequence
from multiprocessing.connection import wait

from workbench.messages import count
from workbench.scoring.workers import cores
from workbench.sweep.checking import APPLE
from workbench.sweep.job import Job, run_job
from workbench.sweep.progress import Progress
from workbench.sweep.workers import Died, Worker
from workbench.trainers.catalogue import needs_torch


def runs_at_once(jobs: Sequence[Job], cards: Sequence[str], workers: int | None) -> int:
    return workers or len(cards) or max(1, cores() // max(job.threads for job in jobs))


def placement(jobs: Sequence[Job], cards: Sequence[str], workers: int | None) -> str:
    device = "Apple's GPU" if APPLE in cards else count(len(cards), "GPU")
    if not cards:
        device = "the CPU" + " (no CUDA GPU was found)" * (jobs[0].device == "auto")
    at_once = min(runs_at_once(jobs, cards, workers), len(jobs))
    return f"Training on {device}, {count(at_once, 'run')} at a time."


def _spare_runs(jobs: Sequence[Job]) -> int:
    """How many runs join the last full round, where a round of their own would idle most cores.

    Five runs on two cores then take as long as two and a half, not three.
    """
    left_over = len(jobs) % cores()
    small = all(job.threads == 1 for job in jobs)  # threads that share a core wait for each other
    return left_over if small and 2 * left_over <= cores() else 0


def launch_locally(
    jobs: Sequence[Job], cards: Sequence[str], workers: int | None, progress: Progress
) -> None:
    waiting = list(jobs)
    running: dict[Worker, tuple[Job, str]] = {}
    spare, torch = _spare_runs(jobs), any(needs_torch(job.arm) for job in jobs)

    def has_room(job: Job) -> bool:
        if workers or cards:
            return len(running) < (workers or len(cards))
        if len(waiting) <= spare:
            return True
        return not running or sum(j.threads for j, _ in running.values()) + job.threads <= cores()

    try:
        while waiting or running:
            while waiting:
                # A run that another sweep holds comes last; its worker then waits for the record.
                free = (j for j in waiting if not j.is_claimed())
                job = next(free, waiting[0])
                if not has_room(job):
                    break
                busy = [card for _, card in running.values()]
                card = min(cards, key=busy.count, default="")
                running[Worker(run_job, job, card=card, torch=torch)] = job, card
                waiting.remove(job)
            answered = wait([worker.answer for worker in running])
            for worker in [each for each in running if each.answer in answered]:
                job, _ = running.pop(worker)
                try:
                    failure = worker.result()
                except Died as death:
                    failure = None if job.is_done() else job.fail(str(death), blame=death.blame)
                progress.finish(job, failure)
    finally:
        for worker in running:
            worker.kill()
