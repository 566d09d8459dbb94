"""A step's batch: cut from the mapped cache, then normalised and augmented on the device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.data.dataset import Dataset
from workbench.training.augmentation import Augmenter
from workbench.training.machine import Machine
from workbench.training.prepared import PreparedCase
from workbench.training.sampling import Patch, Sampler, cut_out
from workbench.training.settings import ArmSettings


class Batch(NamedTuple):
    images: Tensor  # (patch, channel, *space), channels-last in memory
    labels: Tensor  # (patch, *space)
    distances: Tensor | None  # (patch, class, *space)


def normalised(pixels: Tensor, normalisation: Tensor, clip: bool) -> Tensor:
    """(patch, *space, channel) floats as the network's input, given (patch, 4, channel) factors."""
    shape = len(normalisation), 4, *[1] * (pixels.ndim - 2), -1
    offset, gain, low, high = normalisation.view(shape).unbind(1)
    return ((pixels.clamp(low, high) if clip else pixels) - offset).mul_(gain)


class Batches:
    def __init__(
        self, dataset: Dataset, settings: ArmSettings, seed: int, distances: bool, machine: Machine
    ) -> None:
        self.train, self.with_distances, self.machine = settings.train, distances, machine
        cases = [PreparedCase(case, settings, dataset.classes) for case in dataset.split("train")]
        self.patch = settings.grid.patch(dataset.dims)
        self.spacing = np.median([case.grid.spacing for case in cases], axis=0).tolist()
        self.sampler = Sampler(cases, self.patch, dataset.pixels.channels, self.train, seed)
        self.augmenter = Augmenter(settings.augment, self.patch, self.spacing, seed, machine)

    def at(self, step: int) -> Batch:
        patches, flips, jitter = self.sampler.at(step)
        send, dims = self.machine.send, len(self.patch)
        warps = self.augmenter.warps(step, len(patches))
        turns = self.augmenter.turns(step, len(patches))
        axes = self.train.flipped_axes(dims)
        shape = len(patches), *[1] * (dims + 1)
        flipped = {axis + 1: send(flips[:, axis].reshape(shape)) for axis in axes}
        turned = None if turns is None else send(turns.reshape(shape))

        def gathered(read: Callable[[PreparedCase], np.ndarray], is_image: bool = False) -> Tensor:
            values = self._cut(patches, read, is_image, np.zeros(dims, int))
            if warps:
                matrices = np.stack(list(warps.values()))
                chosen = [patches[index] for index in warps]
                wide = self._cut(chosen, read, is_image, self.augmenter.margin(matrices))
                mode = "bilinear" if values.is_floating_point() else "nearest"
                warped = self.augmenter.warp(wide.float(), matrices, mode)
                values.index_copy_(0, send(np.array(list(warps))), warped.to(values.dtype))
            for axis, wanted in flipped.items():
                values = torch.where(wanted, values.flip(axis), values)
            if turned is not None:
                values = torch.where(turned, values.transpose(-2, -3), values)
            return values

        factors = send(np.stack([patch.case.normalisation for patch in patches]))
        pixels = gathered(PreparedCase.image, is_image=True)
        images = normalised(pixels, factors, self.train.normalise == "ct")
        if self.train.jitter:
            amounts = (jitter * self.train.jitter).astype(np.float32)
            contrast, brightness = send(amounts).view(len(patches), 2, *shape[2:], -1).unbind(1)
            images = images * (1 + contrast) + brightness
        images = self.augmenter.change_intensities(images, step).contiguous().movedim(-1, 1)
        labels = gathered(lambda case: case.labels()[..., None])[..., 0].long()
        if not self.with_distances:
            return Batch(images, labels, None)
        return Batch(images, labels, gathered(PreparedCase.distances).movedim(-1, 1).contiguous())

    def _cut(
        self,
        patches: Sequence[Patch],
        read: Callable[[PreparedCase], np.ndarray],
        is_image: bool,
        margin: np.ndarray,
    ) -> Tensor:
        first = read(patches[0].case)
        shape = len(patches), *(self.patch + 2 * margin).tolist(), first.shape[-1]
        boxes = self.machine.staging(shape, first.dtype)
        for (case, corner), box in zip(patches, boxes.numpy(), strict=True):
            cut_out(read(case), (corner - margin).tolist(), box, case.padding if is_image else 0)
        boxes = self.machine.send(boxes)
        return boxes.float() if is_image else boxes
