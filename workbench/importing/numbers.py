"""Numbers as spreadsheets spell them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.formats.tables import MISSING
from workbench.messages import UserError

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = re.compile(r"(?<=\d)(,(?=\d{3}[\d,]*\.)|\.(?=\d{3}[\d.]*,)|\s(?=\d{3}\b))")
_NO_VALUE = {*MISSING, "inf", "+inf", "-inf", "infinity", "-infinity", "#div/0!", "#num!"}


def decimal_marks(cells: pd.DataFrame) -> set[str]:
    """The marks that some cell can only mean as a decimal one."""
    marks = set()
    for texts in (_texts(cells[name]) for name in cells):
        sure = _match(texts, _NUMBER.pattern) & ~_match(texts, _MAYBE_THOUSANDS.pattern)
        marks |= {mark for mark in ".," if (sure & _match(texts, f".*[{mark}].*")).any()}
    return marks


def holds_fractions(column: pd.Series) -> bool:
    """Whether it is numbers, and not all whole ones. A few words among them are slips."""
    texts = _texts(column)
    fractions = _match(texts, ".*[.,%].*") & (numbers := _match(texts, _NUMBER.pattern))
    words = ~numbers & ~_match(texts, _any_of(_NO_VALUE))
    return bool(fractions.any() and words.sum() <= numbers.sum())


def holds_whole_numbers(column: pd.Series, up_to_one: bool) -> bool:
    texts = _texts(column)
    whole = _match(texts, "[01]" if up_to_one else r"\d+|inf")
    return bool(whole.any() and (whole | _match(texts, _any_of(_NO_VALUE))).all())


def has_percent_sign(column: pd.Series) -> np.ndarray:
    return _match(_texts(column), ".*%")


def read_numbers(column: pd.Series, path: Path, marks: set[str]) -> pd.Series:
    """Floats, NaN where a cell holds no finite value. `marks` settles 1,234 and 1.234."""
    texts, mark = _texts(column), "," if marks == {","} else "."
    plain = _match(texts, rf"-?\d{{1,99}}([{mark}]\d+)?(e[+-]?\d\d?)?")
    values = np.empty(len(column))
    values[plain] = pc.replace_substring(texts.filter(plain), ",", ".").cast(pa.float64())
    places, others = pd.factorize(column[~plain])
    read = np.empty(len(others))
    for place, text in enumerate(others):
        try:
            read[place] = _number(text.lower().replace("\N{MINUS SIGN}", "-"), marks)
        except ValueError as error:
            line = column.index[~plain][np.argmax(places == place)]
            raise UserError(f"{path}, line {line}: {column.name} is '{text}', {error}.") from None
    values[~plain] = read[places]
    return pd.Series(values, column.index, copy=False)


def read_whole_numbers(column: pd.Series, path: Path) -> pd.Series:
    """Seeds or counts, missing where blank."""
    texts = _texts(column)
    whole = _match(texts, r"\d{1,18}([.,]0{1,2})?")
    if len(wrong := column[~whole & ~_match(texts, _any_of(MISSING))]):
        raise UserError(
            f"{path}, line {wrong.index[0]}: {column.name} is '{wrong.iloc[0]}'. "
            "Write a whole number of 0 or more, with no separators."
        )
    values = np.zeros(len(column), np.int64)
    values[whole] = pc.replace_substring_regex(texts.filter(whole), "[.,].*", "").cast(pa.int64())
    return pd.Series(pd.arrays.IntegerArray(values, ~whole), column.index)


def _texts(column: pd.Series) -> pa.Array:
    return pa.array(column).cast(pa.string())


def _match(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts))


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
