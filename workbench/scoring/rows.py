"""A scored case as rows of a record."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.data.labels import Labels
from workbench.formats.geometry import spell_sides
from workbench.metrics.structures import StructureScores
from workbench.scoring.pairs import Spacing, structure_names
from workbench.store.record import SOURCE_GRID

Rows = list[dict[str, Any]]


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
