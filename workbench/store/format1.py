"""Format 1, read as today's format. Its files are never rewritten."""

from typing import TYPE_CHECKING, Any

from workbench.files import read_json
from workbench.store.record import CASE_FOLD, SOURCES_FILE, Part, RunInfo

if TYPE_CHECKING:
    import pyarrow as pa


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if training := stored.get("training"):
        training["source_digest"] = training["code_digest"]
    return stored | {"format": 1}


def scores(table: "pa.Table", part: Part) -> "pa.Table":
    import pyarrow as pa

    table = table.rename_columns([CASE_FOLD if n == "fold" else n for n in table.column_names])
    spacings = pa.array(_spacings(table, part), pa.string())
    after_reference = table.column_names.index("reference") + 1
    table = table.add_column(after_reference, "reference_spacing", spacings)
    return table.add_column(2, "fold", pa.repeat(pa.scalar(""), len(table)))


def _spacings(table: "pa.Table", part: Part) -> list[str | None]:
    """Each row's spacing, which only the record's sources.json held."""
    path = (part.folder if isinstance(part.info, RunInfo) else part.folder.parent) / SOURCES_FILE
    references = read_json(path).get("references", []) if path.exists() else []
    if not (spaced := [each for each in references if each["spacing"]]):
        return [None] * len(table)
    from workbench.formats.geometry import spell_sides

    known = {(r["split"], r["case"], r["structure"]): spell_sides(r["spacing"]) for r in spaced}
    rows = zip(*(table[key].to_pylist() for key in ("split", "case", "structure")), strict=True)
    return [known.get(row) or known.get((*row[:2], None)) for row in rows]
