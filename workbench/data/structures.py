"""The structures that a network learns, and the masks that do not fit them."""

from collections.abc import Sequence
from functools import cache

from workbench.data.decoding import DecodedCase
from workbench.data.labels import Labels, infer_labels
from workbench.data.spec import SPLITS, DataSpec
from workbench.data.splits import WORDS
from workbench.formats.colours import REMEDY, UNMAPPED, spell
from workbench.formats.extensions import extension
from workbench.messages import UserError, count, some

MOST_STRUCTURES = 254  # a byte also holds the background and the ignored pixels
HIGHEST_LABEL = 65535  # what the PNG of a kept mask holds


def training_labels(decoded: Sequence[DecodedCase], spec: DataSpec) -> Labels:
    _refuse_blank_splits(decoded)
    pool = [case for case in decoded if case.files.split != "test"]
    labels = _labels(pool, spec)
    _refuse_other_labels(decoded, pool, labels, spec)
    return labels


def _refuse_blank_splits(decoded: Sequence[DecodedCase]) -> None:
    for split in SPLITS:
        cases = [case for case in decoded if case.files.split == split]
        if not any(case.mask.present for case in cases):
            remedy = f"Raise data.{split}_cases" if cases[0].files.drawn else "Check the masks"
            masks = some((case.files.mask for case in cases), 3)
            raise UserError(f"No {WORDS[split]} mask marks anything: {masks}. {remedy}.")


def _labels(pool: Sequence[DecodedCase], spec: DataSpec) -> Labels:
    exact = [case for case in pool if not _is_blurred(case)]
    try:
        labels = infer_labels([tuple(case.mask.present) for case in exact], spec.names)
    except UserError as error:
        if REMEDY in str(error):
            raise
        known = {0, *spec.names}
        odd = [case.files.mask for case in exact if not known.issuperset(case.mask.present)]
        raise UserError(
            f"data.structures: {error}" + f" See {some(odd, 3)}." * bool(odd)
        ) from error
    if len(labels.names) > MOST_STRUCTURES or max(labels.names) > HIGHEST_LABEL:
        raise UserError(
            f"The masks hold {count(len(labels.names), 'label')}, up to {max(labels.names)}. "
            f"Training takes {MOST_STRUCTURES}, none above {HIGHEST_LABEL}: number the classes "
            "from 1, with one label for all the objects of a class."
        )
    return labels


def _refuse_other_labels(
    decoded: Sequence[DecodedCase], pool: Sequence[DecodedCase], labels: Labels, spec: DataSpec
) -> None:
    """Refuse blurred classes, and a test mask that would have changed the labels."""
    if not labels.binary and (blurred := [c.files.mask for c in decoded if _is_blurred(c)]):
        raise UserError(
            f"The masks hold the labels {some(labels.names)}, but JPEG or anti-aliasing has "
            f"blurred {some(blurred, 3)}. Save those as PNG, and resize them only by nearest "
            "neighbour."
        )
    taught = {tuple(case.mask.present) for case in pool if not _is_blurred(case)}

    @cache
    def fits(*present: int) -> bool:
        try:
            return infer_labels([*taught, present], spec.names) == labels
        except UserError:
            return False

    if odd := [case for case in decoded if not (_is_blurred(case) or fits(*case.mask.present))]:
        found = {label for case in odd for label in case.mask.present}
        strays = sorted(found.difference(*taught, spec.names) or found)
        raise UserError(
            f"{some((case.files.mask for case in odd), 3)}: a test mask holds "
            f"{some(spell(n) if n >= UNMAPPED else n for n in strays)}, unlike any training or "
            "validation mask. Correct it or, if that is a real structure, name it with the others "
            "in data.structures."
        )


def _is_blurred(case: DecodedCase) -> bool:
    """JPEG's errors may land on other labels, and then nothing is cut."""
    jpeg = extension(case.files.mask) in (".jpg", ".jpeg")
    return case.mask.cut or (jpeg and len(case.mask.present) > 1)


def mask_notes(decoded: Sequence[DecodedCase], labels: Labels, spec: DataSpec) -> list[str]:
    notes = []
    if soft := sum(case.mask.cut for case in decoded):
        notes.append(f"Cut {count(soft, 'JPEG or anti-aliased mask')} at mid-range.")
    if labels.binary:
        return notes
    if len(labels.names) > 1 and not spec.structures:
        notes.append(f"Each of the labels {some(labels.names, 12)} is a structure.")
    taught = {n for case in decoded if case.files.split == "train" for n in case.mask.present}
    if untaught := [name for label, name in labels.names.items() if label not in taught]:
        notes.append(f"No training mask holds {some(untaught)}, so no arm can learn it.")
    return notes
