"""The record format: what a finished run leaves on disk."""

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from workbench.files import read_json
from workbench.messages import UserError

FORMAT = 1

RUN_FILE = "run.json"
ADDITION_FILE = "added.json"
SCORES_FILE = "scores.parquet"
HISTORY_FILE = "history.parquet"
SOURCES_FILE = "sources.json"  # where the data lies: local, and never exported
ARTIFACTS = "artifacts"
WEIGHTS_FILE = f"{ARTIFACTS}/weights.safetensors"

SOURCE_GRID = "source"
MODEL_GRID = "model"

# Every further column of a scores file is an attribute of the case, held as text.
SCORE_COLUMNS = {
    "arm": "string",
    "seed": "int64",
    "split": "string",
    "case": "string",
    "structure": "string",
    "metric": "string",
    "grid": "string",
    "value": "double",
    "definition": "string",
    "status": "string",
    "reference": "string",
    "tp": "int64",
    "fp": "int64",
    "fn": "int64",
}

# How the definition of a score starts when it was imported without one.
UNDECLARED = "undeclared"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class ArmInfo:
    """What all the runs of an arm share."""

    id: str
    label: str  # its name when it was made; a table names arms by what sets them apart
    kind: Literal["trained", "scored", "imported"]
    deterministic: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # flat: "loss", "loss.gamma"
    overrides: list[str] = field(default_factory=list)  # the keys that left their defaults
    data_digest: str | None = None  # the training and validation cases


@dataclass(frozen=True)
class Training:
    """How a trained run went."""

    code_digest: str
    device: str
    precision: str
    threads: int
    steps: int
    epoch_steps: int
    kept_step: int
    kept_epoch: float
    stop_reason: Literal["patience", "cap"]
    seconds: float


@dataclass(frozen=True)
class RunInfo:
    """The contents of run.json."""

    arm: ArmInfo
    seed: int
    evaluation: str  # a digest of the cases that were scored
    training: Training | None = None
    collapsed: bool = False  # it predicted nothing, or nearly everything
    directions: dict[str, int] = field(default_factory=dict)  # of imported, unknown metrics
    commit: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=now)
    files: dict[str, str] = field(default_factory=dict)  # relative path -> SHA-256
    format: int = FORMAT


@dataclass(frozen=True)
class Addition:
    """The contents of added.json: scores that joined a record later."""

    evaluation: str  # the record's own when rescored, another after a change of test set
    versions: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=now)
    files: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT


@dataclass(frozen=True)
class Part:
    """A folder with a scores file: the record itself, or one of its additions."""

    folder: Path
    info: RunInfo | Addition


@dataclass(frozen=True)
class Run:
    folder: Path
    info: RunInfo

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls(folder, _read_manifest(folder / RUN_FILE, RunInfo))

    @property
    def seed(self) -> int:
        return self.info.seed

    def all_parts(self) -> list[Part]:
        """The record and then its additions, oldest first."""
        additions = [
            Part(folder, _read_manifest(folder / ADDITION_FILE, Addition))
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


def _read_manifest(path: Path, kind: type[RunInfo] | type[Addition]) -> Any:
    try:
        stored = read_json(path)
        if stored["format"] > FORMAT:
            raise UserError(
                f"{path} is in record format {stored['format']}, and this release reads up to "
                f"format {FORMAT}. Upgrade workbench to read it."
            )
        if kind is RunInfo:
            stored["arm"] = ArmInfo(**stored["arm"])
            stored["training"] = stored["training"] and Training(**stored["training"])
        return kind(**{each.name: stored[each.name] for each in fields(kind)})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged ({error}). Restore it, or remove {path.parent}."
        ) from error
