"""A scored case as rows of a record."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from workbench.metrics.structures import StructureScores
from workbench.store.record import ARTIFACTS, SOURCE_GRID


def case_rows(
    split: str,
    case: str,
    attributes: Mapping[str, str],
    structures: Iterable[StructureScores],
    names: Mapping[int, str],
    grid: str = SOURCE_GRID,
) -> list[dict[str, Any]]:
    return [
        {
            "split": split,
            "case": case,
            "structure": names[structure.label],
            "metric": score.metric,
            "grid": grid,
            "value": score.value,
            "definition": score.definition,
            "status": score.status,
            "reference": structure.reference,
            "tp": structure.tp,
            "fp": structure.fp,
            "fn": structure.fn,
            **attributes,
        }
        for structure in structures
        for score in structure.scores
    ]


def kept_mask(record: Path, split: str, case: str, suffix: str = ".png") -> Path:
    """Where a record keeps a case's predicted mask. No case name can lead out of the folder."""
    return record / ARTIFACTS / "masks" / split / (quote(case, safe="") + suffix)
