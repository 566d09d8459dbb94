"""The batches of a module that brings no DataModule: standardised images, in random patches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from workbench.data.dataset import IGNORED, Case, Dataset
from workbench.trainers.lightning import LoaderSettings
from workbench.training.settings import per_axis

MULTIPLE = 32  # of every side, so that a network can halve it five times
LARGEST_PATCH = {2: 256, 3: 96}


def patch_of(settings: LoaderSettings, dataset: Dataset) -> Sequence[int]:
    if settings.patch:
        return per_axis("trainer.loader.patch", settings.patch, dataset.dims)
    usual = np.median([case.mask.shape for case in dataset.split("train")], axis=0)
    return [min(side, LARGEST_PATCH[dataset.dims]) for side in rounded_up(usual.tolist())]


def rounded_up(shape: Sequence[float]) -> list[int]:
    return [int(-(-side // MULTIPLE) * MULTIPLE) for side in shape]


def standardised(image: np.ndarray) -> Tensor:
    """(channel, *space), each channel with a mean of 0 and an SD of 1."""
    values = torch.from_numpy(np.moveaxis(image, -1, 0).astype(np.float32, order="C"))
    spread, mean = torch.std_mean(values, tuple(range(1, values.ndim)), keepdim=True)
    return values.sub_(mean).div_(spread.clamp(min=1e-8))


def padded(values: Tensor, shape: Sequence[int]) -> Tensor:
    """With zeros at the end of each axis of space that is shorter."""
    short = [max(wanted - side, 0) for wanted, side in zip(shape, values.shape[1:], strict=True)]
    return torch.nn.functional.pad(values, [n for lack in reversed(short) for n in (0, lack)])


class Cases(data.Dataset[Any]):
    """A random patch of each case or, without a `patch`, all of it."""

    def __init__(self, cases: Sequence[Case], form: str, patch: Sequence[int] | None) -> None:
        self.cases, self.form, self.patch = cases, form, patch

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> Any:
        case = self.cases[index]
        image, classes = standardised(case.read_image()), case.read_classes()
        classes[classes == IGNORED] = 0
        shape = self.patch or rounded_up(classes.shape)
        spare = np.maximum(np.subtract(classes.shape, shape), 0)
        starts = [int(torch.randint(int(room) + 1, ())) for room in spare]
        box = [slice(start, start + side) for start, side in zip(starts, shape, strict=True)]
        label = torch.from_numpy(classes[*box].astype(np.int64, order="C"))[None]
        image, label = padded(image[:, *box], shape), padded(label, shape)
        return {"image": image, "label": label} if self.form == "dict" else (image, label[0])


def loaders(settings: LoaderSettings, dataset: Dataset) -> tuple[Any, Any]:
    train = Cases(dataset.split("train"), settings.batch, patch_of(settings, dataset))
    val = Cases(dataset.split("val"), settings.batch, None)
    return data.DataLoader(train, settings.batch_size, shuffle=True), data.DataLoader(val)
