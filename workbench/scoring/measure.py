"""Scoring arrays from Python."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workbench.data.labels import declare_labels, infer_labels
from workbench.formats.masks import as_mask
from workbench.formats.rasters import Raster
from workbench.messages import UserError
from workbench.metrics.catalogue import parse_metrics
from workbench.scoring.case_files import FilePair
from workbench.scoring.cases import Scored
from workbench.scoring.loading import Loaded
from workbench.scoring.pairs import ScoreOptions
from workbench.scoring.whole_set import check_set, set_notes


def measure(
    reference: ArrayLike,
    prediction: ArrayLike,
    metrics: str | Iterable[str] = ("dice", "cldice"),
    spacing: float | Sequence[float] | None = None,
    *,
    labels: Mapping[Any, Any] | str | None = None,
    threshold: float | None = None,
    ignore: int | None = None,
    within: ArrayLike | None = None,
) -> pd.DataFrame:
    """Score a 2-D or 3-D prediction: a row for each structure and metric, with its value.

    `spacing` is in millimetres, one value for all axes of the arrays or one for each. `labels`
    names the structures or regions. Probabilities are cut at `threshold`, or at one half. Pixels do
    not count where the reference is `ignore`, or `within` is 0. A score without a value is NaN.
    """
    truth, predicted = _raster("The reference", reference), _raster("The prediction", prediction)
    if truth.values.shape != predicted.values.shape:
        raise UserError(
            f"The reference has the shape {truth.values.shape} and the prediction "
            f"{predicted.values.shape}. Bring the prediction back to the reference's grid."
        )
    options = ScoreOptions(
        parse_metrics(metrics), declare_labels(labels, ignore), threshold=threshold
    )
    mask = as_mask(truth, options.known)
    found = infer_labels([mask.present], options.labels)
    spacing = [spacing] * truth.values.ndim if isinstance(spacing, int | float) else spacing
    sizes = None if spacing is None else tuple(map(float, spacing))
    files = FilePair("the array", None, Path("the array"), Path("The prediction"))
    outside = None if within is None else np.asarray(within) == 0
    if outside is not None and outside.shape != mask.values.shape:
        raise UserError(f"`within` has the shape {outside.shape}. Give it the reference's.")
    loaded = Loaded(files, options, mask, outside, sizes, predicted)
    pair, _ = loaded.score(found)
    cases = [(files, pair.completed(found, options.metrics))]
    # Other labels than the reference's are a plain result for one array.
    if pair.decoding.scale or options.needs_probabilities:
        check_set(cases, options)
    if pair.reference_cut:
        warnings.warn(set_notes(cases, options)[0], stacklevel=2)
    return pd.DataFrame(Scored(cases, []).rows())[["structure", "metric", "value"]]


def _raster(role: str, array: ArrayLike) -> Raster:
    values = np.asarray(array)
    if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
        raise UserError(f"{role} is not an array of numbers. For files, use `workbench score`.")
    if sum(side > 1 for side in values.shape) > 3:
        raise UserError(f"{role} has the shape {values.shape}. Give one 2-D or 3-D image.")
    return Raster(role, values)
