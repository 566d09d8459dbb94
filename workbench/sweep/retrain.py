"""Launching recorded runs again, into a scratch store."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.store.arms import Arm
from workbench.store.manifests import Training
from workbench.store.store import Store
from workbench.sweep.checking import check_arms, find_cards
from workbench.sweep.job import Job
from workbench.sweep.local import launch_locally
from workbench.sweep.progress import Progress
from workbench.tables.table import Table
from workbench.trainers.catalogue import needs_torch
from workbench.trainers.identity import Code
from workbench.trainers.recorded_data import asked_threshold, scored_cases
from workbench.trainers.retraining import Repeat, find_repeats, repeats_table
from workbench.trainers.running import evaluation_of


def retrain(store: Store, arms: Sequence[Arm], seed: int | None, data: Path | None) -> Table:
    """Train these arms' runs again, or one seed of each. `data` says where the data lies now."""
    repeats = find_repeats(store, arms, seed, data)
    devices = {(each.run.info.training or Training()).device for each in repeats}
    device = next((each for each in ("cpu", "mps") if devices == {each}), "auto")
    with tempfile.TemporaryDirectory(prefix="workbench-retrain-") as scratch:
        jobs = [_job(each, Path(scratch), device) for each in repeats]
        pairs = list(zip(repeats, jobs, strict=True))
        cards = find_cards(device, any(needs_torch(job.arm) for job in jobs))
        trials = {job.arm.id: (job.arm, each.dataset.of_fold(job.fold)) for each, job in pairs}
        check_arms(list(trials.values()), device)
        with Progress(jobs) as progress:
            launch_locally(jobs, cards, None, progress)
        outcomes = [(each, job.record(), progress.outcomes[job.key]) for each, job in pairs]
        return repeats_table(store, outcomes)


def _job(repeat: Repeat, scratch: Path, device: str) -> Job:
    run, dataset, threshold = repeat.run, repeat.dataset, asked_threshold(repeat.part)
    return Job(
        store=scratch,
        arm=replace(run.info.arm, label=repeat.name, data_digest=dataset.training_digest),
        seed=run.seed,
        fold=run.fold,
        threads=(run.info.training or Training()).threads or 1,
        metrics=repeat.metrics,
        commit=None,
        device=device,
        data=dataset.spec,
        evaluation=evaluation_of(dataset, threshold),
        threshold=threshold,
        code_digest=Code.of(run.info.arm).digest,
        sweep="retrain",
        scored=scored_cases(dataset),
    )
