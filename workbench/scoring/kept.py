"""The predicted masks that a record keeps."""

from pathlib import Path
from urllib.parse import quote

import numpy as np

from workbench.data.labels import Labels
from workbench.formats.geometry import Geometry
from workbench.formats.images import write_labels
from workbench.formats.rasters import read_raster
from workbench.messages import UserError
from workbench.store.record import MASKS

SUFFIXES = (".png", ".nii.gz")


def kept_mask(record: Path, split: str, key: str, suffix: str = ".png") -> Path:
    """Where a record keeps a case's predicted mask. No case name can lead out of the folder."""
    return record / MASKS / split / (quote(key, safe="") + suffix)


def keep_prediction(
    record: Path,
    split: str,
    key: str,
    values: np.ndarray,
    labels: Labels,
    geometry: Geometry | None,
) -> None:
    """Keep labels as they were scored. A binary picture is white, so that it can be looked at."""
    picture, volume = (kept_mask(record, split, key, suffix) for suffix in SUFFIXES)
    picture.unlink(missing_ok=True)  # of an earlier reading
    if values.ndim == 2 and values.min() >= 0 and values.max() < 2**16:
        write_labels(picture, values, None, white=labels.binary and values.max() == 1)
    else:
        write_labels(volume, values, geometry)


def find_kept(record: Path, split: str, key: str) -> Path:
    for suffix in SUFFIXES:
        if (path := kept_mask(record, split, key, suffix)).exists():
            return path
    raise UserError(
        f"{record} has lost its predicted mask of {key}. `workbench verify` checks the store."
    )


def read_kept(path: Path, labels: Labels) -> np.ndarray:
    values = read_raster(path).values
    return (values != 0).view(np.uint8) if labels.binary and values.max() == 255 else values
