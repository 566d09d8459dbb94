"""Finding the cases of each kind of data set."""

import re
from collections.abc import Callable
from pathlib import Path

from workbench.data.pairing import list_files, name_files, pair_files, refuse_orphans
from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError, some

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "ground truth", "gt")
MASK_NAME = re.compile(r"(.+)[-_. ](?:mask|label|seg|gt)", re.IGNORECASE)
SUBJECT_COLUMN = re.compile(r"(subject|patient|participant)[-_. ]?(id)?", re.IGNORECASE)
MANIFEST_COLUMNS = ("case", "image", "mask")
DISEASES = {"A": "AMD", "D": "DR", "G": "glaucoma", "N": "normal"}
GRADES = ("IC", "Blur", "LC")

Pairs = dict[str, tuple[Path, Path]]


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.layout not in LAYOUTS:
        raise UserError(f"data.layout is '{spec.layout}'. Choose from {some(LAYOUTS)}.")
    if spec.manifest and spec.layout != "csv":
        raise UserError(f"data={spec.layout} reads no data.manifest. Say data=csv.")
    if spec.root and spec.layout == "synthetic":
        raise UserError("data.root needs its layout too. Add data=folder, fives or chase.")
    return LAYOUTS[spec.layout](spec)


def _root(spec: DataSpec) -> Path:
    if spec.root is None:
        raise UserError(f"data={spec.layout} needs data.root=PATH, the folder that holds it.")
    if not Path(spec.root).is_dir():
        raise UserError(f"data.root: {spec.root} is not a folder. Give the one with the data.")
    return Path(spec.root)


def _child(parent: Path | None, *names: str) -> Path | None:
    """The entry with the first of these names or, failing that, with one other. In any case."""
    entries = sorted(parent.iterdir()) if parent and parent.is_dir() else []
    found = [path for path in entries if path.name.lower() == names[0]]
    found = found or [path for path in entries if path.name.lower() in names]
    if len(found) > 1:
        raise UserError(f"{parent} holds {' and '.join(path.name for path in found)}. Keep one.")
    return found[0] if found else None


def _folder(spec: DataSpec) -> list[ListedCase]:
    from workbench.formats.tables import SPLITS

    root = _root(spec)
    images, masks = _child(root, *IMAGE_FOLDERS), _child(root, *MASK_FOLDERS)
    splits = {}
    for split, names in SPLITS.items():
        if folder := _child(root, *names):
            splits[split] = _folder_pairs(folder)
        elif folder := _child(images, *names):  # images/train beside masks/train
            if not (partner := _child(masks, *names)):
                raise UserError(f"{folder} has no masks. Put them in {root / 'masks' / split}.")
            splits[split] = pair_files(folder, partner)
    if "train" not in splits and (images or not splits):
        splits["train"] = _folder_pairs(root)
    return [
        ListedCase(name, split, image, mask)
        for split, pairs in splits.items()
        for name, (image, mask) in pairs.items()
    ]


def _folder_pairs(folder: Path) -> Pairs:
    """From a folder each of images and masks, or from x.png beside x_mask.png."""
    images, masks = _child(folder, *IMAGE_FOLDERS), _child(folder, *MASK_FOLDERS)
    if images and masks:
        return pair_files(images, masks)
    files = name_files(folder) if list_files(folder) else {}
    marks = {name: found[1] for name in files if (found := MASK_NAME.fullmatch(name))}
    if not marks:
        held = some(sorted(p.name for p in folder.iterdir() if not p.name.startswith(".")))
        raise UserError(
            f"{folder} holds {held or 'nothing'}, but data=folder needs images and their masks "
            "there: the folders images and masks, or files such as x.png beside x_mask.png. "
            "data=csv takes any other arrangement, from a table of paths."
        )
    pictures = {name: path for name, path in files.items() if name not in marks}
    references: dict[str, Path] = {}
    for name, case in marks.items():
        if references.setdefault(case, files[name]) != files[name]:
            raise UserError(f"{references[case]} and {files[name]} are one case's mask. Keep one.")
    refuse_orphans(pictures, references, folder)
    refuse_orphans(references, pictures, folder)
    return {name: (pictures[name], references[name]) for name in pictures}


