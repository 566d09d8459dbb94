"""A checked data set: every case decoded, labelled alike and on one side of the split."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.data.decoding import DecodedCase, DecodedImage, DecodedMask
from workbench.data.folds import Fold, make_folds
from workbench.data.labels import Labels
from workbench.data.layouts import list_cases
from workbench.data.layouts.nnunet import read_description
from workbench.data.pixels import PixelFormat
from workbench.data.reading import read_cases
from workbench.data.spec import DataSpec, ListedCase
from workbench.data.splits import as_recorded
from workbench.data.structures import declared_labels, training_labels
from workbench.data.subjects import with_named_subjects
from workbench.files import value_digest
from workbench.formats.geometry import Geometry
from workbench.messages import UserError, count, some

IGNORED = 255  # in `read_classes`, a pixel that does not count


@dataclass(frozen=True)
class Case:
    name: str
    split: str
    attributes: dict[str, str]
    image: DecodedImage
    mask: DecodedMask
    within: DecodedMask | None  # its field of view
    labels: Labels
    pixels: PixelFormat
    files: ListedCase = field(compare=False, repr=False)

    @property
    def geometry(self) -> Geometry | None:
        """Of a volume, or of any file to which data.spacing applies."""
        return self.image.geometry

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """In mm, along the axes of its arrays."""
        return self.geometry.spacing[: len(self.mask.shape)] if self.geometry else None

    @property
    def is_marked(self) -> bool:
        return bool(self.mask.values(self.labels))

    def read_image(self) -> np.ndarray:
        return self.pixels.conform(self.image.read())

    def read_reference(self) -> np.ndarray:
        return self.labels.apply(self.mask.read())

    def read_ignored(self) -> np.ndarray | None:
        """The pixels that do not count, or None if all do."""
        outside = self.within.read() == 0 if self.within else None
        return self.labels.ignored(self.mask.read(), outside)

    def read_classes(self) -> np.ndarray:
        """The reference with its classes numbered from 1, as a network's outputs are."""
        values, reference = [0, *self.labels.names], self.read_reference()
        if self.labels.binary:
            classes = np.array(reference, np.uint8)
        else:
            lookup = np.zeros(max([*values, *self.mask.values(self.labels)]) + 1, np.uint8)
            lookup[values] = np.arange(len(values))
            classes = (
                np.array(reference, np.uint8) if len(lookup) == len(values) else lookup[reference]
            )
        if (ignored := self.read_ignored()) is not None:
            classes[ignored] = IGNORED
        return classes

    @cached_property
    def array_key(self) -> str:
        """Starts the name of a cache entry made from this case's image and classes.

        It begins with the image's own key, so the entry is leased along with the data set.
        """
        labels = self.labels
        classes = [list(labels.names), labels.binary, labels.ignore, labels.background]
        return f"{self.image.stem}-{value_digest([self.content, classes, vars(self.pixels)])[:16]}"

    @property
    def content(self) -> list[Any]:
        """Digests that stay the same however the files are saved, and the voxels' size and axes."""
        image, mask, pixels = self.image, self.mask, self.pixels
        deeper = np.dtype(image.dtype).itemsize > np.dtype(pixels.dtype).itemsize
        reduced = not pixels.scan and (deeper or image.shape[-1] > pixels.channels)
        content: list[Any] = [
            image.plain_digest if reduced else image.digest,
            mask.plain_digest if self.labels.binary and not self.labels.ignore else mask.digest,
        ]
        if self.within:
            content.append(self.within.plain_digest)
        if self.geometry:
            content += [self.spacing, (self.geometry.directions.round(3) + 0).tolist()]
        return content


@dataclass(frozen=True)
class Dataset:
    """With folds, the whole pool is under train until `of_fold` parts it."""

    spec: DataSpec
    cases: list[Case]
    labels: Labels
    pixels: PixelFormat
    notes: list[str]
    ct_channels: list[bool] | None = None  # None where the data does not say
    splits_by_fold: dict[str, Fold] = field(default_factory=dict)
    training_digest: str = ""  # of everything in the data that can change a training, in any fold
    evaluation_digest: str = ""  # likewise, a row of scores

    def split(self, *names: str) -> list[Case]:
        return [case for case in self.cases if case.split in names]

    @property
    def folds(self) -> list[str]:
        return list(self.splits_by_fold)

    def of_fold(self, fold: str | None) -> "Dataset":
        """One run's cases: train, val, cv and test. The digests stay those of the whole."""
        if fold is None or fold == self.spec.fold:
            return self
        if self.spec.fold or fold not in self.splits_by_fold:
            held = some([self.spec.fold] if self.spec.fold else self.folds, 12) or "none"
            raise UserError(f"The data has no fold '{fold}'. Its folds: {held}.")
        splits = self.splits_by_fold[fold]
        cases = [
            replace(case, split=split)
            for split in ("train", "val", "cv")
            for case in self.split("train")
            if splits.get(case.name) == split
        ]
        return replace(self, spec=replace(self.spec, fold=fold), cases=cases + self.split("test"))

    @property
    def classes(self) -> int:
        return len(self.labels.names) + 1

    @property
    def structure_classes(self) -> list[list[int]]:
        """For each scored structure, the network's classes that make it up."""
        labels = self.labels
        return [
            [index for index, label in enumerate(labels.names, 1) if label in region]
            for region in labels.regions.values() or [(label,) for label in labels.names]
        ]

    @property
    def dims(self) -> int:
        return len(self.cases[0].mask.shape)

    @property
    def has_within(self) -> bool:
        return any(case.within for case in self.cases)

    @property
    def has_ignored(self) -> bool:
        """Whether some of its classes may be IGNORED."""
        return bool(self.labels.ignore) or self.has_within


