"""Changes to patches, on the device. Patches are (patch, *space, channel)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from workbench.training.machine import Machine
from workbench.training.sampling import Stream
from workbench.training.settings import AugmentSettings

THICK = 2  # times the finest spacing: such an axis is neither rotated, scaled nor blurred


class Augmenter:
    """Each change is made to a share of the patches, by a strength up to its setting."""

    def __init__(
        self,
        settings: AugmentSettings,
        patch: Sequence[int],
        spacing: Sequence[float],
        seed: int,
        machine: Machine,
    ) -> None:
        self.settings, self.patch, self.spacing = settings, np.array(patch), np.array(spacing)
        self.seed, self.machine = seed, machine
        self.fine_axes = np.flatnonzero(self.spacing <= THICK * self.spacing.min()).tolist()
        self.generator = torch.Generator(machine.device)

    def _draw(self, stream: Stream, step: int, count: int, values: int = 1) -> np.ndarray:
        """(patch, value) from -1 to 1, and 0 for the patches that are left as they are."""
        chances = stream.at(self.seed, step).random((count, 1 + values))
        return (2 * chances[:, 1:] - 1) * (chances[:, :1] < self.settings.share)

    def warps(self, step: int, count: int) -> dict[int, np.ndarray]:
        """By patch, the matrix from its pixels to the case's, about its centre."""
        if not (self.settings.rotation or self.settings.scale):
            return {}
        planes, dims = list(combinations(self.fine_axes, 2)), len(self.patch)
        angles = self._draw(Stream.ROTATION, step, count, 3) * np.radians(self.settings.rotation)
        zooms = (1 + self.settings.scale) ** self._draw(Stream.SCALE, step, count)[:, 0]
        matrices = {}
        for index in np.flatnonzero(angles.any(axis=1) | (zooms != 1)).tolist():
            matrix = np.eye(dims)
            matrix[self.fine_axes] *= zooms[index]
            for plane, angle in zip(planes, angles[index], strict=False):
                cos, sin = np.cos(angle), np.sin(angle)
                matrix[list(plane)] = np.array([[cos, -sin], [sin, cos]]) @ matrix[list(plane)]
            matrices[index] = matrix * self.spacing / self.spacing[:, None]
        return matrices

    def margin(self, matrices: np.ndarray) -> np.ndarray:
        """How far these warps reach past each side of the patch."""
        reach = (np.abs(matrices) @ self.patch).max(axis=0)
        return np.ceil(np.maximum(reach - self.patch, 0) / 2).astype(int)

    def warp(self, wide: Tensor, matrices: np.ndarray, mode: str) -> Tensor:
        """Patches from boxes that have the margin round them."""
        # In torch's terms, each box runs from -1 to 1, and x comes first.
        scaled = (matrices * self.patch / np.array(wide.shape[1:-1])[:, None])[:, ::-1, ::-1]
        theta = self.machine.send(np.pad(scaled, [(0, 0), (0, 0), (0, 1)]).astype(np.float32))
        size = [len(wide), 1, *self.patch.tolist()]
        places = nn.functional.affine_grid(theta, size, align_corners=False)
        warped = nn.functional.grid_sample(wide.movedim(-1, 1), places, mode, "border", False)
        return warped.movedim(1, -1)

    def turns(self, step: int, count: int) -> np.ndarray | None:
        """Which patches swap x and y. With flips, that gives every quarter turn."""
        square = (
            self.patch[-1] == self.patch[-2] and 0.9 < self.spacing[-1] / self.spacing[-2] < 1.1
        )
        if not (self.settings.turns and square):
            return None
        return Stream.TURNS.at(self.seed, step).random(count) < 0.5

    def change_intensities(self, images: Tensor, step: int) -> Tensor:
        settings = self.settings
        for stream, strength, change in (
            (Stream.BLUR, settings.blur, self._blur),
            (Stream.GAMMA, settings.gamma, self._gamma),
            (Stream.NOISE, settings.noise, self._noise),
        ):
            if strength and (drawn := self._draw(stream, step, len(images))[:, 0]).any():
                rows = self.machine.send(np.flatnonzero(drawn))
                values = self.machine.send(drawn[drawn != 0].astype(np.float32))
                values = values.view(-1, *[1] * (images.ndim - 1))
                images.index_copy_(0, rows, change(images.index_select(0, rows), values, step))
        return images

    def _blur(self, images: Tensor, drawn: Tensor, _: int) -> Tensor:
        sigma = (drawn.abs() * self.settings.blur).clamp(min=1e-3)
        radius = int(np.ceil(2 * self.settings.blur))
        weights = [(-(n**2) / (2 * sigma**2)).exp() for n in range(-radius, radius + 1)]
        total = torch.stack(weights).sum(0)
        for axis in self.fine_axes:
            side = images.shape[axis + 1]
            edged = torch.arange(-radius, side + radius, device=images.device).clamp(0, side - 1)
            padded, images = images.index_select(axis + 1, edged), torch.zeros_like(images)
            for start, weight in enumerate(weights):
                images.addcmul_(padded.narrow(axis + 1, start, side), weight / total)
        return images

    def _gamma(self, images: Tensor, drawn: Tensor, _: int) -> Tensor:
        space = tuple(range(1, images.ndim - 1))
        low = images.amin(space, keepdim=True)
        span = (images.amax(space, keepdim=True) - low).clamp(min=1e-6)
        return ((images - low) / span) ** ((1 + self.settings.gamma) ** drawn) * span + low

    def _noise(self, images: Tensor, drawn: Tensor, step: int) -> Tensor:
        self.generator.manual_seed(int(Stream.NOISE.at(self.seed, step).integers(2**62)))
        noise = torch.randn(images.shape, generator=self.generator, device=images.device)
        return images.addcmul_(noise, drawn.abs() * self.settings.noise)
