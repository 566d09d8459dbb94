"""One numbering for masks that name their structures, which may overlap."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.data.decoding import DecodedCase, relabelled
from workbench.data.labels import Labels, name_key
from workbench.messages import UserError, some

Overlap = tuple[int, ...]  # the labels of the structures that share a pixel


def number_segments(
    decoded: Sequence[DecodedCase], declared: Labels
) -> tuple[list[DecodedCase], Labels, list[str]]:
    """The classes are the combinations of structures that training and validation masks hold.

    One that only test masks hold gets a label too, so that their structures are scored whole.
    """
    names, left_out = _structures(decoded, declared)
    labels = {name_key(name): label for label, name in names.items()}
    overlaps = [_overlaps(case, labels) for case in decoded]
    held: dict[bool, set[Overlap]] = {False: set(), True: set()}
    for case, found in zip(decoded, overlaps, strict=True):
        held[case.files.split == "test"].update(found.values())
    trained, tested = held[False], held[True] - held[False]
    shared = [each for each in sorted(trained) + sorted(tested) if len(each) > 1]
    numbers: dict[Overlap, int] = {(label,): label for label in names}
    numbers |= {each: number for number, each in enumerate(shared, max(names) + 1)}
    unseen = {(label,) for label in set(names).difference(*trained)}
    classes = {
        number: " and ".join(names[label] for label in each)
        for each, number in numbers.items()
        if each in trained | unseen
    }
    regions = {
        name: tuple(number for each, number in numbers.items() if label in each)
        for label, name in names.items()
    }
    cases = []
    for case, found in zip(decoded, overlaps, strict=True):
        values = range(max(case.mask.present, default=0) + 1)
        lookup = [numbers[found[value]] if value in found else 0 for value in values]
        cases.append(case._replace(mask=relabelled(case.mask, lookup)))
    notes = _absences(decoded, names)
    if left_out:
        notes.append(f"These segments were not chosen, and count as background: {left_out}.")
    if any(len(each) > 1 for each in trained):
        key = some((f"{label} is {name}" for label, name in classes.items()), 12)
        notes.append(f"The structures overlap. In predicted masks, {key}.")
    return cases, Labels(classes, list(names) == [1], regions if shared else {}), notes


def _absences(decoded: Sequence[DecodedCase], names: dict[int, str]) -> list[str]:
    """A structure that nobody drew looks just like one that is not there."""
    lacking = [
        f"{name} in {case.files.name}"
        for case in decoded
        for drawn in [set(map(name_key, case.mask.segments or ()))]
        for name in names.values()
        if name_key(name) not in drawn
    ]
    return [f"With no file or segment, these count as absent: {some(lacking)}."] * bool(lacking)


def _structures(decoded: Sequence[DecodedCase], declared: Labels) -> tuple[dict[int, str], str]:
    """Names by label, and the names that the user's choice leaves out."""
    named = next(case.files.mask for case in decoded if case.mask.segments is not None)
    if bare := [c.files.mask for c in decoded if c.mask.segments is None and c.mask.present]:
        raise UserError(
            f"{named} names its structures, and {bare[0]} only numbers them. Save all masks alike."
        )
    if declared.regions or declared.ignore or declared.background:
        raise UserError(
            f"{named} names its structures, so regions, data.ignore and another background, which "
            "go by numbers, do not apply. Give names alone: 'data.structures={1:liver,2:tumour}'."
        )
    pool = [case for case in decoded if case.files.split != "test"]
    spellings = sorted({name for case in pool for name in case.mask.segments or ()})
    found = {name_key(name): name for name in spellings}
    names = declared.names or {n: found[key] for n, key in enumerate(sorted(found), 1)}
    chosen = set(map(name_key, names.values()))
    if chosen.isdisjoint(found):
        raise UserError(
            f"The training masks hold the segments {some(found.values(), 12) or '(none)'}. "
            "Name some of those in data.structures, or leave it out."
        )
    for case in decoded:
        unknown = [name for name in case.mask.segments or () if name_key(name) not in chosen]
        if unknown and not declared.names:
            raise UserError(
                f"{case.files.mask}: a test mask holds {some(unknown)}, unlike any training or "
                "validation mask. Correct it, or name the structures in data.structures."
            )
    return names, some(sorted(name for key, name in found.items() if key not in chosen), 12)


def _overlaps(case: DecodedCase, labels: dict[str, int]) -> dict[int, Overlap]:
    """By each value of the mask that marks a structure."""
    found = defaultdict(set)
    for name, values in (case.mask.segments or {}).items():
        for value in values:
            if name_key(name) in labels and value in case.mask.present:
                found[value].add(labels[name_key(name)])
    return {value: tuple(sorted(each)) for value, each in found.items()}
