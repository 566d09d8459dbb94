"""A 3 x 3 x 3 convolution as 2-D ones, with half the multiplications.

This is Winograd's F(4, 3) along the first axis (Lavin and Gray 2016): six mixtures of slices, each
convolved in its plane, mix again into four slices of the result.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

OF_INPUT = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
OF_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
OF_OUTPUT = torch.tensor(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
IN_PLANE = [1, 1], [1, 1], [1, 1], False, [0, 0], 1  # stride, padding, dilation and the like


class Winograd(torch.autograd.Function):
    """Padded to keep the size. Features are channels-last, and so is the result."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        mixed = _spread(features, OF_INPUT.to(weight), -1)
        kernels = torch.einsum("pd,oidyx->poyxi", OF_KERNEL.to(weight) / 24, weight)
        kernels = kernels.contiguous().movedim(-1, 2)
        context.save_for_backward(mixed, kernels)
        planes = [
            nn.functional.conv2d(*pair, padding=1) for pair in zip(mixed, kernels, strict=True)
        ]
        return _gather(planes, OF_OUTPUT.to(weight), 0, features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        mixed, kernels = context.saved_tensors
        of_planes = _spread(gradient, OF_OUTPUT.T.to(kernels), 0)
        of_mixed, of_kernels, _ = zip(
            *(
                torch.ops.aten.convolution_backward(*each, None, *IN_PLANE, [True, True, False])
                for each in zip(of_planes, mixed, kernels, strict=True)
            ),
            strict=True,
        )
        of_weight = torch.einsum(
            "pd,poiyx->oidyx", OF_KERNEL.to(kernels) / 24, torch.stack(of_kernels)
        )
        return _gather(of_mixed, OF_INPUT.T.to(kernels), -1, gradient), of_weight


def _groups(volumes: Tensor, span: int, first: int) -> Iterator[tuple[Tensor, slice]]:
    """Each group's slices as rows, and which of its `span` they are: some lie in the padding."""
    for volume in volumes.flatten(2):
        for start in range(first, len(volume) + first, 4):
            low, high = max(start, 0), min(start + span, len(volume))
            yield volume[low:high], slice(low - start, high - start)


def _spread(features: Tensor, matrix: Tensor, first: int) -> Tensor:
    """(mixture, group, channel, y, x)."""
    volumes = features.movedim(1, -1)
    groups = list(_groups(volumes, matrix.shape[1], first))
    mixed = volumes.new_empty(6, len(groups), *volumes.shape[2:])
    for (rows, inside), into in zip(groups, mixed.flatten(2).unbind(1), strict=True):
        torch.mm(matrix[:, inside], rows, out=into)
    return mixed.movedim(-1, 2)


def _gather(planes: Any, matrix: Tensor, first: int, like: Tensor) -> Tensor:
    """The reverse of `_spread`. Where groups overlap, their slices add up."""
    mixed, overlaps = torch.stack([each.movedim(1, -1) for each in planes]), len(matrix) > 4
    shape = len(like), *like.shape[2:], mixed.shape[-1]
    volumes = like.new_zeros(shape) if overlaps else like.new_empty(shape)
    groups = _groups(volumes, len(matrix), first)
    for (rows, inside), source in zip(groups, mixed.flatten(2).unbind(1), strict=True):
        rows.addmm_(matrix[inside], source, beta=overlaps)
    return volumes.movedim(-1, 1)
