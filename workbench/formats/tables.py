"""Tables as people save them: CSV, Excel or Parquet, read as text."""

import csv
import datetime
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.messages import UserError, some

MAX_BYTES = 500_000_000
TITLE_ROWS = 100  # how far down the header may stand
SEPARATORS = ",;\t|"
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
SCORED_SPLITS = SPLITS | {"cv": ("cv", "cross-validation", "crossval")}
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?")

_GUARD = re.compile(r"'+[=+\-@\t\r]")  # keeps a spreadsheet from running text as a formula

Row = tuple[int, list[str]]  # its line number, and its cells


def read_table(path: Path | str, required: Sequence[str], sheet: str | None = None) -> pd.DataFrame:
    """Read stripped text, "" where blank, indexed by the file's line or row number.

    The header is the first row that holds every `required` name, in any letter case.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB a table. Split it.")
    if path.suffix.lower() in WORKBOOKS:
        rows = _workbook_rows(path, required, sheet)
    elif path.suffix.lower() in (".parquet", ".pq"):
        rows = _parquet_rows(path)
    else:
        rows = _text_rows(path, required)
    if not (header := _find_header(rows, required)):
        widest = max((cells for _, cells in rows[:TITLE_ROWS]), key=_filled, default=[])
        found = some(filter(None, widest), 12)[:300] or "nothing"
        raise UserError(
            f"{path}: no header row has all of the columns {some(required, 12)}; "
            f"found {found}. Add or rename them."
        )
    frame = _frame(path, header, [row for row in rows if row[0] > header[0]])
    return respell(frame, required)


def folded(text: str) -> str:
    """What texts share that differ only in letter case, Unicode form or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is meant, whatever its letter case or Unicode form."""
    alike = [each for each in names if folded(each) == folded(name)]
    return name if name in alike else next(iter(alike), None)


def respell(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Give columns these spellings, whatever their letter case or Unicode form."""
    spelling = {folded(name): name for name in names}
    return frame.rename(columns=lambda name: spelling.get(folded(str(name)), name))


def one_spelling(column: pd.Series, first_in_order: bool = False) -> pd.Series:
    """Spell LEEDS and Leeds alike: as most cells do, or else as sorts first."""
    uses = column.value_counts().to_dict()

    def merit(text: str) -> tuple[object, ...]:
        return (text,) if first_in_order else (-uses[text], text.isupper(), text)

    chosen = {folded(text): text for text in sorted(uses, key=merit, reverse=True)}
    if len(chosen) == len(uses):
        return column
    spelt = column.map({text: chosen[folded(text)] for text in uses})
    return spelt.astype(column.dtype).where(column.notna(), None)


def attribute_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Attributes as records hold them: text in one spelling or None, truth values in lower case."""

    def text(value: object) -> str | None:
        cell = unicodedata.normalize("NFC", _cell_text(value))
        return cell.lower() if cell.lower() in ("true", "false") else cell or None

    def cells(column: pd.Series) -> pd.Series:
        places, values = pd.factorize(column)  # a missing value's place is the last
        texts = np.array([*map(text, values), None], object)
        return one_spelling(pd.Series(texts[places], column.index, dtype=object))

    columns = {unicodedata.normalize("NFC", name): cells(frame[name]).array for name in frame}
    return respell(pd.DataFrame(columns, frame.index, dtype=object), ["subject", "flagged"])


def normalise_split(text: str, splits: Mapping[str, Sequence[str]] = SPLITS) -> str:
    for split, spellings in splits.items():
        if folded(text) in spellings:
            return split
    *others, last = splits
    raise UserError(f"'{text}' is not a split. Use {', '.join(others)} or {last}.")


def read_splits(column: pd.Series, path: Path) -> pd.Series:
    """Normalise a column of `read_table`, naming the line of a wrong value."""
    splits = {}
    for line, text in column.drop_duplicates().items():
        try:
            splits[text] = normalise_split(text, SCORED_SPLITS)
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
    return column.map(splits)


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _find_header(rows: Iterable[Row], required: Sequence[str]) -> Row | None:
    wanted = set(map(folded, required))
    for line, cells in islice(rows, TITLE_ROWS):
        if any(cells) and wanted <= set(map(folded, cells)):
            return line, cells
    return None


def _frame(path: Path, header: Row, rows: list[Row]) -> pd.DataFrame:
    _, names = header
    named = [place for place, name in enumerate(names) if name]
    uses = Counter(map(folded, names))
    if twice := {names[n] for n in named if uses[folded(names[n])] > 1}:
        raise UserError(f"{path}: the header repeats {some(sorted(twice))}. Keep or rename one.")
    # Files joined end to end repeat the header.
    rows = [(line, cells) for line, cells in rows if any(cells) and cells != names]
    if not rows:
        raise UserError(f"{path} has a header and no rows under it.")
    unnamed = [place for place, name in enumerate(names) if place and not name]
    for line, cells in rows:  # the first column may be unnamed: pandas and R number rows there
        cells += [""] * (len(names) - len(cells))
        for place in (*unnamed, *range(len(names), len(cells))):
            if cells[place]:
                raise UserError(
                    f"{path}, line {line}: '{cells[place]}' stands in column {place + 1}, which "
                    "has no heading. Name the column, or quote cells that hold the separator."
                )
    columns = {names[place]: [cells[place] for _, cells in rows] for place in named}
    return pd.DataFrame(columns, [line for line, _ in rows], dtype=object)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()


def _unguarded(cell: str) -> str:
    return cell[1:].strip() if cell[:1] == "'" and _GUARD.match(cell) else cell


def _text_rows(path: Path, required: Sequence[str]) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig") + "\n\n"
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from error

    def split(separator: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        line = 1
        for cells in reader:
            yield line, [_unguarded(cell.strip()) for cell in cells]
            line = reader.line_num + 1

    def fit(separator: str) -> tuple[bool, int]:
        top = list(islice(split(separator), TITLE_ROWS))
        header = _find_header(top, required)
        return bool(header), max((_filled(c) for _, c in ([header] if header else top)), default=0)

    try:
        rows = list(split(max(SEPARATORS, key=fit)))
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV table ({error}). Check its quotes.") from error
    line, cells = rows[-1]
    if cells:  # the empty line that was added above has been swallowed
        raise UserError(f"{path}, line {line}: a quote opens and never closes. Close or remove it.")
    return rows


def _workbook_rows(path: Path, required: Sequence[str], sheet: str | None) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    def read(name: str) -> list[Row]:
        grid = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
        return [(n, [_unguarded(_cell_text(c)) for c in cells]) for n, cells in enumerate(grid, 1)]

    try:
        with CalamineWorkbook.from_path(str(path)) as book:
            names = [n for n in book.sheet_names if not sheet or n.casefold() == sheet.casefold()]
            if not names:
                raise UserError(f"{path} has no sheet '{sheet}', only {some(book.sheet_names)}.")
            sheets = {name: read(name) for name in names}
    except CalamineError as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again.") from error
    fitting = [name for name, rows in sheets.items() if _find_header(rows, required)]
    if len(fitting) > 1:
        raise UserError(
            f"{path}: the sheets {some(fitting)} all hold such a table. Save the one you mean "
            "as a file of its own."
        )
    return sheets[(fitting or names)[0]]


def _parquet_rows(path: Path) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a readable Parquet file ({error}).") from error
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    columns = (
        ["" if value is None else _cell_text(value) for value in table[name].to_pylist()]
        for name in names
    )
    return list(enumerate([names, *map(list, zip(*columns, strict=True))]))
