"""Numbers as spreadsheets spell them."""

import math
import re
from decimal import Decimal
from pathlib import Path

import pandas as pd

from workbench.formats.tables import MISSING
from workbench.messages import UserError

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = re.compile(r"(?<=\d)(,(?=\d{3}[\d,]*\.)|\.(?=\d{3}[\d.]*,)|\s(?=\d{3}\b))")
_NO_VALUE = {*MISSING, "inf", "+inf", "-inf", "infinity", "-infinity", "#div/0!", "#num!"}


def decimal_marks(cells: pd.DataFrame) -> set[str]:
    """The marks that some cell can only mean as a decimal one."""
    texts = (text for text in set(cells.to_numpy().ravel()) if not _MAYBE_THOUSANDS.fullmatch(text))
    return {mark for text in texts for mark in ".," if mark in text and _NUMBER.fullmatch(text)}


def holds_fractions(column: pd.Series) -> bool:
    """Whether it is all numbers, and not all whole ones."""
    texts = [text for text in column.str.lower().unique() if text not in _NO_VALUE]
    return all(map(_NUMBER.fullmatch, texts)) and any(re.search("[.,%]", text) for text in texts)


def read_numbers(column: pd.Series, path: Path, marks: set[str]) -> pd.Series:
    """Floats, NaN where a cell holds no finite value. `marks` settles 1,234 and 1.234."""
    values = []
    for line, text in column.items():
        try:
            values.append(_number(text.lower().replace("\N{MINUS SIGN}", "-"), marks))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {column.name} is '{text}', {error}.") from None
    return pd.Series(values, column.index, dtype=float)


def read_whole_numbers(column: pd.Series, path: Path) -> pd.Series:
    """Seeds or counts, missing where blank."""
    given = ~column.str.lower().isin(MISSING)
    digits = column.str.extract(r"^([0-9]{1,18})(?:[.,]0{1,2})?$")[0]
    if len(wrong := column[given & digits.isna()]):
        raise UserError(
            f"{path}, line {wrong.index[0]}: {column.name} is '{wrong.iloc[0]}'. "
            "Write a whole number of 0 or more, with no separators."
        )
    return digits.astype("string").astype("Int64")


def _number(text: str, marks: set[str]) -> float:
    if text in _NO_VALUE:
        return math.nan
    if not (match := _NUMBER.fullmatch(text) or _NUMBER.fullmatch(_THOUSANDS.sub("", text))):
        raise ValueError("which is not a plain number. Write one such as 0.85, with no unit")
    if _MAYBE_THOUSANDS.fullmatch(text) and ("," in text) != (marks == {","}):
        raise ValueError(
            "where the mark could part thousands or decimals. Use one decimal mark throughout "
            "the file, and no thousands separator"
        )
    number = match[1].replace(",", ".")
    value = float(Decimal(number).scaleb(-2) if match[2] else number)
    return value if math.isfinite(value) else math.nan
