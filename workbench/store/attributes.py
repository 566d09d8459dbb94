"""Joining a table of case attributes to scores as they are read."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from workbench.data.subjects import case_attributes
from workbench.formats.tables import read_splits, read_table, respell
from workbench.messages import UserError, count, note, some
from workbench.store.record import CASE_FOLD
from workbench.store.writing import refuse_reserved


@dataclass
class _AttributeFile:
    path: Path
    keys: list[str]  # case, and split where the file has one
    rows: pd.DataFrame
    reported: set[str] = field(default_factory=set)

    def report(self, cases: pd.Series, problem: str) -> None:
        """Name each unmatched case once, however often the scores are read."""
        if new := [case for case in cases.unique() if case not in self.reported]:
            self.reported.update(new)
            note(f"{self.path}: {problem.format(count(len(new), 'case'))}: {some(new)}.")


def join_attributes(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Add the file's columns to scores. Its values replace the records'; its blanks do not."""
    file = _load(path, path.stat().st_mtime_ns if path.exists() else 0)
    rows = respell(file.rows, frame.columns)
    splits = sorted(frame["split"].unique())
    if "split" in file.keys:
        rows = rows[rows["split"].isin(splits)]
    keys = pd.MultiIndex.from_frame(rows[file.keys])
    composed = {case: normalize("NFC", case) for case in frame["case"].unique()}
    scored = frame[file.keys].assign(case=frame["case"].map(composed))
    place = keys.get_indexer(pd.MultiIndex.from_frame(scored))
    if "test" in splits and (place < 0).all():
        raise UserError(
            f"{path} names none of the scored cases: it has {some(file.rows['case'], 3)}, and the "
            f"records have {some(frame['case'].unique(), 3)}. Spell them as the records do, and "
            "check any `split` column."
        )
    rows = rows.reset_index(drop=True)
    file.report(frame.loc[place < 0, "case"], "no row for {} with scores")
    unused = rows.loc[~rows.index.isin(place), "case"]
    file.report(unused, f"no {' or '.join(splits)} scores for {{}} that it names")
    joined = rows.drop(columns=file.keys).reindex(place).set_axis(frame.index)
    for name in joined.columns.intersection(frame.columns):
        joined[name] = joined[name].where(joined[name].notna(), frame[name])
    return frame.assign(**{name: joined[name] for name in joined})


@lru_cache(maxsize=8)
def _load(path: Path, modified: int) -> _AttributeFile:
    table = respell(read_table(path, ["case"]), ["split"])
    table["case"] = table["case"].str.normalize("NFC")
    keys = [key for key in ("split", "case") if key in table]
    attributes = table.drop(columns=keys)
    if attributes.columns.empty:
        raise UserError(f"{path} has no attributes. Add columns beside `case`, such as subject.")
    refuse_reserved(attributes.columns, path)
    if len(nameless := table.index[table["case"] == ""]):
        raise UserError(f"{path}, line {some(nameless)}: no case is named. Fill or remove the row.")
    if "split" in keys:
        table["split"] = read_splits(table["split"], path)
    attributes = attributes.rename(columns={"fold": CASE_FOLD})
    rows = table[keys].join(case_attributes(attributes, table["case"], path)).drop_duplicates()
    if len(twice := rows[rows.duplicated(keys, keep=False)]):
        case = twice["case"].iloc[0]
        raise UserError(
            f"{path}, lines {some(twice.index[twice['case'] == case])}: case {case} has different "
            "attributes. Keep one row, or tell the cases apart with a `split` column."
        )
    return _AttributeFile(path, keys, rows)