def _csv(spec: DataSpec) -> list[ListedCase]:
    from workbench.formats.tables import attribute_text, normalise_split, read_table, respell

    if spec.manifest is None:
        raise UserError(
            "data=csv needs data.manifest=FILE, a table with the columns case, image, mask, split."
        )
    manifest = Path(spec.manifest)
    root = _root(spec) if spec.root else manifest.parent
    table = respell(read_table(manifest, MANIFEST_COLUMNS), ["split", "subject"])
    if "split" not in table:
        table["split"] = "train"
    if "subject" not in table and (column := _subject_column(list(table), manifest)):
        table["subject"] = table[column]
    if "subject" in table:  # P01 and p01 are one person
        table["subject"] = (
            table["subject"].groupby(table["subject"].str.casefold()).transform("min")
        )
    own = [*MANIFEST_COLUMNS, "split"]
    attributes = attribute_text(table.drop(columns=own)).to_dict("index")
    cases = []
    for line, row in table.to_dict("index").items():
        try:
            if blank := [column for column in own if not row[column]]:
                raise UserError(f"{some(blank)} is blank. Fill it in, or remove the row.")
            image, mask = (root / row[key].replace("\\", "/") for key in ("image", "mask"))
            if lost := [path for path in (image, mask) if not path.is_file()]:
                raise UserError(f"there is no file {lost[0]}. Relative paths start at {root}.")
            if image == mask:
                raise UserError(f"{image} is both image and mask. Correct one of them.")
            known = {k: v for k, v in attributes.get(line, {}).items() if isinstance(v, str) and v}
            cases.append(ListedCase(row["case"], normalise_split(row["split"]), image, mask, known))
        except UserError as error:
            raise UserError(f"{manifest}, line {line}: {error}") from error
    return cases


def _subject_column(columns: list[str], manifest: Path) -> str | None:
    """A column such as patient_id, whose leaks would otherwise pass unseen."""
    found = [name for name in columns if SUBJECT_COLUMN.fullmatch(name)]
    if len(found) > 1:
        raise UserError(
            f"{manifest}: {' and '.join(found)} may be the subject. Name one `subject`."
        )
    return found[0] if found else None


def _fives(spec: DataSpec) -> list[ListedCase]:
    root = _root(spec)
    if not _child(root, "train"):  # the archive unpacks into a folder with the paper's title
        root = min((path for path in root.glob("FIVES*") if path.is_dir()), default=root)
    cases = []
    for split in "train", "test":
        images, masks = (_child(_child(root, split), name) for name in ("original", "ground truth"))
        if not (images and masks):
            raise UserError(
                f"data.root: {root} lacks {split}/Original or {split}/Ground truth. "
                "Give the folder into which the FIVES archive was unpacked."
            )
        grades = _fives_grades(root, split)
        for name, (image, mask) in pair_files(images, masks).items():
            if not re.fullmatch(r"\d+_[ADGN]", name):
                raise UserError(f"{image} is not named like a FIVES image, such as 12_G.png.")
            if grades and name not in grades:
                raise UserError(f"The quality workbook in {root} has no {split} row for {name}.")
            attributes = {"disease": DISEASES[name[-1]], **grades.get(name, {})}
            cases.append(ListedCase(name, split, image, mask, attributes))
    return cases


def _fives_grades(root: Path, split: str) -> dict[str, dict[str, str]]:
    from workbench.formats.tables import read_table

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


def _chase(spec: DataSpec) -> list[ListedCase]:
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
            cases.append(ListedCase(image.stem, split, image, masks[0], attributes))
    paired = {case.mask for case in cases}
    if orphans := [path for path in files if path.stem.endswith("_1stHO") and path not in paired]:
        raise UserError(f"{some(orphans)}: a mask with no image. Restore the image.")
    if not cases:
        raise UserError(f"data.root: {root} holds no CHASE_DB1 file, such as Image_01L.jpg.")
    return cases


def _synthetic(spec: DataSpec) -> list[ListedCase]:
    from workbench.data.synthetic import generated_cases

    return generated_cases(spec)


LAYOUTS: dict[str, Callable[[DataSpec], list[ListedCase]]] = {
    "synthetic": _synthetic,
    "fives": _fives,
    "chase": _chase,
    "folder": _folder,
    "csv": _csv,
}
