"""What kept weights were trained on, so that `predict` needs no data to check a new image."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from workbench.data.dataset import Dataset
from workbench.files import write_json
from workbench.store.record import ARTIFACTS

INPUTS_FILE = f"{ARTIFACTS}/inputs.json"


class Inputs(BaseModel, frozen=True, defer_build=True):
    """The defaults describe a record that lacks the file."""

    dims: int = 2
    channel_files: int = 0  # at most: how many files such as x_0000, x_0001 may make up a case
    spaced: bool = False  # the images have a size in millimetres
    spacing: list[float] | None = None  # given for files that have none
    background: int = 0  # as the masks hold it

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        pixels, numbered = dataset.pixels, dataset.spec.layout == "nnunet"
        return cls(
            dims=dataset.dims,
            channel_files=pixels.channels if pixels.scan else int(numbered),
            spaced=any(case.geometry for case in dataset.cases),
            spacing=dataset.spec.spacing,
            background=dataset.labels.background,
        )

    @classmethod
    def read(cls, record: Path) -> Self:
        path = record / INPUTS_FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, record: Path) -> None:
        write_json(record / INPUTS_FILE, self.model_dump())
