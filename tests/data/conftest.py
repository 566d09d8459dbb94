"""Two tiny real sweeps, which every test of trained arms here shares."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from mask_files import save

# Sides that neither the tile nor the network's stride divides, and some below a tile.
SHAPES = [(37, 53), (64, 64), (21, 27), (70, 19)]
COUNTS = {"train": 8, "val": 2, "test": 4}
TINY = ["model.filters=4", "model.blocks=2", "grid.size=32", "train.batch_size=4", "train.lr=0.02"]

OWN_MODEL = """
from torch import nn

def pixelwise(in_channels, out_channels):
    return nn.Sequential(nn.Conv2d(in_channels, 8, 1), nn.ReLU(), nn.Conv2d(8, out_channels, 1))
"""
OWN_LOSS = """
from torch import nn

def entropy(logits, labels):
    return nn.functional.cross_entropy(logits, labels.long())
"""
OWN_DATA = """
name: squares
layout: folder
structures: {3: left, 300: right}
colours: {'#ff0000': 3, navy: 300}
recipe:
  tiled: {size: 32, batch_size: 4}
  normalise: scale
  lr: 0.1
"""


@dataclass
class Swept:
    data: Path
    store: Path
    config: Path


def write_cases(root, draw):
    rng = np.random.default_rng(0)
    for split, number in COUNTS.items():
        for index in range(number):
            height, width = SHAPES[index % len(SHAPES)]
            blocks = rng.integers(0, 3, (height // 9 + 1, width // 9 + 1), np.uint8)
            classes = blocks.repeat(9, 0).repeat(9, 1)[:height, :width]
            for kind, pixels in zip(("images", "masks"), draw(classes, rng), strict=True):
                save(root / split / kind / f"{split} {index}.png", pixels)


def sweep(folder, *overrides):
    swept = Swept(folder / "data", folder / "store", folder / "config")
    places = [f"data.root={swept.data}", f"records={swept.store}"]
    command = [sys.executable, "-m", "workbench.sweep", *places, "workers=1", *overrides]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return swept


@pytest.fixture(scope="session")
def deep(tmp_path_factory, private_cache):
    """Grey 16-bit images whose high byte is the same in every pixel."""

    def draw(classes, rng):
        low = 100 * (classes == 1) + rng.integers(0, 80, classes.shape)
        return (0x8000 + low).astype(np.uint16), classes == 1

    folder = tmp_path_factory.mktemp("deep")
    write_cases(folder / "data", draw)
    return sweep(folder, "data=folder", *TINY, "grid=tiled,resized", "train.max_steps=60", "seed=1")


@pytest.fixture(scope="session")
def own(tmp_path_factory, private_cache):
    """Two classes drawn in colours, with a data set, a model and a loss of the user's."""

    def draw(classes, rng):
        colours = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 128]], np.uint8)[classes]
        return colours // 2 + rng.integers(0, 20, colours.shape, np.uint8), colours

    folder = tmp_path_factory.mktemp("own")
    write_cases(folder / "data", draw)
    for name, text in {
        "data/squares.yaml": OWN_DATA,
        "model/pixelwise.yaml": "_target_: squares_model.pixelwise",
        "loss/entropy.yaml": "_target_: squares_loss.entropy",
        "squares_model.py": OWN_MODEL,
        "squares_loss.py": OWN_LOSS,
    }.items():
        (folder / "config" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "config" / name).write_text(text)
    arm = ["data=squares", "model=pixelwise", "loss=entropy", "train.max_steps=60"]
    return sweep(folder, *arm, "seed=1,2", "--config-dir", "config")
