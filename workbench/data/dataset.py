"""A checked data set: every case decoded, labelled alike and on one side of the split."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from threading import Timer

import numpy as np

from workbench.data.cache import cache_folder, lease_keys
from workbench.data.decoding import (
    DecodedCase,
    DecodedImage,
    DecodedMask,
    decode_image,
    decode_mask,
)
from workbench.data.labels import Labels
from workbench.data.layouts import list_cases
from workbench.data.pixels import PixelFormat
from workbench.data.spec import DataSpec, ListedCase
from workbench.data.splits import choose_cases, refuse_leaks
from workbench.data.structures import mask_notes, training_labels
from workbench.files import file_digest, value_digest
from workbench.formats.extensions import PICTURES, extension
from workbench.formats.geometry import Geometry
from workbench.messages import UserError, note, some

IGNORED = 255  # in `read_classes`, a pixel that does not count
DECODERS = 8
QUIET_SECONDS = 5


@dataclass(frozen=True)
class Case:
    name: str
    split: str
    attributes: dict[str, str]
    image: DecodedImage
    mask: DecodedMask
    labels: Labels
    pixels: PixelFormat
    geometry: Geometry | None = None  # pictures have none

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

    @property
    def array_key(self) -> str:
        """Starts the name of a cache entry made from this case's image and classes.

        It begins with the image's own key, so the entry is leased along with the data set.
        """
        facts = [self.content, list(self.labels.names), self.labels.binary, vars(self.pixels)]
        return f"{self.image.stem}-{value_digest(facts)[:16]}"

    @property
    def content(self) -> list[str]:
        """Digests that stay the same however the files are saved."""
        deeper = np.dtype(self.image.dtype).itemsize > np.dtype(self.pixels.dtype).itemsize
        reduced = deeper or self.image.shape[2] > self.pixels.channels
        return [
            self.image.plain_digest if reduced else self.image.digest,
            self.mask.plain_digest if self.labels.binary else self.mask.digest,
        ]


@dataclass(frozen=True)
class Dataset:
    spec: DataSpec
    cases: list[Case]
    labels: Labels
    pixels: PixelFormat
    notes: list[str]
    has_ignored: bool = False  # some of its classes are IGNORED

    def split(self, *names: str) -> list[Case]:
        return [case for case in self.cases if case.split in names]

    @property
    def classes(self) -> int:
        return len(self.labels.names) + 1

    @property
    def structure_classes(self) -> list[list[int]]:
        """For each scored structure, the network's classes that make it up."""
        return [[index] for index in range(1, self.classes)]

    @property
    def dims(self) -> int:
        return len(self.cases[0].mask.shape)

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
    """The training and validation cases set the labels and the pixel format. Test cases obey."""
    decoded, notes = _choose_and_decode(spec)
    labels, pixels = training_labels(decoded, spec), _pixel_format(decoded)
    cases = [
        Case(files.name, files.split, files.attributes, image, mask, labels, pixels)
        for files, image, mask in decoded
    ]
    return Dataset(spec, cases, labels, pixels, notes + mask_notes(decoded, labels, spec))


def _choose_and_decode(spec: DataSpec) -> tuple[list[DecodedCase], list[str]]:
    """Only chosen cases are decoded, so a repeated image shows late, and we choose again."""
    listed, barred = list_cases(spec), list[str]()
    content = cache(file_digest)
    while True:
        chosen, notes = choose_cases(listed, spec, barred)
        decoded = _decode_all(chosen, spec, content)
        refuse_leaks("image", [(case.image.plain_digest, case.files) for case in decoded])
        val = {case.image.plain_digest for case in decoded if case.files.split == "val"}
        train = [case for case in decoded if case.files.split == "train"]
        if not (repeats := [case.files.name for case in train if case.image.plain_digest in val]):
            break
        barred += repeats
    if barred:
        notes.append(f"Left out, as repeats of validation images: {some(barred)}.")
    if repeats := _drawn_test_repeats(decoded, listed):
        notes.append(f"Left out of the test cases, as repeats of other images: {some(repeats)}.")
    return [c for c in decoded if c.files.split != "test" or c.files.name not in repeats], notes


def _drawn_test_repeats(decoded: Sequence[DecodedCase], listed: Sequence[ListedCase]) -> list[str]:
    """The test case gives way, since what is trained on must not depend on it."""
    drawn = [case for case in decoded if case.files.drawn and case.files.split == "test"]
    if not drawn:
        return []
    pixels = {case.image.plain_digest for case in decoded if case.files.split != "test"}
    # Copies among the unused cases count too, so that data.train_cases moves no test case.
    used = {case.files.image for case in decoded}
    sizes = {case.files.image.stat().st_size for case in drawn}
    unused = (case.image for case in listed if case.image not in used)
    files = {file_digest(path) for path in unused if path.stat().st_size in sizes}
    repeats = [
        case.files.name
        for case in drawn
        if case.image.plain_digest in pixels or (files and file_digest(case.files.image) in files)
    ]
    if len(repeats) == len(drawn):
        raise UserError(
            f"Every drawn test case repeats another image: {some(repeats)}. Remove the copies."
        )
    return repeats


def _decode_all(
    chosen: Sequence[ListedCase], spec: DataSpec, content: Callable[[Path], str]
) -> list[DecodedCase]:
    paths = [path for case in chosen for path in (case.image, case.mask)]
    for path in paths:
        refuse_volume(path)
    notice = Timer(QUIET_SECONDS, note, [f"Reading {len(chosen):,} cases into the image cache."])
    notice.start()
    try:
        with ThreadPoolExecutor(DECODERS) as pool:
            # All before the first is decoded, so that making room for one removes no other.
            lease_keys(cache_folder(), set(pool.map(content, paths)))
            return list(pool.map(partial(_decode, spec, content), chosen))
    finally:
        notice.cancel()
        notice.join()


def refuse_volume(path: Path) -> None:
    if extension(path) not in ("", *PICTURES):
        raise UserError(
            f"{path} is a volume, and networks here are 2-D. Save slices as PNG or TIFF."
        )


def _decode(spec: DataSpec, content: Callable[[Path], str], files: ListedCase) -> DecodedCase:
    image = decode_image(files.image, content(files.image))
    mask = decode_mask(files.mask, content(files.mask), spec.colours, spec.names)
    if image.shape[:2] != mask.shape:
        size = " x ".join(map(str, mask.shape[::-1] if len(mask.shape) == 2 else mask.shape))
        raise UserError(
            f"{files.image} is {image.shape[1]} x {image.shape[0]} but its mask, {files.mask}, "
            f"is {size}. Training needs a 2-D mask of its image's size."
        )
    return DecodedCase(files, image, mask)


def _pixel_format(decoded: Sequence[DecodedCase]) -> PixelFormat:
    pool = [case for case in decoded if case.files.split != "test"]
    depths = {case.image.dtype: case.files.image for case in pool}
    if len(depths) > 1 and "float32" in depths:
        kinds = some(f"{path} is {dtype}" for dtype, path in depths.items())
        raise UserError(f"The images have no common scale: {kinds}. Save them all alike.")
    pixels = PixelFormat(max(case.image.shape[2] for case in pool), np.result_type(*depths).name)
    for case in decoded:
        pixels.require_room(PixelFormat(**case.image.smallest), case.files.image)
    return pixels
