"""What to load: a data set's settings, and the files that they lead to."""

from dataclasses import dataclass, field, replace
from pathlib import Path

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class DataSpec:
    layout: str
    root: str | None = None
    manifest: str | None = None
    structures: dict[str, str] | None = None  # label value -> name
    colours: dict[str, int] | None = None  # "#rrggbb" -> label value
    train_cases: int | None = None
    val_cases: int | None = None
    balance: str | None = None  # an attribute whose values are drawn in equal numbers
    test_cases: int | None = None  # these two are for generated data
    size: int | None = None

    def moved_to(self, path: Path | None) -> "DataSpec":
        if path is None:
            return self
        if self.layout != "csv":
            return replace(self, root=str(path))
        manifest = path / Path(self.manifest or "").name if path.is_dir() else path
        return replace(self, manifest=str(manifest), root=None)


@dataclass(frozen=True)
class CaseFiles:
    name: str
    split: str
    image: Path
    mask: Path
    attributes: dict[str, str] = field(default_factory=dict)
