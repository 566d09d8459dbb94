"""A folder of records on one data set."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.data.subjects import subject_names
from workbench.formats.tables import folded, one_spelling
from workbench.messages import UserError, some
from workbench.store import format1
from workbench.store.arms import Arm, current_versions, find_arm, name_arms
from workbench.store.attempts import Attempt, attempt_folder, read_attempt
from workbench.store.layout import STORE_FILE, STUDY_FILES, attempt_folders, record_folders
from workbench.store.manifests import StoreInfo, StudyInfo, read_manifest, write_manifest
from workbench.store.progress import read_live_history
from workbench.store.record import (
    HISTORY_COLUMNS,
    HISTORY_FILE,
    SCORE_COLUMNS,
    SOURCE_GRID,
    Run,
    read_parquet,
)

READERS = 2


class Store:
    """The records in a folder, as they stand when first read.

    `attributes` names a table of further case attributes, joined to the scores on reading.
    """

    def __init__(self, path: str | Path, attributes: str | Path | None = None) -> None:
        self.path = Path(path)
        self.attributes = None if attributes is None else Path(attributes)
        if not self.path.is_dir():
            raise UserError(
                f"{self.path} is not a folder of records. Check the path, or make records with "
                "`workbench sweep`, `workbench score --into` or `workbench import`."
            )

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @cached_property
    def versions(self) -> list[Arm]:
        """Every arm, older versions included, in the order in which they were first recorded."""
        # Attempts first: a run that ends between the two listings then shows in the second.
        attempts = [read_attempt(folder) for folder in attempt_folders(self.path)]
        runs = [Run.open(folder) for folder in record_folders(self.path)]
        arms: dict[str, Arm] = {}
        seen: set[tuple[str, int, str | None]] = set()  # merged stores may repeat a run
        for run in sorted(runs, key=lambda run: (run.info.created, run.folder)):
            if (key := (run.info.arm.id, run.seed, run.fold)) not in seen:
                seen.add(key)
                arms.setdefault(key[0], Arm(run.info.arm)).runs.append(run)
        for attempt in sorted(filter(None, attempts), key=_in_order):
            if (attempt.arm.id, attempt.seed, attempt.fold) not in seen:
                arms.setdefault(attempt.arm.id, Arm(attempt.arm)).unfinished.append(attempt)
        for arm in arms.values():
            arm.runs.sort(key=_in_order)
        return list(arms.values())

    @cached_property
    def arms(self) -> list[Arm]:
        """The version of each arm that tables read."""
        return current_versions(self.versions)

    def arm(self, name: str | Arm) -> Arm:
        if isinstance(name, Arm):
            return name
        if arm := find_arm(name, self.versions):
            return arm
        held = some((f"'{name}'" for name in self.names(self.arms).values()), 12)
        raise UserError(f"{self.path} has no arm '{name}'. It holds {held or 'no records yet'}.")

    def names(self, arms: Sequence[Arm]) -> dict[str, str]:
        """Each arm's name among these, by its id."""
        return name_arms(arms, self.versions)

    def select(self, names: Sequence[str | Arm] | None = None) -> list[Arm]:
        """The named arms or, with no names, all of them."""
        if not self.versions:
            raise UserError(f"{self.path} holds no records. Make some with `workbench sweep`.")
        return list(dict.fromkeys(map(self.arm, names))) if names else self.arms

    def current(self, arm_id: str | None) -> Arm | None:
        """The version of this arm that tables read."""
        keys = [arm.version_key for arm in self.versions if arm.id == arm_id]
        return next((arm for arm in self.arms if arm.version_key in keys), None)

    def newer(self, arm: Arm) -> list[Arm]:
        """The versions of an arm that were worked on after it."""
        versions = (each for each in self.versions if each.version_key == arm.version_key)
        return [each for each in versions if each.last_worked_on > arm.last_worked_on]

    @cached_property
    def info(self) -> StoreInfo:
        path = self.path / STORE_FILE
        return read_manifest(path, StoreInfo) if path.exists() else StoreInfo()

    def remember(self, **facts: Any) -> None:
        """Change fields of store.json."""
        self.info = replace(self.info, **facts)
        write_manifest(self.path / STORE_FILE, self.info)

    @property
    def baseline(self) -> Arm | None:
        return self.current(self.info.baseline)

    @cached_property
    def studies(self) -> list[StudyInfo]:
        """Oldest first. The same study under other settings or code is another entry."""
        recorded = [read_manifest(path, StudyInfo) for path in self.path.glob(STUDY_FILES)]
        recorded.sort(key=lambda study: (study.created, study.name))
        known = [(study.name, study.arms) for study in recorded]
        old = [arm for arm in self.versions if any(run.info.format == 1 for run in arm.runs)]
        found = format1.studies(current_versions(old))
        return [study for study in found if (study.name, study.arms) not in known] + recorded

    def evaluation(self, run: Run) -> str:
        """The digest of the set of cases on which this run is read."""
        return run.parts(self.info.evaluation)[0].info.evaluation

    def scores(
        self,
        arms: Sequence[Arm] | None = None,
        metric: str | None = None,
        split: str | None = None,
        grid: str | None = SOURCE_GRID,
    ) -> pd.DataFrame:
        """The stored rows, with `arm` holding the name among these arms. None selects all."""
        arms = self.arms if arms is None else arms
        names = self.names(arms)
        asked = {"metric": metric, "split": split, "grid": grid}
        wanted = [(key, pa.scalar(value)) for key, value in asked.items() if value is not None]
        runs = [(run, names[arm.id]) for arm in arms for run in arm.runs]
        with ThreadPoolExecutor(READERS) as pool:  # Arrow lets go of the interpreter as it reads
            tables = list(pool.map(lambda each: self._read(each[0], each[1], wanted), runs))
        if not tables:
            return pd.DataFrame(columns=list(SCORE_COLUMNS))
        frame = _joined(tables).to_pandas()
        lacking = frame["subject"].hasnans if "subject" in frame else set(self.arms) - set(arms)
        if lacking and len(self._subjects):
            known = frame[["split", "case"]].join(self._subjects, on=["split", "case"])["subject"]
            frame["subject"] = frame["subject"].fillna(known) if "subject" in frame else known
        if self.attributes and len(frame):
            from workbench.store.attributes import join_attributes

            frame = join_attributes(frame, self.attributes)
        if "subject" not in frame and any(r.info.format == 1 for a in arms for r in a.runs):
            format1.ask_for_subject(frame, self.path)
        for name in frame.columns.difference(list(SCORE_COLUMNS)):
            frame[name] = (subject_names if name == "subject" else one_spelling)(frame[name])
        return frame

    @cached_property
    def _subjects(self) -> pd.Series:
        """What any arm knows, so that the sample size does not depend on the arms in view."""
        keys = ["split", "case", "subject"]
        runs = (run for arm in self.arms for run in arm.runs if run.seed == arm.runs[0].seed)
        tables = (run.parts(self.info.evaluation)[0].scores() for run in runs)
        known = [each.select(keys).to_pandas() for each in tables if "subject" in each.column_names]
        return pd.concat(known).groupby(keys[:2])["subject"].first() if known else pd.Series()

    def _read(self, run: Run, name: str, wanted: list[tuple[str, pa.Scalar]]) -> pa.Table:
        tables: list[pa.Table] = []
        for part in reversed(run.parts(self.info.evaluation)):
            table = part.scores()
            if wanted:
                table = table.filter(reduce(pc.and_, (pc.equal(table[k], v) for k, v in wanted)))
            for newer in tables:  # a metric scored again replaces its older definition
                table = table.filter(pc.invert(pc.is_in(_slots(table), _slots(newer))))
            tables.insert(0, table)
        table = _joined(tables)
        return table.set_column(0, "arm", pa.repeat(pa.scalar(name), len(table)))

    def history(self, arms: Sequence[Arm] | None = None, unfinished: bool = True) -> pd.DataFrame:
        """Each run's history: arm, seed and fold, then the columns that its trainer kept.

        With `unfinished`, also what runs with no record have reported, and a column `finished`.
        """
        arms = self.arms if arms is None else arms
        names = self.names(arms)
        frames = [
            read_parquet(run.folder / HISTORY_FILE)
            .to_pandas()
            .assign(arm=names[arm.id], seed=run.seed, fold=run.fold or "")
            for arm in arms
            for run in arm.runs
            if run.has_history
        ]
        if unfinished:
            frames = [frame.assign(finished=True) for frame in frames] + [
                pd.DataFrame(rows).assign(
                    arm=names[arm.id], seed=run.seed, fold=run.fold or "", finished=False
                )
                for arm in arms
                for run in arm.unfinished
                if (rows := self._reported(run))
            ]
        frame = pd.concat(frames) if frames else pd.DataFrame()
        usual = ["arm", "seed", "fold", *HISTORY_COLUMNS, *["finished"] * unfinished]
        return frame.reindex(columns=list(dict.fromkeys([*usual, *frame.columns])))

    def _reported(self, run: Attempt) -> list[dict[str, float]]:
        return read_live_history(attempt_folder(self.path, run.arm, run.seed, run.fold))

    def settings(self, arms: Sequence[Arm] | None = None) -> pd.DataFrame:
        """A row for each arm: its name among these arms, its id, and a column for each setting."""
        arms = self.arms if arms is None else arms
        names = self.names(arms)
        keys = sorted({key for arm in arms for key in arm.settings} - {"arm", "id"})
        rows = [[names[arm.id], arm.id, *map(arm.setting, keys)] for arm in arms]
        return pd.DataFrame(rows, columns=["arm", "id", *keys])


def _in_order(run: Run | Attempt) -> tuple[int, int, str]:
    return run.seed, len(run.fold or ""), run.fold or ""  # fold 10 after fold 9


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    """One under the other, with SITE and site as one column."""
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    if len(set(map(folded, names))) < len(names):
        tables = [
            table.rename_columns([_heading(name, table, names) for name in table.column_names])
            for table in tables
        ]
    return pa.concat_tables(tables, promote_options="permissive")


def _heading(name: str, table: pa.Table, names: Iterable[str]) -> str:
    first = next(each for each in names if folded(each) == folded(name))
    return name if first in table.column_names else first


def _slots(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["metric"], table["split"], table["grid"], "/")


def as_store(store: Store | str | Path) -> Store:
    return store if isinstance(store, Store) else Store(store)
