"""3 x 3 convolutions, by a faster way to the same sums where tiles are large and on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

LARGE = 2**18  # values in one sample's features; below this, oneDNN's kernels stay in cache
STRIP = 2**12  # pixels that one matrix product sums over


def convolve(conv: nn.Module, parts: Sequence[Tensor]) -> Tensor:
    """`conv` of the parts joined along their channels."""
    if not _gains(conv, parts[0]):
        return conv(torch.cat(list(parts), dim=1) if len(parts) > 1 else parts[0])
    # Part by part: joining costs a copy, and doubles what the slowest kernels must hold.
    weights = conv.get_parameter("weight").split([part.shape[1] for part in parts], dim=1)
    first, *rest = map(LargeConvolution.apply, parts, weights)
    return sum(rest, first)


def _gains(conv: nn.Module, features: Tensor) -> bool:
    if getattr(conv, "kernel_size", ()) != (3, 3) or getattr(conv, "stride", ()) != (1, 1):
        return False
    eager = not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()
    learning = conv.training and features.requires_grad
    return features.is_cpu and eager and learning and features[0].numel() >= LARGE


class LargeConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(features, weight)
        return nn.functional.conv2d(features, weight, padding=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        features, weight = context.saved_tensors
        of_features = nn.functional.conv_transpose2d(gradient, weight, padding=1)
        return of_features, _weight_gradient(features, gradient)


def _weight_gradient(features: Tensor, gradient: Tensor) -> Tensor:
    """As matrix products on views.

    With both arrays laid out as one line of padded, channels-last pixels, a kernel row's three
    taps are contiguous, and those of every third pixel abut: they form a matrix as they lie.
    """
    samples, inputs, height, width = features.shape
    outputs, line = gradient.shape[1], width + 2
    strips = -(-height * line // (3 * STRIP))
    length = strips * 3 * -(-height * line // (3 * strips))
    x = features.new_zeros(length + 2 * line + 2, inputs)
    g = features.new_zeros(length, outputs)
    x_inside = x[line + 1 :][: height * line].view(height, line, inputs)[:, :width]
    g_inside = g[: height * line].view(height, line, outputs)[:, :width]
    every_third = g.view(strips, -1, 3, outputs).permute(2, 0, 3, 1)
    sums = features.new_zeros(3, strips, outputs, 3 * inputs)
    for sample in range(samples):
        x_inside.copy_(features[sample].permute(1, 2, 0))
        g_inside.copy_(gradient[sample].permute(1, 2, 0))
        for row in range(3):
            for phase in range(3):
                taps = x[row * line + phase :][:length].view(strips, -1, 3 * inputs)
                sums[row].baddbmm_(every_third[phase], taps)
    return sums.sum(1).view(3, outputs, 3, inputs).permute(1, 3, 0, 2)
