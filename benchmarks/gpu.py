"""The FIVES recipe on a card, against an eager float32 DataLoader loop on the same card.

With --whole-arm it also times all 23,680 steps of the tiled arm and their validations.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice, product, repeat
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).with_name("arm")))

from clock import seconds
from workbench_side import build_arm, step_times

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec
from workbench.training.losses import cce_dice
from workbench.training.models import UNet

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WAYS = "train.cuda_graph=false", "train.cuda_graph=true", "train.compile=true"
WHOLE_ARM = (
    "data.size=2048 data.train_cases=148 data.val_cases=40 data.test_cases=4 model.filters=16 "
    "model.blocks=4 grid.size=512 train.batch_size=4 train.lr=0.001 train.schedule=constant "
    "train.normalise=scale train.max_epochs=40 train.patience=null seed=1"
)


class Tiles(torch.utils.data.Dataset):
    """Decoded already, which favours the plain loop."""

    def __init__(self, dataset: Dataset, tile: int) -> None:
        self.images, self.labels = [], []
        for case in dataset.split("train"):
            image, labels = case.read_image(), case.read_classes()
            for top, left in product(range(0, len(labels), tile), repeat=2):
                self.images.append(image[top : top + tile, left : left + tile].copy())
                self.labels.append(labels[top : top + tile, left : left + tile].copy())

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        axes = [axis for axis in (-1, -2) if torch.rand(()) < 0.5]
        image = torch.from_numpy(self.images[index]).permute(2, 0, 1).contiguous() / 255
        return image.flip(axes), torch.from_numpy(self.labels[index]).long().flip(axes)


def plain_step(data: DataSpec, tile: int, steps: int) -> float:
    tiles = Tiles(load_dataset(data), tile)
    options = {"num_workers": 4, "persistent_workers": True, "pin_memory": DEVICE == "cuda"}
    loader = torch.utils.data.DataLoader(tiles, 4, shuffle=True, drop_last=True, **options)
    network = UNet(3, 2).to(DEVICE)
    optimiser, times = torch.optim.Adam(network.parameters()), []
    for images, labels in islice(chain.from_iterable(repeat(loader)), 2 * steps):
        optimiser.zero_grad()
        loss = cce_dice(network(images.to(DEVICE)), labels.to(DEVICE))
        loss.backward()
        optimiser.step()
        loss.item()
        times.append(time.perf_counter())
    return (times[-1] - times[-1 - steps]) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300, help="timed after as many to warm up")
    parser.add_argument("--tile", type=int, default=512)
    parser.add_argument("--whole-arm", action="store_true")
    parser.add_argument("--ways", nargs="+", default=WAYS, help="settings to time, in turn")
    given = parser.parse_args()
    data = DataSpec("synthetic", size=4 * given.tile, train_cases=16, val_cases=1, test_cases=1)
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "no card: a CPU"
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("WORKBENCH_CACHE", folder)
        plain = plain_step(data, given.tile, given.steps)  # first, while torch has its defaults
        print(f"| {name} | time | ratio |\n|:--|--:|--:|")
        print(f"| a step of the plain loop | {plain * 1000:.1f} ms | |", flush=True)
        for setting in given.ways:
            arm = build_arm(load_dataset(data), ["data=fives", f"grid.size={given.tile}", setting])
            step = sum(step_times(arm, 2 * given.steps, Path(folder))[given.steps :]) / given.steps
            print(f"| a step, {setting} | {step * 1000:.1f} ms | {plain / step:.1f}x |", flush=True)
        if given.whole_arm:
            sweep = [sys.executable, "-m", "workbench.sweep", *WHOLE_ARM.split()]
            sweep.append(f"records={folder}/records")
            subprocess.run([*sweep, "dry_run=true"], check=True, stdout=subprocess.DEVNULL)
            for setting in given.ways:
                command = [*sweep, setting]
                took = seconds(lambda c=command: subprocess.check_output(c))
                print(f"| the whole arm, {setting} | {took / 60:.1f} min | |", flush=True)


if __name__ == "__main__":
    main()
