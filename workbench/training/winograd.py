"""A 3 x 3 x 3 convolution as 2-D ones, with up to 2.4 times fewer multiplications.

This is Winograd's F(n, 3) along the first axis (Lavin and Gray 2016). Each tile of n slices and its
two neighbours are mixed into n + 2 planes, which are convolved in 2-D and mixed back into n slices.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Where the polynomials are evaluated, besides infinity. These keep rounding errors small.
POINTS = 0, 1, -1, 0.5, -2, 2, -0.5, 4, -0.25
TILES = 4, 5, 6, 7, 8
IN_CACHE = 2**18  # values
_in_plane = partial(nn.functional.conv2d, padding=1)


@cache
def _matrices(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(plane, slice), for the input, the kernel and the output."""

    def powers(count: int) -> np.ndarray:
        finite = np.vander(POINTS[: tile + 1], count, increasing=True)
        return np.vstack([finite, np.eye(count)[-1]])

    return np.linalg.inv(powers(tile + 2)).T, powers(3), powers(tile)


def convolve_by_planes(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None) -> Tensor:
    """Of the parts joined along their channels, and padded to keep their size. Channels-last."""
    samples, _, depth = parts[0].shape[:3]
    tile = min(TILES, key=lambda n: -(-depth // n) * (n + 2))
    of_input, of_kernel, of_output = (weight.new_tensor(each) for each in _matrices(tile))
    planes: list[Tensor] = []
    for part, own in zip(parts, weight.split([p.shape[1] for p in parts], 1), strict=True):
        kernels = torch.einsum("pz,oizyx->poyxi", of_kernel, own).contiguous().movedim(-1, 2)
        more = list(map(_in_plane, _ToPlanes.apply(part, of_input, tile), kernels))
        planes = [a.add_(b) for a, b in zip(planes, more, strict=True)] if planes else more
    if bias is not None:  # the plane of the point 1 goes into every slice as it is
        planes[POINTS.index(1)] += bias[:, None, None]
    return _ToSlices.apply(of_output, samples, depth, *planes)


def _few_at_a_time(tiles: Tensor) -> Iterator[slice]:
    """One for each thread, so that what is mixed is still in the cache when it is copied."""
    count = torch.get_num_threads() * max(1, IN_CACHE // tiles[0].numel())
    return (slice(first, first + count) for first in range(0, len(tiles), count))


def _to_planes(features: Tensor, matrix: Tensor, tile: int) -> tuple[Tensor, ...]:
    """Each is (tile, channel, y, x). A square matrix also reads a tile's two neighbours."""
    samples, channels, depth, *face = features.shape
    rows = features.movedim(1, -1).flatten(2)
    if depth % tile:
        rows = nn.functional.pad(rows, (0, 0, 0, -depth % tile))
    tiles, overlaps = rows.reshape(-1, tile, rows.shape[-1]), matrix.shape[1] > tile
    planes = tiles.new_empty(len(matrix), len(tiles), tiles.shape[-1])
    inner = matrix[:, 1:-1] if overlaps else matrix
    for some in _few_at_a_time(tiles):
        planes[:, some] = (inner @ tiles[some]).transpose(0, 1)
    if overlaps:  # each neighbour goes into one plane alone
        source, target = tiles.unflatten(0, (samples, -1)), planes.unflatten(1, (samples, -1))
        target[0, :, 1:].addcmul_(source[:, :-1, -1], matrix[0, 0])
        target[-1, :, :-1].addcmul_(source[:, 1:, 0], matrix[-1, -1])
    return planes.view(len(matrix), -1, *face, channels).movedim(-1, 2).unbind()


def _to_slices(planes: Sequence[Tensor], matrix: Tensor, samples: int, depth: int) -> Tensor:
    """The transpose of `_to_planes`."""
    _, channels, *face = planes[0].shape
    rows = [each.movedim(1, -1).flatten(1) for each in planes]
    overlaps = matrix.shape[1] == len(matrix)
    inner = (matrix[:, 1:-1] if overlaps else matrix).T
    tiles = rows[0].new_empty(len(rows[0]), len(inner), rows[0].shape[1])
    for some in _few_at_a_time(tiles):
        torch.matmul(inner, torch.stack([each[some] for each in rows], 1), out=tiles[some])
    if overlaps:
        target, first, last = (t.unflatten(0, (samples, -1)) for t in (tiles, rows[0], rows[-1]))
        target[:, :-1, -1].addcmul_(first[:, 1:], matrix[0, 0])
        target[:, 1:, 0].addcmul_(last[:, :-1], matrix[-1, -1])
    return tiles.view(samples, -1, *face, channels)[:, :depth].contiguous().movedim(-1, 1)


class _ToPlanes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, matrix: Tensor, tile: int) -> tuple[Tensor, ...]:
        context.back = matrix, len(features), features.shape[2]
        return _to_planes(features, matrix, tile)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _to_slices(gradients, *context.back), None, None


class _ToSlices(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Tensor, samples: int, depth: int, *planes: Tensor) -> Tensor:
        context.matrix = matrix
        return _to_slices(planes, matrix, samples, depth).detach()  # a view could not be changed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrix = context.matrix
        return None, None, None, *_to_planes(gradient, matrix, matrix.shape[1])
