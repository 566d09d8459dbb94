"""A record's sources.json: where its references lie and how they were read."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel

from workbench.data.labels import Labels
from workbench.data.spec import DataSpec
from workbench.files import write_json
from workbench.formats.extensions import is_series
from workbench.messages import UserError
from workbench.metrics.catalogue import parse_metrics
from workbench.metrics.structures import Probabilities
from workbench.scoring.aligning import reference_like
from workbench.scoring.case_files import FilePair, Selection, mask_key
from workbench.scoring.loading import Loaded, load, saved_beside
from workbench.scoring.pairs import ScoreOptions, Spacing, Truth, left_out
from workbench.scoring.whole_set import Cases
from workbench.store.record import SOURCES_FILE, read_sources

if TYPE_CHECKING:
    from workbench.data.dataset import Case, Dataset


@dataclass(frozen=True, eq=False)
class Reference:
    """A case's reference mask, not yet read."""

    split: str
    case: str
    structure: str | None  # named where each structure is scored as a mask of its own
    labels: Labels
    read: Callable[[Path], Truth]  # on the grid of this kept mask
    of_dataset: "Case | None" = None  # of a trained run
    read_maps: Callable[[], tuple[np.ndarray, Probabilities]] | None = None  # of a scored run
    file: Path | None = None  # of a scored run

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
    parts: tuple[Selection, Selection] = (None, None)
    within: str | None = None  # from the root
    maps: str | None = None  # the prediction's file, where its probabilities can be had
    scale: int | None = None


class Sources(BaseModel, frozen=True, defer_build=True):
    """The references are the cases of `data`, or the files in `references`."""

    data: DataSpec | None = None
    references: list[ReferenceFile] = []
    root: str = ""
    names: dict[int, str] = {}
    binary: bool = False
    regions: list[tuple[str, tuple[int, ...]]] = []
    ignore: tuple[int, ...] = ()
    background: int = 0
    colours: dict[str, int] = {}
    spacing: Spacing = None  # this and the rest are as given to `score`
    threshold: float | None = None
    resize: bool = False
    same_grid: bool = False

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """Those of a record or an addition. Imports and exports have none."""
        path = folder / SOURCES_FILE
        try:
            return cls.model_validate(read_sources(folder)) if path.exists() else None
        except ValueError as error:
            raise UserError(f"{path} is damaged. `workbench verify` checks the store.") from error

    @classmethod
    def of_files(cls, cases: Cases, options: ScoreOptions) -> Self:
        root = os.path.commonpath([_absolute(files.reference).parent for files, _ in cases])
        labels = next((p.labels for files, p in cases if files.structure is None), options.labels)
        references = [
            ReferenceFile(
                f.split,
                f.case,
                f.structure,
                _absolute(f.reference).relative_to(root).as_posix(),
                pair.spacing,
                f.parts,
                os.path.relpath(_absolute(f.within), root) if f.within else None,
                str(_absolute(f.prediction))
                if f.prediction and (pair.decoding.soft or saved_beside(f))
                else None,
                pair.decoding.scale,
            )
            for f, pair in cases
        ]
        given = ("colours", "spacing", "threshold", "resize", "same_grid")
        return cls(
            references=references,
            root=root,
            **{**vars(labels), "regions": list(labels.regions.items())},
            **{key: getattr(options, key) for key in given},
        )

    def save(self, folder: Path) -> None:
        write_json(folder / SOURCES_FILE, self.model_dump(mode="json", exclude_unset=True))

    def find(
        self, data: "Path | Dataset | None" = None, cases: Collection[tuple[str, str]] = ()
    ) -> Iterator[Reference]:
        """`data` is where the references lie now, or the data set where it is already loaded.

        `cases` has the splits and names that the record scored, which no later draw may change.
        """
        place = data if isinstance(data, Path) else None
        if self.data:
            from workbench.data.dataset import Dataset, load_dataset

            whole = (
                data
                if isinstance(data, Dataset)
                else load_dataset(self.data.moved_to(place), cases)
            )
            dataset = whole.of_fold(self.data.fold)
            yield from (_of_case(case, dataset) for case in dataset.cases if case.split != "train")
        shared = Labels(self.names, self.binary, dict(self.regions), self.ignore, self.background)
        for each in self.references:
            files = self._files(each, place or Path(self.root))
            options = ScoreOptions(
                parse_metrics("roc_auc"),  # so that probabilities are read
                shared,
                self.colours,
                self.threshold,
                self.resize,
                self.spacing,
                same_grid=self.same_grid,
                within=files.within,
            )
            labels = files.own_labels(shared) or shared
            read = partial(_read, files, options, labels, each.spacing)
            maps = partial(_read_maps, files, options, labels, each.scale) if each.maps else None
            yield Reference(
                each.split, each.case, each.structure, labels, read, None, maps, files.reference
            )

    def _files(self, each: ReferenceFile, root: Path) -> FilePair:
        alone = root.is_file() or (root.name == each.file and is_series(root))
        path = root if alone else root / each.file
        if not path.exists():
            raise UserError(f"{path} is not there. Give the references' folder with --data.")
        within = None
        if each.within:  # it may have moved along with the references, or stayed
            places = [_absolute(Path(at, each.within)) for at in (root, self.root)]
            within = next(filter(Path.exists, places), places[0])
        maps = Path(each.maps) if each.maps else None
        return FilePair(each.case, each.structure, path, maps, parts=each.parts, within=within)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, since a link is not to be followed


def _read(
    files: FilePair, options: ScoreOptions, labels: Labels, scored_at: Spacing, kept: Path
) -> Truth:
    raster = reference_like(files.reference, kept, options.colours)
    loaded = Loaded.of(files, options, raster, None)
    if scored_at and not np.allclose(loaded.spacing or 0, scored_at, rtol=1e-6, atol=0):
        raise UserError(
            f"{files.reference} has the spacing {loaded.spacing}, but was scored at {scored_at}. "
            "Point --data at the references that the run was scored on."
        )
    return replace(loaded.truth(labels), spacing=scored_at)


def _read_maps(
    files: FilePair, options: ScoreOptions, labels: Labels, scale: int | None
) -> tuple[np.ndarray, Probabilities]:
    predicted, _, map_of = load(files, options).decode(labels, scale)
    return predicted, map_of


def _of_case(case: "Case", dataset: "Dataset") -> Reference:
    return Reference(
        case.split, case.name, None, case.labels, lambda _: truth_of(case, dataset), case
    )


def truth_of(case: "Case", dataset: "Dataset") -> Truth:
    ignored, words = case.read_ignored(), left_out(case.labels, dataset.has_within)
    return Truth(case.read_reference(), case.labels, case.spacing, ignored, words, case.geometry)
