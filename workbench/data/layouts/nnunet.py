"""data=nnunet: nnU-Net's raw data, of either version, and the Decathlon's."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.data.layouts.folder import find_entry, pair_cases
from workbench.data.pixels import PixelFormat
from workbench.data.spec import DataSpec, ListedCase
from workbench.files import read_json
from workbench.messages import UserError, count, some

INFERRED = "The subjects are model-inferred: cases 2k-1 and 2k appear to show one person."


@dataclass(frozen=True)
class Description:
    """What a data set says of itself."""

    labels: Path | None = None  # the dataset.json that names them
    channels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def ct_channels(self, pixels: PixelFormat) -> list[bool] | None:
        if len(self.channels) == pixels.channels:
            return [name.strip().upper() == "CT" for name in self.channels]
        if self.channels and pixels.scan:
            raise UserError(
                f"dataset.json names {count(len(self.channels), 'channel')} "
                f"({some(self.channels)}), and the images have {pixels.channels}. Correct one."
            )
        return None


def read_description(spec: DataSpec) -> Description:
    notes = [INFERRED] if spec.layout == "hippocampus" and not spec.subject else []
    own = spec.layout in ("nnunet", "hippocampus")
    if not (own and (path := find_entry(spec.folder(), "dataset.json"))):
        return Description(notes=notes)
    try:
        facts = read_json(path)
        channels = facts.get("channel_names") or facts.get("modality") or {}
        names = [str(channels[key]) for key in sorted(channels, key=int)]
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not nnU-Net's dataset.json ({error}). Correct it.") from error
    return Description(path if "labels" in facts else None, names, notes)


def list_cases(spec: DataSpec) -> list[ListedCase]:
    root = spec.folder()
    images, masks = (find_entry(root, name) for name in ("imagestr", "labelstr"))
    if not (images and masks):
        raise UserError(
            f"data.root: {root} lacks imagesTr or labelsTr. Give the folder that holds them and "
            "dataset.json, such as nnUNet_raw/Dataset004_Hippocampus."
        )
    cases = pair_cases("train", images, masks)
    if not spec.spacing and (beside := cases[0].image.with_name(f"{cases[0].name}.json")).exists():
        raise UserError(
            f"{beside} gives a spacing, but not the order of its axes. Give it in mm along x, y "
            "and z: 'data.spacing=[0.5,0.5,2]'."
        )
    images, masks = (find_entry(root, name) for name in ("imagests", "labelsts"))
    if images and masks and any(masks.glob("[!.]*")):  # test images often come without labels
        cases += pair_cases("test", images, masks)
    table = find_entry(root, "subjects.csv")
    return _with_attributes(cases, table, spec) if table else cases


def _with_attributes(cases: list[ListedCase], path: Path, spec: DataSpec) -> list[ListedCase]:
    from workbench.data.layouts.manifest import row_attributes
    from workbench.formats.tables import read_table

    table = read_table(path, ["case"])
    if twice := table["case"][table["case"].duplicated()].tolist():
        raise UserError(f"{path} has several rows for {some(twice)}. Keep one for each case.")
    rows = row_attributes(table, ["case"], path, spec)
    attributes = {name: rows[line] for line, name in table["case"].items()}
    if lost := [case.name for case in cases if case.name not in attributes]:
        raise UserError(f"{path} has no row for {some(lost)}. Add one for each case.")
    return [replace(case, attributes=attributes[case.name]) for case in cases]
