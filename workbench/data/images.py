"""A case's image, from one file or from a file for each channel."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from workbench.formats.geometry import Geometry, Grid
from workbench.messages import UserError, some

CHANNEL = re.compile(r"(.+)_(\d{4})")


def group_channels(files: Mapping[str, Path]) -> dict[str, tuple[Path, ...]]:
    """x_0000 and x_0001 are the channels of x, where every file is named so."""
    cases: dict[str, dict[int, Path]] = defaultdict(dict)
    for name, path in files.items():
        if not (found := CHANNEL.fullmatch(name)):
            return {name: (path,) for name, path in files.items()}
        cases[found[1]][int(found[2])] = path
    if not any(0 in channels for channels in cases.values()):
        return {name: (path,) for name, path in files.items()}
    wanted = range(1 + max(max(channels) for channels in cases.values()))
    if lost := [f"{name}_{n:04}" for name in cases for n in wanted if n not in cases[name]]:
        raise UserError(
            f"Files that end in _0000, _0001 and so on are a case's channels, and "
            f"{next(iter(files.values())).parent} lacks {some(lost)}. Add what is missing."
        )
    return {name: tuple(channels[n] for n in wanted) for name, channels in cases.items()}


def read_channels(
    paths: Sequence[Path], dims: int | None = None
) -> tuple[np.ndarray, Geometry | None]:
    """(*space, channel), on the grid of the first file.

    `dims` tells slices from channels in a TIFF that does not name its axes.
    """
    from workbench.formats.fitting import fit
    from workbench.formats.images import read_image
    from workbench.formats.raster import Raster

    image, geometry = read_image(paths[0], dims)
    if paths[1:]:
        grid = Grid(paths[0], image.shape[:-1], geometry)
        others = (Raster(path, *read_image(path, dims), layered=True) for path in paths[1:])
        image = np.concatenate([image, *(fit(each, grid).values for each in others)], axis=-1)
    signed_picture = image.ndim == 3 and image.dtype.kind == "i"
    return image.astype(np.float32) if signed_picture else image, geometry


def spaced(
    spacing: Sequence[float], dims: int, source: object, own: Geometry | None = None
) -> Geometry:
    """The geometry that data.spacing gives a file, unless its `own` has a real spacing."""
    if len(spacing) not in (1, dims):
        raise UserError(
            f"data.spacing has {len(spacing)} numbers, and {source} has {dims} axes. Give the "
            f"millimetres along {'x and y' if dims == 2 else 'x, y and z'}, or one number for all."
        )
    steps = np.diag([*np.broadcast_to(spacing, dims), 1.0, 1.0][:4])
    if own:
        return Geometry(own.affine @ steps, own.placed) if own.is_placeholder else own
    return Geometry(steps[:, [1, 0, 2, 3]] if dims == 2 else steps, placed=False)  # rows first
