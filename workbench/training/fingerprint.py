"""What the training cases are like: their sizes, intensities and structures. No torch."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import ndimage

from workbench.data.cache import cached
from workbench.data.dataset import IGNORED, Case, Dataset
from workbench.files import read_json, value_digest
from workbench.training.grids import Orientation
from workbench.training.settings import BEHAVIOUR_VERSION

MOST_CASES = 200  # more would not change a median
SAMPLE, KEPT_SAMPLE = 2**16, 200  # pixels of a case
AIR = -500  # Hounsfield units: darker than anything but gas
ORDERED = 0.9  # the share of cases in which one structure lies on the same side of another


@dataclass(frozen=True)
class CaseFacts:
    """Axes run z, y, x. Each list by class starts with the background."""

    shape: list[int]
    spacing: list[float]
    shares: list[float]  # by class, of the pixels that count
    thickness: list[float]  # by class, in the spacing's unit; NaN where it is absent
    centres: list[list[float]]  # by class, likewise
    has_air: list[bool]  # by channel
    foreground: list[list[float]]  # some of its pixels

    @classmethod
    def of(cls, case: Case, classes: int) -> "CaseFacts":
        orientation = Orientation.of(case.geometry, len(case.mask.shape))

        def write(draft: Path) -> None:
            draft.write_text(json.dumps(asdict(cls._measure(case, classes, orientation))))

        key = value_digest(
            [vars(orientation), [each.name for each in fields(cls)], BEHAVIOUR_VERSION]
        )[:16]
        return cls(**read_json(cached(f"{case.array_key}-{key}-facts.json", write)))

    @classmethod
    def _measure(cls, case: Case, classes: int, orientation: Orientation) -> "CaseFacts":
        image, source = case.read_image(), case.read_classes()
        labels, spacing = orientation.apply(source), np.array(orientation.spacing)
        sizes, thickness = np.zeros(classes), np.full(classes, np.nan)
        centres = np.full((classes, labels.ndim), np.nan)
        for index, box in enumerate(ndimage.find_objects(labels, classes - 1), 1):
            if box:
                mask = np.pad(labels[box] == index, 1)
                sizes[index], thickness[index] = mask.sum(), _thickness(mask, spacing)
                centres[index] = [(side.start + side.stop) / 2 for side in box] * spacing
        counted = int(np.count_nonzero(source != IGNORED))
        sizes[0] = counted - sizes.sum()
        rng = np.random.default_rng(0)
        places = np.unravel_index(rng.integers(source.size, size=SAMPLE), source.shape)
        marked = (source != 0) & (source != IGNORED)
        pixels, inside = image[places], np.flatnonzero(marked)
        inside = rng.choice(inside, KEPT_SAMPLE) if len(inside) else inside
        return cls(
            shape=list(labels.shape),
            spacing=spacing.tolist(),
            shares=(sizes / max(counted, 1)).tolist(),
            thickness=thickness.tolist(),
            centres=centres.tolist(),
            has_air=(np.percentile(pixels, 0.1, axis=0) < AIR).tolist(),
            foreground=image[np.unravel_index(inside, source.shape)].astype(float).tolist(),
        )


def _thickness(mask: np.ndarray, spacing: np.ndarray) -> float:
    """Twice the mean length of a run along the fine axes, over pi: a line's width, in a plane."""
    axes = np.flatnonzero(spacing < 2 * spacing.min())
    crossings = np.mean([np.count_nonzero(np.diff(mask, axis=a)) / spacing[a] for a in axes])
    return float(4 / math.pi * np.count_nonzero(mask) / crossings)


@dataclass(frozen=True)
class Fingerprint:
    cases: list[CaseFacts]

    @classmethod
    def of(cls, dataset: Dataset) -> "Fingerprint":
        cases = dataset.split("train")
        measured = sorted(cases, key=lambda case: case.image.digest)[:MOST_CASES]
        if not any(case.is_marked for case in measured):
            measured[-1] = next((case for case in cases if case.is_marked), measured[-1])
        with ThreadPoolExecutor(2) as pool:
            facts = list(pool.map(lambda case: CaseFacts.of(case, dataset.classes), measured))
        return cls(facts)

    @property
    def spacing(self) -> np.ndarray:
        return np.median([case.spacing for case in self.cases], axis=0)

    def extent(self, percentile: float = 50) -> np.ndarray:
        """The cases' size along each axis, in the spacing's unit."""
        sizes = [np.multiply(case.shape, case.spacing) for case in self.cases]
        return np.percentile(sizes, percentile, axis=0)

    @property
    def frequencies(self) -> list[float]:
        return np.mean([case.shares for case in self.cases], axis=0).tolist()

    @property
    def thickness(self) -> list[float]:
        """Of each structure that some case holds."""
        columns = np.array([case.thickness for case in self.cases]).T
        return [float(np.nanmedian(each)) for each in columns if not np.isnan(each).all()]

    @property
    def ordered_axes(self) -> set[int]:
        """Those along which structures keep an order, as left and right kidney do."""
        centres, axes = np.array([case.centres for case in self.cases]), set()
        for first, second in combinations(range(1, centres.shape[1]), 2):
            gaps = centres[:, first] - centres[:, second]
            if len(gaps := gaps[~np.isnan(gaps[:, 0])]):
                steady = np.abs(np.sign(gaps).mean(axis=0)) >= 2 * ORDERED - 1
                apart = np.abs(np.median(gaps, axis=0))
                axes |= set(np.flatnonzero(steady & (apart >= apart.max() / 2)).tolist())
        return axes

    def ct_channels(self, dataset: Dataset) -> list[bool]:
        """As the data set names its channels, or else those that hold air."""
        if dataset.ct_channels is not None:
            return dataset.ct_channels
        return (np.mean([case.has_air for case in self.cases], axis=0) > 0.5).tolist()

    def levels(self, channel: int) -> list[float]:
        """The foreground's 0.5th and 99.5th percentiles, and its mean and SD within those."""
        values = np.array([pixel[channel] for case in self.cases for pixel in case.foreground])
        low, high = np.percentile(values, [0.5, 99.5])
        # A structure of one density would leave no range in which to see its surroundings.
        low, high = min(low, (low + high) / 2 - 100), max(high, (low + high) / 2 + 100)
        spread = max(values.clip(low, high).std(), (high - low) / 8)
        return [
            round(float(each), 1) for each in (low, high, values.clip(low, high).mean(), spread)
        ]
