"""Choosing training and validation cases, the same for every seed, and refusing leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from workbench.data.spec import SPLITS, CaseFiles, DataSpec
from workbench.files import value_digest
from workbench.messages import UserError, count, some

VAL_SHARE = 0.2


def choose_cases(cases: Sequence[CaseFiles], spec: DataSpec) -> tuple[list[CaseFiles], list[str]]:
    """The cases that a run uses, sorted by split and name, and what to tell the user."""
    _refuse_namesakes(cases)
    refuse_leaks("subject", [(case.attributes.get("subject"), case) for case in cases])
    train, val, test = ([case for case in cases if case.split == split] for split in SPLITS)
    if not train or not test:
        raise UserError(f"The data has no {'test' if train else 'train'} cases. Add some.")
    notes = []
    subjects = _shuffled_subjects(train, spec.balance)
    if val:
        val = _take(_shuffled_subjects(val, spec.balance), spec.val_cases)
    else:
        if len(subjects) < 2:
            raise UserError(
                "The data has no validation split, and one training case or subject is too few "
                "to draw one from. Add cases, or a val split."
            )
        wanted = spec.val_cases
        if wanted is None or 2 * wanted > len(train):
            wanted = max(1, round(VAL_SHARE * len(train)))
        drawn = _take(subjects[:-1], wanted)
        val = [replace(case, split="val") for case in drawn]
        names = {case.name for case in drawn}
        subjects = [subject for subject in subjects if subject[0].name not in names]
        notes.append(f"Drew {count(len(val), 'validation case')} from train, by subject.")
    train = _take(subjects, spec.train_cases)
    if len(train) < (spec.train_cases or 0) or len(val) < (spec.val_cases or 0):
        notes.append(
            f"The data is smaller than the settings ask for: using {len(train)} training and "
            f"{count(len(val), 'validation case')}."
        )
    ordered = (sorted(split, key=lambda case: case.name) for split in (train, val, test))
    return list(chain(*ordered)), notes


def _shuffled_subjects(cases: Sequence[CaseFiles], balance: str | None) -> list[list[CaseFiles]]:
    """Subjects in an order set by their names alone, taking turns among values of `balance`."""
    if balance and not any(balance in case.attributes for case in cases):
        raise UserError(f"data.balance: the cases have no attribute '{balance}'.")
    subjects = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        subjects[case.attributes.get("subject") or f"case {case.name}"].append(case)
    strata = defaultdict(list)
    for name in sorted(subjects, key=value_digest):
        strata[subjects[name][0].attributes.get(balance or "", "")].append(subjects[name])
    turns = zip_longest(*(strata[value] for value in sorted(strata)))
    return [subject for subject in chain(*turns) if subject]


def _take(subjects: Iterable[list[CaseFiles]], wanted: int | None) -> list[CaseFiles]:
    """Whole subjects, until there are enough cases."""
    taken: list[CaseFiles] = []
    for subject in subjects:
        if wanted is None or len(taken) < wanted:
            taken += subject
    return taken


def _refuse_namesakes(cases: Sequence[CaseFiles]) -> None:
    # Kept masks are named after cases, and some file systems ignore letter case.
    uses = Counter((case.split, case.name.casefold()) for case in cases)
    if twins := [case for case in cases if uses[case.split, case.name.casefold()] > 1]:
        raise UserError(
            f"Two {twins[0].split} cases are named {twins[0].name}: "
            f"{some(case.image for case in twins)}. Give each its own name."
        )


def refuse_leaks(what: str, keyed: Iterable[tuple[str | None, CaseFiles]]) -> None:
    sharing = defaultdict(list)
    for key, case in keyed:
        if key:
            sharing[key].append(case)
    for key, cases in sharing.items():
        sides = {case.split: case for case in cases}
        if len(sides) > 1:
            where = " and ".join(f"{case.image} ({split})" for split, case in sides.items())
            which = f"subject, {key}," if what == "subject" else what
            raise UserError(
                f"The same {which} is on two sides of a split: {where}. "
                "That leak would flatter every score: keep it on one side."
            )
