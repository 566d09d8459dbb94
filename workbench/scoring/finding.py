"""From the paths that `score` is given to its cases, and to those that choose its threshold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.messages import UserError, count, note, some
from workbench.scoring.case_files import FilePair, Pairing, find_cases, with_views
from workbench.scoring.cases import choose_threshold
from workbench.scoring.named_structures import by_structure
from workbench.scoring.pairs import ScoreOptions


def cases_of(
    reference: Path, predictions: Sequence[Path], pairing: Pairing, options: ScoreOptions
) -> list[FilePair]:
    cases = find_cases(reference, predictions, pairing)
    cases = with_views(cases, options.within) if options.within else cases
    return by_structure(cases, options.labels, pairing)


def threshold_on_val(
    cases: Sequence[FilePair],
    val: tuple[Path, Path] | None,
    store: Path | None,
    pairing: Pairing,
    options: ScoreOptions,
) -> float:
    """Chosen on `val`'s references and maps, or else on the cases that the store calls val."""
    validation: list[FilePair] = []
    if val:
        validation = cases_of(val[0], [val[1]], replace(pairing, partial=False), options)
        scored = {files.reference.resolve() for files in cases}
        if both := [files.case for files in validation if files.reference.resolve() in scored]:
            raise UserError(
                f"--val holds cases that are also scored: {some(both, 3)}. A threshold chosen on "
                "them would flatter their scores: keep the two sets apart."
            )
    elif store:
        from workbench.scoring.from_files import validation_cases

        validation = validation_cases(store, cases, options)
    if not validation:
        raise UserError(
            "--threshold val needs validation cases. Give their references and probability maps "
            "with --val REFERENCES MAPS, or score --into a store that knows some of these as val."
        )
    cut = choose_threshold(validation, options)
    size = count(len({files.case for files in validation}), "validation case")
    note(f"The threshold {cut:g} has the best mean Dice on {size}.")
    return cut
