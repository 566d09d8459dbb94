"""The images that programs are given, and the references that go with them."""

import filecmp
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.data.images import group_channels
from workbench.data.pairing import list_files, match_names, name_files, refuse_orphans
from workbench.formats.extensions import DICOM, ITK, extension, stem
from workbench.formats.fitting import Misfit, fit
from workbench.formats.images import read_image
from workbench.formats.rasters import Raster, mask_dimensions, read_raster
from workbench.formats.volumes import write_volume
from workbench.messages import UserError
from workbench.scoring.anatomy3 import is_anatomy3, structure_files
from workbench.scoring.workers import map_cases

Images = Mapping[str, Sequence[Path]]  # by case: its file, or one for each channel


def list_images(folder: Path, as_channels: bool) -> Images:
    files = name_files(folder)
    return group_channels(files) if as_channels else {name: [file] for name, file in files.items()}


def may_be_channels(images: Path, references: Path) -> bool:
    """x_0000 and x_0001 are two cases where each has a reference."""
    truths, found = match_names(name_files(references), name_files(images))
    return len({stem(found[name])[-4:] for name in truths.keys() & found.keys()}) < 2


def pair_images(images: Images, references: Path, source: object) -> dict[str, list[Path]]:
    """The references of each image that has any. Every reference must have its image."""
    files, paired = list_files(references), defaultdict(list)
    if is_anatomy3(files):
        named = {name.lower(): name for name in images}
        owners = [(case, file.path) for (case, _), file in structure_files(files).items()]
    else:
        truths, found = match_names(name_files(references), {name: Path(name) for name in images})
        named, owners = {key: path.name for key, path in found.items()}, list(truths.items())
    lacking = {key: Path(path.name) for key, path in owners}
    refuse_orphans(lacking, named, source, "Add the image of each of these references.")
    for key, path in owners:
        paired[named[key]].append(path)
    return dict(paired)


def image_grid(path: Path, dims: int | None = None) -> Raster:
    values, geometry = read_image(path, dims)
    return Raster(path, values[..., 0], geometry)


def copy_hidden_images(source: Path, references: Path, folder: Path) -> None:
    images = list_images(source, may_be_channels(source, references))

    def copy(case: tuple[str, list[Path]]) -> None:
        name, truths = case
        reference = read_raster(truths[0])
        for path in images[name]:
            if any(path.is_file() and filecmp.cmp(path, each, shallow=False) for each in truths):
                raise UserError(f"--images: {path} is its own reference. Give the images.")
            try:
                fit(reference, image_grid(path, mask_dimensions(truths[0])).grid)
            except Misfit as error:
                raise UserError(
                    f"--images: {path} is not on the grid of its reference, so no mask of it could "
                    "be scored. Give both one shape, spacing, direction and origin."
                ) from error
            copy_image(path, folder)

    folder.mkdir()
    map_cases(copy, list(pair_images(images, references, source).items()))


def copy_examples(source: Path, hidden: Path, folder: Path) -> None:
    """A program's log of an example is shown, so none may be a hidden image."""
    folder.mkdir()
    secrets = list_files(hidden)
    for path in name_files(source).values():
        copy = copy_image(path, folder)
        if any(filecmp.cmp(copy, secret, shallow=False) for secret in secrets):
            raise UserError(f"{path} is one of the hidden images. Examples are public: remove it.")


def copy_image(path: Path, folder: Path) -> Path:
    """As one file, of a format in which its mask is taken too. DICOM would name the patient."""
    if path.is_dir() or extension(path) in (*ITK, DICOM):
        values, geometry = read_image(path)
        copy = folder / f"{stem(path)}.nii.gz"
        write_volume(copy, values[..., 0] if values.shape[-1] == 1 else values, geometry)
    else:
        copy = Path(shutil.copyfile(path, folder / (stem(path) + extension(path))))
    copy.chmod(0o644)  # for the sandbox's user
    return copy
