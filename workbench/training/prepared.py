"""Training cases on their working grid: prepared once in the cache, and mapped by every run."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from workbench.data.cache import cached, map_array
from workbench.data.dataset import Case
from workbench.files import value_digest
from workbench.training.distance_maps import signed_distances, within_tiles
from workbench.training.grids import WorkingGrid
from workbench.training.normalisation import normalisation, padding
from workbench.training.settings import BEHAVIOUR_VERSION, ArmSettings

POINTS = 512  # of each structure, on which a patch may be centred
MOST_MAPPED = 256  # each map holds a file open


@lru_cache(MOST_MAPPED)
def _mapped(path: Path) -> np.ndarray:
    return np.asarray(map_array(path))


class PreparedCase:
    def __init__(self, case: Case, settings: ArmSettings, classes: int) -> None:
        self.case, self.settings, self.classes = case, settings, classes
        self.grid = WorkingGrid.of(case.mask.shape, case.geometry, settings.grid)
        self._paths: dict[str, Path] = {}

    def image(self) -> np.ndarray:
        return self._array("image", lambda: self.grid.image(self.case.read_image()))

    def labels(self) -> np.ndarray:
        return self._array("labels", lambda: self.grid.mask(self.case.read_classes()))

    def distances(self) -> np.ndarray:
        spacing = self.grid.spacing if self.case.geometry else None
        if self.settings.train.sampling == "random":
            return self._array(
                "distances", lambda: signed_distances(self.labels(), self.classes, spacing), spacing
            )
        tile = self.settings.grid.patch(len(self.grid.shape))
        return self._array(
            "distances",
            lambda: within_tiles(self.labels(), self.classes, spacing, tile),
            [spacing, tile],
        )

    def foreground(self) -> np.ndarray:
        """Flat indices of pixels in the structures, as many for a small one as for a large one."""

        def points() -> np.ndarray:
            labels, rng = self.labels().ravel(), np.random.default_rng(0)
            places = (np.flatnonzero(labels == index) for index in range(1, self.classes))
            return np.array([rng.choice(each, POINTS) for each in places if len(each)]).ravel()

        return self._array("foreground", points)

    @cached_property
    def normalisation(self) -> np.ndarray:
        train = self.settings.train
        method = [train.normalise, train.ct_levels]
        return self._array("levels", lambda: normalisation(self.image(), train), method).copy()

    @cached_property
    def padding(self) -> np.ndarray:
        train = self.settings.train
        method = [train.sampling, train.normalise, train.ct_levels]
        return self._array(
            "padding", lambda: padding(self.image(), self.normalisation, train), method
        ).copy()

    def _array(self, name: str, make: Callable[[], np.ndarray], more: object = None) -> np.ndarray:
        if name not in self._paths:
            grid = self.grid
            turns = [grid.orientation.order, grid.orientation.flipped, grid.shape, grid.resized]
            key = value_digest([turns, more, BEHAVIOUR_VERSION])
            entry = f"{self.case.array_key}-{key[:16]}-{name}.npy"
            self._paths[name] = cached(entry, lambda draft: np.save(draft, make()))
        return _mapped(self._paths[name])
