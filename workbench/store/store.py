"""A folder of records on one data set."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from workbench.files import read_json, write_json
from workbench.messages import UserError, some
from workbench.store.arms import Arm, find_arm, name_arms, newest_versions
from workbench.store.attempts import read_attempt
from workbench.store.layout import MEMORY_FILE, record_folders
from workbench.store.record import HISTORY_FILE, SCORE_COLUMNS, SCORES_FILE, SOURCE_GRID, Run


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
        attempts = [read_attempt(folder) for folder in self.path.glob("[!.]*/unfinished-*")]
        runs = [Run.open(folder) for folder in record_folders(self.path)]
        arms: dict[str, Arm] = {}
        for run in sorted(runs, key=lambda run: (run.info.created, run.folder)):
            arm = arms.setdefault(run.info.arm.id, Arm(run.info.arm))
            if all(run.seed != other.seed for other in arm.runs):  # merged stores may repeat one
                arm.runs.append(run)
        for attempt in sorted(filter(None, attempts), key=lambda attempt: attempt.seed):
            arm = arms.setdefault(attempt.arm.id, Arm(attempt.arm))
            if all(attempt.seed != run.seed for run in arm.runs):
                arm.unfinished.append(attempt)
        for arm in arms.values():
            arm.runs.sort(key=lambda run: run.seed)
        return list(arms.values())

    @property
    def arms(self) -> list[Arm]:
        """The newest version of each arm."""
        return newest_versions(self.versions)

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

    @cached_property
    def memory(self) -> dict[str, str]:
        path = self.path / MEMORY_FILE
        try:
            return read_json(path) if path.exists() else {}
        except ValueError as error:
            raise UserError(
                f"{path} is damaged ({error}). Remove it: the next sweep writes it again."
            ) from error

    def remember(self, **facts: str) -> None:
        self.memory.update(facts)
        write_json(self.path / MEMORY_FILE, self.memory)

    @property
    def baseline(self) -> Arm | None:
        """The newest version of the remembered baseline."""
        lineages = [a.lineage for a in self.versions if a.id == self.memory.get("baseline")]
        return next((arm for arm in self.arms if arm.lineage in lineages), None)

    def evaluation(self, run: Run) -> str:
        """The digest of the set of cases on which this run is read."""
        return run.parts(self.memory.get("evaluation"))[0].info.evaluation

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
        wanted = {"metric": metric, "split": split, "grid": grid}
        tables = [self._read(run, names[arm.id], wanted) for arm in arms for run in arm.runs]
        if not tables:
            return pd.DataFrame(columns=list(SCORE_COLUMNS))
        frame = pa.concat_tables(tables, promote_options="permissive").to_pandas()
        if "subject" not in frame and len(self._subjects):
            frame = frame.join(self._subjects, on=["split", "case"])
        if self.attributes and len(frame):
            from workbench.store.attributes import join_attributes

            frame = join_attributes(frame, self.attributes)
        return frame

    @cached_property
    def _subjects(self) -> pd.Series:
        """What any arm knows, so that the sample size does not depend on the arms in view."""
        keys = ["split", "case", "subject"]
        parts = (
            arm.runs[0].parts(self.memory.get("evaluation"))[0] for arm in self.arms if arm.runs
        )
        tables = (read_parquet(part.folder / SCORES_FILE, keys) for part in parts)
        known = [table.to_pandas() for table in tables if "subject" in table.column_names]
        return pd.concat(known).groupby(keys[:2])["subject"].first() if known else pd.Series()

    def _read(self, run: Run, name: str, wanted: dict[str, str | None]) -> pa.Table:
        tables: list[pa.Table] = []
        for part in reversed(run.parts(self.memory.get("evaluation"))):
            table = read_parquet(part.folder / SCORES_FILE)
            for column, value in wanted.items():
                if value is not None:
                    table = table.filter(pc.equal(table[column], pa.scalar(value)))
            for newer in tables:  # a metric scored again replaces its older definition
                table = table.filter(pc.invert(pc.is_in(_slots(table), _slots(newer))))
            tables.insert(0, table)
        table = pa.concat_tables(tables, promote_options="permissive")
        return table.set_column(0, "arm", pa.repeat(pa.scalar(name), len(table)))

    def history(self, arms: Sequence[Arm] | None = None) -> pd.DataFrame:
        """A row per validation of each trained run: arm, seed, step, epoch, loss, val_dice."""
        arms = self.arms if arms is None else arms
        names = self.names(arms)
        frames = [
            read_parquet(run.folder / HISTORY_FILE)
            .to_pandas()
            .assign(arm=names[arm.id], seed=run.seed)
            for arm in arms
            for run in arm.runs
            if run.info.training
        ]
        columns = ["arm", "seed", "step", "epoch", "loss", "val_dice"]
        return pd.concat(frames)[columns] if frames else pd.DataFrame(columns=columns)


def _slots(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["metric"], table["split"], table["grid"], "/")


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UserError(
            f"{path} is missing or damaged ({error}). `workbench verify` checks the whole store."
        ) from error


def as_store(store: Store | str | Path) -> Store:
    return store if isinstance(store, Store) else Store(store)
