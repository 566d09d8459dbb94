"""Reading DICOM series, segmentations and structure sets. Only pixels, grids and names get out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from workbench.files import file_digest
from workbench.formats.contours import fill_contours
from workbench.formats.dicom_files import (
    STRUCTURES,
    decoding,
    grid_drawn_on,
    headers_in,
    read_header,
    read_series,
    refuse_patient_in_path,
)
from workbench.formats.fitting import uncropped
from workbench.formats.geometry import Geometry, Grid, from_lps, refuse_oversized
from workbench.formats.raster import Raster, Segment
from workbench.formats.volumes import read_itk
from workbench.messages import UserError

KEPT = 2  # decoded files of each kind, since their structures are scored one at a time


def read_dicom_image(path: Path) -> tuple[np.ndarray, Geometry | None]:
    """A folder of slices or a file of many frames is a volume, and one frame is a picture."""
    if path.is_dir():
        files, grid = read_series(path)
        values = np.empty((*grid.shape, 1), np.float32, order="F")  # each slice has its own scale
        for at, file in enumerate(files):
            with decoding(file, "a grey DICOM slice"):
                values[:, :, at : at + 1] = read_itk(file, "GDCMImageIO")[0]
        return values, grid.geometry
    refuse_patient_in_path(path, header := read_header(path))
    if header.get("Modality") in STRUCTURES:
        raise UserError(f"{path} holds structures, not an image. Give the folder of its series.")
    with decoding(path, "a DICOM image"):
        values, geometry = read_itk(path, "GDCMImageIO")
    return (values, geometry) if values.shape[2] > 1 else (values[:, :, 0].swapaxes(0, 1), None)


def read_dicom_mask(path: Path, like: Grid | None, whole: bool) -> Raster:
    file, header = _structure_file(path)
    if header is None:
        values, geometry = read_dicom_image(path)
        if values.shape[-1] > 1:
            raise UserError(f"{path} is in colour. Export the mask as DICOM SEG.")
        return Raster(path, values[..., 0], geometry)
    refuse_patient_in_path(file, header)
    if header.Modality == "SEG":
        return _read_segmentation(file, file_digest(file))
    partner = None
    if like and like.geometry and like.geometry.placed:
        partner = like.shape, like.geometry.affine.tobytes()
    return _read_structure_set(file, file_digest(file), partner, whole)


def structure_names(path: Path) -> tuple[str, ...]:
    file, header = _structure_file(path)
    if header is None:
        return ()
    with decoding(file):
        named = _segments(header) if header.Modality == "SEG" else _regions(header)
    return tuple(dict.fromkeys(name for name, _ in named))


def _structure_file(path: Path) -> tuple[Path, Any]:
    """A folder stands for the SEG or RTSTRUCT that lies in it among its slices."""
    if not path.is_dir():
        header = read_header(path)
        return path, header if header.get("Modality") in STRUCTURES else None
    found = [f for f, header in headers_in(path).items() if header.get("Modality") in STRUCTURES]
    if len(found) > 1:
        raise UserError(f"{path} holds several SEG or RTSTRUCT files. Give each a case of its own.")
    return (found[0], read_header(found[0])) if found else (path, None)


def _segments(header: Any) -> list[tuple[str, int]]:
    """The 0 of a label map is its background."""
    listed = (each for each in header.SegmentSequence if each.SegmentNumber)
    return [(str(e.get("SegmentLabel") or e.SegmentNumber), int(e.SegmentNumber)) for e in listed]


@lru_cache(KEPT)
def _read_segmentation(path: Path, content: str) -> Raster:
    with decoding(path, "a DICOM SEG on evenly spaced slices"):
        import highdicom

        header = highdicom.seg.segread(path)
        space = header.get_volume_geometry()
        assert space is not None
        refuse_oversized(space.spatial_shape, path)
        grid = Grid(
            path, space.spatial_shape[::-1], Geometry(from_lps(space.affine)[:, [2, 1, 0, 3]])
        )

        def read(number: int) -> np.ndarray:
            values = header.get_volume(segment_numbers=[number]).array[..., 0].T
            certain = values.dtype.kind != "f" or not (values % 1).any()
            return values != 0 if certain else values.astype(np.float32)

        raster = _layered(grid, ((name, read(number)) for name, number in _segments(header)))
        uids = [each.SeriesInstanceUID for each in header.get("ReferencedSeriesSequence", [])]
    return uncropped(raster, grid_drawn_on(path, uids))


def _regions(header: Any) -> list[tuple[str, list[Any]]]:
    """Those that enclose something or are still empty, without points and open lines."""
    drawn = {
        each.ReferencedROINumber: each.get("ContourSequence") or []
        for each in header.get("ROIContourSequence", [])
    }
    regions = []
    for region in header.StructureSetROISequence:
        contours = drawn.get(region.ROINumber, [])
        closed = [each for each in contours if each.ContourGeometricType.startswith("CLOSED")]
        if closed or not contours:
            regions.append((str(region.get("ROIName") or region.ROINumber), closed))
    return regions


@lru_cache(KEPT)
def _read_structure_set(
    path: Path, content: str, partner: tuple[tuple[int, ...], bytes] | None, whole: bool
) -> Raster:
    header, like = read_header(path), None
    if partner:
        affine = np.frombuffer(partner[1]).reshape(4, 4)
        like = Grid("its image" if whole else "the other mask", partner[0], Geometry(affine))
    with decoding(path, "an RTSTRUCT"):
        uids = [
            series.SeriesInstanceUID
            for frame in header.get("ReferencedFrameOfReferenceSequence", [])
            for study in frame.get("RTReferencedStudySequence", [])
            for series in study.get("RTReferencedSeriesSequence", [])
        ]
        regions = [
            (name, [np.array(each.ContourData, float).reshape(-1, 3) for each in contours])
            for name, contours in _regions(header)
        ]
    series = None if whole else grid_drawn_on(path, uids)
    grid = series or like
    if not (grid and grid.geometry):
        raise UserError(
            f"{path} holds contours and no grid. Put the series that they were drawn on in its "
            "folder, or in a folder beside it."
        )

    def filled() -> Iterator[tuple[str, np.ndarray]]:
        to_index = np.linalg.inv(from_lps(grid.geometry.affine))  # type: ignore[union-attr]
        placed = [[each @ to_index[:3, :3].T + to_index[:3, 3] for each in c] for _, c in regions]
        try:
            masks = fill_contours(placed, grid.shape, clip=whole or bool(series))
        except ValueError as error:
            raise UserError(
                f"The contours of {path} {error} {grid.source}. Put the series that they were "
                "drawn on beside them, and save the other mask on its grid."
            ) from None
        yield from zip((name for name, _ in regions), masks, strict=True)

    return _layered(replace(grid, source=path), filled())


def _layered(grid: Grid, structures: Iterable[tuple[str, np.ndarray]]) -> Raster:
    """Structures share a layer where they do not overlap, so a hundred organs take a few."""
    layers: list[np.ndarray] = []
    segments: list[Segment] = []
    shared: list[int] = []
    for label, (name, inside) in enumerate(structures, 1):
        if inside.dtype != bool:  # probabilities
            segments.append(Segment(name, None, len(layers)))
            layers.append(inside)
            continue
        at = next((at for at in shared if not layers[at].any(where=inside)), len(layers))
        if at == len(layers):
            shared.append(at)
            layers.append(np.zeros(grid.shape, np.uint8, order="F"))
        layers[at] = layers[at].astype(np.min_scalar_type(label), copy=False)
        np.copyto(layers[at], label, where=inside)
        segments.append(Segment(name, label, at))
    if not layers:
        raise UserError(f"{grid.source} holds no structure. Export it again.")
    layered = len(layers) > 1
    values = np.stack([layer.T for layer in layers]).T if layered else layers[0]
    return Raster(grid.source, values, grid.geometry, layered=layered, segments=tuple(segments))
