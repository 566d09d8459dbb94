"""Batches as a pure function of the seed and the step, gathered and augmented on the device."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.training.machine import Machine
from workbench.training.settings import TrainSettings
from workbench.training.tiles import TileSet


class Batch(NamedTuple):
    images: Tensor  # (tile, channel, y, x), channels-last in memory
    labels: Tensor
    distances: Tensor | None


def normalised(pixels: Tensor, normalisation: Tensor) -> Tensor:
    """(tile, y, x, channel) pixels to the network's input, given (tile, 2, channel) factors."""
    offset, gain = normalisation[:, :, None, None].unbind(1)
    return ((pixels.float() - offset) * gain).permute(0, 3, 1, 2)


class Rows:
    """An array whose rows are gathered on the card if it fits there, and else sent as needed."""

    def __init__(self, array: np.ndarray, machine: Machine) -> None:
        self.machine = machine
        tensor = torch.from_numpy(array)
        self.dtype = tensor.dtype
        self.bytes = tensor.view(torch.uint8)  # torch cannot index 16-bit unsigned integers
        if machine.has_room(array.nbytes):
            self.bytes = self.bytes.to(machine.device)

    def take(self, on_host: Tensor, on_device: Tensor) -> Tensor:
        rows = self.bytes.index_select(0, on_host if self.bytes.is_cpu else on_device)
        return self.machine.send(rows).view(self.dtype)


class Draws(NamedTuple):
    """All that is random in one pass over the tiles, a row per step."""

    number: int
    order_on_host: Tensor
    order: Tensor
    flips: Tensor
    jitter: Tensor


class Batches:
    def __init__(
        self, tiles: TileSet, train: TrainSettings, seed: int, distances: bool, machine: Machine
    ) -> None:
        self.train, self.seed, self.machine, self.count = train, seed, machine, tiles.count
        self.channels = tiles.dataset.pixels.channels
        self.images = Rows(tiles.images(), machine)
        self.labels = Rows(tiles.labels(), machine)
        self.normalisations = Rows(tiles.normalisations(train.normalise), machine)
        self.distances = Rows(tiles.distances(), machine) if distances else None
        self.steps_a_pass = math.ceil(tiles.count / train.batch_size)
        self.draws = self._draw(0)

    def _draw(self, number: int) -> Draws:
        rng = np.random.default_rng([self.seed, number])
        shape = self.steps_a_pass, self.train.batch_size
        # The last batch is filled from the first, so that every step has one shape.
        order = torch.from_numpy(np.resize(rng.permutation(self.count), shape))
        flips = rng.random((*shape, 2)) < 0.5
        jitter = rng.uniform(-1, 1, (*shape, 2, self.channels, 1, 1)) * self.train.jitter
        send = self.machine.send
        return Draws(number, order, send(order), send(flips), send(jitter.astype(np.float32)))

    def at(self, step: int) -> Batch:
        number, row = divmod(step, self.steps_a_pass)
        if number != self.draws.number:
            self.draws = self._draw(number)
        chosen = self.draws.order_on_host[row], self.draws.order[row]

        def flipped(tiles: Tensor, y_axis: int) -> Tensor:
            if self.train.flips:
                for axis, wanted in enumerate(self.draws.flips[row].T, y_axis):
                    wanted = wanted.view(-1, *[1] * (tiles.ndim - 1))
                    tiles = torch.where(wanted, tiles.flip(axis), tiles)
            return tiles

        pixels = flipped(self.images.take(*chosen).float(), 1)
        images = normalised(pixels, self.normalisations.take(*chosen))
        if self.train.jitter:
            contrast, brightness = self.draws.jitter[row].unbind(1)
            images = images * (1 + contrast) + brightness
        labels = flipped(self.labels.take(*chosen), 1).long()
        distances = flipped(self.distances.take(*chosen), 2) if self.distances else None
        return Batch(images, labels, distances)
