"""Launching recorded runs again, into a scratch store."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.store.arms import Arm
from workbench.store.manifests import Training
from workbench.store.store import Store
from workbench.sweep.checking import check_arms
from workbench.sweep.job import Job
from workbench.sweep.local import launch_locally
from workbench.sweep.progress import Progress
from workbench.tables.table import Table
from workbench.trainers.identity import Code
from workbench.trainers.retraining import Repeat, find_repeats, repeats_table


def retrain(store: Store, arms: Sequence[Arm], seed: int | None, data: Path | None) -> Table:
    """Train these arms' runs again, or one seed of each. `data` says where the data lies now."""
    repeats = find_repeats(store, arms, seed, data)
    with tempfile.TemporaryDirectory(prefix="workbench-retrain-") as scratch:
        jobs = [_job(each, Path(scratch)) for each in repeats]
        pairs = list(zip(repeats, jobs, strict=True))
        cards = check_arms(list({j.arm.id: (j.arm, each.dataset) for each, j in pairs}.values()))
        if all((each.run.info.training or Training()).device == "cpu" for each in repeats):
            cards = []
        with Progress(jobs) as progress:
            launch_locally(jobs, cards, None, progress)
        outcomes = [(each, job.record(), progress.outcomes[job.key]) for each, job in pairs]
        return repeats_table(store, outcomes)


def _job(repeat: Repeat, scratch: Path) -> Job:
    run, dataset = repeat.run, repeat.dataset
    return Job(
        store=scratch,
        arm=replace(run.info.arm, label=repeat.name, data_digest=dataset.training_digest),
        seed=run.seed,
        fold=run.fold,
        threads=(run.info.training or Training()).threads or 1,
        metrics=repeat.metrics,
        commit=None,
        data=dataset.spec,
        evaluation=dataset.evaluation_digest,
        code_digest=Code.of(run.info.arm).digest,
        sweep="retrain",
    )
