"""Finding the cases of each kind of data set."""

import re
from collections.abc import Callable
from pathlib import Path

from workbench.data.pairing import list_files, pair_files
from workbench.data.spec import SPLITS, CaseFiles, DataSpec
from workbench.messages import UserError, some

DISEASES = {"A": "AMD", "D": "DR", "G": "glaucoma", "N": "normal"}
GRADES = ("IC", "Blur", "LC")
MANIFEST_COLUMNS = ("case", "image", "mask", "split")


def list_cases(spec: DataSpec) -> list[CaseFiles]:
    if spec.layout not in LAYOUTS:
        raise UserError(f"data.layout is '{spec.layout}'. Choose from {some(LAYOUTS)}.")
    return LAYOUTS[spec.layout](spec)


def _root(spec: DataSpec) -> Path:
    if spec.root is None:
        raise UserError(f"data={spec.layout} needs data.root=PATH, the folder that holds it.")
    if not Path(spec.root).is_dir():
        raise UserError(f"data.root: {spec.root} is not a folder. Give the one with the data.")
    return Path(spec.root)


def _child(parent: Path, *names: str) -> Path | None:
    """The one entry that has any of these names, in any letter case."""
    found = sorted(path for path in parent.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise UserError(f"{parent} holds both {some(p.name for p in found)}. Keep one.")
    return found[0] if found else None


def _pairs(root: Path, split: str, images: str, masks: str) -> dict[str, tuple[Path, Path]]:
    folder = _child(root, split, *{"val": ["valid", "validation"]}.get(split, []))
    if folder is None and split == "val":
        return {}
    first, second = (folder and _child(folder, name.lower()) for name in (images, masks))
    if first is None or second is None:
        raise UserError(
            f"data.root: {root} lacks {split}/{images} or {split}/{masks}. "
            "Give the folder that holds train and test."
        )
    return pair_files(first, second)


def _folder(spec: DataSpec) -> list[CaseFiles]:
    return [
        CaseFiles(name, split, image, mask)
        for split in SPLITS
        for name, (image, mask) in _pairs(_root(spec), split, "images", "masks").items()
    ]


def _csv(spec: DataSpec) -> list[CaseFiles]:
    from workbench.data.tables import attribute_text, normalise_split, read_table

    if spec.manifest is None:
        raise UserError(
            f"data=csv needs data.manifest=FILE, a table with the columns {some(MANIFEST_COLUMNS)}."
        )
    manifest = Path(spec.manifest)
    root = _root(spec) if spec.root else manifest.parent
    table = read_table(manifest, MANIFEST_COLUMNS)
    attributes = attribute_text(table.drop(columns=list(MANIFEST_COLUMNS))).to_dict("index")
    cases = []
    for line, row in table.iterrows():
        try:
            if blank := [column for column in MANIFEST_COLUMNS if not row[column]]:
                raise UserError(f"{some(blank)} is blank. Fill it in, or remove the row.")
            image, mask = (root / row[key].replace("\\", "/") for key in ("image", "mask"))
            if lost := [path for path in (image, mask) if not path.is_file()]:
                raise UserError(f"there is no file {lost[0]}. Relative paths start at {root}.")
            known = {k: v for k, v in attributes.get(line, {}).items() if isinstance(v, str) and v}
            cases.append(CaseFiles(row["case"], normalise_split(row["split"]), image, mask, known))
        except UserError as error:
            raise UserError(f"{manifest}, line {line}: {error}") from error
    return cases


def _fives(spec: DataSpec) -> list[CaseFiles]:
    root = _root(spec)
    root = min((path for path in root.glob("FIVES*") if path.is_dir()), default=root)
    cases = []
    for split in "train", "test":
        pairs = _pairs(root, split, "Original", "Ground truth")
        grades = _fives_grades(root, split)
        for name, (image, mask) in pairs.items():
            if not re.fullmatch(r"\d+_[ADGN]", name):
                raise UserError(f"{image} is not named like a FIVES image, such as 12_G.png.")
            if grades and name not in grades:
                raise UserError(f"The quality workbook in {root} has no {split} row for {name}.")
            attributes = {"disease": DISEASES[name[-1]], **grades.get(name, {})}
            cases.append(CaseFiles(name, split, image, mask, attributes))
    return cases


def _fives_grades(root: Path, split: str) -> dict[str, dict[str, str]]:
    from workbench.data.tables import read_table

    workbook = _child(root, "quality assessment.xlsx")
    if workbook is None:
        return {}
    sheet = read_table(workbook, ["Disease", "Number", *GRADES], split.title())
    return {
        f"{row['Number']}_{row['Disease']}": {
            "flagged": str(any(row[grade] == "0" for grade in GRADES)).lower(),
            **{grade: row[grade] for grade in GRADES},
        }
        for row in sheet.to_dict("records")
    }


def _chase(spec: DataSpec) -> list[CaseFiles]:
    root = _root(spec)
    files = list_files(root)
    cases = []
    for image in files:
        if match := re.fullmatch(r"Image_(\d\d)([LR])", image.stem):
            masks = [path for path in files if path.stem == f"{image.stem}_1stHO"]
            if len(masks) != 1:
                raise UserError(f"{image} needs one mask beside it, {image.stem}_1stHO.png.")
            child = int(match[1])
            split = "train" if child <= 6 else "val" if child <= 8 else "test"
            attributes = {"subject": f"child {match[1]}", "eye": match[2]}
            cases.append(CaseFiles(image.stem, split, image, masks[0], attributes))
    paired = {case.mask for case in cases}
    if orphans := [path for path in files if path.stem.endswith("_1stHO") and path not in paired]:
        raise UserError(f"{some(orphans)}: a mask with no image. Restore the image.")
    if not cases:
        raise UserError(f"data.root: {root} holds no CHASE_DB1 file, such as Image_01L.jpg.")
    return cases


def _synthetic(spec: DataSpec) -> list[CaseFiles]:
    from workbench.data.synthetic import generated_cases

    return generated_cases(spec)


LAYOUTS: dict[str, Callable[[DataSpec], list[CaseFiles]]] = {
    "synthetic": _synthetic,
    "fives": _fives,
    "chase": _chase,
    "folder": _folder,
    "csv": _csv,
}
