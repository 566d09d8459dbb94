"""A case's files as a reference, a prediction and its probabilities, all on one grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workbench.data.labels import VOIDS, WHITES, Labels, Structure, is_among, refuse_void
from workbench.formats.extensions import extension
from workbench.formats.grey_levels import present_values
from workbench.formats.masks import Mask, as_mask, probability_scale, whole_numbers
from workbench.formats.rasters import Raster, read_layers, read_raster
from workbench.messages import UserError, some
from workbench.metrics.structures import Probabilities
from workbench.scoring.aligning import align, read_pair, resized, spacing_of
from workbench.scoring.case_files import FilePair, Selection
from workbench.scoring.channels import Channels
from workbench.scoring.pairs import ScoredPair, ScoreOptions, Spacing, Truth
from workbench.scoring.predictions import Decoding, read_prediction


@dataclass(frozen=True)
class Loaded:
    """A case as its files hold it, before the set has said what its values mean."""

    files: FilePair
    options: ScoreOptions
    reference: Mask
    outside: np.ndarray | None  # pixels that do not count
    spacing: Spacing
    prediction: Raster
    beside: Raster | None = None  # the probabilities from which its labels were made

    @classmethod
    def of(
        cls, files: FilePair, options: ScoreOptions, reference: Raster, prediction: Raster | None
    ) -> "Loaded":
        (own_part, predicted_part), declared = files.parts, options.labels
        outside = _outside(files.within, reference, options) if files.within else None
        if isinstance(own_part, tuple) and declared.ignore:
            outside = declared.ignored(_label_map(reference), outside)
        elif isinstance(own_part, tuple) and declared.names:
            _refuse_void(reference, declared)
        for raster in filter(None, (reference, prediction)):
            raster.refuse_padding(declared.background)
        mask = as_mask(_picked(reference, own_part, declared).flattened(), options.known)
        if prediction is None:
            nothing = np.zeros_like(mask.values, np.uint8)
            stored = nothing if files.structure else declared.as_stored(nothing)
            prediction = Raster("no file", stored)
        else:
            binary = predicted_part == (1,) and len(declared.names) == 1
            prediction = _picked(prediction, tuple(WHITES) if binary else predicted_part, declared)
        return cls(
            files, options, mask, outside, spacing_of(reference, options.spacing), prediction
        )

    def truth(self, labels: Labels) -> Truth:
        return Truth.of(self.reference, labels, self.spacing, self.outside, self.options.left_out)

    def decode(
        self, labels: Labels, scale: int | None = None
    ) -> tuple[np.ndarray, Decoding, Probabilities]:
        """The prediction as labels, how it was read, and each structure's probabilities."""
        raster, shape = self.prediction, self.reference.values.shape
        if self.files.structure is not None and not scale:
            raster = self._one_structure(labels)
        predicted, decoding = read_prediction(raster, labels, self.options.threshold, scale)
        maps = self.beside or raster
        channels = Channels(maps, labels) if maps.layered else None
        if channels and self.beside:
            _require_agreement(channels, predicted, raster.source)

        def map_of(structure: Structure) -> np.ndarray:
            if channels:
                return resized(channels.probabilities(structure), shape)
            if self.beside or decoding.soft:
                return resized(_as_shares(maps, decoding), shape)
            return resized(is_among(predicted, structure).astype(np.float32), shape)

        soft = decoding.soft or bool(self.beside)
        return resized(predicted, shape), replace(decoding, soft=soft), map_of

    def score(self, labels: Labels, scale: int | None = None) -> tuple[ScoredPair, np.ndarray]:
        """The scores, and the prediction as the labels that were scored."""
        predicted, decoding, map_of = self.decode(labels, scale)
        structures, extent = self.truth(labels).score(predicted, self.options.metrics, map_of)
        facts = self.reference.present, self.reference.cut, decoding, extent
        return ScoredPair(labels, *facts, structures), predicted

    def _one_structure(self, labels: Labels) -> Raster:
        """In a file of one structure, any one value is the foreground."""
        files, prediction, values = self.files, self.prediction, self.prediction.values
        if len(set(self.reference.present) - set(labels.ignore)) > 1:
            raise UserError(
                f"{files.reference} should hold {files.structure} alone, but has the labels "
                f"{some(self.reference.present)}. Save it as a binary mask."
            )
        highest = values.max()
        if highest > 1 and highest % 1 == 0 and not prediction.lossy:
            foreground = values == highest
            if np.count_nonzero(foreground) == np.count_nonzero(values):
                return replace(prediction, values=foreground)
        return prediction


