"""What to load: a data set's settings, and the files that they lead to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from workbench.formats.colours import parse_colours
from workbench.messages import UserError
from workbench.validation import Count, Number, refusal

SPLITS = ("train", "val", "test")


def _structures(given: object) -> dict[str, str] | str:
    """As text, which `declare_labels` reads."""
    if isinstance(given, str):
        return str(Path(given).expanduser().absolute()) if given.endswith(".json") else given
    if not isinstance(given, dict):
        raise ValueError("names by label, such as {1:disc,2:cup}, or a dataset.json")
    return {str(key): str(value) for key, value in given.items()}


def _folds(given: object) -> object:
    if isinstance(given, str) and given.lower().endswith(".json"):
        path = Path(given).expanduser()
        return str(path.absolute()) if path.is_file() else given  # or else it is under data.root
    if not isinstance(given, int | str) or (isinstance(given, int) and given < 2):
        raise UserError(
            f"folds is {given!r}. Give a number from 2 (folds=5), a file (folds=splits_final.json) "
            "or an attribute (folds=site)."
        )
    return given


def _listed(given: object) -> object:
    return [given] if isinstance(given, int | float | str) else given


Spacing = Annotated[list[Annotated[Number, Field(gt=0)]], BeforeValidator(_listed)]
Place = Annotated[str, AfterValidator(lambda path: str(Path(path).expanduser().absolute()))]


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
)
class DataSpec:
    layout: str
    root: Place | None = None
    manifest: Place | None = None
    structures: Annotated[dict[str, str] | str, BeforeValidator(_structures)] | None = None
    colours: Annotated[dict[str, int], BeforeValidator(parse_colours)] | None = None
    train_cases: Count | None = None
    val_cases: Count | None = None
    test_cases: Count | None = None
    balance: str | None = None  # an attribute whose values every draw and fold shares out
    size: Count | None = None  # of generated images
    ignore: Annotated[list[StrictInt], BeforeValidator(_listed)] | None = None
    masks: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] | None = None
    within: bool | None = None  # False leaves the fields of view unread
    subject: str | None = None  # the column that names it, or "none"
    spacing: Spacing | None = None  # in mm along x, y and z, for files that give none
    folds: Annotated[int | str, BeforeValidator(_folds)] | None = None
    fold: str | None = None  # the one that a run held out

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "DataSpec":
        """From the `data` group as Hydra composes it, or as a record holds it."""
        try:
            return cls(**{k: v for k, v in config.items() if k not in ("name", "recipe")})
        except pydantic.ValidationError as error:
            raise refusal(error, "data", [each.name for each in fields(cls)]) from error

    def folder(self) -> Path:
        if self.root is None:
            raise UserError(f"data={self.layout} needs data.root=PATH, the folder that holds it.")
        if not Path(self.root).is_dir():
            raise UserError(f"data.root: {self.root} is not a folder. Give the one with the data.")
        return Path(self.root)

    @property
    def splits_file(self) -> Path | None:
        """The file that `folds` names, if it names one."""
        if not (isinstance(self.folds, str) and self.folds.lower().endswith(".json")):
            return None
        return Path(self.root or Path(self.manifest or "").parent) / self.folds

    def moved_to(self, path: Path | None) -> "DataSpec":
        """The same data at another place: a folder, or a manifest."""
        if path is None or self.layout == "synthetic":
            return self
        return self._with_files_in(path if path.is_dir() else path.parent)._rooted_at(path)

    def _with_files_in(self, folder: Path) -> "DataSpec":
        """A splits file or a dataset.json that is gone may have moved with the data."""
        named = {key: Path(str(getattr(self, key))) for key in ("folds", "structures")}
        moved: dict[str, Any] = {
            key: str(folder / file.name)
            for key, file in named.items()
            if file.is_absolute() and not file.exists() and (folder / file.name).exists()
        }
        return replace(self, **moved)

    def _rooted_at(self, path: Path) -> "DataSpec":
        if self.layout != "csv":
            return replace(self, root=str(path))
        if not path.is_dir():
            root = self.root if self.root and Path(self.root).is_dir() else None
            return replace(self, manifest=str(path), root=root)
        beside = path / Path(self.manifest or "").name
        return replace(
            self, manifest=str(beside) if beside.is_file() else self.manifest, root=str(path)
        )


@dataclass(frozen=True)
class ListedCase:
    """A case as its layout lists it, before any file is read."""

    name: str
    split: str
    image: Path
    mask: Path
    attributes: dict[str, str] = field(default_factory=dict)
    drawn: bool = False  # it was listed under train, and the draw moved it
    more_channels: tuple[Path, ...] = ()
    within: Path | None = None  # its field of view

    @property
    def images(self) -> tuple[Path, ...]:
        return self.image, *self.more_channels
