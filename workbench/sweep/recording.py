"""Training a job's run and writing its record. Only workers import this: it brings in torch."""

import math
import time
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from workbench.data.dataset import Dataset, load_dataset
from workbench.files import write_json
from workbench.messages import UserError
from workbench.store import record
from workbench.store.attempts import CHECKPOINT_FILE, PROGRESS_FILE
from workbench.store.record import Addition, RunInfo, Training
from workbench.store.writing import (
    drafting,
    library_versions,
    publish,
    publish_addition,
    write_scores,
)
from workbench.sweep.job import Job, unseen
from workbench.training.arm import ArmModule
from workbench.training.evaluation import evaluate
from workbench.training.fit import TrainingState, fit
from workbench.training.identity import code_digest
from workbench.training.machine import Machine, prepare
from workbench.training.prediction import Predictor, Validation
from workbench.training.settings import ArmSettings
from workbench.training.weights import Trained

LIBRARIES = ("torch", "pytorch-lightning", "hydra-core")


def record_run(job: Job) -> None:
    settings = ArmSettings.from_flat(job.arm.settings)
    machine = prepare(job.threads, settings.train.precision)
    dataset = _unchanged_dataset(job)
    versions = library_versions(*LIBRARIES)
    with drafting(job.store, f"{job.arm.id}-{job.seed}") as draft:
        sources = {"data": asdict(job.data), "config_dir": job.config_dir}
        write_json(draft / record.SOURCES_FILE, sources)
        if run := job.record():
            trained = Trained.load(run.folder / record.WEIGHTS_FILE, settings)
            _score(job, Predictor(trained.network, settings, machine), dataset, draft)
            publish_addition(run, draft, Addition(job.evaluation, versions))
            return

        def report(step: int, steps: int) -> None:
            (job.folder / PROGRESS_FILE).write_text(f"{step / steps:.4f}")

        arm = ArmModule(settings, dataset, job.seed, machine)
        validation = Validation(dataset.split("val"), settings, machine)
        state = fit(arm, validation, job.folder / CHECKPOINT_FILE, report)
        started = time.monotonic()
        trained = Trained(arm.network, dataset.pixels, list(dataset.labels.names))
        trained.save(draft / record.WEIGHTS_FILE)
        pd.DataFrame(state.history).to_parquet(draft / record.HISTORY_FILE, index=False)
        scores = _score(job, Predictor(arm.network, settings, machine), dataset, draft)
        state.seconds += time.monotonic() - started
        training = _training(job, state, arm.budget.epoch, machine)
        collapsed = _has_collapsed(scores, dataset)
        info = RunInfo(
            job.arm, job.seed, job.evaluation, training, collapsed, {}, job.commit, versions
        )
        publish(job.store, draft, info)


def _unchanged_dataset(job: Job) -> Dataset:
    """Load the data, refusing to file a run under an id that no longer describes it."""
    for place in filter(None, [job.data.root, job.data.manifest]):
        if not Path(place).exists():
            raise UserError(unseen(f"the data, {place}"))
    if code_digest(job.arm.settings) != job.code_digest:
        raise UserError("its code is not what the sweep started with. Repeat the sweep")
    dataset = load_dataset(job.data)
    if (dataset.training_digest, dataset.evaluation_digest) != (
        job.arm.data_digest,
        job.evaluation,
    ):
        raise UserError("its data is not what the sweep started with. Repeat the sweep")
    return dataset


def _score(job: Job, predictor: Predictor, dataset: Dataset, draft: Path) -> pd.DataFrame:
    scores = evaluate(predictor, dataset.split("val", "test"), draft)
    write_scores(draft, scores, job.arm.label, job.seed)
    return scores


def _has_collapsed(scores: pd.DataFrame, dataset: Dataset) -> bool:
    """It marks nothing, or nine tenths of the background."""
    counts = scores[(scores["grid"] == record.SOURCE_GRID) & (scores["metric"] == "dice")]
    tp, fp, fn = counts[["tp", "fp", "fn"]].sum()
    pixels = sum(math.prod(case.mask.shape) for case in dataset.split("val", "test"))
    return bool(tp + fp == 0 or pixels - (tp + fp) < (pixels - (tp + fn)) / 10)


def _training(job: Job, state: TrainingState, epoch_steps: int, machine: Machine) -> Training:
    assert state.stop_reason
    return Training(
        code_digest=job.code_digest,
        device=machine.name,
        precision=machine.precision,
        threads=job.threads,
        steps=state.step,
        epoch_steps=epoch_steps,
        kept_step=state.kept_step,
        kept_epoch=state.kept_step / epoch_steps,
        stop_reason=state.stop_reason,
        seconds=round(state.seconds, 2),
    )
