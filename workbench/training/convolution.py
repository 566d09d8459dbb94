"""Convolutions by faster ways to the same sums, for a CPU and channels-last features."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

LARGE = 2**18  # values in one sample's features; below this, oneDNN's kernels stay in cache
STRIP = 2**12  # pixels that one matrix product sums over
NARROW = 16  # channels up to which oneDNN's 3-D weight gradient is slower than its 2-D one


def is_plain_cpu(features: Tensor) -> bool:
    return features.is_cpu and not (
        torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    )


def convolve(conv: Any, parts: Sequence[Tensor], apart: bool) -> Tensor:
    """`conv` of the parts joined along their channels. `apart` spares joining even small ones."""
    first, dims = parts[0], parts[0].ndim - 2
    learning = conv.training and first.requires_grad
    usual = learning and conv.kernel_size == (3,) * dims and conv.stride == (1,) * dims
    large = usual and dims == 2 and first[0].numel() >= LARGE
    if not (is_plain_cpu(first) and (large or apart)):
        return conv(torch.cat(list(parts), dim=1) if len(parts) > 1 else first)
    # Part by part: joining costs a copy, and doubles what the slowest kernels must hold.
    weights = conv.weight.split([part.shape[1] for part in parts], dim=1)
    if large or (usual and dims == 3 and first.shape[1] <= NARROW):
        total, *rest = map(Convolution.apply, parts, weights)
    else:
        biases = [conv.bias, *[None] * (len(parts) - 1)]
        total, *rest = map(conv._conv_forward, parts, weights, biases)
    for each in rest:
        total += each
    # torch cannot tell the layout of a single input channel, and so may choose the slow one.
    return total.movedim(1, -1).contiguous().movedim(-1, 1)


def pointwise(conv: Any, features: Tensor) -> Tensor:
    """A 1 x 1 convolution, as a matrix product."""
    rows = features.movedim(1, -1)
    return nn.functional.linear(rows, conv.weight.flatten(1), conv.bias).movedim(-1, 1)


class Convolution(torch.autograd.Function):
    """With 3 taps along each axis, and padded to keep the size."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(features, weight)
        return getattr(torch, f"conv{weight.ndim - 2}d")(features, weight, padding=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        features, weight = context.saved_tensors
        transposed = getattr(torch, f"conv_transpose{weight.ndim - 2}d")
        of_weight = _weight_gradient if weight.ndim == 4 else _weight_gradient_by_slices
        return transposed(gradient, weight, padding=1), of_weight(features, gradient)


def _weight_gradient_by_slices(features: Tensor, gradient: Tensor) -> Tensor:
    """Each of a kernel's three planes is a 2-D kernel, for which a volume is a batch of slices."""
    plane, depth = (gradient.shape[1], features.shape[1], 3, 3), features.shape[2]
    sums = features.new_zeros(3, *plane)
    for inputs, outputs in zip(features.transpose(1, 2), gradient.transpose(1, 2), strict=True):
        for shift in (-1, 0, 1) if depth > 1 else (0,):
            low, high = max(0, -shift), depth - max(0, shift)
            sums[shift + 1] += conv2d_weight(
                inputs[low + shift : high + shift], plane, outputs[low:high], padding=1
            )
    return sums.movedim(0, 2)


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
