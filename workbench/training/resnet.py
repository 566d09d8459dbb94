"""A U-Net on a ResNet encoder, with weights from the Hugging Face hub or a file."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from workbench.files import file_digest
from workbench.messages import UserError, explain
from workbench.training.levels import Level, plan_levels
from workbench.training.models import Block, Decoder, convolution, layer
from workbench.validation import Count, Share

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}
WIDTHS = 64, 64, 128, 256, 512
HUB_FILE = "model.safetensors"


class BasicBlock(nn.Module):
    """Its parts have the names under which timm and torchvision save them."""

    def __init__(self, inputs: int, outputs: int, level: Level) -> None:
        super().__init__()
        norm, point = layer("BatchNorm", len(level.kernel)), [1] * len(level.kernel)
        self.conv1, self.bn1 = (
            convolution(inputs, outputs, level.kernel, level.stride),
            norm(outputs),
        )
        self.conv2, self.bn2 = convolution(outputs, outputs, level.kernel), norm(outputs)
        changes = [convolution(inputs, outputs, point, level.stride), norm(outputs)]
        self.downsample = nn.Sequential(*changes * (inputs != outputs))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (residual + self.downsample(features)).relu_()


class ResNet(nn.Module):
    def __init__(self, channels: int, depth: int, levels: Sequence[Level], rate_share: float):
        super().__init__()
        stem, self.pooled = levels[:2]
        self.rate_share = rate_share
        wide = [7 if side > 1 and by > 1 else side for by, side in zip(*stem, strict=True)]
        self.conv1 = convolution(channels, WIDTHS[0], wide, stem.stride)
        self.bn1 = layer("BatchNorm", len(wide))(WIDTHS[0])
        stages = zip(pairwise(WIDTHS), levels[1:], BLOCKS[depth], strict=True)
        for number, ((a, b), level, count) in enumerate(stages, 1):
            same = level._replace(stride=(1,) * len(wide))
            blocks = [BasicBlock(a, b, same if number == 1 else level)]
            blocks += [BasicBlock(b, b, same) for _ in range(count - 1)]
            self.add_module(f"layer{number}", nn.Sequential(*blocks))

    def forward(self, images: Tensor) -> list[Tensor]:
        found = [self.bn1(self.conv1(images)).relu_()]
        stride = self.pooled.stride
        if images.ndim == 4:
            features = nn.functional.max_pool2d(found[0], 3, stride, 1)
        else:  # overlapping windows have a gradient that varies from run to run on a card
            features = nn.functional.max_pool3d(found[0], stride)
        for number in range(1, len(WIDTHS)):
            found.append(features := self.get_submodule(f"layer{number}")(features))
        return found


class ResNetUNet(Decoder):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        depth: Literal[18, 34] = 18,
        weights: str | None = None,
        sha256: str | None = None,
        encoder_lr: Share = 1.0,
        filters: Count = 16,
        deep_supervision: bool = False,
        patch_shape: Sequence[int] = (64, 64),
        voxel_spacing: Sequence[float] = (1, 1),
    ) -> None:
        super().__init__()
        levels = plan_levels(len(WIDTHS), patch_shape, voxel_spacing)
        self.weights, self.sha256 = weights, sha256
        self.encoder = ResNet(in_channels, depth, levels[1:], encoder_lr if weights else 1.0)
        self.top = Block(in_channels, filters, levels[0].kernel)  # a ResNet has no full-size level
        self.build_decoder(
            levels, [filters, *WIDTHS], out_channels, False, False, 1, deep_supervision
        )

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        return self.decode([self.top(images), *self.encoder(images)])

    def load_pretrained(self) -> None:
        if self.weights is None:
            return
        path = _weights_file(self.weights, self.sha256)
        try:
            saved = load_file(path)
            own = self.encoder.state_dict()
            self.encoder.load_state_dict({key: _fitted(saved[key], own[key]) for key in own})
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise UserError(
                f"model.weights: {self.weights} is not a ResNet of this model.depth, saved as "
                f"safetensors under timm's names ({explain(error)})."
            ) from error


def _weights_file(name: str, sha256: str | None) -> Path:
    """A file is part of the arm's id by its contents. What the hub serves must be pinned."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if path.is_absolute() or path.suffix == ".safetensors":
        raise UserError(f"model.weights: {name} is no file. Check the path.")
    try:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(name, HUB_FILE))
    except ImportError as error:
        raise UserError(
            f"model.weights: there is no file {name}, and fetching it from the Hugging Face hub "
            'needs workbench\'s `hub` extra: pip install ".[hub]".'
        ) from error
    except Exception as error:  # the hub's client has many, for names and for networks
        raise UserError(
            f"model.weights: {name} is no file, and the Hugging Face hub did not give it "
            f"({explain(error).splitlines()[0]}). Download its {HUB_FILE}, and give that path."
        ) from error
    if (found := file_digest(path)) != sha256:
        raise UserError(
            f"model.sha256 does not match the weights of {name}. If these are the ones that you "
            f"want, set model.sha256={found}"
        )
    return path


def _fitted(saved: Tensor, own: Tensor) -> Tensor:
    """A kernel for RGB pictures, as one for other channels or for volumes."""
    if saved.ndim != 4 or saved.shape == own.shape:
        return saved
    if saved.shape[1] == 3 != own.shape[1]:  # equal channels then act as a grey picture did
        saved = saved.sum(1, keepdim=True).expand(-1, own.shape[1], -1, -1) / own.shape[1]
    if own.ndim == 4:
        return saved
    # It starts out seeing single slices, across its shortest axis.
    sides = own.shape[2:]
    across = 2 + sides.index(min(sides))
    height, width = [side for axis, side in enumerate(sides, 2) if axis != across]
    gain = saved[0, 0].numel() / (height * width)
    fitted = torch.zeros_like(own)
    fitted.select(across, min(sides) // 2).copy_(
        nn.functional.adaptive_avg_pool2d(saved, (height, width)) * gain
    )
    return fitted
