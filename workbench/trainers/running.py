"""From a trainer to a record: it is given no held-out mask, and its predictions go to `scoring`."""

import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.data.dataset import Case, Dataset
from workbench.files import value_digest
from workbench.messages import UserError
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.arrays import Prediction, score_predictions
from workbench.scoring.copies import refuse_copies
from workbench.scoring.recording import ScoredRun, record_addition, record_run
from workbench.scoring.thresholds import Threshold
from workbench.store.attempts import lock
from workbench.store.layout import run_key
from workbench.store.manifests import BUILT_IN, ArmInfo
from workbench.store.progress import Report
from workbench.store.record import HISTORY_FILE, WEIGHTS_FILE, Run
from workbench.store.writing import drafting, library_versions, write_scores
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.contract import CaseImage, Task
from workbench.trainers.identity import Code
from workbench.trainers.inputs import Inputs

PREDICTED = "val", "cv", "test"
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
    device: str = field(default="auto", kw_only=True)
    threshold: Threshold = field(default=None, kw_only=True)


def evaluation_of(dataset: Dataset, threshold: Threshold) -> str:
    """Scores at another threshold lie beside a record's own, as those of other test cases do."""
    cases = dataset.evaluation_digest
    return cases if threshold is None else value_digest([cases, threshold])


def for_trainers(dataset: Dataset) -> Dataset:
    """Of one run's data, the cases whose masks a trainer may see."""
    return replace(dataset, cases=dataset.split("train", "val"))


def _to_predict(dataset: Dataset) -> list[Case]:
    return [case for split in PREDICTED for case in dataset.split(split)]


def train_and_record(spec: RunSpec, dataset: Dataset, work: Path, report: Report) -> Run:
    trainer = trainer_of(spec.arm)
    code, source = Code.of(spec.arm), source_digest()
    images = list(map(CaseImage.of, _to_predict(dataset)))
    soft = [each.formula.needs_probabilities for each in parse_metrics(spec.metrics)]
    with drafting(spec.store, run_key(spec.arm.id, spec.seed, spec.fold)) as draft:
        seen, weights = for_trainers(dataset), draft / WEIGHTS_FILE
        run = spec.seed, spec.fold, spec.threads, spec.device
        task = Task(seen, images, *run, work, weights, report, any([spec.threshold, *soft]))
        started = time.monotonic()
        result = trainer.train(task)
        trained = time.monotonic()
        if result.history:
            pd.DataFrame(result.history).to_parquet(draft / HISTORY_FILE, index=False)
        if result.log:
            shutil.copyfile(result.log, draft / result.log.name)
        jobs = 1 if result.training.device in (None, "cpu") else SCORERS_BESIDE_A_CARD
        scored = _score(spec, dataset, result.predictions, draft, jobs)
        if weights.exists():
            Inputs.of(seen).save(draft)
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
        versions |= result.versions
        facts: dict[str, Any] = {"training": training, "commit": spec.commit, "versions": versions}
        with lock(spec.store, f"{spec.arm.id}-record"):  # two seeds may end at the same moment
            if spec.arm.trainer != BUILT_IN:
                _refuse_ignored_seed(spec, scored, draft)
            return record_run(
                spec.store, draft, scored, spec.arm, spec.seed, fold=spec.fold, **facts
            )


def _refuse_ignored_seed(spec: RunSpec, scored: ScoredRun, draft: Path) -> None:
    runs = list(map(Run.open, spec.store.glob(f"*-{spec.arm.id}/seed-*")))
    write_scores(draft, scored.rows, spec.arm.label, spec.seed, spec.fold)
    for run in (run for run in runs if run.fold == spec.fold and run.seed != spec.seed):
        try:
            refuse_copies(spec.arm.label, [run], {(spec.seed, spec.fold): draft})
        except UserError as copy:
            raise UserError(
                f"every case scores exactly as at seed {run.seed}, and one run is not counted "
                "twice. Check whether the trainer ignores its seed"
            ) from copy


def predictor(
    run: Run, threads: int | None = None, device: str = "auto"
) -> Callable[[Case], Prediction]:
    """A recorded run's kept weights, ready for the cases of its data set."""
    model = trainer_of(run.info.arm).load(run.folder / WEIGHTS_FILE, threads, device)
    return lambda case: model.predict(
        model.prepare(case.read_image(), case.name), case.geometry, case.name, case.split
    )


def predict_and_record(spec: RunSpec, dataset: Dataset, run: Run) -> None:
    """Score a recorded run on other test cases or at another threshold, from its kept weights."""
    predictions = map(predictor(run, spec.threads, spec.device), _to_predict(dataset))
    with drafting(spec.store, run_key(spec.arm.id, spec.seed, spec.fold)) as draft:
        scored = _score(spec, dataset, predictions, draft)
        record_addition(run, draft, scored, library_versions(*trainer_of(spec.arm).libraries))


def _score(
    spec: RunSpec, dataset: Dataset, predictions: Iterable[Prediction], draft: Path, jobs: int = 1
) -> ScoredRun:
    metrics = parse_metrics(spec.metrics)
    scored = score_predictions(dataset, predictions, metrics, draft, jobs, spec.threshold)
    return replace(scored, evaluation=evaluation_of(dataset, spec.threshold))


def source_digest() -> str:
    """Of the workbench's own code, whatever its line endings. It is provenance, and in no id."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return value_digest([path.read_text(encoding="utf-8") for path in files])
