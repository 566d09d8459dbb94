"""What the trainers that run other people's code have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from workbench.data.dataset import Dataset
from workbench.messages import UserError
from workbench.trainers.contract import Cost, Model

THREADS = 4  # nothing is known of the code, and few networks gain much from more


class Outside:
    behaviour: ClassVar[int] = 1
    libraries: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
        return dict(settings)

    def cost(self, dataset: Dataset) -> Cost:
        return Cost(THREADS)

    def load(self, weights: Path, threads: int | None, device: str) -> Model:
        raise UserError("Only runs of the built-in trainer keep weights to predict with.")


def label_values(dataset: Dataset) -> np.ndarray:
    """The label of each class, by its number."""
    values = [0, *dataset.labels.names]
    return np.array(values, np.result_type(*map(np.min_scalar_type, values)))
