"""Columns of names as categoricals, so that a cell costs a byte or two."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from workbench.formats.tables import CELLS_AT_ONCE


def categorical(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes, names = pd.factorize(column)
    return pd.Series(from_codes(codes, names), column.index, name=column.name)


def from_codes(codes: np.ndarray, names: Any) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(list(names), dtype=object))


def constant(value: object, index: pd.Index) -> pd.Series:
    return pd.Series(from_codes(np.zeros(len(index), np.int8), [value]), index)


def mapped(column: pd.Series, change: Callable[[Any], object]) -> pd.Series:
    """Names may merge, or become None."""
    names = categorical(column).cat
    codes, changed = pd.factorize(np.array([*map(change, names.categories), None], object))
    codes = codes.astype(names.codes.dtype)[names.codes]
    return pd.Series(from_codes(codes, changed), column.index, name=column.name)


def where(column: pd.Series, test: Callable[[Any], object]) -> np.ndarray:
    names = categorical(column).cat
    return np.array([*map(bool, map(test, names.categories)), False])[names.codes]


def pieces(length: int, width: int = 1) -> Iterator[slice]:
    """So many rows at a time that no temporary is as large as the table."""
    step = 1 + CELLS_AT_ONCE // width
    return (slice(start, start + step) for start in range(0, length, step))


def interleaved(columns: Sequence[pd.Series]) -> pd.arrays.ArrowExtensionArray:
    """The first cell of each column of text, then the second of each, and so on."""
    texts, chunks = [pa.chunked_array(pa.array(each, pa.string())) for each in columns], []
    for rows in pieces(len(columns[0]), len(columns)):
        piece = pa.concat_arrays([chunk for each in texts for chunk in each[rows].chunks])
        chunks.append(piece.take(np.arange(len(piece)).reshape(len(columns), -1).T.ravel()))
    return pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, pa.string()))


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One under the other. Unlike `pd.concat`, it keeps categoricals whose names differ."""
    if len(frames) == 1:
        return frames[0]
    kinds = {name: frame[name].dtype for frame in frames for name in frame}
    for name, kind in kinds.items():
        if isinstance(kind, pd.CategoricalDtype):
            nothing = pd.Categorical([], kind.categories)
            names = union_categoricals([f[name][:0] if name in f else nothing for f in frames])
            kinds[name] = names.dtype
    return pd.concat(frame.reindex(columns=list(kinds)).astype(kinds) for frame in frames)
