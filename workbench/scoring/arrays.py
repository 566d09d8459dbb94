"""Scoring a trainer's predictions for a data set's cases, as they arrive."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.data.dataset import Case, Dataset
from workbench.formats.rasters import Raster
from workbench.messages import UserError, some
from workbench.metrics.catalogue import Metric
from workbench.metrics.structures import score_structures
from workbench.scoring.aligning import resized
from workbench.scoring.kept import keep_prediction
from workbench.scoring.pairs import with_absent
from workbench.scoring.predictions import read_prediction
from workbench.scoring.recording import ScoredRun
from workbench.scoring.rows import Rows, case_rows
from workbench.scoring.sources import Sources
from workbench.scoring.workers import map_arrivals
from workbench.store.record import MODEL_GRID, SOURCE_GRID


@dataclass(frozen=True)
class Prediction:
    split: str
    case: str
    labels: np.ndarray  # on the case's own grid; for one structure, probabilities will do
    on_model_grid: np.ndarray | None = None  # the labels as a resized arm's network gave them


def score_predictions(
    dataset: Dataset,
    predictions: Iterable[Prediction],
    metrics: Sequence[Metric],
    draft: Path,
    jobs: int = 1,
) -> ScoredRun:
    """Score every case outside `train`, each while the next is predicted, and keep its mask."""
    cases = {(case.split, case.name): case for case in dataset.cases if case.split != "train"}
    waiting = dict(cases)

    def score(prediction: Prediction) -> Rows:
        if not (case := waiting.pop((prediction.split, prediction.case), None)):
            raise UserError(f"{prediction.case} was predicted twice, or is no case to score.")
        return _score(case, prediction, metrics, draft)

    rows = [row for each in map_arrivals(score, predictions, jobs) for row in each]
    if waiting:
        raise UserError(f"There is no prediction for {some(name for _, name in waiting)}.")
    return ScoredRun(
        pd.DataFrame(rows),
        sum(math.prod(case.mask.shape) for case in cases.values()),
        Sources(data=dataset.spec),
        dataset.evaluation_digest,
    )


def _score(case: Case, prediction: Prediction, metrics: Sequence[Metric], draft: Path) -> Rows:
    truth, labels = case.read_reference(), case.labels
    if prediction.labels.shape != truth.shape:
        raise UserError(
            f"The prediction for {case.name} has the shape {prediction.labels.shape}, and its "
            f"reference {truth.shape}."
        )
    drawn, _ = read_prediction(Raster(f"The prediction for {case.name}", prediction.labels), labels)
    keep_prediction(draft, case.split, case.name, drawn, labels, None)
    grids = {SOURCE_GRID: (truth, drawn)}
    if (seen := prediction.on_model_grid) is not None:
        grids[MODEL_GRID] = resized(truth, seen.shape), seen
    rows: Rows = []
    for grid, masks in grids.items():
        found = with_absent(score_structures(*masks, metrics), labels, metrics, masks[0].shape)
        rows += case_rows(case.split, case.name, case.attributes, found, labels, grid=grid)
    return rows
