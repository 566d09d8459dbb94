"""A stored run's cases as arrays again: the image, the reference and the kept prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.data.labels import Labels
from workbench.formats.extensions import stem
from workbench.formats.geometry import Geometry
from workbench.formats.images import read_image
from workbench.messages import UserError
from workbench.metrics.catalogue import Metric
from workbench.metrics.structures import Probabilities, StructureScores
from workbench.scoring.kept import find_kept, read_kept
from workbench.scoring.pairs import Spacing, Truth, structure_names
from workbench.scoring.sources import Reference, Sources
from workbench.store.record import SCORE_COLUMNS, SOURCE_GRID, Part, Run, describe_run
from workbench.store.store import Store

if TYPE_CHECKING:
    from workbench.data.dataset import Dataset


@dataclass(frozen=True)
class CaseArrays:
    image: np.ndarray | None  # a scored run has one only in nnU-Net's layout
    reference: np.ndarray
    prediction: np.ndarray
    labels: Labels
    spacing: Spacing = None
    geometry: Geometry | None = None
    ignored: np.ndarray | None = None  # both masks are background there


class Replay:
    """Opens the runs of a store. `data` says where their references lie now, if they have moved."""

    def __init__(self, store: Store, data: "Path | Dataset | None" = None) -> None:
        self.store, self.data = store, data
        self._references: dict[object, list[Reference]] = {}
        self._runs: dict[Path, KeptRun] = {}

    def open(self, run: Run) -> "KeptRun":
        parts = run.parts(self.store.evaluation(run))
        return self._runs.setdefault(run.folder, KeptRun(run, parts))

    def references(self, kept: "KeptRun") -> list[Reference]:
        """Those of the run's cases. Runs on the same data get the very same objects."""
        if kept.obstacle or not kept.sources:
            raise UserError(f"{kept.name}: {kept.obstacle}.")
        if (key := (kept.sources.model_dump_json(), frozenset(kept.cases))) not in self._references:
            self._references[key] = list(kept.sources.find(self.data, kept.cases))
        found = [each for each in self._references[key] if (each.split, each.case) in kept.cases]
        if lost := kept.cases.keys() - {(each.split, each.case) for each in found}:
            raise _changed(kept, *min(lost), "is no longer in the data")
        return found

    def arrays(self, run: Run, case: str, split: str = "test") -> Iterator[CaseArrays]:
        """The case as it was scored: once, or once for each structure with a file of its own."""
        kept = self.open(run)
        wanted = [r for r in self.references(kept) if (r.split, r.case) == (split, case)]
        if not wanted:
            raise UserError(f"{kept.name} has no {split} case '{case}'. See `workbench cases`.")
        for reference in wanted:
            truth = reference.read(kept.mask_file(reference))
            masks = truth.values, kept.score(reference, truth, [])[0]
            if truth.ignored is not None:
                masks = masks[0] * ~truth.ignored, masks[1] * ~truth.ignored
            own = reference.of_dataset
            image = own.read_image() if own else _image_beside(reference.file, truth)
            facts = truth.labels, truth.spacing, truth.geometry, truth.ignored
            yield CaseArrays(image, masks[0], masks[1], *facts)


@dataclass(frozen=True, eq=False)
class KeptRun:
    run: Run
    parts: list[Part]

    @property
    def name(self) -> str:
        return f"{self.run.info.arm.label} ({describe_run(self.run.seed, self.run.fold)})"

    @cached_property
    def sources(self) -> Sources | None:
        return Sources.of(self.parts[0].folder) or Sources.of(self.run.folder)

    @property
    def obstacle(self) -> str | None:
        """Why its masks cannot be had, and what to do."""
        if not self.sources:
            return (
                "it was imported or exported, without masks; use the store that it came from, or "
                "record its masks with `workbench score --into`"
            )
        if not self.parts[0].has_masks:
            return "its predicted masks were pruned; remove the arm, and train or score it again"
        return None

    @cached_property
    def scores(self) -> pd.DataFrame:
        scores = pd.concat(part.scores().to_pandas() for part in self.parts)
        return scores[scores["grid"] == SOURCE_GRID]

    @cached_property
    def cases(self) -> dict[tuple[str, str], dict[str, dict[str, Any]]]:
        """One stored row for each structure of each split and case."""
        cases: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
        for row in self.scores.drop_duplicates(["split", "case", "structure"]).to_dict("records"):
            cases.setdefault((row["split"], row["case"]), {})[row["structure"]] = row
        return cases

    def attributes(self, reference: Reference) -> dict[str, str]:
        row = next(iter(self.cases[reference.split, reference.case].values()))
        return {key: text for key, text in row.items() if key not in SCORE_COLUMNS}

    def mask_file(self, reference: Reference) -> Path:
        return find_kept(self.parts[0].folder, reference.split, reference.key)

    def score(
        self,
        reference: Reference,
        truth: Truth,
        metrics: list[Metric],
        map_of: Probabilities | None = None,
    ) -> tuple[np.ndarray, list[StructureScores]]:
        """The kept prediction and its scores, once both masks prove to be those of the record."""
        split, case, labels = reference.split, reference.case, reference.labels
        predicted = read_kept(self.mask_file(reference), labels)
        if predicted.squeeze().shape != truth.values.squeeze().shape:
            raise _changed(self, split, case, "has another reference mask now")
        predicted = predicted.reshape(truth.values.shape)
        structures, _ = truth.score(predicted, metrics, map_of)
        names, stored = structure_names(labels, structures), self.cases[split, case]
        for each in structures:
            row = stored.get(names[each.label])
            if row["reference"] != each.reference if row else each.tp + each.fn:
                raise _changed(self, split, case, "has another reference mask now")
            if (each.tp, each.fp) != ((row["tp"], row["fp"]) if row else (0, 0)):
                raise UserError(
                    f"{self.name}: the kept mask of {case} is not the one that was scored. "
                    "`workbench verify` checks the store."
                )
        if reference.structure is None and stored.keys() - names.values():
            raise _changed(self, split, case, "has other structures now")
        return predicted, [each for each in structures if names[each.label] in stored]


def _image_beside(mask: Path | None, truth: Truth) -> np.ndarray | None:
    """For a mask in labelsTr, the first channel in imagesTr, if it lies on the same grid."""
    if not mask or mask.parent.name not in ("labelsTr", "labelsTs"):
        return None
    folder = mask.parent.with_name(mask.parent.name.replace("labels", "images"))
    names = mask.name.replace(stem(mask), f"{stem(mask)}_0000", 1), mask.name
    if not (path := next(filter(Path.is_file, (folder / name for name in names)), None)):
        return None
    values, geometry = read_image(path, truth.values.ndim)
    own, wanted = (each.affine if each else np.eye(4) for each in (geometry, truth.geometry))
    fits = values.shape[:-1] == truth.values.shape and np.allclose(own, wanted, atol=1e-3)
    return values if fits else None


def _changed(kept: KeptRun, split: str, case: str, what: str) -> UserError:
    return UserError(
        f"{kept.name}: the {split} case {case} {what}, so new scores would not match the old. "
        "Point --data at the data that the run was scored on, or repeat the sweep or `score`."
    )
