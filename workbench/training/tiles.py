"""A training set as tiles in the cache: cut once, then mapped by every run that needs them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from workbench.data.cache import cached, map_array
from workbench.data.dataset import Case, Dataset
from workbench.files import value_digest
from workbench.training.grids import image_for_model, mask_for_model, training_tiles
from workbench.training.settings import BEHAVIOUR_VERSION, GridSettings


def normalisation(image: np.ndarray, method: str) -> np.ndarray:
    """Each channel's offset and gain, as two rows: the network sees (pixel - offset) * gain."""
    channels = image.shape[2]
    if method == "scale":
        full = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
        return np.array([[0] * channels, [1 / full] * channels], np.float32)
    mean, spread = (each.ravel() for each in cv2.meanStdDev(image))
    return np.array([mean, 1 / np.where(spread > 0, spread, 1)], np.float32)


def signed_distances(labels: np.ndarray, classes: int) -> np.ndarray:
    """Per class: the distance to it from outside, and minus the distance out from within."""
    maps = np.zeros((classes, *labels.shape), np.float32)
    for index in range(classes):
        inside = (labels == index).view(np.uint8)
        if classes == 2 and index == 1:
            maps[1] = -maps[0]
        elif 0 < np.count_nonzero(inside) < inside.size:
            to_class, to_outside = (
                cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
                for mask in (1 - inside, inside)
            )
            maps[index] = to_class - to_outside
    return maps


class TileSet:
    """Arrays with a row per training tile."""

    def __init__(self, dataset: Dataset, grid: GridSettings) -> None:
        self.dataset, self.grid = dataset, grid
        self.cases: Sequence[Case] = dataset.split("train")
        self.count = sum(grid.training_tiles(*case.mask.shape) for case in self.cases)

    def images(self) -> np.ndarray:
        return self._stack("images", self._image_tiles)

    def labels(self) -> np.ndarray:
        return self._stack("labels", self._label_tiles)

    def distances(self) -> np.ndarray:
        def maps(case: Case) -> Iterable[np.ndarray]:
            return (signed_distances(t, self.dataset.classes) for t in self._label_tiles(case))

        return self._stack("distances", maps)

    def normalisations(self, method: str) -> np.ndarray:
        def repeated(case: Case) -> Iterable[np.ndarray]:
            whole = normalisation(image_for_model(case.read_image(), self.grid), method)
            return [whole] * self.grid.training_tiles(*case.mask.shape)

        return self._stack(method, repeated)

    def _image_tiles(self, case: Case) -> Iterable[np.ndarray]:
        return training_tiles(image_for_model(case.read_image(), self.grid), self.grid.size)

    def _label_tiles(self, case: Case) -> Iterable[np.ndarray]:
        return training_tiles(mask_for_model(case.read_classes(), self.grid), self.grid.size)

    def _stack(self, name: str, rows_of: Callable[[Case], Iterable[np.ndarray]]) -> np.ndarray:
        def write(draft: Path) -> None:
            # Plain writes: a full disk then raises, where a writable map would kill the process.
            with draft.open("wb") as file:
                for row in (row for case in self.cases for row in rows_of(case)):
                    if not file.tell():
                        header = {"descr": row.dtype.str, "shape": (self.count, *row.shape)}
                        np.lib.format.write_array_header_1_0(
                            file, header | {"fortran_order": False}
                        )
                    file.write(row.tobytes())

        source = [self.dataset.training_digest, self.grid.kind, self.grid.size, BEHAVIOUR_VERSION]
        return map_array(cached(f"{value_digest(source)}-{name}.npy", write))
