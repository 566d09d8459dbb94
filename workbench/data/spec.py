"""What to load: a data set's settings, and the files that they lead to."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.messages import UserError

SPLITS = ("train", "val", "test")
COLOURS_EXAMPLE = "'data.colours={ff0000:1,00ff00:2}'"


@dataclass(frozen=True)
class DataSpec:
    layout: str
    root: str | None = None
    manifest: str | None = None
    structures: dict[str, str] | None = None  # label value -> name
    colours: dict[str, int] | None = None  # "#rrggbb" -> label value
    train_cases: int | None = None
    val_cases: int | None = None
    test_cases: int | None = None
    balance: str | None = None  # an attribute whose values are drawn in equal numbers
    size: int | None = None  # of generated images

    @property
    def names(self) -> dict[int, str]:
        return {int(label): name for label, name in (self.structures or {}).items()}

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
class CaseFiles:
    name: str
    split: str
    image: Path
    mask: Path
    attributes: dict[str, str] = field(default_factory=dict)
    drawn: bool = False  # it was listed under train, and the draw moved it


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
