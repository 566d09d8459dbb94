"""data=csv: a table with a row for each case."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from workbench.data.spec import DataSpec, ListedCase
from workbench.data.subjects import case_attributes
from workbench.formats.extensions import extension
from workbench.formats.tables import normalise_split, read_table, respell
from workbench.messages import UserError, some

IMAGE_COLUMN = re.compile(r"image([-_. ].+|\d+)?", re.IGNORECASE)


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.manifest is None:
        raise UserError(
            "data=csv needs data.manifest=FILE, a table with the columns case, image, mask, split."
        )
    manifest = Path(spec.manifest)
    root = spec.folder() if spec.root else manifest.parent
    table = respell(read_table(manifest, ["case", "mask"]), ["image", "split", "within"])
    if "split" not in table:
        table["split"] = "train"
    channels = _image_columns(table, manifest)
    own = ["case", *channels, "mask", "split", *{"within"}.intersection(table)]
    attributes = row_attributes(table, own, manifest, spec)
    cases = []
    for line, row in table.to_dict("index").items():
        try:
            if blank := [column for column in own if not row[column] and column != "within"]:
                raise UserError(f"{some(blank)} is blank. Fill it in, or remove the row.")
            keys = [key for key in (*channels, "mask", "within") if row.get(key)]
            files = {key: root / row[key].replace("\\", "/") for key in keys}
            if lost := [path for path in files.values() if not path.exists()]:
                raise UserError(f"there is no file {lost[0]}. Relative paths start at {root}.")
            if twins := [key for key in keys if key != "mask" and files[key] == files["mask"]]:
                raise UserError(f"{files['mask']} is both {twins[0]} and mask. Correct one.")
            split, (image, *more) = normalise_split(row["split"]), map(files.__getitem__, channels)
            others = {"more_channels": tuple(more), "within": files.get("within")}
            cases.append(
                ListedCase(row["case"], split, image, files["mask"], attributes[line], **others)
            )
        except UserError as error:
            raise UserError(f"{manifest}, line {line}: {error}") from error
    return cases


def _image_columns(table: pd.DataFrame, manifest: Path) -> list[str]:
    """`image` or, without it, those such as image_t1 and image_t2. image_quality holds no files."""
    if "image" in table:
        named = [name for name in table if re.fullmatch(r"(?i)image[-_. ]?\d*", name)]
    else:
        named = [name for name in table if IMAGE_COLUMN.fullmatch(name)]
    named = [
        name
        for name in named
        if name == "image" or any(extension(Path(cell)) or "/" in cell for cell in table[name])
    ]
    if not named:
        raise UserError(
            f"{manifest} has no column `image`, only {some(table, 12)}. Add it or, for several "
            "channels, a column for each: image_t1, image_t2."
        )
    return named


def row_attributes(
    table: pd.DataFrame, own: Sequence[str], path: Path, spec: DataSpec
) -> dict[Hashable, dict[str, str]]:
    """What the other columns say of each row, by its line."""
    others = table.drop(columns=list(own))
    rows = case_attributes(others, table["case"], path, spec.subject, "data.subject=")
    cells = rows.to_dict("index")
    return {
        line: {str(k): v for k, v in cells.get(line, {}).items() if isinstance(v, str) and v}
        for line in table.index
    }
