"""The structures that a network learns, and the masks that do not fit them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from workbench.data.decoding import DecodedCase
from workbench.data.labels import EXAMPLE, Labels, declare_labels, infer_labels
from workbench.data.segments import number_segments
from workbench.data.spec import DataSpec
from workbench.data.splits import WORDS
from workbench.formats.colours import REMEDY, UNMAPPED, spell
from workbench.formats.extensions import extension
from workbench.messages import UserError, count, some

MOST_STRUCTURES = 254  # a byte also holds the background and the ignored pixels
HIGHEST_LABEL = 65535  # what the PNG of a kept mask holds
SWEEP_EXAMPLE = (
    "'data.structures={1:liver,2:spleen}' or, for unions of labels, "
    "'data.structures={whole:[1,2],core:2}'. The quotes keep the shell from splitting it"
)


def declared_labels(spec: DataSpec, described: Path | None) -> Labels:
    """data.structures takes the place of dataset.json's, whose ignored label still counts."""
    own = declare_labels(described, spec.ignore)
    try:
        return declare_labels(spec.structures, own.ignore) if spec.structures else own
    except UserError as error:
        text = str(error).replace(EXAMPLE, SWEEP_EXAMPLE)
        raise UserError(f"data.structures: {text}") from error


def training_labels(
    decoded: list[DecodedCase], declared: Labels
) -> tuple[list[DecodedCase], Labels, list[str]]:
    """The cases, with named segments numbered alike; their labels; and what to tell the user."""
    notes: list[str] = []
    if any(case.mask.segments is not None for case in decoded):
        decoded, labels, notes = number_segments(decoded, declared)
        _refuse_blank_splits(decoded, labels)
    else:
        _refuse_blank_splits(decoded, declared)
        _refuse_negatives(decoded, declared)
        pool = [case for case in decoded if case.files.split != "test"]
        labels = _labels(pool, declared)
        _refuse_other_labels(decoded, pool, labels, declared)
        if len(labels.names) > 1 and not declared.names:
            names = ",".join(f"{label}:NAME" for label in list(labels.names)[:3])
            more = ",..." * (len(labels.names) > 3)
            notes.append(
                f"Each of the labels {some(labels.names, 12)} is a structure. "
                f"To name them, add 'data.structures={{{names}{more}}}'."
            )
    if len(labels.names) > MOST_STRUCTURES or max(labels.names) > HIGHEST_LABEL:
        raise UserError(
            f"The masks hold {count(len(labels.names), 'label')}, up to {max(labels.names)}. "
            f"Training takes {MOST_STRUCTURES}, none above {HIGHEST_LABEL}: number the classes "
            "from 1, with one label for all the objects of a class."
        )
    return decoded, labels, notes + _mask_notes(decoded, labels)


def _refuse_blank_splits(decoded: Sequence[DecodedCase], labels: Labels) -> None:
    for split in dict.fromkeys(case.files.split for case in decoded):
        cases = [case for case in decoded if case.files.split == split]
        if not any(case.mask.values(labels) for case in cases):
            remedy = f"Raise data.{split}_cases" if cases[0].files.drawn else "Check the masks"
            masks = some((case.files.mask for case in cases), 3)
            counted = " that is not ignored" * bool(labels.ignore)
            raise UserError(f"No {WORDS[split]} mask marks anything{counted}: {masks}. {remedy}.")


def _refuse_negatives(decoded: Sequence[DecodedCase], declared: Labels) -> None:
    for case in decoded:
        if (lowest := min(case.mask.values(declared), default=0)) < 0:
            raise UserError(
                f"{case.files.mask} holds the label {lowest}, and training takes no negative "
                f"labels. If it marks pixels that do not count, add data.ignore={lowest}. "
                "Otherwise renumber it."
            )


def _labels(pool: Sequence[DecodedCase], declared: Labels) -> Labels:
    exact = [case for case in pool if not _is_blurred(case)]
    try:
        return infer_labels([tuple(case.mask.present) for case in exact], declared)
    except UserError as error:
        if REMEDY in str(error) or not declared.names:
            raise
        odd = [case.files.mask for case in exact if not declared.known >= set(case.mask.present)]
        raise UserError(
            f"data.structures: {error}" + f" See {some(odd, 3)}." * bool(odd)
        ) from error


def _refuse_other_labels(
    decoded: Sequence[DecodedCase], pool: Sequence[DecodedCase], labels: Labels, declared: Labels
) -> None:
    """Refuse blurred classes, and a test mask that would have changed the labels."""
    blurred = [case.files.mask for case in decoded if _is_blurred(case)]
    if blurred and (labels.ignore or not labels.binary):
        raise UserError(
            f"The masks hold the labels {some(labels.names)}, but JPEG or anti-aliasing has "
            f"blurred {some(blurred, 3)}. Save those as PNG, and resize them only by nearest "
            "neighbour."
        )
    trained = {tuple(case.mask.present) for case in pool if not _is_blurred(case)}

    @cache
    def fits(*present: int) -> bool:
        try:
            return infer_labels([*trained, present], declared) == labels
        except UserError:
            return False

    if odd := [case for case in decoded if not (_is_blurred(case) or fits(*case.mask.present))]:
        found = {label for case in odd for label in case.mask.present}
        unknown = sorted(found.difference(*trained, declared.known) or found)
        raise UserError(
            f"{some((case.files.mask for case in odd), 3)}: a test mask holds "
            f"{some(spell(n) if n >= UNMAPPED else n for n in unknown)}, unlike any training or "
            "validation mask. Correct it. If that is a real structure, name it with the others in "
            "data.structures, and if it marks pixels that do not count, in data.ignore."
        )


def _is_blurred(case: DecodedCase) -> bool:
    """JPEG's errors may land on other labels, and then nothing is cut."""
    jpeg = extension(case.files.mask) in (".jpg", ".jpeg")
    return case.mask.cut or (jpeg and len(case.mask.present) > 1)


def _mask_notes(decoded: Sequence[DecodedCase], labels: Labels) -> list[str]:
    notes = []
    if soft := sum(case.mask.cut for case in decoded):
        notes.append(f"Cut {count(soft, 'JPEG or anti-aliased mask')} at mid-range.")
    if labels.binary:
        return notes
    trained = {n for c in decoded if c.files.split == "train" for n in c.mask.values(labels)}
    regions = labels.regions or {name: (label,) for label, name in labels.names.items()}
    if untrained := [name for name, region in regions.items() if trained.isdisjoint(region)]:
        notes.append(f"No training mask holds {some(untrained)}, so no arm can learn it.")
    return notes
