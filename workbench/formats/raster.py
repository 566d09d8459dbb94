"""The numbers that a mask's file holds, before anyone decides what they mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.formats.geometry import Geometry, Grid, spell_sides
from workbench.formats.grey_levels import present_values
from workbench.messages import UserError, some


class Segment(NamedTuple):
    name: str
    label: int | None  # its value in its layer. None has the layer to itself.
    layer: int


@dataclass(frozen=True)
class Raster:
    source: Path | str
    values: np.ndarray  # a picture is y, x, and a volume x, y, z
    geometry: Geometry | None = None  # pictures have none
    lossy: bool = False
    layered: bool = False  # a last axis holds the layers of its segments, or a channel a class
    segments: tuple[Segment, ...] = ()
    whole: Grid | None = None  # of the image that it was cropped from, where the file tells
    padded: bool = False  # with 0, to a larger grid

    @classmethod
    def of_channels(cls, source: Path, values: np.ndarray, geometry: Geometry | None) -> "Raster":
        layered = values.shape[-1] > 1
        return cls(source, values if layered else values[..., 0], geometry, layered=layered)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1] if self.layered else self.values.shape

    @property
    def grid(self) -> Grid:
        return Grid(self.source, self.shape, self.geometry)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(segment.name for segment in self.segments))

    @property
    def label_names(self) -> dict[int, str]:
        """The names of its values, if it is a label map as it stands."""
        named = {label: name for name, label, _ in self.segments if label}
        return {} if self.layered else named

    def refuse_padding(self, background: int) -> None:
        if background and self.padded:
            raise UserError(
                f"{self.source} is cropped, and the background is not 0. Save it on the whole grid."
            )

    def structure(self, name: str) -> "Raster":
        """The segments of this name as 0 and 1, or as probabilities if they are stored so."""
        parts = []
        for _, label, at in (each for each in self.segments if each.name == name):
            layer = self.values[..., at] if self.layered else self.values
            if label is None and layer.dtype.kind == "f":
                parts.append(layer.copy("K"))
            else:
                parts.append((layer != 0 if label is None else layer == label).view(np.uint8))
        values = parts.pop() if parts else np.zeros(self.shape, np.uint8, order="F")
        for part in parts:
            np.maximum(values, part, out=values)
        return Raster(self.source, values, self.geometry, whole=self.whole)

    def flattened(self, names: Mapping[int, str] | None = None) -> "Raster":
        """As one label map, in which each segment has the value of its name."""
        if not self.segments:
            if self.layered:
                raise UserError(
                    f"{self.source} has the shape {spell_sides(self.values.shape)}, with a channel "
                    "for each class, and a label map is needed here. Save the label of the highest "
                    "channel. If they are slices, save them as slices."
                )
            return self
        if not names and self.label_names:
            return self
        names = names or dict(enumerate(self.names, 1))
        labels = {name: label for label, name in names.items()}
        if unknown := [name for name in self.names if name not in labels]:
            raise UserError(
                f"{self.source} has the segments {some(unknown)}, and the labels name only "
                f"{some(labels, 12)}. Name each as the labels do."
            )
        if self.label_names and (loose := set(present_values(self.values)) - {*self.label_names}):
            raise UserError(f"{self.source} names no segment for the values {some(sorted(loose))}.")
        values = np.zeros(self.shape, np.min_scalar_type(max(names)), order="F")
        for name in self.names:
            inside = self.structure(name).values > 0.5
            if taken := int(values.max(where=inside, initial=0)):
                raise UserError(
                    f"{name} overlaps {names[taken]} in {self.source}, and a label map is needed "
                    "here. Give each voxel one label, and define the overlap as a region."
                )
            values[inside] = labels[name]
        segments = tuple(Segment(name, labels[name], 0) for name in self.names)
        return replace(self, values=values, layered=False, segments=segments)
