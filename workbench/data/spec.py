"""What to load: a data set's settings, and the files that they lead to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator

from workbench.messages import UserError
from workbench.validation import Count, refusal

SPLITS = ("train", "val", "test")
COLOURS_EXAMPLE = "'data.colours={ff0000:1,00ff00:2}'"


def parse_colours(given: object) -> dict[str, int]:
    """Labels by "#rrggbb", from a mapping or from text such as `#ff0000=1,blue=2`."""
    from PIL import ImageColor

    if isinstance(given, dict):
        entries = [f"{colour}:{label}" for colour, label in given.items()]
    else:
        entries = str(given).strip("{}").split(",")
    colours: dict[str, int] = {}
    for entry in entries:
        found = re.fullmatch(r"\s*(?:#?([0-9a-f]{6})|([a-z]+))\s*[:=]\s*(\d+)\s*", entry.lower())
        if not found or (found[2] and found[2] not in ImageColor.colormap):
            raise UserError(
                f"data.colours has '{entry}'. Give each colour, as six hex digits or a CSS name, "
                f"a whole number: {COLOURS_EXAMPLE}. Where a colour is read as a number, "
                "quote it: \"data.colours='#800e00=1,#00ff00=2'\", or '#800e00': 1 in YAML."
            )
        colour = "#" + (found[1] or bytes(ImageColor.getrgb(found[2])).hex())
        if colours.setdefault(colour, int(found[3])) != int(found[3]):
            raise UserError(f"data.colours gives {colour} two labels. Keep one.")
    return colours


def _names_by_label(given: object) -> dict[str, str]:
    if not (isinstance(given, dict) and all(str(label).isdecimal() for label in given)):
        raise ValueError("names by label, such as {1:disc,2:cup}")
    return {str(label): str(name) for label, name in given.items()}


Place = Annotated[str, AfterValidator(lambda path: str(Path(path).expanduser().absolute()))]


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
)
class DataSpec:
    layout: str
    root: Place | None = None
    manifest: Place | None = None
    structures: Annotated[dict[str, str], BeforeValidator(_names_by_label)] | None = None
    colours: Annotated[dict[str, int], BeforeValidator(parse_colours)] | None = None
    train_cases: Count | None = None
    val_cases: Count | None = None
    test_cases: Count | None = None
    balance: str | None = None  # an attribute whose values are drawn in equal numbers
    size: Count | None = None  # of generated images

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "DataSpec":
        """From the `data` group as Hydra composes it, or as a record holds it."""
        try:
            return cls(**{k: v for k, v in config.items() if k not in ("name", "recipe")})
        except pydantic.ValidationError as error:
            raise refusal(error, "data", [each.name for each in fields(cls)]) from error

    @property
    def names(self) -> dict[int, str]:
        return {int(label): name for label, name in (self.structures or {}).items()}

    def folder(self) -> Path:
        if self.root is None:
            raise UserError(f"data={self.layout} needs data.root=PATH, the folder that holds it.")
        if not Path(self.root).is_dir():
            raise UserError(f"data.root: {self.root} is not a folder. Give the one with the data.")
        return Path(self.root)

    def moved_to(self, path: Path | None) -> "DataSpec":
        """The same data at another place: a folder, or a manifest."""
        if path is None or self.layout == "synthetic":
            return self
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
