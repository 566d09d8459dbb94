"""The kept weights of one run, or of several whose probabilities are averaged."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import cast

import numpy as np
import torch
from torch import Tensor

from workbench.data.images import read_channels, spaced
from workbench.data.labels import Labels
from workbench.formats.geometry import Geometry
from workbench.messages import UserError, note
from workbench.store.record import WEIGHTS_FILE, Run
from workbench.store.store import Store
from workbench.trainers.builtin import BuiltinModel
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.contract import label_values
from workbench.trainers.inputs import Inputs
from workbench.training.grids import WorkingGrid
from workbench.training.prediction import enlarged, likeliest


class Ensemble:
    def __init__(self, store: Store, runs: Sequence[Run], device: str) -> None:
        trainer = trainer_of(runs[0].info.arm)
        models = [trainer.load(run.folder / WEIGHTS_FILE, None, device) for run in runs]
        self.models = cast(list[BuiltinModel], models)  # no other trainer keeps weights
        self.labels, self.inputs = self.models[0].labels, Inputs.read(runs[0].folder)
        cuts = [run.parts(store.info.evaluation)[0].info.threshold for run in runs]
        self.threshold = mean(cut or 0.5 for cut in cuts) if any(cuts) else None
        if self.threshold:
            note(f"Cutting probabilities at {self.threshold:.3g}, as the store's scores do.")

    def read(self, paths: Sequence[Path]) -> tuple[np.ndarray, Geometry | None, Geometry | None]:
        """The image, the geometry that the arm sees, and the file's own, which its mask gets."""
        inputs, (image, own) = self.inputs, read_channels(paths, self.inputs.dims)
        if image.ndim - 1 != inputs.dims:
            raise UserError(
                f"{paths[0]} is {image.ndim - 1}-D, and the arm is trained in {inputs.dims}-D."
            )
        seen = spaced(inputs.spacing, inputs.dims, paths[0], own) if inputs.spacing else own
        if inputs.spaced and not seen:
            raise UserError(
                f"{paths[0]} gives no voxel size, and the arm works in millimetres. "
                "Save it with its spacing, as the training images were."
            )
        return self.models[0].prepare(image, paths[0]), seen if inputs.spaced else None, own

    @torch.inference_mode()
    def predict(
        self, image: np.ndarray, geometry: Geometry | None, with_probabilities: bool
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The labels as the masks hold them and, if asked for, each class's probabilities."""
        sums: dict[WorkingGrid, Tensor] = {}  # folds that share a grid are resampled only once
        for model in self.models:
            made = model.segmenter.predict(image, geometry)
            grid = made.grid
            sums[grid] = sums[grid].add_(made.working) if grid in sums else made.working
        planes: Iterable[Tensor] = self._mean_planes(sums)
        kept: list[np.ndarray] = []
        if with_probabilities:
            planes = list(planes)
            kept = [grid.orientation.undo(plane.cpu().numpy()) for plane in planes]
        found = ([*planes][1] > self.threshold).byte() if self.threshold else likeliest(planes)
        labels = grid.orientation.undo(label_values(self.labels)[found.cpu().numpy()])
        return Labels(background=self.inputs.background).as_stored(labels), kept

    def _mean_planes(self, sums: dict[WorkingGrid, Tensor]) -> Iterator[Tensor]:
        """A class at a time, on the image's own grid: all of them together may fill the memory."""
        shares = (enlarged(t.div_(len(self.models)), grid.source_shape) for grid, t in sums.items())
        return (sum(others, first) for first, *others in zip(*shares, strict=True))
