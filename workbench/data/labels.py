"""What the values of a set of reference masks stand for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from workbench.files import read_json
from workbench.formats.colours import REMEDY, UNMAPPED, spell
from workbench.messages import UserError, some

WHITES = frozenset({1, 255, 65535})  # the ways in which a binary mask says "foreground"
VOIDS = (255, 65535, -1, -100)  # what data sets write where they have no label
SMALL_LABEL = 32
BACKGROUND = re.compile(r"back[ _-]?ground|bg|clear label", re.IGNORECASE)
IGNORE = "ignore"
EXAMPLE = "1=liver,2=spleen or, for unions of labels, whole=1+2,core=2"

Structure = int | tuple[int, ...]  # a label, or the labels of a region


@dataclass(frozen=True)
class Labels:
    """Past `apply`, 0 is always the background: another background has changed places with it."""

    names: dict[int, str] = field(default_factory=dict)  # of the classes, which do not overlap
    binary: bool = False  # one structure, with the label 1 however it was saved
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict)  # scored in their place
    ignore: tuple[int, ...] = ()  # stored values whose pixels do not count
    background: int = 0  # as stored

    @property
    def structures(self) -> dict[Structure, str]:
        """What is scored, with its name."""
        regions: dict[Structure, str] = {labels: name for name, labels in self.regions.items()}
        return regions or dict(self.names.items())

    @property
    def known(self) -> set[int]:
        """Stored values that are labels, however much they look like grey levels."""
        return {*self.names, *self.ignore, self.background} - {0}

    def ignored(self, stored: np.ndarray, outside: np.ndarray | None = None) -> np.ndarray | None:
        """The pixels that do not count, with those `outside` a field of view. None if all do."""
        if not self.ignore:
            return outside
        ignored = is_among(stored, self.ignore)
        return ignored if outside is None else ignored | outside

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """A mask's stored values as these labels, with background where it is ignored."""
        if self.binary:
            marked = ~is_among(stored, (0, *self.ignore)) if self.ignore else stored != 0
            return marked.view(np.uint8)
        if not (self.ignore or self.background):
            return stored
        values = stored * ~is_among(stored, (self.background, *self.ignore))
        if self.background in self.names:
            values = values.astype(np.result_type(values, np.min_scalar_type(self.background)))
            values[stored == 0] = self.background
        return values

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """Labels as the references would hold them."""
        if not self.background:
            return values
        stored = values.astype(np.result_type(values, np.min_scalar_type(self.background)))
        stored[values == self.background] = 0
        stored[values == 0] = self.background
        return stored


@cache
def name_key(name: str) -> str:
    """What kidney_left and `Kidney left` share."""
    from workbench.formats.tables import folded

    return folded(re.sub("[-_]", " ", name))


def labels_of(structure: Structure) -> tuple[int, ...]:
    return structure if isinstance(structure, tuple) else (structure,)


def is_among(values: np.ndarray, labels: Structure) -> np.ndarray:
    """Like np.isin, but far quicker for a few labels, and it keeps the order in memory."""
    first, *others = labels_of(labels)
    found = values == first
    for label in others:
        found |= values == label
    return found


def declare_labels(given: Any = None, ignore: int | Iterable[int] | None = None) -> Labels:
    """Labels as the user states them: a dataset.json, its `labels`, or text like `1=liver`."""
    entries = _entries(given)
    if repeated := [name for name, uses in Counter(n for n, _ in entries).items() if uses > 1]:
        raise UserError(f"Several labels are called {some(repeated)}. Give each its own name.")
    if len({labels for _, labels in entries}) < len(entries):
        raise UserError(f"Cannot read the labels {given}. Give each once: {EXAMPLE}.")
    skipped = {ignore} if isinstance(ignore, int) else set(ignore or ())
    skipped.update(n for name, labels in entries if name.lower() == IGNORE for n in labels)
    grounds = [ns[0] for name, ns in entries if len(ns) == 1 and BACKGROUND.fullmatch(name)]
    background = min(grounds, key=abs, default=0)
    if background in skipped:
        raise UserError(
            f"{background} is the background, so it cannot be ignored. If another value is the "
            "background, name it so: 1=background,2=liver."
        )
    unscored = {name for name, ns in entries if ns == (background,) and BACKGROUND.fullmatch(name)}
    kept = {n: ns for n, ns in entries if n not in unscored and not skipped.issuperset(ns)}
    for name, labels in kept.items():
        if background in labels or skipped.intersection(labels):
            raise UserError(
                f"'{name}' has the value of the background, {background}, or one that is ignored. "
                "Call the background's value so: 0=background, or 0=cup,128=rim,255=background."
            )
    if background and not kept:
        raise UserError(f"Name the structures too: 0=vessel,{background}=background.")
    regions = {name: tuple(sorted(n or background for n in ns)) for name, ns in kept.items()}
    names = {n: str(n) for labels in regions.values() for n in labels}
    names |= {labels[0]: name for name, labels in regions.items() if len(labels) == 1}
    overlap = any(len(labels) > 1 for labels in regions.values())
    ordered = dict(sorted(names.items()))
    return Labels(ordered, False, regions if overlap else {}, tuple(sorted(skipped)), background)


