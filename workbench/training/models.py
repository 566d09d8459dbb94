"""U-Net, and its variants with added skips or with a shortcut round each block."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from workbench.training.convolution import convolve
from workbench.training.settings import require_choice, require_count, require_within


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, residual: bool) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(width, outputs, 3, padding=1, bias=False) for width in (inputs, outputs)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(outputs) for _ in self.convs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, bias=False) if residual else None

    def forward(self, *parts: Tensor) -> Tensor:
        """Its input is the parts, joined along their channels."""
        result = self.norms[0](convolve(self.convs[0], parts)).relu_()
        result = self.norms[1](convolve(self.convs[1], [result])).relu_()
        return result if self.shortcut is None else result + self.shortcut(torch.cat(parts, dim=1))


class UNet(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        filters: int = 16,
        blocks: int = 4,
        skips: str = "concatenate",
        residual: bool = False,
    ) -> None:
        super().__init__()
        require_count("model.filters", filters)
        require_count("model.blocks", blocks)
        require_within("model.filters x 2^model.blocks", filters * 2**blocks, 1, 8192)
        require_choice("model.skips", skips, "concatenate", "add")
        require_choice("model.residual", residual, True, False)
        self.stride = 2**blocks
        self.concatenate = skips == "concatenate"
        widths = [filters * 2**level for level in range(blocks + 1)]
        self.down = nn.ModuleList(
            Block(a, b, residual) for a, b in pairwise([in_channels, *widths])
        )
        rising = list(pairwise(reversed(widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.up = nn.ModuleList(Block(a if self.concatenate else b, b, residual) for a, b in rising)
        self.head = nn.Conv2d(filters, out_channels, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        levels: list[Tensor] = []
        for block in self.down:
            levels.append(block(nn.functional.max_pool2d(levels[-1], 2) if levels else images))
        features = levels.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            pair = grow(features), levels.pop()
            features = block(*pair) if self.concatenate else block(pair[0] + pair[1])
        return self.head(features)


def for_prediction(network: nn.Module) -> nn.Module:
    """A copy in evaluation mode, with our blocks' batch norm folded into their convolutions."""
    network = copy.deepcopy(network).eval()
    for block in network.modules():
        if isinstance(block, Block):
            pairs = zip(block.convs, block.norms, strict=True)
            block.convs = nn.ModuleList([fuse_conv_bn_eval(*pair) for pair in pairs])  # type: ignore
            block.norms = nn.ModuleList(nn.Identity() for _ in block.convs)
    return network
