"""Tables as people save them: CSV, Excel or Parquet, read as text."""

import csv
import datetime
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.messages import UserError, some

MAX_BYTES = 500_000_000
TITLE_ROWS = 100  # how far down the header may stand
CELLS_AT_ONCE = 50_000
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
Headers = Sequence[Sequence[str]]  # sets of names that would make a row the header, best first


def read_table(path: Path | str, required: Sequence[str], sheet: str | None = None) -> pd.DataFrame:
    """Read stripped text, "" where blank, indexed by the file's line or row number.

    The header is the first row that holds every `required` name, in any letter case.
    """
    return read_cells(Path(path), [required], sheet).astype(object)


def read_cells(path: Path, headers: Headers, sheet: str | None = None) -> pd.DataFrame:
    """`read_table` for large files: the text is held by Arrow, in about its size on disk."""
    refuse_unreadable(path)
    if path.suffix.lower() in WORKBOOKS:
        rows = iter(_workbook_rows(path, headers, sheet))
    elif path.suffix.lower() in (".parquet", ".pq"):
        rows = _parquet_rows(path)
    else:
        rows = _text_rows(path, headers)
    top = list(islice(rows, TITLE_ROWS))
    if not (header := _find_header(top, headers)):
        widest = max((cells for _, cells in top), key=_filled, default=[])
        found = some(filter(None, widest), 12)[:300] or "nothing"
        raise UserError(
            f"{path}: no header row has all of the columns {some(headers[0], 12)}; "
            f"found {found}. Add or rename them."
        )
    frame = _frame(path, header[1], chain((row for row in top if row[0] > header[0]), rows))
    return respell(frame, headers[0])


def refuse_unreadable(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB a table. Split it.")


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


def attribute_text(frame: pd.DataFrame, first_in_order: bool = False) -> pd.DataFrame:
    """Attributes as records hold them: text in one spelling or None, truth values in lower case."""

    def text(value: object) -> str | None:
        cell = unicodedata.normalize("NFC", _cell_text(value))
        return cell.lower() if cell.lower() in ("true", "false") else cell or None

    def cells(column: pd.Series) -> pd.Series:
        places, values = pd.factorize(column)  # a missing value's place is the last
        texts = np.array([*map(text, values), None], object)
        return one_spelling(pd.Series(texts[places], column.index, dtype=object), first_in_order)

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


def _find_header(rows: Sequence[Row], headers: Headers) -> Row | None:
    top = [(row, set(map(folded, row[1]))) for row in rows[:TITLE_ROWS] if any(row[1])]
    fitting = (row for names in headers for row, held in top if held >= set(map(folded, names)))
    return next(fitting, None)


def _frame(path: Path, names: list[str], rows: Iterator[Row]) -> pd.DataFrame:
    import pyarrow as pa

    uses = Counter(map(folded, names))
    if twice := {name for name in names if name and uses[folded(name)] > 1}:
        raise UserError(f"{path}: the header repeats {some(sorted(twice))}. Keep or rename one.")
    columns: dict[int, list[pa.Array]] = {place: [] for place, name in enumerate(names) if name}
    lines = array("I")
    # Files joined end to end repeat the header.
    rows = ((line, cells) for line, cells in rows if any(cells) and cells != names)
    while batch := list(islice(rows, 1 + CELLS_AT_ONCE // len(names))):
        numbers, cells = zip(*batch, strict=True)
        lines.extend(numbers)
        for place, column in enumerate(zip_longest(names, *cells, fillvalue="")):
            if place in columns:
                columns[place].append(pa.array(column[1:], pa.string()))
            elif place and any(column):  # pandas and R number the rows in an unnamed first column
                line, cell = next(each for each in zip(numbers, column[1:], strict=True) if each[1])
                raise UserError(
                    f"{path}, line {line}: '{cell}' stands in column {place + 1}, which has no "
                    "heading. Name the column, or quote cells that hold the separator."
                )
    if not lines:
        raise UserError(f"{path} has a header and no rows under it.")
    table = pa.table({names[place]: pa.chunked_array(chunks) for place, chunks in columns.items()})
    return table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(np.asarray(lines))


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()


def _unguarded(cell: str) -> str:
    return cell[1:].strip() if cell[:1] == "'" and _GUARD.match(cell) else cell


def _text_rows(path: Path, headers: Headers) -> Iterator[Row]:
    def split(separator: str) -> Iterator[Row]:
        with path.open(encoding="utf-8-sig") as file:
            # Only an open quote swallows the added empty line.
            reader = csv.reader(chain(file, "\n"), delimiter=separator, skipinitialspace=True)
            line = 1
            for cells in reader:
                bare = list(map(str.strip, cells))
                yield line, list(map(_unguarded, bare)) if "'" in "".join(bare) else bare
                line = reader.line_num + 1

    def fit(separator: str) -> tuple[bool, int]:
        top = list(islice(split(separator), TITLE_ROWS))
        header = _find_header(top, headers)
        return bool(header), max((_filled(c) for _, c in ([header] if header else top)), default=0)

    try:
        for last in split(max(SEPARATORS, key=fit)):
            yield last
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from error
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV table ({error}). Check its quotes.") from error
    if last[1]:
        raise UserError(f"{path}, line {last[0]}: a quote opens and never closes. Close it.")


def _workbook_rows(path: Path, headers: Headers, sheet: str | None) -> list[Row]:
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
    fitting = [name for name, rows in sheets.items() if _find_header(rows, headers)]
    if len(fitting) > 1:
        raise UserError(
            f"{path}: the sheets {some(fitting)} all hold such a table. Save the one you mean "
            "as a file of its own."
        )
    return sheets[(fitting or names)[0]]


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cells(batch: pa.RecordBatch) -> Iterable[list[str]]:
        columns = (column.to_pylist() for column in batch.columns)
        return (
            ["" if v is None else _cell_text(v) for v in row] for row in zip(*columns, strict=True)
        )

    try:
        with pq.ParquetFile(path) as file:
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            batches = file.iter_batches(1 + CELLS_AT_ONCE // (len(names) or 1), columns=names)
            yield from enumerate(chain([names], chain.from_iterable(map(cells, batches))))
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a readable Parquet file ({error}).") from error