def load(
    files: FilePair,
    options: ScoreOptions,
    read: Callable[[Path, Path | None], tuple[Raster, Raster | None]] | None = None,
) -> Loaded:
    how = options.colours, options.resize, options.same_grid
    reference, prediction = files.reference, files.prediction
    rasters = read(reference, prediction) if read else read_pair(reference, prediction, *how)
    loaded = Loaded.of(files, options, *rasters)
    wanted = options.needs_probabilities or options.threshold is not None
    if not (wanted and files.prediction and (path := saved_beside(files))):
        return loaded
    maps = read_layers(path, None, read_layers(files.prediction, options.colours).grid)
    maps = maps if options.same_grid else align(rasters[0], maps, options.resize)
    if options.threshold is None:
        return replace(loaded, beside=maps)
    return replace(loaded, prediction=maps)


def saved_beside(files: FilePair) -> Path | None:
    """nnU-Net keeps the probabilities of case.nii.gz in case.npz."""
    if files.structure is not None or not files.prediction or not extension(files.prediction):
        return None
    name = files.prediction.name[: -len(extension(files.prediction))]
    path = files.prediction.with_name(f"{name}.npz")
    return path if path.exists() else None


def _require_agreement(channels: Channels, predicted: np.ndarray, source: object) -> None:
    """Post-processing moves a few voxels. Axes in another order move most."""
    likeliest, marked = channels.likeliest() != 0, predicted != 0
    sizes = np.count_nonzero(likeliest), np.count_nonzero(marked)
    if 2 * np.count_nonzero(likeliest & marked) < min(sizes):
        raise UserError(
            f"{channels.raster.source} marks other voxels than {source}, so it is not that mask's "
            "probabilities as class, z, y, x. Save it so, on the same grid."
        )


def _as_shares(raster: Raster, decoding: Decoding) -> np.ndarray:
    """From 0 to 1, but for logits, which stay as they are."""
    values = raster.values
    if decoding.scale:
        return values.astype(np.float32) / decoding.scale
    values = values.astype(np.result_type(values, np.float32), copy=False)
    try:
        return values / probability_scale(raster)
    except UserError:
        return values


def _picked(raster: Raster, part: Selection, declared: Labels) -> Raster:
    if isinstance(part, str):
        return raster.structure(part)
    if part:
        inside = is_among(declared.apply(_label_map(raster)), part)
        return Raster(raster.source, inside.view(np.uint8), raster.geometry)
    return raster.flattened() if raster.segments else raster


def _refuse_void(reference: Raster, declared: Labels) -> None:
    if reference.values.max() in VOIDS or reference.values.min() in VOIDS:
        refuse_void(set(present_values(_label_map(reference))) - {declared.background}, declared)


def _label_map(raster: Raster) -> np.ndarray:
    if (values := whole_numbers(raster.flattened())) is None:
        raise UserError(f"{raster.source} holds fractions. Save each label as a whole number.")
    return values


def _outside(within: Path, reference: Raster, options: ScoreOptions) -> np.ndarray:
    view = read_raster(within)
    if not (options.same_grid and view.shape == reference.shape):
        view = align(reference, view)
    if not (mask := as_mask(view)).present:
        raise UserError(f"{within} marks nothing, so no pixel would count. Check --within.")
    return mask.values == 0
