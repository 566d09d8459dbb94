"""Scoring a trainer's predictions for a data set's cases, as they arrive."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from workbench.data.dataset import Case, Dataset
from workbench.data.labels import Labels
from workbench.formats.rasters import Raster
from workbench.messages import UserError, some
from workbench.metrics.catalogue import Metric
from workbench.metrics.structures import Probabilities
from workbench.scoring.aligning import resized
from workbench.scoring.kept import keep_prediction
from workbench.scoring.pairs import Rows, Truth, case_rows
from workbench.scoring.predictions import read_prediction
from workbench.scoring.recording import ScoredRun
from workbench.scoring.sources import Sources, truth_of
from workbench.scoring.thresholds import ON_VAL, Threshold, best_cut, check_threshold, dice_by_cut
from workbench.scoring.workers import map_arrivals
from workbench.store.record import MODEL_GRID


@dataclass(frozen=True)
class Prediction:
    split: str
    case: str
    labels: np.ndarray  # on the case's own grid; for one structure, probabilities will do
    on_model_grid: np.ndarray | None = None  # the labels as a resized arm's network gave them
    probabilities: Callable[[], np.ndarray] | None = None  # (class, *space), the background first

    def probability_maps(self, labels: Labels) -> Probabilities:
        """Each structure's probabilities, which are worked out only if they are asked for."""
        planes = cache(self.class_probabilities)
        classes = {label: place for place, label in enumerate(labels.names, 1)}
        return lambda structure: (
            np.minimum(sum(planes()[classes[label]] for label in structure if label in classes), 1)
            if isinstance(structure, tuple)
            else planes()[classes[structure]]
        )

    def class_probabilities(self) -> np.ndarray:
        if self.probabilities:
            return self.probabilities()
        if self.labels.dtype.kind == "f":
            return np.stack([1 - self.labels, self.labels])
        raise UserError(
            f"The trainer gave labels for {self.case}, and no probabilities. Drop the threshold "
            "and the metrics that need them, such as roc_auc."
        )


def score_predictions(
    dataset: Dataset,
    predictions: Iterable[Prediction],
    metrics: Sequence[Metric],
    draft: Path,
    jobs: int = 1,
    threshold: Threshold = None,
) -> ScoredRun:
    """Score every case outside `train`, each while the next is predicted, and keep its mask."""
    check_threshold(threshold, dataset.labels)
    cases = {(case.split, case.name): case for case in dataset.cases if case.split != "train"}
    waiting, on_val = dict(cases), threshold == ON_VAL

    def case_of(prediction: Prediction) -> tuple[Case, Prediction]:
        if not (case := waiting.pop((prediction.split, prediction.case), None)):
            raise UserError(f"{prediction.case} was predicted twice, or is not a case to score.")
        if prediction.labels.shape != tuple(case.mask.shape):
            raise UserError(
                f"The prediction for {case.name} has the shape {prediction.labels.shape}, and its "
                f"reference {tuple(case.mask.shape)}."
            )
        return case, prediction

    with TemporaryDirectory(dir=draft.parent) as folder:
        arrivals: Iterator[tuple[Case, Prediction]] = map(case_of, predictions)
        if isinstance(threshold, str):
            threshold, early = _choose_cut(dataset, arrivals, Path(folder))
            arrivals = chain(early, arrivals)
        score = partial(_score, dataset, metrics, draft, threshold)
        rows = [row for each in map_arrivals(score, arrivals, jobs) for row in each]
    if waiting:
        raise UserError(f"There is no prediction for {some(name for _, name in waiting)}.")
    pixels = sum(math.prod(case.mask.shape) for case in cases.values())
    return ScoredRun(
        pd.DataFrame(rows),
        pixels * max(len(dataset.labels.regions), 1),
        Sources(data=dataset.spec),
        dataset.evaluation_digest,
        threshold,
        on_val,
    )


def _choose_cut(
    dataset: Dataset, arrivals: Iterator[tuple[Case, Prediction]], folder: Path
) -> tuple[float, list[tuple[Case, Prediction]]]:
    """Take predictions until the validation cases are in. They wait on disk, not in memory."""
    early: list[tuple[Case, Prediction]] = []
    curves, wanted = [], len(dataset.split("val"))
    for case, prediction in arrivals:
        path = folder / f"{len(early)}.npy"
        np.save(path, planes := prediction.class_probabilities())
        kept = Prediction(case.split, case.name, np.empty(0), probabilities=partial(np.load, path))
        early.append((case, kept))
        if case.split == "val":
            truth = truth_of(case, dataset)
            curves.append(dice_by_cut(truth.values, planes[1], truth.ignored))
        if len(curves) == wanted:
            break
    return best_cut(curves), early


def _score(
    dataset: Dataset,
    metrics: Sequence[Metric],
    draft: Path,
    threshold: float | None,
    arrival: tuple[Case, Prediction],
) -> Rows:
    case, prediction = arrival
    truth, labels = truth_of(case, dataset), case.labels
    map_of = prediction.probability_maps(labels)
    given = prediction.labels if threshold is None else map_of(next(iter(labels.names)))
    as_given = replace(labels, ignore=(), background=0)
    predicted, _ = read_prediction(
        Raster(f"The prediction for {case.name}", given), as_given, threshold
    )
    keep_prediction(draft, case.split, case.name, predicted, labels, case.geometry)
    named = case.split, case.name, case.attributes
    rows = case_rows(*named, truth.score(predicted, metrics, map_of)[0], labels, truth.spacing)
    if (seen := prediction.on_model_grid) is not None and threshold is None:
        ignored = None if truth.ignored is None else resized(truth.ignored, seen.shape)
        small = Truth(resized(truth.values, seen.shape), labels, None, ignored, truth.left_out)
        of_masks = [metric for metric in metrics if not metric.formula.needs_probabilities]
        rows += case_rows(*named, small.score(seen, of_masks)[0], labels, grid=MODEL_GRID)
    return rows
