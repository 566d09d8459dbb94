"""Two label images in, the scores of each structure out."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal

import numpy as np

from workbench.data.labels import Structure, is_among, labels_of
from workbench.messages import UserError
from workbench.metrics.bits import Bits
from workbench.metrics.boxes import Box, enclosing, label_boxes, memory_order
from workbench.metrics.catalogue import Metric
from workbench.metrics.formula import RuledOut
from workbench.metrics.pair import ImageSize, Pair

Status = Literal["ok", "missed", "absent", "undefined"]
Probabilities = Callable[[Structure], np.ndarray]


@dataclass(frozen=True)
class Score:
    metric: str
    definition: str  # scores are comparable when this is equal
    value: float  # NaN when absent or undefined
    status: Status


@dataclass(frozen=True)
class StructureScores:
    label: Structure
    tp: int
    fp: int
    fn: int
    reference: str  # a digest of its reference mask, the image's shape and what was ignored
    scores: tuple[Score, ...]


@dataclass(frozen=True)
class Extent:
    """What is known of a case's pixels without its masks."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None  # in millimetres, one value an axis
    left_out: str = ""  # in words, to end each definition
    ignored: int = 0  # pixels
    ignored_digest: str = ""

    @property
    def voxels(self) -> int:
        return math.prod(self.shape) - self.ignored

    def without(self, ignored: np.ndarray | None) -> "Extent":
        if ignored is None or not (number := int(np.count_nonzero(ignored))):
            return self
        digest = _digest(Extent(self.shape), (), ignored.reshape(_sides(self.shape)))
        return replace(self, ignored=number, ignored_digest=digest)


def score_structures(
    reference: np.ndarray,
    prediction: np.ndarray,
    metrics: Sequence[Metric],
    labels: Iterable[Structure] | None = None,
    spacing: Sequence[float] | None = None,
) -> list[StructureScores]:
    """Score each of `labels`, or else each label but 0 that either image holds.

    `spacing` is in millimetres, one value an axis. Without it, distances are in pixels.
    """
    extent = Extent(reference.shape, None if spacing is None else tuple(spacing))
    masks = LabelMaps(reference, prediction, extent)
    chosen = sorted(masks.reference_boxes | masks.prediction_boxes) if labels is None else labels
    return [masks.score(label, metrics) for label in chosen]


class LabelMaps:
    """A case's two label maps. Whatever either holds in an ignored pixel becomes background."""

    def __init__(
        self,
        reference: np.ndarray,
        prediction: np.ndarray,
        extent: Extent,
        ignored: np.ndarray | None = None,
    ) -> None:
        _check(reference, prediction, extent.spacing)
        self.extent, sides = extent.without(ignored), _sides(extent.shape)
        self.reference, self.prediction = reference.reshape(sides), prediction.reshape(sides)
        self.counted = None
        if ignored is not None and self.extent.ignored:
            self.counted = ~ignored.reshape(sides)
            self.reference = self.reference * self.counted
            self.prediction = self.prediction * self.counted
        self.order = memory_order(self.reference)  # no metric depends on the order of the axes
        self.grid = _grid(self.extent, self.order)
        self.reference_boxes = label_boxes(self.reference)
        self.prediction_boxes = label_boxes(self.prediction)

    def score(
        self, label: Structure, metrics: Sequence[Metric], map_of: Probabilities | None = None
    ) -> StructureScores:
        label = label if isinstance(label, tuple) else int(label)
        if label == 0:
            raise UserError("Label 0 is the background, which is not scored. Name other labels.")
        true_box, predicted_box = (
            _box(self.reference_boxes, label),
            _box(self.prediction_boxes, label),
        )
        split = partial(self._split, label, map_of) if map_of else None
        if not true_box:
            fp = (
                int(np.count_nonzero(_mask(self.prediction[predicted_box], label)))
                if predicted_box
                else 0
            )
            return absent_structure(label, metrics, self.extent, fp, split)
        box = enclosing(true_box, predicted_box or true_box, margin=1)
        pair = Pair(
            Bits.pack(_mask(self.reference[box], label).transpose(self.order)),
            Bits.pack(_mask(self.prediction[box], label).transpose(self.order)),
            self.grid,
            split,
        )
        digest = _digest(self.extent, true_box, _mask(self.reference[true_box], label))
        scores = tuple(_score(pair, metric, self.extent) for metric in metrics)
        return StructureScores(label, *pair.counts[:3], digest, scores)

    def _split(self, label: Structure, map_of: Probabilities) -> tuple[np.ndarray, np.ndarray]:
        values = map_of(label).reshape(self.reference.shape).transpose(self.order)
        inside = _mask(self.reference, label)
        outside = ~inside if self.counted is None else self.counted & ~inside
        return values[inside.transpose(self.order)], values[outside.transpose(self.order)]


