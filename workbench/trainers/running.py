"""From a trainer to a record: it is given no test mask, and its predictions go to `scoring`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.data.dataset import Dataset
from workbench.files import value_digest
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.arrays import score_predictions
from workbench.scoring.recording import record_addition, record_run
from workbench.store.layout import run_key
from workbench.store.manifests import ArmInfo
from workbench.store.record import HISTORY_FILE, WEIGHTS_FILE, Run
from workbench.store.writing import drafting, library_versions
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.contract import CaseImage, Task
from workbench.trainers.identity import Code

SCORERS_BESIDE_A_CARD = 4  # it predicts faster than one thread scores


@dataclass(frozen=True)
class RunSpec:
    """A run to make, and where its record goes."""

    store: Path
    arm: ArmInfo
    seed: int
    fold: str | None
    threads: int
    metrics: tuple[str, ...]
    commit: str | None


def for_trainers(dataset: Dataset) -> Dataset:
    return replace(dataset, cases=dataset.split("train", "val"))


def train_and_record(
    spec: RunSpec, dataset: Dataset, work: Path, report: Callable[[int, int], None]
) -> Run:
    trainer = trainer_of(spec.arm)
    code, source = Code.of(spec.arm), source_digest()
    cases = dataset.split("val", "test")
    images = [CaseImage(case.name, case.split, case.image) for case in cases]
    with drafting(spec.store, run_key(spec.arm.id, spec.seed, spec.fold)) as draft:
        seen, weights = for_trainers(dataset), draft / WEIGHTS_FILE
        task = Task(seen, images, spec.seed, spec.fold, spec.threads, work, weights, report)
        started = time.monotonic()
        result = trainer.train(task)
        trained = time.monotonic()
        if result.history:
            pd.DataFrame(result.history).to_parquet(draft / HISTORY_FILE, index=False)
        jobs = 1 if result.training.device in (None, "cpu") else SCORERS_BESIDE_A_CARD
        metrics = parse_metrics(spec.metrics)
        scored = score_predictions(dataset, result.predictions, metrics, draft, jobs)
        seconds = (result.training.seconds or trained - started) + time.monotonic() - trained
        training = replace(
            result.training,
            code_digest=code.digest,
            behaviour=code.behaviour,
            source_digest=source,
            threads=spec.threads,
            seconds=round(seconds, 2),
        )
        versions = library_versions("hydra-core", *trainer.libraries, *code.distributions())
        facts: dict[str, Any] = {"training": training, "commit": spec.commit, "versions": versions}
        return record_run(spec.store, draft, scored, spec.arm, spec.seed, fold=spec.fold, **facts)


def predict_and_record(spec: RunSpec, dataset: Dataset, run: Run) -> None:
    """Score a recorded run on another set of test cases, from its kept weights."""
    trainer, cases = trainer_of(spec.arm), dataset.split("val", "test")
    model = trainer.load(run.folder / WEIGHTS_FILE, spec.threads)
    predictions = (
        model.predict(model.prepare(c.read_image(), c.name), c.name, c.split) for c in cases
    )
    with drafting(spec.store, run_key(spec.arm.id, spec.seed, spec.fold)) as draft:
        scored = score_predictions(dataset, predictions, parse_metrics(spec.metrics), draft)
        record_addition(run, draft, scored, library_versions(*trainer.libraries))


def source_digest() -> str:
    """Of the workbench's own code, whatever its line endings. It is provenance, and in no id."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return value_digest([path.read_text(encoding="utf-8") for path in files])
