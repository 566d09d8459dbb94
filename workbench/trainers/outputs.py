"""The files that a program left for its cases, as predictions."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.data.dataset import Dataset
from workbench.data.images import spaced
from workbench.data.labels import Labels
from workbench.data.pairing import match_names
from workbench.formats.extensions import extension, stem
from workbench.formats.fitting import Misfit, fit
from workbench.formats.geometry import Grid
from workbench.formats.masks import probability_scale
from workbench.formats.rasters import Raster, read_layers
from workbench.messages import UserError, count, some
from workbench.scoring.arrays import Prediction
from workbench.scoring.channels import Channels
from workbench.scoring.predictions import read_prediction
from workbench.trainers.contract import CaseImage

ARRAYS = ".npy", ".npz"


def read_outputs(
    out: Path, cases: Mapping[str, CaseImage], dataset: Dataset
) -> Iterator[Prediction]:
    """`cases` is keyed by the names of their files."""
    files, labels = _find(out, cases), dataset.labels
    scale = None
    if len(labels.names) == 1:  # a faint 8-bit map looks like labels, until the others are seen
        for name, case in cases.items():
            raster = _read(files[name], case, dataset)
            if raster.layered or raster.values.dtype.kind not in "iu":
                break
            if scale := read_prediction(raster, labels)[1].scale:
                break
    for name, case in cases.items():
        yield _prediction(_read(files[name], case, dataset), case, labels, scale)


def _find(out: Path, cases: Mapping[str, CaseImage]) -> dict[str, Path]:
    found, written = defaultdict(list), sorted(out.iterdir())
    for path in written:
        if extension(path) or path.suffix in ARRAYS:
            found[stem(path if extension(path) else path.with_suffix(""))].append(path)
    wanted = {name: unicodedata.normalize("NFC", name) for name in cases}
    if found.keys().isdisjoint(wanted.values()):  # such as eye_01_pred.png
        own, theirs = match_names(
            *({n: Path(n) for n in each} for each in (wanted.values(), found))
        )
        partners = {own[name].name: theirs[name].name for name in own.keys() & theirs.keys()}
        wanted = {name: partners.get(plain, plain) for name, plain in wanted.items()}
    files = {name: found[plain] for name, plain in wanted.items()}
    if missing := [name for name, paths in files.items() if not paths]:
        held = some((path.name for path in written), 3) or "nothing"
        raise UserError(
            f"its program wrote no prediction for {count(len(missing), 'case')}: {some(missing)}. "
            f"Each case outside train needs a file such as {missing[0]}.png or "
            f"{missing[0]}.nii.gz in {{out}}, which holds {held}."
        )
    if twice := next((paths for paths in files.values() if len(paths) > 1), None):
        raise UserError(f"its program wrote {some(p.name for p in twice)}. Write one per case.")
    return {name: paths[0] for name, paths in files.items()}


def _read(path: Path, case: CaseImage, dataset: Dataset) -> Raster:
    grid = Grid(f"the image of {case.name}", tuple(case.image.shape[:-1]), case.image.geometry)
    raster = read_layers(path, dataset.spec.colours, grid)
    if (spacing := dataset.spec.spacing) and raster.geometry and path.suffix not in ARRAYS:
        raster = replace(raster, geometry=spaced(spacing, dataset.dims, path, raster.geometry))
    try:
        return fit(raster.flattened() if raster.segments else raster, grid)
    except Misfit as misfit:
        remedy = "Save each prediction at its image's size and, for a volume, with its header."
        raise UserError(f"{misfit.difference} {remedy}") from misfit


def _prediction(raster: Raster, case: CaseImage, labels: Labels, scale: int | None) -> Prediction:
    drawn, decoding = read_prediction(raster, labels, scale=scale)
    if unknown := set(decoding.labels) - set(labels.names):
        raise UserError(
            f"{raster.source} holds the labels {some(sorted(unknown))}, and the masks have only "
            f"{some(labels.names)}. Save the masks' own values."
        )

    def of_channels() -> np.ndarray:
        channels = Channels(raster, labels)
        if not channels.places.keys() >= labels.names.keys():
            raise UserError(f"{raster.source} has a channel a region. Give each label a channel.")
        planes = np.stack([channels.probabilities(label) for label in labels.names])
        return np.concatenate([1 - planes.sum(0, keepdims=True), planes])

    def of_one_map() -> np.ndarray:
        plane = raster.values.astype(np.float32) / (decoding.scale or probability_scale(raster))
        return np.stack([1 - plane, plane])

    # A map that is certain everywhere holds whole numbers.
    is_certain = labels.binary and raster.values.dtype.kind == "f"
    soft = of_channels if raster.layered else of_one_map if decoding.soft or is_certain else None
    return Prediction(case.split, case.name, drawn, probabilities=soft)