def absent_structure(
    label: Structure,
    metrics: Sequence[Metric],
    extent: Extent,
    fp: int = 0,
    probabilities: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None,
) -> StructureScores:
    """The scores of a structure that the reference lacks, which need no masks."""
    alarms = Bits.pack(np.ones(fp, bool))
    grid = _grid(extent, range(len(_kept_axes(extent.shape))))
    pair = Pair(alarms - alarms, alarms, grid, probabilities)
    scores = tuple(_score(pair, metric, extent) for metric in metrics)
    return StructureScores(label, 0, fp, 0, _digest(extent), scores)


def uncounted(structure: StructureScores) -> StructureScores:
    """With its counts alone, for a label that only some arms' predictions hold."""
    scores = tuple(replace(each, value=math.nan, status="absent") for each in structure.scores)
    return replace(structure, scores=scores)


def _score(pair: Pair, metric: Metric, extent: Extent) -> Score:
    formula, empty = metric.formula, not pair.reference.count
    status: Status = "missed" if pair.missed and not empty else "ok"
    try:
        if not pair.voxels or (empty and not formula.counts_empty):
            raise RuledOut
        arguments, missed = dict(metric.arguments), pair.missed and formula.missed
        if missed == "undefined" or (formula.needs_probabilities and not pair.probabilities):
            value = math.nan
        elif missed == "diagonal":
            value = pair.grid.diagonal(str(arguments.get("unit", "mm")))
        else:
            value = float(formula.function(pair, **arguments))
    except ZeroDivisionError:
        value = math.nan
    except RuledOut:
        value, status = math.nan, "absent"
    if math.isnan(value) and status != "absent":
        status = "undefined"
    definition = metric.definition(extent.spacing is not None, extent.left_out)
    return Score(metric.name, definition, value, status)


def _box(boxes: dict[int, Box], structure: Structure) -> Box:
    held = [boxes[label] for label in labels_of(structure) if label in boxes]
    return reduce(enclosing, held) if held else ()


def _mask(image: np.ndarray, label: Structure) -> np.ndarray:
    return image if image.dtype == bool and label == 1 else is_among(image, label)


def _grid(extent: Extent, order: Sequence[int]) -> ImageSize:
    shape, spacing = extent.shape, extent.spacing
    axes = [_kept_axes(shape)[axis] for axis in order]
    sides = tuple(shape[axis] for axis in axes)
    if spacing is None:
        return ImageSize(sides, (1.0,) * len(axes), math.nan, extent.voxels)
    solid = sorted(axes) if len(axes) == 3 else range(len(shape))  # one slice has a thickness too
    edges = [float(spacing[axis]) for axis in solid]
    voxel_ml = math.prod(edges) / 1000 if len(edges) == 3 and min(edges) > 0 else math.nan
    return ImageSize(sides, tuple(float(spacing[axis]) for axis in axes), voxel_ml, extent.voxels)


def _digest(extent: Extent, box: Box = (), cropped: np.ndarray | None = None) -> str:
    """Records keep this, so what goes into it must never change."""
    numbers = [*_sides(extent.shape), *(end for side in box for end in (side.start, side.stop))]
    digest = hashlib.sha256(" ".join(map(str, numbers)).encode() + b"\n")
    if cropped is not None:
        # The order in which pictures and volumes usually lie in memory, which saves a transpose.
        digest.update(np.packbits(cropped.ravel("F" if cropped.ndim == 3 else "C")).tobytes())
    digest.update(extent.ignored_digest.encode())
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
