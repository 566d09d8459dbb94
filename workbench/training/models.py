"""U-Net in 2-D and 3-D, and its variants with added skips or with a shortcut round each block."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from workbench.messages import UserError
from workbench.training.batch_norm import BatchNormReLU
from workbench.training.convolution import Pointwise, convolve, is_plain_cpu
from workbench.training.levels import Level, plan_levels
from workbench.validation import Count

MOST_FILTERS = {2: 8192, 3: 320}  # in 3-D, deep levels would otherwise hold nearly all the weights


def layer(name: str, dims: int) -> Any:
    return getattr(nn, f"{name}{dims}d")


def convolution(
    inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] | int = 1
) -> nn.Module:
    padding = [side // 2 for side in kernel]
    kind = layer("Conv", len(kernel))
    return kind(inputs, outputs, tuple(kernel), stride, tuple(padding), bias=False)


class Block(nn.Module):
    reorders_sums = True  # for speed on a CPU, at the cost of the last bit

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: Sequence[int],
        residual: bool = False,
        convs: int = 2,
        stride: Sequence[int] | int = 1,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList([convolution(inputs, outputs, kernel, stride)])
        self.convs.extend(convolution(outputs, outputs, kernel) for _ in range(convs - 1))
        self.norms = nn.ModuleList(layer("BatchNorm", len(kernel))(outputs) for _ in self.convs)
        point = [1] * len(kernel)
        self.shortcut = convolution(inputs, outputs, point, stride) if residual else None

    def forward(self, *parts: Tensor) -> Tensor:
        """Its input is the parts, joined along their channels."""
        features: Sequence[Tensor] = parts
        for conv, norm in zip(self.convs, self.norms, strict=True):
            summed = convolve(conv, features, self.reorders_sums)
            if self.reorders_sums and self.training and is_plain_cpu(summed):
                features = [BatchNormReLU.apply(summed, norm.weight, norm.bias, norm)]
            else:
                features = [norm(summed).relu_()]
        if self.shortcut is None:
            return features[0]
        return features[0] + self.shortcut(torch.cat(parts, dim=1))


class Decoder(nn.Module):
    """What our networks share: the way up from an encoder's levels to logits."""

    def build_decoder(
        self,
        levels: Sequence[Level],
        widths: Sequence[int],
        classes: int,
        concatenate: bool,
        residual: bool,
        convs: int,
        deep_supervision: bool,
    ) -> None:
        dims = len(levels[0].kernel)
        self.stride = tuple(np.prod([level.stride for level in levels], axis=0).tolist())
        self.concatenate = concatenate
        rising = list(zip(pairwise(widths[::-1]), pairwise(levels[::-1]), strict=True))
        self.grow = nn.ModuleList(
            layer("ConvTranspose", dims)(a, b, below.stride, below.stride)
            for (a, b), (below, _) in rising
        )
        self.up = nn.ModuleList(
            Block(b * (1 + concatenate), b, level.kernel, residual, convs)
            for (_, b), (_, level) in rising
        )
        self.head = layer("Conv", dims)(widths[0], classes, 1)
        for module in self.modules():
            if isinstance(module, nn.modules.conv._ConvNd):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        # Made last, so that every other weight starts as it does without them.
        supervised = widths[1:-1] if deep_supervision else []
        self.side_heads = nn.ModuleList(layer("Conv", dims)(w, classes, 1) for w in supervised)

    def decode(self, skips: list[Tensor]) -> Tensor | list[Tensor]:
        features, rising = skips.pop(), []
        for grow, block in zip(self.grow, self.up, strict=True):
            pair = grow(features), skips.pop()
            features = block(*pair) if self.concatenate else block(pair[0] + pair[1])
            rising += [features] * self.training
        if not (self.training and self.side_heads):
            if self.up[0].reorders_sums and is_plain_cpu(features):
                return Pointwise.apply(features, self.head.weight, self.head.bias)
            return self.head(features)
        heads = zip([self.head, *self.side_heads], reversed(rising), strict=True)
        return [head(each) for head, each in heads]

    def load_pretrained(self) -> None:
        """Most have nothing to load."""

    def start_at(self, frequencies: Sequence[float]) -> None:
        """Begin by predicting each class as often as it occurs, which saves the first steps."""
        with torch.no_grad():
            for head in self.head, *self.side_heads:
                head.bias.copy_(torch.tensor(frequencies).clamp(min=1e-3).log())


class UNet(Decoder):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        filters: Count = 16,
        blocks: Annotated[Count, Field(le=10)] = 4,
        skips: Literal["concatenate", "add"] = "concatenate",
        residual: bool = False,
        down: Literal["pool", "stride"] = "pool",
        up_convs: Annotated[Count, Field(le=4)] = 2,
        deep_supervision: bool = False,
        patch_shape: Sequence[int] = (64, 64),
        voxel_spacing: Sequence[float] = (1, 1),
    ) -> None:
        super().__init__()
        dims, self.pools = len(patch_shape), down == "pool"
        if filters * 2 ** (blocks * (dims == 2)) > MOST_FILTERS[dims]:
            raise UserError(
                f"The widest level would have more than {MOST_FILTERS[dims]} filters. "
                "Lower model.filters or model.blocks."
            )
        self.levels = plan_levels(blocks, patch_shape, voxel_spacing)
        widths = [min(filters * 2**level, MOST_FILTERS[dims]) for level in range(blocks + 1)]
        self.down = nn.ModuleList(
            Block(a, b, level.kernel, residual, stride=1 if self.pools else level.stride)
            for (a, b), level in zip(pairwise([in_channels, *widths]), self.levels, strict=True)
        )
        joined = skips == "concatenate"
        self.build_decoder(
            self.levels, widths, out_channels, joined, residual, up_convs, deep_supervision
        )
        for block in *self.down, *self.up:  # stored runs of the classic design retrain exactly
            block.reorders_sums = dims == 3 or not self.pools

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        pool = getattr(nn.functional, f"max_pool{images.ndim - 2}d")
        features, skips = images, list[Tensor]()
        for block, level in zip(self.down, self.levels, strict=True):
            features = block(pool(features, level.stride) if skips and self.pools else features)
            skips.append(features)
        return self.decode(skips)


def for_prediction(network: nn.Module) -> Any:
    """A copy in evaluation mode, with our blocks' batch norm folded into their convolutions."""
    network = copy.deepcopy(network).eval()
    for block in network.modules():
        if isinstance(block, Block):
            pairs = zip(block.convs, block.norms, strict=True)
            block.convs = nn.ModuleList([fuse_conv_bn_eval(*pair) for pair in pairs])  # type: ignore
            block.norms = nn.ModuleList(nn.Identity() for _ in block.convs)
    return network
