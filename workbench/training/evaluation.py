"""Predicting and scoring every validation and test case, into a draft record."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.data.dataset import Case
from workbench.formats.masks import write_mask
from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
from workbench.metrics.structures import score_structures
from workbench.scoring.kept import kept_mask
from workbench.scoring.rows import case_rows
from workbench.store.record import MODEL_GRID, SOURCE_GRID
from workbench.training.grids import likeliest, mask_for_model, to_source
from workbench.training.prediction import ModelInput, Predictor
from workbench.training.settings import GridSettings

SCORERS = {"cpu": 1, "cuda": 4}  # a card predicts faster than one thread scores


def label_values(classes: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    if max(labels) == len(labels):
        return classes
    return np.array([0, *labels], np.min_scalar_type(max(labels)))[classes]


def save_prediction(path: Path, prediction: np.ndarray, labels: Sequence[int]) -> None:
    write_mask(path, prediction * np.uint8(255) if list(labels) == [1] else prediction)


def evaluate(predictor: Predictor, cases: Sequence[Case], draft: Path) -> pd.DataFrame:
    """Keep each case's mask and return the rows. A case is scored while the next is predicted."""
    settings, machine = predictor.settings, predictor.machine
    scorers = SCORERS[machine.device.type]
    scored: list[Future[list[dict[str, Any]]]] = []
    with ThreadPoolExecutor(scorers) as pool:
        for case in cases:
            image = ModelInput.of(case.read_image(), settings, machine)
            probabilities = predictor.probabilities(image)
            grids = {SOURCE_GRID: to_source(probabilities, image.source_shape)}
            if settings.grid.kind == "resized":
                grids[MODEL_GRID] = probabilities
            classes = {grid: likeliest(each).cpu().numpy() for grid, each in grids.items()}
            if len(scored) >= scorers:
                scored[-scorers].result()  # so that masks do not pile up in memory
            scored.append(pool.submit(_score, case, classes, settings.grid, draft))
    return pd.DataFrame([row for rows in scored for row in rows.result()])


def _score(
    case: Case, classes: dict[str, np.ndarray], settings: GridSettings, draft: Path
) -> list[dict[str, Any]]:
    names, rows = case.labels.names, []
    for grid, predicted in classes.items():
        reference, prediction = case.read_reference(), label_values(predicted, list(names))
        if grid == SOURCE_GRID:
            save_prediction(kept_mask(draft, case.split, case.name), prediction, list(names))
        else:
            reference = mask_for_model(reference, settings)
        structures = score_structures(reference, prediction, parse_metrics(DEFAULT_METRICS), names)
        rows += case_rows(
            case.split, case.name, case.attributes, structures, case.labels, None, grid
        )
    return rows