def load_dataset(spec: DataSpec, scored: Collection[tuple[str, str]] = ()) -> Dataset:
    """The training and validation cases set the labels and the pixel format. Test cases obey.

    `scored` has the splits and names of a record's cases, which then take the place of any draw.
    """
    listed, notes = with_named_subjects(list_cases(spec), spec)
    description, drawing = read_description(spec), spec
    declared = declared_labels(spec, description.labels)
    if scored and not spec.folds:
        listed, drawing = as_recorded(listed, spec, scored)
    decoded, split_notes = read_cases(listed, drawing, declared)
    _refuse_mixed_grids(decoded, spec)
    decoded, labels, mask_notes = training_labels(decoded, declared)
    pixels, folds = _pixel_format(decoded), {}
    if spec.folds:
        pool = [case for case in decoded if case.files.split == "train"]
        folds = make_folds(pool, spec, labels)
        if unused := sorted({case.files.name for case in pool}.difference(*folds.values())):
            notes += [f"No fold uses {count(len(unused), 'case')}: {some(unused)}."]
    cases = [
        Case(files.name, files.split, files.attributes, image, mask, within, labels, pixels, files)
        for files, image, mask, within in decoded
    ]
    notes += description.notes + split_notes + mask_notes
    ct_channels = description.ct_channels(pixels)
    whole = Dataset(replace(spec, fold=None), cases, labels, pixels, notes, ct_channels, folds)
    return _with_digests(whole).of_fold(spec.fold)


def _with_digests(dataset: Dataset) -> Dataset:
    """What only some data has is left out where it is absent, so that other data keeps its ids."""
    labels, folds = dataset.labels, dataset.splits_by_fold.items()
    trained, pool = dataset.split("train", "val"), dataset.split("train") if folds else []
    scored = pool + dataset.split("val", "test")
    both = {"ignore": labels.ignore, "background": labels.background}
    training = both | {
        "regions": labels.regions and sorted(dataset.structure_classes),
        "ct": dataset.ct_channels,
        "folds": {name: [fold.get(case.name) for case in pool] for name, fold in folds},
    }
    if all(len(classes) == 1 for classes in dataset.structure_classes):
        del training["regions"]  # only test masks overlap
    evaluation = both | {
        "regions": labels.regions,
        "folds": {name: {c: s for c, s in fold.items() if s != "train"} for name, fold in folds},
    }

    def digest(facts: list[Any], others: dict[str, Any]) -> str:
        return value_digest(facts + [(key, value) for key, value in others.items() if value])

    pixels = {"channels": dataset.pixels.channels, "dtype": dataset.pixels.dtype}
    rows = [(case.split, case.name, case.content, case.attributes) for case in scored]
    contents = [(case.split, case.content) for case in trained]
    return replace(
        dataset,
        training_digest=digest([contents, list(labels.names), pixels], training),
        evaluation_digest=digest([rows, list(labels.names.items())], evaluation),
    )


def _refuse_mixed_grids(decoded: Sequence[DecodedCase], spec: DataSpec) -> None:
    dims = {len(case.mask.shape): case.files.image for case in decoded}
    if len(dims) > 1:
        raise UserError(f"{dims[2]} is a picture, and {dims[3]} a volume. Train on one kind.")
    spaced = {bool(case.image.place): case.files.image for case in decoded}
    if len(spaced) > 1:
        raise UserError(
            f"{spaced[True]} has a spacing, and {spaced[False]} has none. Give that of the files "
            "without one, in mm: 'data.spacing=[0.5,0.5,2]'."
        )
    if spec.spacing and 3 in dims:
        own = np.array([case.image.geometry.spacing for case in decoded if case.image.geometry])
        if not np.isclose(own, spec.spacing, rtol=1e-3).all(axis=1).any():
            raise UserError(
                f"data.spacing is for files without a spacing, and {dims[3]} and all the others "
                "have their own. Leave it out. To resample for training, set grid.spacing."
            )


def _pixel_format(decoded: Sequence[DecodedCase]) -> PixelFormat:
    pool = [case for case in decoded if case.files.split != "test"]
    channels = max(case.image.shape[-1] for case in pool)
    depths = {case.image.dtype: case.files.image for case in pool}
    if any(case.image.smallest["scan"] for case in pool):
        pixels = PixelFormat(channels, "float32", scan=True)
    elif len(depths) > 1 and "float32" in depths:
        kinds = some(f"{path} is {dtype}" for dtype, path in depths.items())
        raise UserError(f"The images have no common scale: {kinds}. Save them all alike.")
    else:
        pixels = PixelFormat(channels, np.result_type(*depths).name)
    for case in decoded:
        pixels.require_room(PixelFormat(**case.image.smallest), case.files.image)
    return pixels
