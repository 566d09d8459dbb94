"""Which files are pictures or volumes, by their names."""

import unicodedata
from pathlib import Path

PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".gif", ".bmp", ".pgm", ".ppm", ".pbm")
NIFTI = (".nii", ".nii.gz")
ITK = (".nrrd", ".nhdr", ".mha", ".mhd")


def extension(path: Path) -> str:
    """In lower case, or empty where the workbench does not read this kind of file."""
    name = path.name.lower()
    return next((each for each in (*PICTURES, *NIFTI, *ITK) if name.endswith(each)), "")


def stem(path: Path) -> str:
    """The name without its extension. macOS spells accents otherwise, so they are normalised."""
    return unicodedata.normalize("NFC", path.name[: len(path.name) - len(extension(path))])
