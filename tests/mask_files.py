"""Small masks for tests, and ways to save and score them."""

import nibabel
import numpy as np
from PIL import Image
from support import cli


def disc(x=30, y=22, radius=12, shape=(48, 64)):
    rows, columns = np.indices(shape)
    return (columns - x) ** 2 + (rows - y) ** 2 <= radius**2


TRUTH, GUESS = disc(), disc(34, 24, 11)


def dice(one, other):
    return 2 * np.sum(one & other) / (np.sum(one) + np.sum(other))


def save(path, pixels, **options):
    """Save a picture. A boolean array becomes white on black."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, np.ndarray):
        pixels = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    pixels.save(path, **options)
    return path


def save_volume(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine).to_filename(path)
    return path


def score(*arguments, metrics="dice"):
    return cli("score", *arguments, "--metrics", metrics, "--format", "csv")


def values(result, *keys):
    return result.frame.set_index(list(keys or ["structure"]))["value"].to_dict()


def refusal(result):
    assert result.status == 2 and not result.out, result
    return result.err
