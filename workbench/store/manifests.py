"""The JSON files of a store. A field that is added later needs a default, so older files open."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from workbench.files import read_json, write_json
from workbench.messages import UserError

FORMAT = 2
BUILT_IN = "builtin"  # the default trainer
UNKNOWN_PATH = "PATH"  # in the arguments of an export, for the user to fill in

T = TypeVar("T")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class ArmInfo:
    """What all the runs of an arm share."""

    id: str
    label: str  # its name when it was made; a table names arms by what sets them apart
    kind: str  # for people: trained, scored or imported
    deterministic: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # flat: "loss", "loss.gamma"
    overrides: list[str] = field(default_factory=list)  # the keys that left their defaults
    data_digest: str | None = None  # the training and validation cases
    trainer: str | None = None  # None where the predictions were made elsewhere
    # What `workbench sweep` takes to make this arm alone, but for the seeds and the store.
    arguments: list[str] = field(default_factory=list, compare=False)
    # Every fold that a seed needs, in order. Empty without folds.
    folds: list[str] = field(default_factory=list, compare=False)


@dataclass(frozen=True)
class Training:
    """What trained a run, and how it went. A trainer leaves out what it does not know."""

    code_digest: str | None = None  # as in the arm's id: behaviour, the user's code, named files
    device: str | None = None
    precision: str | None = None
    threads: int | None = None
    steps: int | None = None
    epoch_steps: int | None = None
    kept_step: int | None = None
    kept_epoch: float | None = None
    stop_reason: str | None = None
    seconds: float | None = None
    behaviour: int = 1  # the trainer's behaviour version
    source_digest: str | None = None  # the workbench's own code
    streams: str | None = None  # runs alike in this, seed and fold drew the same random numbers
    plan: dict[str, Any] = field(default_factory=dict)  # the settings that were left to the planner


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
    fold: str | None = None
    threshold: float | None = None  # where probabilities were cut, if that is known
    threshold_on_val: bool = False  # the cut was chosen on the validation cases


@dataclass(frozen=True)
class Addition:
    """The contents of added.json: scores that joined a record later."""

    evaluation: str  # the record's own when rescored, another after a change of test set
    versions: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=now)
    files: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT
    threshold: float | None = None
    threshold_on_val: bool = False


@dataclass(frozen=True)
class StoreInfo:
    """The contents of store.json."""

    baseline: str | None = None  # an arm's id
    evaluation: str | None = None  # the set of cases that was last swept
    format: int = FORMAT
    budget: str | None = None  # what its first sweep took by default, and later ones keep


@dataclass(frozen=True)
class StudyInfo:
    """The contents of a study's file."""

    name: str
    reader: str | None
    arms: dict[str, str]  # label -> id, in order, the baseline first
    lines: dict[str, str] = field(default_factory=dict)  # label -> its line in the study's YAML
    command: list[str] = field(default_factory=list)  # what `workbench sweep` took, less the store
    created: str = field(default_factory=now)
    format: int = FORMAT


@dataclass(frozen=True)
class SeedRule:
    """The contents of an arm's seeds.json: `seed=auto` chose how many seeds it has."""

    first_seeds: int  # at the first look at its scores
    max_seeds: int
    metric: str  # what was looked at
    split: str
    raised: int = 0  # how often a later sweep raised max_seeds while the arm was unresolved
    format: int = FORMAT


class NewerFormatError(UserError):
    """A file that a later release wrote."""

    def __init__(self, path: Path, format: int) -> None:
        self.problem = f"in record format {format}, and this release reads up to format {FORMAT}"
        super().__init__(f"{path} is {self.problem}. Upgrade workbench to read it.")


def read_manifest(path: Path, kind: type[T]) -> T:
    """Read a manifest of any format as today's."""
    from workbench.store import format1

    try:
        stored = read_json(path)
        if (format := stored.get("format", 1)) > FORMAT:
            raise NewerFormatError(path, format)
        if format == 1:
            stored = format1.manifest(stored, path.parent)
        return _adapter(cast(type, kind)).validate_python(stored)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise UserError(
            f"{path} is missing or damaged ({cause}). Restore it, or remove "
            f"{path if kind in (StoreInfo, StudyInfo) else path.parent}."
        ) from error


def write_manifest(path: Path, info: Any) -> None:
    write_json(path, asdict(info) | {"format": FORMAT})


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
