"""Which files are pictures or volumes, and which files make up one."""

import re
import unicodedata
from pathlib import Path

PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".gif", ".bmp", ".pgm", ".ppm", ".pbm")
NIFTI = (".nii", ".nii.gz")
NRRD = (".nrrd", ".nhdr")
ITK = (*NRRD, ".mha", ".mhd")
DICOM = ".dcm"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def extension(path: Path) -> str:
    """In lower case, or empty where the workbench does not read this kind of file."""
    name = path.name.lower()
    return next((each for each in (*PICTURES, *NIFTI, *ITK, DICOM) if name.endswith(each)), "")


def stem(path: Path) -> str:
    """The name without its extension. macOS spells accents otherwise, so they are normalised."""
    return unicodedata.normalize("NFC", path.name[: len(path.name) - len(extension(path))])


def is_tiff(path: Path) -> bool:
    return _start(path).startswith(TIFF_STARTS)


def is_dicom(path: Path) -> bool:
    """Scanners often write their files without an extension."""
    if known := extension(path):
        return known == DICOM
    return _start(path)[128:] == b"DICM"


def dicom_files(folder: Path) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in shown if path.name != "DICOMDIR" and is_dicom(path))


def is_series(path: Path) -> bool:
    """Whether this is a folder of the slices of one DICOM volume, rather than of cases."""
    if not path.is_dir() or len(dicom_files(path)) < 2:
        return False
    from workbench.formats.dicom_files import holds_one_series

    return holds_one_series(path)


def files_of(path: Path) -> list[Path]:
    """The slices of a series, a detached header and its voxels, or just the file."""
    if path.is_dir():
        return dicom_files(path)
    if extension(path) not in (".mhd", ".nhdr"):
        return [path]
    header = path.read_text(errors="replace")
    named = re.findall(r"(?m)^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", header)
    return [path, *(path.parent / name for name in named if (path.parent / name).is_file())]


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(132)
