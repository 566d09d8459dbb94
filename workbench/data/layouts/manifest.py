"""data=csv: a table with a row for each case."""

import re
from pathlib import Path

from workbench.data.spec import DataSpec, ListedCase
from workbench.formats.tables import attribute_text, normalise_split, read_table, respell
from workbench.messages import UserError, some

SUBJECT_COLUMN = re.compile(r"(subject|patient|participant)[-_. ]?(id)?", re.IGNORECASE)
MANIFEST_COLUMNS = ("case", "image", "mask")


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.manifest is None:
        raise UserError(
            "data=csv needs data.manifest=FILE, a table with the columns case, image, mask, split."
        )
    manifest = Path(spec.manifest)
    root = spec.folder() if spec.root else manifest.parent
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
