"""data=chase: CHASE_DB1, split by child."""

import re

from workbench.data.pairing import list_files
from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError, some


def list_cases(spec: DataSpec) -> list[ListedCase]:
    root = spec.folder()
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
