"""A record: what a finished run leaves on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.files import read_json
from workbench.messages import UserError
from workbench.store.manifests import Addition, RunInfo, read_manifest

if TYPE_CHECKING:
    import pyarrow as pa

RUN_FILE = "run.json"
ADDITION_FILE = "added.json"
SCORES_FILE = "scores.parquet"
HISTORY_FILE = "history.parquet"
SOURCES_FILE = "sources.json"  # where the data lies: local, and never exported
ARTIFACTS = "artifacts"
WEIGHTS_FILE = f"{ARTIFACTS}/weights.safetensors"
MASKS = f"{ARTIFACTS}/masks"

SOURCE_GRID = "source"
MODEL_GRID = "model"

# Every further column of a scores file is an attribute of the case, held as text.
SCORE_COLUMNS = {
    "arm": "string",
    "seed": "int64",
    "fold": "string",  # empty without folds: pandas drops null keys from groups
    "split": "string",
    "case": "string",
    "structure": "string",
    "metric": "string",
    "grid": "string",
    "value": "double",
    "definition": "string",
    "status": "string",
    "reference": "string",
    "reference_spacing": "string",
    "tp": "int64",
    "fp": "int64",
    "fn": "int64",
}
HISTORY_COLUMNS = ("step", "epoch", "loss", "val_dice")  # a trainer may keep others too
CASE_FOLD = "case_fold"  # what an attribute called `fold` is stored as

# How the definition of a score starts when it was imported without one.
UNDECLARED = "undeclared"


@dataclass(frozen=True)
class Part:
    """A folder with a scores file: the record itself, or one of its additions."""

    folder: Path
    info: RunInfo | Addition

    @property
    def has_masks(self) -> bool:
        return (self.folder / MASKS).is_dir()

    def scores(self) -> "pa.Table":
        from workbench.store import format1

        table = read_parquet(self.folder / SCORES_FILE)
        return format1.scores(table, self) if self.info.format == 1 else table


@dataclass(frozen=True)
class Run:
    """An arm at one seed and one fold."""

    folder: Path
    info: RunInfo

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls(folder, read_manifest(folder / RUN_FILE, RunInfo))

    @property
    def seed(self) -> int:
        return self.info.seed

    @property
    def fold(self) -> str | None:
        return self.info.fold

    @property
    def has_weights(self) -> bool:
        return (self.folder / WEIGHTS_FILE).exists()

    @property
    def has_history(self) -> bool:
        return HISTORY_FILE in self.info.files

    @property
    def kept_masks(self) -> bool:
        """It was recorded with masks, which may have been pruned since."""
        return any(name.startswith(f"{MASKS}/") for name in self.info.files)

    def all_parts(self) -> list[Part]:
        """The record and then its additions, oldest first."""
        additions = [
            Part(folder, read_manifest(folder / ADDITION_FILE, Addition))
            for folder in self.folder.glob("added-*")
        ]
        additions.sort(key=lambda part: part.info.created)
        return [Part(self.folder, self.info), *additions]

    def parts(self, evaluation: str | None = None) -> list[Part]:
        """The parts scored on the given set of cases or, lacking that, on the newest set."""
        parts = self.all_parts()
        evaluations = list(dict.fromkeys(part.info.evaluation for part in parts))
        chosen = evaluation if evaluation in evaluations else evaluations[-1]
        return [part for part in parts if part.info.evaluation == chosen]


def describe_run(seed: int, fold: str | None) -> str:
    return f"seed {seed}" if fold is None else f"seed {seed}, fold {fold}"


def read_sources(folder: Path) -> Any:
    """The sources.json of a record or an addition, in today's format."""
    from workbench.store import format1

    return format1.sources(read_json(folder / SOURCES_FILE), folder)


def read_parquet(path: Path, columns: list[str] | None = None) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UserError(
            f"{path} is missing or damaged ({error}). `workbench verify` checks the whole store."
        ) from error
