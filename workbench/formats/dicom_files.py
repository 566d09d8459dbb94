"""DICOM headers: which files make up a series, and where its slices lie.

Messages end up in records, so none quotes a tag, or a library's error, which might.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from workbench.formats.extensions import dicom_files, stem
from workbench.formats.fitting import DRIFT_SLACK, SKEW_SLACK
from workbench.formats.geometry import Geometry, Grid, from_lps, refuse_oversized
from workbench.messages import UserError

STRUCTURES = ("SEG", "RTSTRUCT")
NOT_SLICES = (*STRUCTURES, "RTDOSE")
SORTING_TAGS = (
    *("SOPClassUID", "Modality", "SeriesInstanceUID", "NumberOfFrames", "Rows", "Columns"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
)

warnings.filterwarnings("ignore", module="pydicom|highdicom")


@contextmanager
def decoding(path: Path, what: str = "DICOM") -> Iterator[None]:
    if not (find_spec("pydicom") and find_spec("highdicom")):
        raise UserError("Reading DICOM needs an extra: pip install 'workbench[dicom]'.")
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(
            f"{path} is damaged or is not {what} ({type(error).__name__}). Export it again."
        ) from None


def read_header(path: Path, tags: Sequence[str] | None = None) -> Any:
    with decoding(path):
        import pydicom

        header = pydicom.dcmread(
            path, stop_before_pixels=True, force=True, specific_tags=[*tags] if tags else None
        )
        header.SOPClassUID  # noqa: B018  # anything parses when forced, but only DICOM has this
        return header


def refuse_patient_in_path(path: Path, header: Any) -> None:
    """Records name cases by their files, and say where those lie."""
    if header.get("PatientIdentityRemoved") == "YES":
        return
    name, number = (str(header.get(tag) or "").lower() for tag in ("PatientName", "PatientID"))
    words = set(re.findall(r"[^\W\d_]{2,}", str(path.absolute()).lower()))
    names = set(re.findall(r"[^\W\d_]{2,}", " ".join(name.split("^")[:2])))
    named = "^" in name and len(names) > 1 and names <= words
    numbered = sum(map(str.isdigit, number)) >= 5 and number in str(path.absolute()).lower()
    if (named or numbered) and name != number:  # pseudonyms fill both tags alike
        raise UserError(
            "A DICOM file or its folder is named after the patient's name or ID, and records "
            "keep file names. Rename the files and folders by case, such as case_001."
        )


def holds_one_series(folder: Path) -> bool:
    slices = _slices(folder)
    single = all(int(header.get("NumberOfFrames") or 1) == 1 for header in slices.values())
    series = {header.get("SeriesInstanceUID") for header in slices.values()}
    return len(slices) > 1 and single and len(series) == 1


def headers_in(folder: Path) -> dict[Path, Any]:
    return _headers(tuple((file, file.stat().st_mtime_ns) for file in dicom_files(folder)))


def read_series(folder: Path, uid: str | None = None) -> tuple[list[Path], Grid]:
    """The slices in order, and their grid as x, y, z."""
    slices = {
        file: header
        for file, header in _slices(folder).items()
        if uid in (None, header.get("SeriesInstanceUID"))
    }
    if len({header.get("SeriesInstanceUID") for header in slices.values()}) != 1:
        raise UserError(f"{folder} must hold one DICOM series. Give each a folder of its own.")
    files, first = list(slices), next(iter(slices.values()))
    refuse_patient_in_path(folder, read_header(files[0]))
    with decoding(folder, "a series of DICOM slices with their positions"):
        planes = np.array([_plane(header) for header in slices.values()])
        positions = np.array([header.ImagePositionPatient for header in slices.values()], float)
        across, down, (dy, dx, _) = planes[0, :3], planes[0, 3:6], planes[0, 6:9]
        normal, thickness = np.cross(across, down), float(first.get("SliceThickness") or 1)
    order = np.argsort(positions @ normal)
    positions = positions[order]
    step = (positions[-1] - positions[0]) / (len(files) - 1) if files[1:] else normal * thickness
    drift = positions - np.linspace(positions[0], positions[-1], len(files))
    if np.ptp(planes, axis=0).max() > SKEW_SLACK or not (
        np.abs(drift).max() < DRIFT_SLACK * (step @ normal)
    ):
        raise UserError(
            f"The slices in {folder} are not parallel and evenly spaced. Check that none is "
            "missing or repeated, and that the folder holds no scout and only one time point."
        )
    affine = np.eye(4)
    affine[:3] = np.column_stack([across * dx, down * dy, step, positions[0]])
    shape = int(first.Columns), int(first.Rows), len(files)
    refuse_oversized(shape, folder)
    return [files[at] for at in order], Grid(folder, shape, Geometry(from_lps(affine)))


def grid_drawn_on(path: Path, uids: Sequence[str]) -> Grid | None:
    """That of the series which a file refers to, if it lies beside the file or a folder away."""
    home = path.absolute().parent
    beside = _folders_in(home.parent) if uids else []
    same_name = [each / name for each in beside for name in (stem(path), home.name)]
    for folder in (home, *same_name, *_folders_in(home), *beside) if uids else ():
        try:
            shared = _series_in(folder, folder.stat().st_mtime_ns, folder == home).intersection(
                uids
            )
        except (OSError, UserError):  # no such folder, or somebody else's
            continue
        if shared:
            return read_series(folder, min(shared))[1]
    return None


@cache
def _series_in(folder: Path, changed: int, mixed: bool) -> frozenset[str]:
    """The first slice speaks for a folder that is not `mixed`."""
    headers = (read_header(file, SORTING_TAGS) for file in dicom_files(folder))
    uids = (header.get("SeriesInstanceUID") for header in headers if _is_slice(header))
    return frozenset(islice(uids, None if mixed else 1))


def _folders_in(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if each.is_dir())
    except OSError:
        return []


def _plane(header: Any) -> list[float]:
    sides = [*header.PixelSpacing, header.Rows, header.Columns]
    return [float(each) for each in (*header.ImageOrientationPatient, *sides)]


def _is_slice(header: Any) -> bool:
    return "Rows" in header and header.get("Modality") not in NOT_SLICES


def _slices(folder: Path) -> dict[Path, Any]:
    return {file: header for file, header in headers_in(folder).items() if _is_slice(header)}


@lru_cache(maxsize=4)
def _headers(files: tuple[tuple[Path, int], ...]) -> dict[Path, Any]:
    return {file: read_header(file, SORTING_TAGS) for file, _ in files}
