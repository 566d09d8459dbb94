"""A record's sources.json: where its references lie and how they were read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel

from workbench.data.labels import Labels
from workbench.data.spec import DataSpec
from workbench.files import read_json, write_json
from workbench.formats.masks import as_mask
from workbench.formats.rasters import read_raster
from workbench.messages import UserError
from workbench.scoring.case_files import mask_key
from workbench.scoring.pairs import Spacing, Truth, left_out, spacing_of
from workbench.store.record import SOURCES_FILE

if TYPE_CHECKING:
    from workbench.data.dataset import Case, Dataset


@dataclass(frozen=True, eq=False)
class Reference:
    """A case's reference mask, not yet read."""

    split: str
    case: str
    structure: str | None  # named where each structure has a file of its own
    labels: Labels
    read: Callable[[], Truth]
    of_dataset: "Case | None" = None  # only trained runs know their images

    @property
    def key(self) -> str:
        return mask_key(self.case, self.structure)


@dataclass(frozen=True)
class ReferenceFile:
    split: str
    case: str
    structure: str | None
    file: str  # below the root
    spacing: Spacing


class Sources(BaseModel, frozen=True, defer_build=True):
    """The references are the cases of `data`, or the files in `references`."""

    data: DataSpec | None = None
    references: list[ReferenceFile] = []
    root: str = ""
    names: dict[int, str] = {}
    binary: bool = False
    known: list[int] = []  # values that are labels, however much they look like grey levels
    colours: dict[str, int] = {}
    spacing: Spacing = None  # as given with --spacing

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """Those of a record or an addition. Imports and exports have none."""
        path = folder / SOURCES_FILE
        try:
            return cls.model_validate(read_json(path)) if path.exists() else None
        except ValueError as error:
            raise UserError(f"{path} is damaged. `workbench verify` checks the store.") from error

    def save(self, folder: Path) -> None:
        write_json(folder / SOURCES_FILE, self.model_dump(mode="json", exclude_unset=True))

    def find(self, data: "Path | Dataset | None" = None) -> Iterator[Reference]:
        """`data` is where the references lie now, or the data set where it is already loaded."""
        place = data if isinstance(data, Path) else None
        if self.data:
            from workbench.data.dataset import Dataset, load_dataset

            dataset = data if isinstance(data, Dataset) else load_dataset(self.data.moved_to(place))
            yield from (_of_case(case, dataset) for case in dataset.cases if case.split != "train")
        root, shared = place or Path(self.root), Labels(self.names, self.binary)
        for each in self.references:
            path = root if root.is_file() else root / each.file
            if not path.exists():
                raise UserError(f"{path} is not there. Give the references' folder with --data.")
            labels = shared if each.structure is None else Labels({1: each.structure}, binary=True)
            read = partial(self._read, path, labels, each.spacing)
            yield Reference(each.split, each.case, each.structure, labels, read)

    def _read(self, path: Path, labels: Labels, scored_at: Spacing) -> Truth:
        raster = read_raster(path, self.colours)
        mask, spacing = as_mask(raster, self.known), spacing_of(raster, self.spacing)
        if not np.allclose(spacing or 0, scored_at or 0, rtol=1e-6, atol=0):
            raise UserError(
                f"{path} has the spacing {spacing}, but was scored at {scored_at}. "
                "Point --data at the references that the run was scored on."
            )
        return Truth.of(mask, labels, spacing, None, "")


def _of_case(case: "Case", dataset: "Dataset") -> Reference:
    read = partial(truth_of, case, dataset)
    return Reference(case.split, case.name, None, case.labels, read, case)


def truth_of(case: "Case", dataset: "Dataset") -> Truth:
    ignored = case.read_classes() == 255 if dataset.has_ignored else None
    words = left_out(case.labels, dataset.has_ignored and not case.labels.ignore)
    spacing = case.geometry and case.geometry.spacing
    return Truth(case.read_reference(), case.labels, spacing, ignored, words, case.geometry)
