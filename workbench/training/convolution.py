"""Convolutions by faster ways to the same sums, for a CPU and channels-last features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from workbench.training.winograd import convolve_by_planes

LARGE = 2**18  # values in one sample's features; below this, oneDNN's kernels stay in cache
STRIP = 2**12  # pixels that one matrix product sums over


def is_plain_cpu(features: Tensor) -> bool:
    return features.is_cpu and not (
        torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    )


def _winograd_pays(features: Tensor, learning: bool) -> bool:
    """Mixing planes has a cost, which oneDNN's slow 3-D gradients repay sooner."""
    channels, values = features.shape[1], features[0].numel()
    if learning:
        return channels >= 8 and values >= 40_000
    return channels >= 16 and values >= 150_000


def convolve(conv: Any, parts: Sequence[Tensor], apart: bool) -> Tensor:
    """`conv` of the parts joined along their channels. `apart` spares joining even small ones."""
    first, dims = parts[0], parts[0].ndim - 2
    learning = conv.training and first.requires_grad
    usual = conv.kernel_size == (3,) * dims and conv.stride == (1,) * dims
    large = learning and usual and dims == 2 and first[0].numel() >= LARGE
    if not (is_plain_cpu(first) and (large or apart)):
        return conv(torch.cat(list(parts), dim=1) if len(parts) > 1 else first)
    if usual and dims == 3 and _winograd_pays(first, learning):
        return convolve_by_planes(parts, conv.weight, conv.bias)
    # Part by part: joining costs a copy, and doubles what the slowest kernels must hold.
    weights = conv.weight.split([part.shape[1] for part in parts], dim=1)
    if large:
        total, *rest = map(LargeConvolution.apply, parts, weights)
    else:
        biases = [conv.bias, *[None] * (len(parts) - 1)]
        total, *rest = map(partial(_by_onednn, conv), parts, weights, biases)
    total = sum(rest, total)
    # torch cannot tell the layout of a single input channel, and so may choose the slow one.
    return total.movedim(1, -1).contiguous().movedim(-1, 1)


def _by_onednn(conv: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For a batch of one, torch would choose a kernel of its own that is five times slower."""
    if features.dtype != torch.float32 or not torch.backends.mkldnn.is_available():
        return conv._conv_forward(features, weight, bias)
    shape = conv.padding, conv.stride, conv.dilation, conv.groups
    return torch.mkldnn_convolution(features, weight, bias, *shape)


class Pointwise(torch.autograd.Function):
    """A 1 x 1 convolution as a matrix product. Channels come out first, as losses want them."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        rows = features.movedim(1, -1).flatten(1, -2)
        matrices = weight.flatten(1).expand(len(rows), -1, -1)
        context.save_for_backward(rows, matrices, weight)
        return torch.baddbmm(bias[:, None], matrices, rows.mT).unflatten(2, features.shape[2:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, matrices, weight = context.saved_tensors
        lines = gradient.flatten(2)
        of_features = (lines.mT @ matrices).unflatten(1, gradient.shape[2:]).movedim(-1, 1)
        return of_features, (lines @ rows).sum(0).view_as(weight), lines.sum((0, 2))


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
