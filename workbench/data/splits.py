"""Choosing each split's cases, the same for every seed, and refusing leaks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from workbench.data.spec import SPLITS, DataSpec, ListedCase
from workbench.files import value_digest
from workbench.messages import UserError, count, some

DRAWN_SHARE = 0.2
MOST_SHOWN = 10
WORDS = {"train": "training", "val": "validation", "test": "test"}


def choose_cases(
    cases: Sequence[ListedCase], spec: DataSpec, barred: Collection[str] = ()
) -> tuple[list[ListedCase], list[str]]:
    """The cases that a run uses, sorted by split and name, and what to tell the user.

    `barred` names training cases to pass over.
    """
    _refuse_namesakes(cases)
    refuse_leaks("subject", [(case.attributes.get("subject"), case) for case in cases])
    balance = _balanced_attribute(cases, spec.balance)
    listed = {split: [case for case in cases if case.split == split] for split in SPLITS}
    if not listed["train"]:
        raise UserError("The data has no train cases. Add some.")
    if not listed["test"] and spec.test_cases is None:
        raise UserError(_no_test_split(listed, spec))
    wanted = {"train": spec.train_cases, "val": spec.val_cases, "test": spec.test_cases}
    chosen, notes, spare = {}, [], len(listed["train"])
    for split in reversed(SPLITS):  # train last, so that its size moves no other case
        if split == "train":
            listed[split] = [case for case in listed[split] if case.name not in barred]
        if listed[split] or split == "train":
            chosen[split] = _take(_shuffled_subjects(listed[split], balance), wanted[split])
            continue
        number = wanted[split]
        if number is None or 2 * number > spare:
            number = max(1, round(DRAWN_SHARE * spare))
        chosen[split], listed["train"] = _draw(listed["train"], split, number, balance)
        spare -= len(chosen[split])
        how = ", by subject" * any("subject" in case.attributes for case in chosen[split])
        notes.append(f"Drew {count(len(chosen[split]), f'{WORDS[split]} case')} from train{how}.")
    if not chosen["train"]:
        raise UserError("Every training image repeats a validation image. Add other cases.")
    if short := [split for split in SPLITS if len(chosen[split]) < (wanted[split] or 0)]:
        used = " and ".join(f"{len(chosen[s])} of {wanted[s]} {WORDS[s]} cases" for s in short)
        notes.append(f"The data is smaller than the settings ask for: using {used}.")
    return [case for split in SPLITS for case in sorted(chosen[split], key=lambda c: c.name)], notes


def _no_test_split(listed: dict[str, list[ListedCase]], spec: DataSpec) -> str:
    number = max(1, round(DRAWN_SHARE * len(listed["train"])))
    if spec.layout == "csv":
        own = "or say train or test for each case in the manifest's `split` column"
    else:
        own = (
            f"or arrange {spec.root} as train/images, train/masks, test/images and test/masks. "
            "If several images show one subject, list them for data=csv with a `subject` column, "
            "so that the draw keeps them together"
        )
    return (
        f"The data has no test split. Add data.test_cases={number} to set aside that many of its "
        f"{count(len(listed['train']), 'training case')}, {own}."
    )


def _draw(
    train: Sequence[ListedCase], split: str, number: int, balance: str
) -> tuple[list[ListedCase], list[ListedCase]]:
    """The cases that move to another split, and those that stay."""
    subjects = _shuffled_subjects(train, balance)
    if len(subjects) < 2:
        raise UserError(
            f"The data has no {WORDS[split]} split, and one training case or subject is too few "
            f"to draw one from. Add cases, or a {split} split."
        )
    drawn = _take(subjects[:-1], number)
    names = {case.name for case in drawn}
    moved = [replace(case, split=split, drawn=True) for case in drawn]
    return moved, [case for case in train if case.name not in names]


def _balanced_attribute(cases: Sequence[ListedCase], balance: str | None) -> str:
    if balance is None:
        return ""
    names = {name.casefold(): name for case in cases for name in case.attributes}
    if balance.casefold() not in names:
        held = f"only {some(names.values(), 12)}" if names else "which data=csv would bring"
        raise UserError(f"data.balance: the cases have no attribute '{balance}', {held}.")
    return names[balance.casefold()]


def _shuffled_subjects(cases: Sequence[ListedCase], balance: str) -> list[list[ListedCase]]:
    """Subjects in an order set by their names alone, with each value of `balance` in turn."""
    subjects = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        subjects[case.attributes.get("subject") or f"case {case.name}"].append(case)
    strata = defaultdict(list)
    for name in sorted(subjects, key=value_digest):
        strata[subjects[name][0].attributes.get(balance, "")].append(subjects[name])
    turns = zip_longest(*(strata[value] for value in sorted(strata)))
    return [subject for subject in chain(*turns) if subject]


def _take(subjects: Iterable[list[ListedCase]], wanted: int | None) -> list[ListedCase]:
    """Whole subjects, until there are enough cases."""
    taken: list[ListedCase] = []
    for subject in subjects:
        if wanted is None or len(taken) < wanted:
            taken += subject
    return taken


def _refuse_namesakes(cases: Sequence[ListedCase]) -> None:
    # Kept masks are named after cases, and some file systems ignore letter case.
    uses = Counter((case.split, case.name.casefold()) for case in cases)
    if namesakes := [case for case in cases if uses[case.split, case.name.casefold()] > 1]:
        raise UserError(
            f"Two {namesakes[0].split} cases are named {namesakes[0].name}: "
            f"{some(case.image for case in namesakes)}. Give each its own name."
        )


def refuse_leaks(what: str, keyed: Iterable[tuple[str | None, ListedCase]]) -> None:
    sides: dict[str, dict[str, ListedCase]] = defaultdict(dict)
    for key, case in keyed:
        if key:
            sides[key]["train" if case.drawn else case.split] = case  # where the user put it
    leaks = [
        (f"{key}, in " if what == "subject" else "")
        + " and ".join(f"{case.image} ({split})" for split, case in cases.items())
        for key, cases in sides.items()
        if len(cases) > 1
    ]
    if leaks:
        listing = "".join(f"\n  {leak}" for leak in leaks[:MOST_SHOWN])
        rest = f"\n  and {len(leaks) - MOST_SHOWN:,} more" if len(leaks) > MOST_SHOWN else ""
        raise UserError(
            f"The same {what} is on two sides of a split, a leak that would flatter every score. "
            f"Keep each on one side:{listing}{rest}"
        )
