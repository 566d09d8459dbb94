"""The structures that a set of reference masks holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.formats.colours import REMEDY, UNMAPPED, spell
from workbench.messages import UserError, some

WHITES = frozenset({1, 255, 65535})  # the ways in which a binary mask says "foreground"


@dataclass(frozen=True)
class Labels:
    names: dict[int, str]
    binary: bool = False  # one structure, with the label 1 however it was saved

    def apply(self, values: np.ndarray) -> np.ndarray:
        """A reference mask's values as these labels."""
        return (values != 0).view(np.uint8) if self.binary else values


def infer_labels(
    presents: Iterable[tuple[int, ...]], names: Mapping[int, str] | None = None
) -> Labels:
    """Decide from the values of all the references, since one case may lack a structure."""
    kinds = set(presents)
    found = {value for present in kinds for value in present}
    named = {int(value): str(name) for value, name in (names or {}).items() if int(value)}
    if repeated := [name for name, uses in Counter(named.values()).items() if uses > 1]:
        raise UserError(f"Several labels are called {some(repeated)}. Give each its own name.")
    colours = {value for value in found if UNMAPPED <= value <= UNMAPPED + 0xFFFFFF}
    if colours and (len(found) > 1 or len(named) > 1):
        raise UserError(f"The masks hold classes as colours: {some(map(spell, colours))}. {REMEDY}")
    alone = all(len(present) <= 1 for present in kinds) and len(named) <= 1
    if alone and (found - colours) | set(named) <= WHITES:
        return Labels({1: next(iter(named.values()), "1")}, binary=True)
    if named and (nameless := sorted(found - set(named))):
        raise UserError(
            f"The reference masks hold the values {some(nameless)}, but the labels name only "
            f"{some(named, 12)}. Name every value but the background, 0."
        )
    return Labels({value: named.get(value, str(value)) for value in sorted(named or found)})
