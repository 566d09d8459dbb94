"""3-D training from MONAI's parts, with its volumes cached in memory."""

import json
import sys
import time
from itertools import chain, repeat
from pathlib import Path

import torch
from clock import paced, report, seconds
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.metrics import compute_dice
from monai.networks.nets import DynUNet, UNet
from monai.networks.utils import one_hot
from monai.utils import set_determinism
from volume_task import BATCH, CLASSES, OVERLAP, PATCH, VOLUME, WANTED_DICE, WIDTHS

KEYS = ["image", "mask"]
LOAD = [
    transforms.LoadImaged(KEYS, ensure_channel_first=True),
    transforms.NormalizeIntensityd("image"),
]
LOSS = DiceCELoss(to_onehot_y=True, softmax=True)
VALIDATE_EVERY, MOST_STEPS = 100, 6000


def batches(cases):
    cut = [transforms.SpatialPadd(KEYS, PATCH), transforms.RandSpatialCropd(KEYS, PATCH)]
    dataset = CacheDataset(cases, transforms.Compose(LOAD + cut), progress=False)
    return chain.from_iterable(repeat(DataLoader(dataset, BATCH, shuffle=True, drop_last=True)))


def learn(network, optimiser, batch) -> None:
    optimiser.zero_grad()
    LOSS(network(batch["image"]), batch["mask"]).backward()
    optimiser.step()


@torch.no_grad()
def predict(network, image):
    logits = sliding_window_inference(image[None], PATCH, 4, network.eval(), OVERLAP, "gaussian")
    network.train()
    return logits.argmax(1, keepdim=True)


def speed(cases) -> None:
    strides = [1, *[2] * (len(WIDTHS) - 1)]
    kernels = [3] * len(WIDTHS)
    network = DynUNet(3, 1, CLASSES, kernels, strides, strides[1:], WIDTHS, None, "batch", "relu")
    optimiser, steps = torch.optim.Adam(network.parameters()), []
    for batch in paced(batches(cases["train"][:20]), steps):
        learn(network, optimiser, batch)
    volume = torch.randn(1, *VOLUME)
    report(steps, min(seconds(lambda: predict(network, volume)) for _ in range(2)))


def time_to_dice(cases) -> None:
    """The recipe of MONAI's tutorials. Validation is not timed."""
    network = UNet(3, 1, CLASSES, WIDTHS, [2] * (len(WIDTHS) - 1), num_res_units=2)
    optimiser, loader = torch.optim.Adam(network.parameters(), 1e-3), batches(cases["train"])
    validation, spent = list(map(transforms.Compose(LOAD), cases["val"])), 0.0
    for _ in range(MOST_STEPS // VALIDATE_EVERY):
        start = time.perf_counter()
        for _ in range(VALIDATE_EVERY):
            learn(network, optimiser, next(loader))
        spent += time.perf_counter() - start
        pairs = ((predict(network, case["image"]), case["mask"][None]) for case in validation)
        scores = [compute_dice(*(one_hot(m, CLASSES) for m in pair), False) for pair in pairs]
        if (dice := float(torch.cat(scores).mean())) >= WANTED_DICE:
            break
    print(json.dumps({"seconds": spent, "dice": dice}))


if __name__ == "__main__":
    set_determinism(1)
    {"speed": speed, "dice": time_to_dice}[sys.argv[1]](json.loads(Path(sys.argv[2]).read_text()))
