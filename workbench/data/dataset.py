"""A checked data set: every case decoded, labelled alike and on one side of the split."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.data.cache import Decoded, decode_image, decode_mask
from workbench.data.labels import Labels, infer_labels
from workbench.data.layouts import list_cases
from workbench.data.spec import CaseFiles, DataSpec
from workbench.data.splits import choose_cases, refuse_leaks
from workbench.files import array_digest, value_digest
from workbench.messages import UserError, count, some

MOST_STRUCTURES = 255
DECODERS = 8


@dataclass(frozen=True)
class PixelFormat:
    """The channels and depth that hold all of a data set's images without loss."""

    channels: int
    dtype: str

    def conform(self, image: np.ndarray) -> np.ndarray:
        if (image.dtype.name, self.dtype) == ("uint8", "uint16"):
            image = image.astype(np.uint16) * 257
        return image.repeat(self.channels, axis=2) if image.shape[2] < self.channels else image


@dataclass(frozen=True)
class Case:
    name: str
    split: str
    attributes: dict[str, str]
    image: Decoded
    mask: Decoded
    labels: Labels
    pixels: PixelFormat

    def read_image(self) -> np.ndarray:
        return self.pixels.conform(self.image.read())

    def read_reference(self) -> np.ndarray:
        return self.labels.apply(self.mask.read())

    def read_classes(self) -> np.ndarray:
        """The reference with its structures numbered from 1, as a network's outputs are."""
        values = [0, *self.labels.names]
        lookup = np.zeros(max(values) + 1, np.uint8)
        lookup[values] = np.arange(len(values))
        reference = self.read_reference()
        return np.array(reference, np.uint8) if len(lookup) == len(values) else lookup[reference]

    @cached_property
    def content(self) -> list[str]:
        """Digests that stay the same however the files are saved."""
        as_saved = set(self.mask.present) <= set(self.labels.names)
        reference = self.mask.digest if as_saved else array_digest(self.read_classes())
        return [self.image.digest, reference]


@dataclass(frozen=True)
class Dataset:
    spec: DataSpec
    cases: list[Case]
    labels: Labels
    pixels: PixelFormat
    notes: list[str]

    def split(self, *names: str) -> list[Case]:
        return [case for case in self.cases if case.split in names]

    @property
    def classes(self) -> int:
        return len(self.labels.names) + 1

    @cached_property
    def training_digest(self) -> str:
        """Everything in the data that can change a training."""
        cases = [(case.split, case.content) for case in self.split("train", "val")]
        return value_digest([cases, list(self.labels.names), vars(self.pixels)])

    @cached_property
    def evaluation_digest(self) -> str:
        """Everything in the data that can change a row of scores."""
        cases = [(c.split, c.name, c.content, c.attributes) for c in self.split("val", "test")]
        return value_digest([cases, list(self.labels.names.items())])


def load_dataset(spec: DataSpec) -> Dataset:
    listed = list_cases(spec)
    chosen, notes = choose_cases(listed, spec)
    with ThreadPoolExecutor(DECODERS) as pool:
        decoded = list(pool.map(lambda files: _decode(files, spec), chosen))
    if all(files.split != "val" for files in listed):
        decoded = _without_repeats_of_val(decoded, notes)
    refuse_leaks("image", [(image.digest, files) for files, image, _ in decoded])
    names = spec.structures and {int(label): name for label, name in spec.structures.items()}
    labels = infer_labels([tuple(mask.present) for *_, mask in decoded], names or None)
    if len(labels.names) > MOST_STRUCTURES:
        raise UserError(f"The masks hold {len(labels.names)} labels; training takes up to 255.")
    for split in "train", "val", "test":
        if not any(mask.present for files, _, mask in decoded if files.split == split):
            raise UserError(f"No {split} mask marks anything. Check the masks and the split.")
    if soft := sum(mask.cut for *_, mask in decoded):
        notes.append(f"Cut {count(soft, 'JPEG or anti-aliased mask')} at mid-range.")
    pixels = _pixel_format(decoded)
    cases = [
        Case(files.name, files.split, files.attributes, image, mask, labels, pixels)
        for files, image, mask in decoded
    ]
    return Dataset(spec, cases, labels, pixels, notes)


DecodedCase = tuple[CaseFiles, Decoded, Decoded]


def _decode(files: CaseFiles, spec: DataSpec) -> DecodedCase:
    image, mask = decode_image(files.image), decode_mask(files.mask, spec.colours)
    if image.shape[:2] != mask.shape:
        sizes = [" x ".join(map(str, shape[::-1])) for shape in (image.shape[:2], mask.shape)]
        raise UserError(
            f"{files.image} is {sizes[0]} but its mask, {files.mask}, is {sizes[1]}. "
            "Training needs a 2-D mask of its image's size."
        )
    return files, image, mask


def _without_repeats_of_val(decoded: list[DecodedCase], notes: list[str]) -> list[DecodedCase]:
    """An image that train holds twice must not leak through our own draw."""
    drawn = {image.digest for files, image, _ in decoded if files.split == "val"}
    repeats = [f for f, image, _ in decoded if f.split == "train" and image.digest in drawn]
    if repeats:
        names = some(files.name for files in repeats)
        notes.append(f"Left out of training, as repeats of validation images: {names}.")
    return [each for each in decoded if each[0] not in repeats]


def _pixel_format(decoded: Sequence[DecodedCase]) -> PixelFormat:
    depths = {image.dtype: files.image for files, image, _ in decoded}
    channels = {image.shape[2]: files.image for files, image, _ in decoded}
    if len(depths) > 1 and "float32" in depths:
        kinds = some(f"{path} is {dtype}" for dtype, path in depths.items())
        raise UserError(f"The images have no common scale: {kinds}. Save them all alike.")
    if len(channels.keys() - {1}) > 1:
        kinds = some(f"{path} has {number}" for number, path in channels.items())
        raise UserError(f"The images differ in channels: {kinds}. Save them all alike.")
    return PixelFormat(max(channels), np.result_type(*depths).name)
