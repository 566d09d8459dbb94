"""VISCERAL Anatomy3's file names: a binary mask for each volume and structure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workbench.formats.extensions import stem
from workbench.messages import UserError, some

RADLEX = {
    58: "liver",
    86: "spleen",
    170: "pancreas",
    187: "gallbladder",
    237: "urinary bladder",
    480: "aorta",
    1247: "trachea",
    1302: "right lung",
    1326: "left lung",
    2473: "sternum",
    7578: "thyroid",
    29193: "first lumbar vertebra",
    29662: "right kidney",
    29663: "left kidney",
    30324: "right adrenal gland",
    30325: "left adrenal gland",
    32248: "right psoas major",
    32249: "left psoas major",
    40357: "right rectus abdominis",
    40358: "left rectus abdominis",
}
MODALITIES = {name.lower(): name for name in ("CT", "CTce", "MRT1", "MRT1cefs", "MRT2")}
EXAMPLE = "10000014_1_CT_wb_58_5.nii.gz"
_NAME = re.compile(r"(\d+)_(\d+)_((?:CT|MR)[^_]*)_([a-z]+)_(\d{1,9})(?!\d)(.*)", re.I | re.A)

Slot = tuple[str, str]  # the volume in lower case, and the structure


@dataclass(frozen=True)
class StructureFile:
    path: Path
    case: str
    patient: str
    modality: str
    structure: str
    annotator: str

    @property
    def cell(self) -> tuple[str, str]:
        return self.modality, self.structure


def parse_name(path: Path) -> StructureFile | None:
    if not (match := _NAME.fullmatch(stem(path))):
        return None
    patient, volume, modality, region, radlex, tail = match.groups()
    modality = MODALITIES.get(modality.lower(), modality)
    structure = RADLEX.get(int(radlex), f"RadLex {int(radlex)}")
    case = f"{patient}_{volume}_{modality}_{region}"
    return StructureFile(path, case, patient, modality, structure, tail.lstrip("_-. "))


def is_anatomy3(paths: Iterable[Path]) -> bool:
    """Whether a name has one of the twenty ids, which a label map's `_0000` is not."""
    return any(each.structure in RADLEX.values() for each in filter(None, map(parse_name, paths)))


def structure_files(
    paths: Iterable[Path], annotator: str | None = None, remedy: str = "Keep one of them."
) -> dict[Slot, StructureFile]:
    """The one file of each volume and structure. `annotator` decides where there are several."""
    slots: dict[Slot, list[StructureFile]] = {}
    for path in paths:
        if not (file := parse_name(path)):
            raise UserError(
                f"{path} is not named as Anatomy3's masks are: patient, volume, modality, region "
                f"and RadLex id, as in {EXAMPLE}. Rename or remove it."
            )
        slots.setdefault((file.case.lower(), file.structure), []).append(file)
    for slot, files in slots.items():
        if len(files) > 1:
            slots[slot] = [file for file in files if file.annotator == annotator]
        if len(slots[slot]) != 1:
            raise UserError(
                f"{some(file.path for file in files)} are all the {files[0].structure} of "
                f"{files[0].case}. {remedy}"
            )
    return {slot: files[0] for slot, files in sorted(slots.items())}
