"""Two label images in, the scores of each structure out."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.messages import UserError
from workbench.metrics.bits import Bits
from workbench.metrics.boxes import Box, enclosing, label_boxes, memory_order
from workbench.metrics.catalogue import Metric
from workbench.metrics.formula import RuledOut
from workbench.metrics.pair import Grid, Pair

Status = Literal["ok", "missed", "absent", "undefined"]


@dataclass(frozen=True)
class Score:
    metric: str
    definition: str  # scores are comparable when this is equal
    value: float  # NaN when absent or undefined
    status: Status


@dataclass(frozen=True)
class StructureScores:
    label: int
    tp: int
    fp: int
    fn: int
    reference: str  # a digest of the structure's reference mask and the image's shape
    scores: tuple[Score, ...]


def score_structures(
    reference: np.ndarray,
    prediction: np.ndarray,
    metrics: Sequence[Metric],
    labels: Iterable[int] | None = None,
    spacing: Sequence[float] | None = None,
) -> list[StructureScores]:
    """Score each of `labels`, or else each label but 0 that either image holds.

    `spacing` is in millimetres, one value an axis. Without it, distances are in pixels.
    """
    _check(reference, prediction, spacing)
    shape = reference.shape
    reference, prediction = reference.reshape(_sides(shape)), prediction.reshape(_sides(shape))
    order = memory_order(reference)  # no metric depends on the order of the axes
    grid = _grid(shape, spacing, order)
    wanted, drawn = label_boxes(reference), label_boxes(prediction)

    def score(label: int) -> StructureScores:
        if label == 0:
            raise UserError("Label 0 is the background, which is not scored. Name other labels.")
        if label not in wanted:
            fp = np.count_nonzero(_mask(prediction[drawn[label]], label)) if label in drawn else 0
            return absent_structure(label, metrics, shape, spacing, fp=int(fp))
        box = enclosing(wanted[label], drawn.get(label, wanted[label]), margin=1)
        pair = Pair(
            Bits.pack(_mask(reference[box], label).transpose(order)),
            Bits.pack(_mask(prediction[box], label).transpose(order)),
            grid,
        )
        digest = _digest(shape, wanted[label], _mask(reference[wanted[label]], label))
        scores = tuple(_score(pair, metric, spacing is not None) for metric in metrics)
        return StructureScores(label, *pair.counts[:3], digest, scores)

    return [score(int(label)) for label in (sorted(wanted | drawn) if labels is None else labels)]


def absent_structure(
    label: int,
    metrics: Sequence[Metric],
    shape: Sequence[int],
    spacing: Sequence[float] | None = None,
    fp: int = 0,
) -> StructureScores:
    """What `score_structures` gives for a label that the reference lacks, without the images."""
    scores = tuple(
        Score(metric.name, metric.definition(spacing is not None), math.nan, "absent")
        for metric in metrics
    )
    return StructureScores(label, 0, fp, 0, _digest(shape), scores)


def _score(pair: Pair, metric: Metric, has_spacing: bool) -> Score:
    status: Status = "missed" if pair.missed else "ok"
    try:
        value = float(metric.formula.function(pair, **dict(metric.arguments)))
    except ZeroDivisionError:
        value = math.nan
    except RuledOut:
        value, status = math.nan, "absent"
    if math.isnan(value) and status != "absent":
        status = "undefined"
    return Score(metric.name, metric.definition(has_spacing), value, status)


def _mask(image: np.ndarray, label: int) -> np.ndarray:
    return image if image.dtype == bool and label == 1 else image == label


def _grid(shape: Sequence[int], spacing: Sequence[float] | None, order: Sequence[int]) -> Grid:
    axes = [_kept_axes(shape)[axis] for axis in order]
    sides = tuple(shape[axis] for axis in axes)
    if spacing is None:
        return Grid(sides, (1.0,) * len(axes), math.nan)
    solid = sorted(axes) if len(axes) == 3 else range(len(shape))  # one slice has a thickness too
    edges = [float(spacing[axis]) for axis in solid]
    voxel_ml = math.prod(edges) / 1000 if len(edges) == 3 and min(edges) > 0 else math.nan
    return Grid(sides, tuple(float(spacing[axis]) for axis in axes), voxel_ml)


def _digest(shape: Sequence[int], box: Box = (), cropped: np.ndarray | None = None) -> str:
    """Records keep this, so what goes into it must never change."""
    numbers = [*_sides(shape), *(end for side in box for end in (side.start, side.stop))]
    digest = hashlib.sha256(" ".join(map(str, numbers)).encode() + b"\n")
    if cropped is not None:
        # The order in which pictures and volumes usually lie in memory, which saves a transpose.
        digest.update(np.packbits(cropped.ravel("F" if cropped.ndim == 3 else "C")).tobytes())
    return digest.hexdigest()[:16]


def _kept_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis, side in enumerate(shape) if side != 1] or [0]


def _sides(shape: Sequence[int]) -> list[int]:
    return [int(shape[axis]) for axis in _kept_axes(shape)]


def _check(reference: np.ndarray, prediction: np.ndarray, spacing: Sequence[float] | None) -> None:
    shape = reference.shape
    if prediction.shape != shape:
        raise UserError(
            f"The reference has the shape {shape} and the prediction {prediction.shape}. "
            "Bring the prediction back to the reference's grid."
        )
    if not shape or 0 in shape or len(_kept_axes(shape)) > 3:
        raise UserError(f"The masks have the shape {shape}. Give one 2-D or 3-D image at a time.")
    for role, image in (("reference", reference), ("prediction", prediction)):
        if image.dtype.kind not in "biu":
            raise UserError(
                f"The {role} holds {image.dtype} values, not labels. "
                "Give integers or booleans, such as `probabilities > 0.5`."
            )
    if spacing is not None and (
        len(spacing) != len(shape) or not all(0 < spacing[a] < math.inf for a in _kept_axes(shape))
    ):
        raise UserError(
            f"The spacing {tuple(map(float, spacing))} does not fit the shape {shape}. "
            "Give one positive size in millimetres for each axis."
        )
