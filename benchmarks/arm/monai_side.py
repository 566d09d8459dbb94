"""The FIVES recipe from MONAI's parts, with its images cached in memory."""

import sys
from itertools import chain, repeat
from pathlib import Path

import torch
from clock import paced, report, seconds
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.losses.cldice import soft_skel
from monai.metrics import compute_dice, compute_iou
from monai.networks.nets import BasicUNet

KEYS = ["image", "mask"]
LOAD = [
    transforms.LoadImaged(KEYS, ensure_channel_first=True),
    transforms.Lambdad(KEYS, [lambda image: image / 255, lambda mask: (mask[:1] > 127).float()]),
]


def files(folder: Path) -> list[dict[str, Path]]:
    images = sorted(folder.glob("images/*"))
    return [{"image": path, "mask": folder / "masks" / path.name} for path in images]


def train(network: torch.nn.Module, folder: Path) -> list[float]:
    augment = [
        transforms.RandSpatialCropd(KEYS, 512),
        *(transforms.RandFlipd(KEYS, 0.5, axis) for axis in (0, 1)),
    ]
    dataset = CacheDataset(files(folder), transforms.Compose(LOAD + augment), progress=False)
    loader = DataLoader(dataset, batch_size=4, shuffle=True, drop_last=True)
    loss = DiceCELoss(to_onehot_y=True, softmax=True)
    optimiser, steps = torch.optim.Adam(network.parameters()), []
    for batch in paced(chain.from_iterable(repeat(loader)), steps):
        optimiser.zero_grad()
        loss(network(batch["image"]), batch["mask"]).backward()
        optimiser.step()
    return steps


@torch.no_grad()
def score(network: torch.nn.Module, paths: dict[str, Path]) -> list[torch.Tensor]:
    case = transforms.Compose(LOAD)(paths)
    logits = sliding_window_inference(case["image"][None], 512, 4, network.eval(), overlap=0)
    prediction, reference = logits.argmax(1, keepdim=True).float(), case["mask"][None]
    lines = [soft_skel(mask, 12) for mask in (prediction, reference)]
    shares = [(a * b).sum() / a.sum() for a, b in zip(lines, (reference, prediction), strict=True)]
    return [compute_dice(prediction, reference), compute_iou(prediction, reference), *shares]


def main(folder: Path) -> None:
    network = BasicUNet(2, 3, 2, (16, 32, 64, 128, 256, 16), "relu", "batch", bias=False)
    steps, cases = train(network, folder / "train"), files(folder / "test")
    report(steps, seconds(lambda: [score(network, case) for case in cases]) / len(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
