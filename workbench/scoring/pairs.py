"""Scoring one prediction against its reference, before or after the whole set is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.labels import Labels, Structure
from workbench.formats.geometry import Geometry, spell_sides
from workbench.formats.masks import Mask
from workbench.metrics.catalogue import DEFAULT_METRICS, Metric, parse_metrics
from workbench.metrics.structures import (
    Extent,
    LabelMaps,
    Probabilities,
    StructureScores,
    absent_structure,
    uncounted,
)
from workbench.scoring.predictions import Decoding
from workbench.store.record import SOURCE_GRID

Rows = list[dict[str, Any]]
Spacing = tuple[float, ...] | None  # in millimetres, for each axis of the array


@dataclass(frozen=True)
class ScoreOptions:
    metrics: Sequence[Metric] = field(default_factory=lambda: parse_metrics(DEFAULT_METRICS))
    labels: Labels = field(default_factory=Labels)  # as declared
    colours: Mapping[str, int] = field(default_factory=dict)
    threshold: float | None = None
    resize: bool = False
    spacing: tuple[float, ...] | None = None  # x, y and z in millimetres, for files without any
    jobs: int | None = None
    same_grid: bool = False
    within: Path | None = None

    @property
    def known(self) -> set[int]:
        return {*self.labels.known, *self.colours.values()}

    @property
    def needs_probabilities(self) -> bool:
        return any(metric.formula.needs_probabilities for metric in self.metrics)

    @property
    def left_out(self) -> str:
        return left_out(self.labels, bool(self.within))


@dataclass(frozen=True)
class Truth:
    """A reference as it is scored."""

    values: np.ndarray  # as its labels
    labels: Labels
    spacing: Spacing = None
    ignored: np.ndarray | None = None
    left_out: str = ""
    geometry: Geometry | None = None

    @classmethod
    def of(
        cls, mask: Mask, labels: Labels, spacing: Spacing, outside: np.ndarray | None, words: str
    ) -> "Truth":
        """From a mask as it is stored, and the pixels `outside` its field of view."""
        plain = mask.present == (1,) and not (labels.ignore or labels.background)
        ignored = labels.ignored(mask.values, outside)
        values = mask.values if plain else labels.apply(mask.values)
        return cls(values, labels, spacing, ignored, words, mask.geometry)

    def score(
        self, predicted: np.ndarray, metrics: Sequence[Metric], map_of: Probabilities | None = None
    ) -> tuple[tuple[StructureScores, ...], Extent]:
        """Every structure, and then each predicted label that is none of them."""
        extent = Extent(self.values.shape, self.spacing, self.left_out)
        maps = LabelMaps(self.values, predicted, extent, self.ignored)
        unknown = sorted(maps.prediction_boxes.keys() - self.labels.names.keys())
        own = (maps.score(structure, metrics, map_of) for structure in self.labels.structures)
        return (*own, *(uncounted(maps.score(label, metrics)) for label in unknown)), maps.extent


@dataclass(frozen=True)
class ScoredPair:
    """All that is remembered of a pair once its arrays are gone."""

    labels: Labels
    reference_values: tuple[int, ...]
    reference_cut: bool
    decoding: Decoding
    extent: Extent
    structures: tuple[StructureScores, ...]

    @property
    def spacing(self) -> Spacing:
        return self.extent.spacing

    def holds_for(self, labels: Labels) -> bool:
        """Whether the set's labels would have given the same scores as those assumed."""
        if (labels.binary, list(labels.names)) == (self.labels.binary, list(self.labels.names)):
            return True
        if self.labels.binary and not labels.binary and self.decoding.labels == (1,):
            return False  # its kept mask is white
        renumbered = self.labels.binary and set(self.reference_values) - {1, *labels.ignore}
        known = set(self.decoding.stored) <= set(labels.names)
        as_stored = not self.decoding.soft and self.decoding.stored == self.decoding.labels
        return known and as_stored and not renumbered

    def completed(self, labels: Labels, metrics: Sequence[Metric]) -> "ScoredPair":
        """With the structures that only other cases hold."""
        found = {each.label: each for each in self.structures}

        def own(label: Structure) -> StructureScores:
            if label in self.labels.structures:
                return found[label]
            fp = found[label].fp if label in found else 0
            return absent_structure(label, metrics, self.extent, fp)

        others = (each for each in self.structures if each.label not in labels.structures)
        unknown = (uncounted(each) for each in others if each.fp)
        return replace(self, labels=labels, structures=(*map(own, labels.structures), *unknown))

    @property
    def unknown_labels(self) -> list[Structure]:
        """The predicted labels that no reference has."""
        return [each.label for each in self.structures if each.label not in self.labels.structures]


def left_out(labels: Labels, within: bool) -> str:
    """How a score's definition ends. Which pixels these are is in the reference's digest."""
    ignored = f", ignoring {' and '.join(map(str, labels.ignore))}" if labels.ignore else ""
    return ignored + ", within a mask" * within


def structure_names(labels: Labels, structures: Sequence[StructureScores]) -> dict[Structure, str]:
    """A label without a name goes by its value, and never passes for a structure called that."""
    taken = set(labels.structures.values())
    values = {
        s.label: f"label {s.label}" if str(s.label) in taken else str(s.label) for s in structures
    }
    return values | labels.structures


def case_rows(
    split: str,
    case: str,
    attributes: Mapping[str, str],
    structures: Sequence[StructureScores],
    labels: Labels,
    spacing: Spacing = None,
    grid: str = SOURCE_GRID,
) -> Rows:
    names = structure_names(labels, structures)
    return [
        {
            "split": split,
            "case": case,
            "structure": names[structure.label],
            "grid": grid,
            **vars(score),
            "reference": structure.reference,
            "reference_spacing": spacing and spell_sides(spacing),
            "tp": structure.tp,
            "fp": structure.fp,
            "fn": structure.fn,
            **attributes,
        }
        for structure in structures
        for score in structure.scores
    ]