def _entries(given: Any) -> list[tuple[str, tuple[int, ...]]]:
    if isinstance(given, str | Path) and str(given).lower().endswith(".json"):
        try:
            given = dict(read_json(Path(given))["labels"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"Cannot read the labels of {given} ({error}). Give nnU-Net's dataset.json, or "
                f"names: {EXAMPLE}."
            ) from error
    if isinstance(given, Mapping):
        pairs = [(str(key), str(value)) for key, value in given.items()]
        if not all(_numbers(key) for key, _ in pairs):  # nnU-Net v2's names may be numbers too
            pairs = [(value, key) for key, value in pairs]
    else:
        parts = filter(str.strip, re.split(r",(?![^\[(]*[\])])", str(given or "")))
        pairs = [(key, value) for key, _, value in (part.partition("=") for part in parts)]
    entries = []
    for pair in pairs:
        labels, name = pair if _numbers(pair[0]) else pair[::-1]
        if not _numbers(labels):
            raise UserError(f"Cannot read the labels {given}. Give each once: {EXAMPLE}.")
        entries.append((name.strip() or labels.strip(), _numbers(labels)))
    return [("background" if name == "0" and ns == (0,) else name, ns) for name, ns in entries]


def _numbers(text: str) -> tuple[int, ...]:
    """The labels in `2`, `1+2` or `[1, 2]`, and none for any other text."""
    parts = [part.strip(" '") for part in re.split("[+,]", text.strip(" [](),"))]
    whole = all(re.fullmatch(r"-?[0-9]{1,18}", part) for part in parts)
    return tuple(sorted(set(map(int, parts)))) if whole else ()


def infer_labels(
    presents: Iterable[tuple[int, ...]], declared: Labels | Mapping[Any, Any] | None = None
) -> Labels:
    """Decide from the stored values of all the references, since one case may lack a structure."""
    declared = declared if isinstance(declared, Labels) else declare_labels(declared)
    unscored = {*declared.ignore, declared.background}
    kinds = {frozenset(present) - unscored for present in presents}
    found, named = {value for present in kinds for value in present}, declared.names
    colours = {value for value in found if UNMAPPED <= value <= UNMAPPED + 0xFFFFFF}
    if colours and (len(found) > 1 or len(named) > 1):
        raise UserError(f"The masks hold classes as colours: {some(map(spell, colours))}. {REMEDY}")
    alone = all(len(present) <= 1 for present in kinds) and len(named) <= 1
    if alone and (found - colours) | set(named) <= WHITES and not declared.background:
        return replace(declared, names={1: next(iter(named.values()), "1")}, binary=True)
    refuse_void(found, declared)
    if named and (nameless := sorted(found - set(named))):
        raise UserError(
            f"The reference masks hold the values {some(nameless)}, but the labels name only "
            f"{some(named, 12)}. Name every value but the background, {declared.background}."
        )
    return replace(declared, names=named or {value: str(value) for value in sorted(found)})


def refuse_void(found: set[int], declared: Labels) -> None:
    """Ask about a value that stands apart from labels that were counted up from 1."""
    values = found | set(declared.names)
    for void in found.intersection(VOIDS).difference(declared.names):
        others = sorted(values - {void})
        small = min(max(SMALL_LABEL, 2 * len(others)), void - 2)
        if others and (others[0] > 0 > void or others[-1] <= small):
            raise UserError(
                f"The reference masks hold {void} beside {some(others)}. If {void} marks pixels "
                f"that do not count, pass --ignore {void} (in a sweep, data.ignore={void}). If it "
                f"is a structure, name every label: --labels {others[0]}=NAME,{void}=NAME "
                "(data.structures)."
            )
