"""data=fives: the FIVES archive, with its diseases and quality grades."""

import re
from dataclasses import replace
from pathlib import Path

from workbench.data.layouts.folder import find_entry, pair_cases
from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError

DISEASES = {"A": "AMD", "D": "DR", "G": "glaucoma", "N": "normal"}
GRADES = ("IC", "Blur", "LC")


def list_cases(spec: DataSpec) -> list[ListedCase]:
    root = spec.folder()
    if not find_entry(root, "train"):  # the archive unpacks into a folder with the paper's title
        root = min((path for path in root.glob("FIVES*") if path.is_dir()), default=root)
    cases = []
    for split in "train", "test":
        images, masks = (
            find_entry(find_entry(root, split), name) for name in ("original", "ground truth")
        )
        if not (images and masks):
            raise UserError(
                f"data.root: {root} lacks {split}/Original or {split}/Ground truth. "
                "Give the folder into which the FIVES archive was unpacked."
            )
        grades = _grades(root, split)
        for case in pair_cases(split, images, masks):
            name, image = case.name, case.image
            if not re.fullmatch(r"\d+_[ADGN]", name):
                raise UserError(f"{image} is not named like a FIVES image, such as 12_G.png.")
            if grades and name not in grades:
                raise UserError(f"The quality workbook in {root} has no {split} row for {name}.")
            attributes = {"disease": DISEASES[name[-1]], **grades.get(name, {})}
            cases.append(replace(case, attributes=attributes))
    return cases


def _grades(root: Path, split: str) -> dict[str, dict[str, str]]:
    from workbench.formats.tables import read_table

    workbook = find_entry(root, "quality assessment.xlsx")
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
