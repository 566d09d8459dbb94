"""Small training data sets for tests."""

import zlib

import numpy as np
import pytest
from mask_files import TRUTH, save

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError

CASES = {"train": ["a", "b"], "val": ["c"], "test": ["d"]}


def photograph(name, shape=(*TRUTH.shape, 3), dtype=np.uint8):
    """Noise that is the same for the same name."""
    rng = np.random.default_rng(zlib.crc32(str(name).encode()))
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def write_folder(root, mask=TRUTH, cases=CASES, suffix=".png", **options):
    for split, names in cases.items():
        for name in names:
            save(root / split / "images" / f"{name}.png", photograph(name))
            save(root / split / "masks" / f"{name}{suffix}", mask, **options)
    return root


def write_manifest(root, rows, columns="split"):
    """Each row is a case's name, and then its cells under `columns`."""
    lines = [f"case,image,mask,{columns}".rstrip(",")]
    for name, *cells in rows:
        save(root / "images" / f"{name}.png", photograph(name, (8, 8)))
        save(root / "masks" / f"{name}.png", np.eye(8, dtype=bool))
        lines.append(",".join([name, f"images/{name}.png", f"masks/{name}.png", *cells]))
    (root / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    return root / "cases.csv"


def load(place, layout=None, **settings):
    if place.suffix == ".csv":
        return load_dataset(DataSpec("csv", manifest=str(place), **settings))
    return load_dataset(DataSpec(layout or "folder", str(place), **settings))


def refused(place, layout=None, **settings):
    with pytest.raises(UserError) as refusal:
        load(place, layout, **settings)
    return str(refusal.value)


def names(dataset):
    return {split: [case.name for case in dataset.split(split)] for split in CASES}


def digests(dataset):
    return dataset.training_digest, dataset.evaluation_digest
