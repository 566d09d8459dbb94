"""What a prediction's numbers mean, given the structures that the references hold."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.data.labels import WHITES, Labels, is_among
from workbench.formats.colours import UNMAPPED
from workbench.formats.grey_levels import full_scale, looks_antialiased, present_values
from workbench.formats.masks import probability_scale, whole_numbers
from workbench.formats.rasters import Raster
from workbench.messages import UserError, some
from workbench.scoring.channels import Channels
from workbench.scoring.thresholds import check_threshold


@dataclass(frozen=True)
class Decoding:
    """How a prediction was read."""

    stored: tuple[int, ...] = ()  # the whole numbers that its file holds; none for fractions
    labels: tuple[int, ...] = ()  # what they became
    cut: bool = False
    scale: int | None = None  # what stands for certainty, if it holds probabilities as integers
    soft: bool = False  # its probabilities are known, from this file or one beside it


def read_prediction(
    raster: Raster, labels: Labels, threshold: float | None = None, scale: int | None = None
) -> tuple[np.ndarray, Decoding]:
    """The prediction as labels. `scale` says that its integers are known to be probabilities."""
    check_threshold(threshold, labels)
    if raster.layered:
        return _of_channels(Channels(raster, labels), threshold)
    values = whole_numbers(raster)
    if len(labels.names) > 1 or (labels.background and values is not None):
        return _as_labels(raster, values, labels)
    (label,) = labels.names
    if values is None or (threshold is not None and raster.values.dtype.kind == "f"):
        return _cut(raster, label, _level_of_fractions(raster, threshold))
    stored = present_values(values)
    if not scale and _holds_ignored(stored, labels):
        values = values * ~is_among(values, labels.ignore)
        return read_prediction(replace(raster, values=values), labels, threshold)
    if not stored or (stored == (label,) and not scale and not raster.lossy):
        return values, Decoding(stored, stored)
    if not scale and _is_foreground(stored, labels) and not raster.lossy:
        return _labelled(values != 0, label), Decoding(stored, (label,))
    if scale or _are_probabilities(raster, values, stored, labels, threshold):
        scale = scale or full_scale(stored[-1])
        share = 0.5 if threshold is None else threshold
        values, decoding = _cut(raster, label, share * scale if share < 1 else share)
        return values, Decoding(stored, decoding.labels, True, scale, True)
    if labels.binary and 255 in stored:
        if 1 in stored:
            raise UserError(
                f"{raster.source} holds both 1 and 255, and either could be the foreground of the "
                "binary reference. Save it as a binary mask, or name both with --labels."
            )
        predicted = tuple(sorted({1, *stored} - {255}))
        return np.where(values == 255, 1, values), Decoding(stored, predicted)
    return values, Decoding(stored, stored)


def _of_channels(channels: Channels, threshold: float | None) -> tuple[np.ndarray, Decoding]:
    label, *others = channels.labels.names
    if threshold is None:
        predicted = channels.likeliest()
    else:
        predicted = _labelled(channels.probabilities(label) > threshold, label)
    return predicted, Decoding((), present_values(predicted), cut=not others, soft=True)


def _holds_ignored(stored: tuple[int, ...], labels: Labels) -> bool:
    """As a second reference would. A 255 alone is a binary mask's white, whatever is ignored."""
    rest = set(stored) - set(labels.ignore)
    white = not rest and WHITES.issuperset(stored)
    return len(rest) < len(stored) and len(rest) <= 1 and not white


def _is_foreground(stored: tuple[int, ...], labels: Labels) -> bool:
    whites = WHITES if labels.binary else WHITES - {1}  # beside a label 2, a 1 is another label
    return len(stored) == 1 and (stored[0] in whites or stored[0] >= UNMAPPED)


def _are_probabilities(
    raster: Raster,
    values: np.ndarray,
    stored: tuple[int, ...],
    labels: Labels,
    threshold: float | None,
) -> bool:
    if raster.lossy or threshold is not None or looks_antialiased(values, stored, expected=True):
        return True
    one_stray = len(stored) <= 2 and not WHITES.isdisjoint(stored) and not values.all()
    return labels.binary and not one_stray and full_scale(stored[-1]) / 2 < stored[-1] <= 65535


def _level_of_fractions(raster: Raster, threshold: float | None) -> float:
    if threshold is None:
        return probability_scale(raster) / 2
    eight_bit = 0 < threshold < 1 and raster.values.min() >= 0 and 250 < raster.values.max() <= 255
    return threshold * 255 if eight_bit else threshold


def _cut(raster: Raster, label: int, level: float) -> tuple[np.ndarray, Decoding]:
    above = raster.values > level
    return _labelled(above, label), Decoding(
        (), (label,) if above.any() else (), cut=True, soft=True
    )


def _labelled(foreground: np.ndarray, label: int) -> np.ndarray:
    ones = foreground.view(np.uint8)
    return ones if label == 1 else ones * np.min_scalar_type(label).type(label)


def _as_labels(
    raster: Raster, values: np.ndarray | None, labels: Labels
) -> tuple[np.ndarray, Decoding]:
    several = f"the references hold several structures ({some(labels.structures.values())})"
    if values is not None:
        values = labels.apply(values)
        stored = present_values(values)
        known = set(stored) <= set(labels.names)
        if known or not (
            raster.lossy or stored[-1] >= UNMAPPED or looks_antialiased(values, stored)
        ):
            return values, Decoding(stored, stored)
    raise UserError(
        f"{raster.source} holds probabilities, colours or blurred labels, but {several}. Save "
        "each pixel's label as a whole number, in PNG or NIfTI, map colours with --colours, or "
        "give each class's probabilities a channel."
    )
