"""data=folder: images and masks, paired by name."""

import re
from dataclasses import replace
from pathlib import Path
from shlex import quote

from workbench.data.images import group_channels
from workbench.data.pairing import list_files, match_names, name_files, partners_in, refuse_orphans
from workbench.data.spec import DataSpec, ListedCase
from workbench.formats.extensions import extension, stem
from workbench.messages import UserError, some

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "ground truth", "gt")
# Beside one of these, as in DRIVE and HRF, the folder called mask holds the field of view.
MANUAL_FOLDERS = ("1st_manual", "manual1", "manual")
WITHIN_FOLDERS = ("within", "fov")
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
    images, (masks, within) = find_entry(root, *IMAGE_FOLDERS), _mask_folders(root, spec)
    folders = {split: find_entry(root, *names) for split, names in SPLITS.items()}
    drawn_by_hand = not spec.masks and find_entry(folders["train"], *MANUAL_FOLDERS)
    splits: dict[str, list[ListedCase]] = {}
    for split, names in SPLITS.items():
        if folder := folders[split]:
            if not drawn_by_hand or find_entry(folder, *MANUAL_FOLDERS):  # or its truth is withheld
                splits[split] = _folder_cases(split, folder, spec)
        elif folder := find_entry(images, *names):  # images/train beside masks/train
            if not (partner := find_entry(masks, *names)):
                raise UserError(f"{folder} has no masks. Put them in {root / 'masks' / split}.")
            view = within and (find_entry(within, *names) or within / split)
            splits[split] = pair_cases(split, folder, partner, view)
    if "train" not in splits and (images or not splits):
        splits["train"] = _folder_cases("train", root, spec)
    return [case for cases in splits.values() for case in cases]


def _mask_folders(parent: Path, spec: DataSpec) -> tuple[Path | None, Path | None]:
    """Those of the references, and of the fields of view."""
    manual, within = find_entry(parent, *MANUAL_FOLDERS), None
    if spec.within is not False:
        within = find_entry(parent, *WITHIN_FOLDERS)
        within = within or (manual and find_entry(parent, "masks", "mask"))
    if spec.masks:
        return find_entry(parent, *map(str.lower, spec.masks)), within
    return manual or _usual_masks(parent), within


def _usual_masks(parent: Path) -> Path | None:
    found = [path for name in MASK_FOLDERS if (path := find_entry(parent, name))]
    filled = [path for path in found if any(map(extension, path.rglob("[!.]*")))]
    if len(filled) > 1:
        raise UserError(
            f"{parent} holds {' and '.join(sorted(path.name for path in filled))}, and either may "
            f"be the references. Say which, as in data.masks={quote(filled[0].name)}. If the other "
            "is the field of view, rename it `fov`."
        )
    return next(iter(filled + found), None)


def pair_cases(
    split: str, images: Path, masks: Path, within: Path | None = None
) -> list[ListedCase]:
    """A case's mask is a file, or a folder with a file for each structure."""
    folders = {path.name: path for path in sorted(masks.glob("[!.]*/"))}
    references = name_files(masks) if list_files(masks) or not folders else folders
    cases = _paired(split, name_files(images), references, images, masks)
    if within is None:
        return cases
    view_of = partners_in(within, {stem(case.image): case.image for case in cases})
    return [replace(case, within=view_of[case.image]) for case in cases]


def _paired(
    split: str, images: dict[str, Path], masks: dict[str, Path], *folders: Path
) -> list[ListedCase]:
    """A file without a partner is an error."""
    # case_0000 and case_0001 are two cases if they have a mask each.
    channels = group_channels(images) if len(images) > 1.5 * len(masks) else {}
    channels = channels or {name: (path,) for name, path in images.items()}
    more = {first: tuple(rest) for first, *rest in channels.values()}
    images, masks = match_names({name: paths[0] for name, paths in channels.items()}, masks)
    refuse_orphans(images, masks, folders[-1])
    refuse_orphans(masks, images, folders[0])
    return [
        ListedCase(name, split, image, masks[name], more_channels=more[image])
        for name, image in sorted(images.items())
    ]


def _folder_cases(split: str, folder: Path, spec: DataSpec) -> list[ListedCase]:
    """From a folder each of images and masks, or from x.png beside x_mask.png."""
    images, (masks, within) = find_entry(folder, *IMAGE_FOLDERS), _mask_folders(folder, spec)
    if images and masks:
        return pair_cases(split, images, masks, within)
    files = name_files(folder) if list_files(folder) else {}
    if spec.masks and images and not files:
        raise UserError(f"data.masks: {folder} has no folder {some(spec.masks)}. Check the name.")
    marks = {name: found[1] for name in files if (found := MASK_NAME.fullmatch(name))}
    if not marks:
        held = some(sorted(p.name for p in folder.iterdir() if not p.name.startswith(".")))
        raise UserError(
            f"{folder} holds {held or 'nothing'}, but data=folder needs images and their masks "
            "there: the folders images and masks, or files such as x.png beside x_mask.png. "
            "data=nnunet takes imagesTr and labelsTr, and data=csv any other arrangement, from a "
            "table of paths."
        )
    pictures = {name: path for name, path in files.items() if name not in marks}
    references: dict[str, Path] = {}
    for name, case in marks.items():
        if references.setdefault(case, files[name]) != files[name]:
            raise UserError(f"{references[case]} and {files[name]} are one case's mask. Keep one.")
    return _paired(split, pictures, references, folder)
