"""Reading the probabilities that nnU-Net saves: class, z, y, x, with one slice for a picture."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from workbench.formats.geometry import Grid, spell_sides
from workbench.formats.raster import Raster
from workbench.messages import UserError

KEYS = ("probabilities", "softmax")  # in its second and its first version
REORIENTED = (b"reoriented_affine", b"original_orientation")  # in the .pkl beside them


def read_array(path: Path, like: Grid | None) -> Raster:
    """The array tells nothing of its place, so it takes that of its partner."""
    if like is None:
        raise UserError(f"{path} is an array with no header. Save references as PNG or NIfTI.")
    saved, from_nnunet = _load(path)
    if not from_nnunet and len(like.shape) == 3 and like.shape[0] == like.shape[2]:
        raise UserError(f"The axes of {path} could be x, y, z or z, y, x. Save it as NIfTI.")
    if like.geometry and saved.ndim == 4 and _was_reoriented(path):
        from nibabel.orientations import apply_orientation, io_orientation, ornt_transform

        turns = ornt_transform(io_orientation(np.eye(4)), io_orientation(like.geometry.affine))
        saved = apply_orientation(saved.T, turns).T
    array = saved[:, 0] if len(like.shape) == 2 and saved.shape[1:-2] == (1,) else saved
    axes = like.axes_of(array.shape)
    if axes is None:
        raise UserError(
            f"{path} has the shape {spell_sides(saved.shape)}, and {like.source} has "
            f"{spell_sides(like.shape)}. Save it as class, z, y, x on the grid of the reference."
        )
    array = np.moveaxis(array, axes.index("C"), -1) if "C" in axes else array[..., None]
    return Raster.of_channels(path, array.swapaxes(0, 2) if "Z" in axes else array, like.geometry)


def _load(path: Path) -> tuple[np.ndarray, bool]:
    try:
        saved = np.load(path)
        if isinstance(saved, np.ndarray):
            return saved, False
        with saved:
            keys = [key for key in KEYS if key in saved] or saved.files
            if len(keys) != 1:
                raise UserError(f"{path} holds no array called probabilities. Name it so.")
            return saved[keys[0]], keys[0] in KEYS
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged or holds no numbers. Save it again.") from error


def _was_reoriented(path: Path) -> bool:
    """Two of nnU-Net's readers turn volumes to RAS, and only their labels back.

    The pickle is searched and not loaded, since loading one can run code.
    """
    facts = path.with_suffix(".pkl")
    return facts.is_file() and any(word in facts.read_bytes() for word in REORIENTED)
