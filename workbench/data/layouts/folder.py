"""data=folder: images and masks, paired by name."""

import re
from pathlib import Path

from workbench.data.pairing import list_files, name_files, pair_files, refuse_orphans
from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError, some

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "ground truth", "gt")
MASK_NAME = re.compile(r"(.+)[-_. ](?:mask|label|seg|gt)", re.IGNORECASE)


def find_entry(parent: Path | None, *names: str) -> Path | None:
    """The entry with the first of these names or, failing that, with one other. In any case."""
    entries = sorted(parent.iterdir()) if parent and parent.is_dir() else []
    found = [path for path in entries if path.name.lower() == names[0]]
    found = found or [path for path in entries if path.name.lower() in names]
    if len(found) > 1:
        raise UserError(f"{parent} holds {' and '.join(path.name for path in found)}. Keep one.")
    return found[0] if found else None


def list_cases(spec: DataSpec) -> list[ListedCase]:
    from workbench.formats.tables import SPLITS

    root = spec.folder()
    images, masks = find_entry(root, *IMAGE_FOLDERS), find_entry(root, *MASK_FOLDERS)
    splits = {}
    for split, names in SPLITS.items():
        if folder := find_entry(root, *names):
            splits[split] = _folder_pairs(folder)
        elif folder := find_entry(images, *names):  # images/train beside masks/train
            if not (partner := find_entry(masks, *names)):
                raise UserError(f"{folder} has no masks. Put them in {root / 'masks' / split}.")
            splits[split] = pair_files(folder, partner)
    if "train" not in splits and (images or not splits):
        splits["train"] = _folder_pairs(root)
    return [
        ListedCase(name, split, image, mask)
        for split, pairs in splits.items()
        for name, (image, mask) in pairs.items()
    ]


def _folder_pairs(folder: Path) -> dict[str, tuple[Path, Path]]:
    """From a folder each of images and masks, or from x.png beside x_mask.png."""
    images, masks = find_entry(folder, *IMAGE_FOLDERS), find_entry(folder, *MASK_FOLDERS)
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
