"""Batch norm and ReLU for a CPU, whose own kernels idle on rows of a few channels.

Several pixels are read as one long row, and the sums of their channels are joined afterwards.
"""

import math
from typing import Any

import torch
from torch import Tensor

ROW = 256  # values


class BatchNormReLU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        channels = len(weight)
        count = features.numel() // channels
        pixels = math.gcd(count, max(1, ROW // channels))
        rows = features.movedim(1, -1).reshape(-1, pixels * channels)
        means, variances = (
            each.view(pixels, channels)
            for each in torch.batch_norm_update_stats(rows, None, None, 0)
        )
        mean = means.mean(0)
        variance = (variances + (means - mean).square()).mean(0)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / max(count - 1, 1), norm.momentum)
        inverse = (variance + norm.eps).rsqrt()
        gain = weight * inverse
        factors = torch.stack([mean, inverse, gain, bias - mean * gain]).repeat(1, pixels)
        result = torch.addcmul(factors[3], rows, factors[2]).relu_()
        context.save_for_backward(rows, result, factors)
        return _like(result, features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        rows, result, (mean, inverse, gain, _) = context.saved_tensors
        channels = gradient.shape[1]
        passed = torch.ops.aten.threshold_backward(
            gradient.movedim(1, -1).reshape(rows.shape), result, 0
        )
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            passed, rows, gain, None, None, mean, inverse, True, 0, [False, True, True]
        )
        of_parameters = torch.stack(sums).view(2, -1, channels).sum(1)
        along, level = of_parameters.repeat(1, len(mean) // channels) * channels / rows.numel()
        slope = -along * inverse * gain
        torch.addcmul(-level * gain - slope * mean, passed, gain, out=passed).addcmul_(rows, slope)
        return _like(passed, gradient), of_parameters[0], of_parameters[1], None


def _like(rows: Tensor, features: Tensor) -> Tensor:
    return rows.view(features.movedim(1, -1).shape).movedim(-1, 1)
