"""data=csv: a table with a row for each case."""

import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from workbench.data.spec import DataSpec, ListedCase
from workbench.data.subjects import case_attributes
from workbench.formats.extensions import extension
from workbench.formats.tables import SPLITS, folded, normalise_split, read_table, respell
from workbench.messages import UserError, some

IMAGE_COLUMN = re.compile(r"image([-_. ].+|\d+)", re.IGNORECASE)


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.manifest is None:
        raise UserError(
            "data=csv needs data.manifest=FILE, a table with the columns case, image, mask, split."
        )
    manifest = Path(spec.manifest)
    root = spec.folder() if spec.root else manifest.parent
    view = [] if spec.within is False else ["within"]
    table = respell(read_table(manifest, ["case", "mask"]), ["image", "split", *view])
    if "split" not in table:
        _refuse_other_split_column(table, manifest)
        table["split"] = "train"
    channels = _image_columns(table, manifest, root)
    paths = [*channels, "mask", *(name for name in view if name in table)]
    own = ["case", *paths, "split"]
    attributes = row_attributes(table, own, manifest, spec)
    cases = []
    for line, row in table.to_dict("index").items():
        try:
            if blank := [column for column in own if not row[column] and column != "within"]:
                raise UserError(f"{some(blank)} is blank. Fill it in, or remove the row.")
            keys = [key for key in paths if row[key]]
            files = {key: _path(root, row[key]) for key in keys}
            if lost := [path for path in files.values() if not path.exists()]:
                raise UserError(f"there is no file {lost[0]}. Relative paths start at {root}.")
            if repeated := [key for key in keys if key != "mask" and files[key] == files["mask"]]:
                raise UserError(f"{files['mask']} is both {repeated[0]} and mask. Correct one.")
            split, (image, *more) = normalise_split(row["split"]), map(files.__getitem__, channels)
            case = ListedCase(row["case"], split, image, files["mask"], attributes[line])
            cases.append(replace(case, more_channels=tuple(more), within=files.get("within")))
        except UserError as error:
            raise UserError(f"{manifest}, line {line}: {error}") from error
    return cases


def _refuse_other_split_column(table: pd.DataFrame, manifest: Path) -> None:
    """Or its test cases would be trained on."""
    for name in table:
        words = set(map(folded, table[name].unique()))
        if words.intersection(SPLITS["train"]) and words.intersection(
            SPLITS["test"] + SPLITS["val"]
        ):
            raise UserError(
                f"{manifest}: the column {name} seems to give each case's split. Rename it "
                "`split`. If it does not, add a `split` column that says train for every case."
            )


def _image_columns(table: pd.DataFrame, manifest: Path, root: Path) -> list[str]:
    """`image`, or such as image_t1 and image_t2. image_quality holds no paths, so is not one."""
    others = [name for name in table if IMAGE_COLUMN.fullmatch(name)]

    def is_there(cell: str) -> bool:
        # Path.exists would raise on a long remark.
        return bool(cell) and os.path.exists(_path(root, cell))  # noqa: PTH110

    if "image" in table:
        if unclear := [
            n for n in others if any(map(is_there, table[n][table[n] != table["image"]]))
        ]:
            raise UserError(
                f"{manifest}: {some(unclear)} may be another channel. If so, rename `image` too, "
                "as image_1. If not, give it a name that does not start with `image`."
            )
        return ["image"]
    channels = [n for n in others if any(extension(Path(c)) or is_there(c) for c in table[n])]
    if not channels:
        raise UserError(
            f"{manifest} has no column `image`, only {some(table, 12)}. Add it or, for several "
            "channels, a column of paths for each: image_t1, image_t2."
        )
    return channels


def _path(root: Path, cell: str) -> Path:
    return root / cell.replace("\\", "/")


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
