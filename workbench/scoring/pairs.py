"""Scoring one prediction against its reference, before or after the whole set is known."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.data.labels import Labels
from workbench.formats.masks import Mask
from workbench.formats.rasters import Raster
from workbench.messages import UserError
from workbench.metrics.catalogue import DEFAULT_METRICS, Metric, parse_metrics
from workbench.metrics.structures import StructureScores, absent_structure, score_structures
from workbench.scoring.aligning import resized
from workbench.scoring.predictions import Decoding, read_prediction

Spacing = tuple[float, ...] | None  # in millimetres, for each axis of the array


@dataclass(frozen=True)
class ScoreOptions:
    metrics: Sequence[Metric] = field(default_factory=lambda: parse_metrics(DEFAULT_METRICS))
    names: Mapping[int, str] = field(default_factory=dict)  # of the structures, by label
    colours: Mapping[str, int] = field(default_factory=dict)
    threshold: float | None = None
    resize: bool = False
    spacing: tuple[float, ...] | None = None  # x, y and z in millimetres, for files without any
    jobs: int | None = None

    @property
    def known(self) -> set[int]:
        return {*self.names, *self.colours.values()}


@dataclass(frozen=True)
class ScoredPair:
    """All that is remembered of a pair once its arrays are gone."""

    labels: Labels
    reference_values: tuple[int, ...]
    reference_cut: bool
    decoding: Decoding
    shape: tuple[int, ...]
    spacing: Spacing
    structures: tuple[StructureScores, ...]

    def holds_for(self, labels: Labels) -> bool:
        """Whether the set's labels would have given the same scores as those assumed."""
        if (labels.binary, list(labels.names)) == (self.labels.binary, list(self.labels.names)):
            return True
        if self.labels.binary and not labels.binary and self.decoding.labels == (1,):
            return False  # its kept mask is white
        renumbered = self.labels.binary and self.reference_values not in ((), (1,))
        known = set(self.decoding.stored) <= set(labels.names)
        as_stored = not self.decoding.cut and self.decoding.stored == self.decoding.labels
        return known and as_stored and not renumbered

    def completed(self, labels: Labels, metrics: Sequence[Metric]) -> "ScoredPair":
        """With the structures that only other cases hold."""
        own = {*labels.names, *self.decoding.labels}
        found = (each for each in self.structures if each.label in own)
        structures = with_absent(found, labels, metrics, self.shape, self.spacing)
        return replace(self, labels=labels, structures=structures)

    @property
    def strays(self) -> list[int]:
        """The predicted labels that no reference has."""
        return [label for label in self.decoding.labels if label not in self.labels.names]


def with_absent(
    structures: Iterable[StructureScores],
    labels: Labels,
    metrics: Sequence[Metric],
    shape: tuple[int, ...],
    spacing: Spacing = None,
) -> tuple[StructureScores, ...]:
    """In the order of their labels, with the structures that neither mask holds."""
    found = {structure.label: structure for structure in structures}
    return tuple(
        found.get(label) or absent_structure(label, metrics, shape, spacing)
        for label in sorted({*found, *labels.names})
    )


def structure_names(labels: Labels, structures: Sequence[StructureScores]) -> dict[int, str]:
    """A label without a name goes by its value, and never passes for a structure called that."""
    taken = set(labels.names.values())
    values = {
        s.label: f"label {s.label}" if str(s.label) in taken else str(s.label) for s in structures
    }
    return values | labels.names


def score_pair(
    reference: Mask,
    prediction: Raster,
    labels: Labels,
    options: ScoreOptions,
    spacing: Spacing,
    scale: int | None = None,
) -> tuple[ScoredPair, np.ndarray]:
    """The scores, and the prediction as the labels that were scored."""
    truth = reference.values if reference.present == (1,) else labels.apply(reference.values)
    drawn, decoding = read_prediction(prediction, labels, options.threshold, scale)
    drawn = resized(drawn, truth.shape)
    structures = score_structures(truth, drawn, options.metrics, None, spacing)
    facts = reference.present, reference.cut, decoding, truth.shape, spacing
    return ScoredPair(labels, *facts, tuple(structures)), drawn


def spacing_of(reference: Raster, given: Sequence[float] | None) -> Spacing:
    """One value for each axis of the array: a picture's rows run along y."""
    if given is None:
        return reference.geometry.spacing if reference.geometry else None
    if reference.geometry:
        raise UserError(f"{reference.source} has a spacing of its own. Drop --spacing.")
    axes = reference.values.ndim
    if len(given) not in (1, axes):
        raise UserError(f"{reference.source} has {axes} axes. Give --spacing one size for each.")
    sizes = tuple(given) * (axes // len(given))
    return sizes[::-1] if axes == 2 else sizes
