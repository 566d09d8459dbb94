"""Predictions with a channel for each class or region, as nnU-Net's .npz has."""

from functools import cached_property

import numpy as np

from workbench.data.labels import Labels, Structure
from workbench.formats.geometry import spell_sides
from workbench.formats.grey_levels import full_scale
from workbench.formats.rasters import Raster
from workbench.messages import UserError, count, some


class Channels:
    """Channel n is the label n. With fewer channels, they are the structures in order."""

    def __init__(self, raster: Raster, labels: Labels) -> None:
        self.raster, self.labels = raster, labels
        size, classes = raster.values.shape[-1], list(labels.names)
        high = 0 if raster.values.dtype.kind == "f" else int(raster.values.max())
        if high > 1 and high * size < full_scale(high) // 2:  # too faint for probabilities
            raise UserError(
                f"{raster.source} has the shape {spell_sides(raster.values.shape)}, and its "
                f"channels hold labels up to {high}. Save one label map, or each class's "
                "probabilities."
            )
        held: list[Structure] = []
        if size == len(labels.structures) and not self._adds_up():
            held = list(labels.structures)  # sigmoids, without the background
        elif size > max(classes) and min(classes) > 0:
            held = list(range(size))
        elif size == len(classes) + 1:
            held = [0, *classes]
        if not held or labels.background or (0 in held and self._lacks_background()):
            raise UserError(
                f"{raster.source} has {count(size, 'channel')}, and the references hold "
                f"{some(labels.structures.values())}. Give a channel for the background, 0, and "
                "then one for each label, and name them all with --labels."
            )
        self.places = {structure: place for place, structure in enumerate(held)}

    def _adds_up(self) -> bool:
        """Whether it is a softmax, which has the background among its channels."""
        return all(np.allclose(part.sum(-1), 1, atol=0.01) for part in self.raster.values)

    def _lacks_background(self) -> bool:
        """Whether these are sigmoids of structures alone, so that most pixels belong to none."""
        sample = self.raster.values[::4, ::4]
        return bool(sample.min() >= 0 and np.median(sample.sum(-1)) < 0.5)

    def likeliest(self) -> np.ndarray:
        values = self.raster.values
        kind = np.min_scalar_type(max(*self.labels.names, len(self.places)))
        if self.labels.regions and 0 not in self.places:
            return self._from_regions(kind)
        # A channel at a time: argmax would copy them all, to bring each pixel's side by side.
        first, *others = self.places
        highest = values[..., 0].copy("K")
        labels = np.full_like(highest, first, kind)
        for place, label in enumerate(others, 1):
            np.copyto(labels, kind.type(label), where=values[..., place] > highest)
            np.maximum(highest, values[..., place], out=highest)
        if np.isnan(highest.max()):
            raise UserError(f"{self.raster.source} holds NaN. Check what the network puts out.")
        return labels if 0 in self.places else labels * (highest > self._certainty / 2)

    def _from_regions(self, kind: np.dtype) -> np.ndarray:
        """Inner regions over outer ones, as in nnU-Net, in whichever order their channels come."""
        regions = list(map(set, self.labels.regions.values()))
        labels: dict[tuple[int, ...], int] = {}  # by the places of the regions that hold them
        for label in self.labels.names:
            labels.setdefault(tuple(n for n, each in enumerate(regions) if label in each), label)
        predicted, half = np.zeros(self.raster.shape, kind), self._certainty / 2
        for places in sorted(labels, key=lambda places: (len(places), places)):
            inner = [n for n in places if not any(regions[m] < regions[n] for m in places)]
            predicted[(self.raster.values[..., inner] > half).all(-1)] = labels[places]
        return predicted

    def probabilities(self, structure: Structure) -> np.ndarray:
        certainty = self._certainty
        if structure in self.places:
            channel = self.raster.values[..., self.places[structure]].astype(np.float32, copy=False)
            return channel if certainty == 1 else channel / certainty
        assert isinstance(structure, tuple)
        return np.minimum(sum(map(self.probabilities, structure)), 1)

    @cached_property
    def _certainty(self) -> int:
        values = self.raster.values
        low, high = float(values.min()), float(values.max())
        if values.dtype.kind != "f" and low >= 0:
            return 1 if high <= 1 else full_scale(high)
        if not -1e-3 <= low <= high <= 1 + 1e-3:
            raise UserError(
                f"{self.raster.source} holds values from {low:g} to {high:g}, which are not "
                "probabilities. Save it after the softmax or sigmoid."
            )
        return 1
