"""A case's mask on the grid of its image, with a value for each combination of named structures."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from workbench.data.pairing import name_files
from workbench.formats.extensions import is_series
from workbench.formats.fitting import fit
from workbench.formats.geometry import Grid
from workbench.formats.grey_levels import present_values
from workbench.formats.masks import Mask, as_mask
from workbench.formats.rasters import read_layers
from workbench.messages import UserError, some

Segments = dict[str, list[int]]  # the values that make up each structure


def read_on_grid(
    path: Path,
    grid: Grid,
    colours: Mapping[str, int] | None,
    known: Collection[int],
    background: int,
) -> tuple[Mask, Segments | None]:
    if path.is_dir() and not is_series(path):
        return _combined(_structure_files(path, grid), grid)
    raster = fit(read_layers(path, colours, grid, whole=True), grid)
    raster.refuse_padding(background)
    if not raster.segments:
        return as_mask(raster.flattened(), {*known, *(colours or {}).values()}), None
    if raster.label_names:
        raster.flattened(dict(enumerate(raster.names, 1)))  # refuses a value without a name
    return _combined(((n, raster.structure(n).values > 0.5) for n in raster.names), grid)


def _structure_files(folder: Path, grid: Grid) -> Iterator[tuple[str, np.ndarray]]:
    for name, path in name_files(folder).items():
        mask = as_mask(fit(read_layers(path, None, grid, whole=True), grid).flattened())
        if len(mask.present) > 1:
            raise UserError(
                f"{path} holds the labels {some(mask.present)}. In a folder for one case, each "
                "file is one structure: move it out, or save it as 0 and 1."
            )
        yield name, mask.values != 0


def _combined(structures: Iterable[tuple[str, np.ndarray]], grid: Grid) -> tuple[Mask, Segments]:
    """One structure is held at a time, since a case may have a hundred."""
    values = np.zeros(grid.shape, np.uint8, order="F" if len(grid.shape) > 2 else "C")
    combinations: list[tuple[str, ...]] = [()]
    names = []
    for name, inside in structures:
        names.append(name)
        before, places = np.unique(values.T[inside.T], return_inverse=True)
        values = values.astype(np.min_scalar_type(len(combinations) + len(before)), copy=False)
        values.T[inside.T] = len(combinations) + places
        combinations += [(*combinations[value], name) for value in before]
    present = present_values(values)
    segments = {name: [n for n in present if name in combinations[n]] for name in names}
    return Mask(values, present), segments
