"""What a trainer is given, and what it gives back. tests/trainers holds each one to this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from workbench.data.dataset import Case, Dataset
from workbench.data.decoding import DecodedImage
from workbench.formats.geometry import Geometry
from workbench.messages import UserError
from workbench.scoring.arrays import Prediction
from workbench.store.manifests import Training
from workbench.store.progress import Report


@dataclass(frozen=True)
class CaseImage:
    """A case to predict, without its mask."""

    name: str
    split: str
    image: DecodedImage
    files: tuple[Path, ...]  # of its image: one, or one for each channel
    within: Path | None  # the file of its field of view
    attributes: Mapping[str, str]

    @classmethod
    def of(cls, case: Case) -> Self:
        files = case.files
        return cls(case.name, case.split, case.image, files.images, files.within, case.attributes)


@dataclass(frozen=True)
class Task:
    """One run."""

    dataset: Dataset  # the training and validation cases alone, of its fold if it has one
    to_predict: list[CaseImage]  # every case outside `train`, the validation cases first
    seed: int
    fold: str | None
    threads: int
    device: str  # auto, cpu, cuda or mps
    work: Path  # a folder that a restarted run finds as it was left
    weights: Path  # where to keep them, if the trainer can
    report: Report
    needs_probabilities: bool = False  # for a threshold, or a metric such as roc_auc


@dataclass(frozen=True)
class Result:
    predictions: Iterable[Prediction]  # from a generator, each is scored while the next is made
    history: list[dict[str, float]]  # rows of step, epoch, loss and val_dice, or none
    training: Training
    log: Path | None = None  # a file that the record keeps, and an export does not
    versions: Mapping[str, str] = field(default_factory=dict)  # of libraries in its own environment


@dataclass(frozen=True)
class Cost:
    threads: int  # that a run can use
    steps: int | None = None  # at most
    paced_by: tuple[str, ...] = ()  # arms alike in these keys take equally long over a step
    plan: str = ""  # what it will do, in a line


class Model(Protocol):
    """Kept weights, ready to predict."""

    labels: list[int]

    def prepare(self, image: np.ndarray, source: object) -> np.ndarray:
        """An image as the training images were held, or a UserError that names `source`."""

    def predict(
        self, prepared: np.ndarray, geometry: Geometry | None, name: str, split: str = "test"
    ) -> Prediction: ...


class Trainer(Protocol):
    """An arm's way to train. Only `check`, `train` and `load` may import anything heavy."""

    behaviour: ClassVar[int]  # in the id: raise it when the same settings give other results
    libraries: ClassVar[tuple[str, ...]]  # whose versions a record keeps

    @staticmethod
    def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that make the id: all but those at a value that changes nothing."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Read an arm's flat settings, which may be an older release's, or raise UserError."""

    def cost(self, dataset: Dataset) -> Cost: ...

    def check(self, dataset: Dataset, device: str) -> list[str]:
        """Raise UserError if the arm cannot train. Returns what its user should know."""

    def train(self, task: Task) -> Result: ...

    def load(self, weights: Path, threads: int | None, device: str) -> Model:
        """Only asked of a trainer that kept weights."""


class UserTrainer:
    """What the trainers that run the user's own code have in common."""

    behaviour: ClassVar[int] = 1
    libraries: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
        return dict(settings)

    def cost(self, dataset: Dataset) -> Cost:
        return Cost(4)  # nothing is known of the code, and few networks gain from more threads

    def load(self, weights: Path, threads: int | None, device: str) -> Model:
        raise UserError("Only runs of the built-in trainer keep weights to predict with.")


def label_values(labels: Iterable[int]) -> np.ndarray:
    """The label of each class by its number, given those of the classes after the background."""
    values = [0, *labels]
    return np.array(values, np.result_type(*map(np.min_scalar_type, values)))
