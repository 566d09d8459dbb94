"""Choosing each split's cases, the same for every seed, and refusing leaks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from workbench.data.spec import SPLITS, DataSpec, ListedCase
from workbench.files import value_digest
from workbench.messages import UserError, count, some

FIVES_TRAINING_CASES = 600
MOST_SHOWN = 10
WORDS = {"train": "training", "val": "validation", "test": "test"}

Group = list[ListedCase]  # cases that stay on one side of any split


def choose_cases(
    cases: Sequence[ListedCase], spec: DataSpec, excluded: Collection[str] = ()
) -> tuple[list[ListedCase], list[str]]:
    """The cases that runs use, sorted by split and name, and what to tell the user.

    `excluded` names training cases to pass over. With folds, the whole pool is under train.
    """
    _refuse_repeated_names(cases)
    balance = attribute_named(cases, spec.balance, "data.balance")
    listed = {split: [case for case in cases if case.split == split] for split in SPLITS}
    wanted = {"train": spec.train_cases, "val": spec.val_cases, "test": spec.test_cases}
    if spec.folds:
        listed["train"] += _joining(listed.pop("val"), listed["train"])
        wanted |= {"train": None, "val": None}  # each fold's own draw gives these
    refuse_leaks("subject", [(c.attributes.get("subject"), c) for c in chain(*listed.values())])
    if not listed["train"]:
        raise UserError("The data has no train cases. Add some.")
    if not (listed["test"] or spec.test_cases or spec.folds):
        raise UserError(_no_test_split(listed, spec))
    # The study's numbers are for the whole archive, and a part of it uses what it has.
    partial = spec.layout == "fives" and len(listed["train"]) < FIVES_TRAINING_CASES
    numbers = {s: wanted[s] for s in listed if not listed[s] and (s == "val" or wanted[s])}
    if partial and 2 * (numbers.get("val") or 0) > len(listed["train"]):
        numbers["val"] = None
    chosen = _draw(listed["train"], numbers, balance)
    notes = [_drawn(split, chosen[split]) for split in reversed(SPLITS) if split in chosen]
    passed_over = {*excluded, *(case.name for case in chain(*chosen.values()))}
    listed["train"] = [case for case in listed["train"] if case.name not in passed_over]
    for split in listed.keys() - chosen.keys():
        chosen[split] = take(in_turns(_subjects(listed[split]), balance), wanted[split])
    if not chosen["train"]:
        raise UserError("Every training image repeats a validation image. Add other cases.")
    if not partial:
        for split in SPLITS:
            require_number(split, len(chosen.get(split, [])), wanted[split])
    if short := [split for split in SPLITS if len(chosen.get(split, [])) < (wanted[split] or 0)]:
        used = " and ".join(f"{len(chosen[s])} of {wanted[s]} {WORDS[s]} cases" for s in short)
        notes.append(f"The data is smaller than the settings ask for: using {used}.")
    ordered = (sorted(chosen.get(split, []), key=lambda case: case.name) for split in SPLITS)
    return list(chain(*ordered)), notes


def as_recorded(
    cases: Sequence[ListedCase], spec: DataSpec, scored: Collection[tuple[str, str]]
) -> tuple[list[ListedCase], DataSpec]:
    """Cases in the splits that a record gives them, and a spec that draws no others."""
    listed = {(case.split, case.name) for case in cases}
    drawn = {name: split for split, name in scored if (split, name) not in listed}
    train = [case for case in cases if case.split == "train"]
    kept = [case for case in cases if (case.split, case.name) in scored]
    kept += [replace(c, split=drawn[c.name], drawn=True) for c in train if c.name in drawn]
    train = [case for case in train if case.name not in drawn]
    balance = attribute_named(cases, spec.balance, "data.balance")
    used = take(in_turns(_subjects(train), balance), spec.train_cases)
    return used + kept, replace(spec, train_cases=None, val_cases=None, test_cases=None)


def require_number(split: str, found: int, wanted: int | None, where: str = "the data") -> None:
    if found < (wanted or 0):
        raise UserError(
            f"data.{split}_cases is {wanted}, but {where} has only "
            f"{count(found, 'case')} for that split. Lower it, or add cases."
        )


def _joining(val: Sequence[ListedCase], train: Sequence[ListedCase]) -> list[ListedCase]:
    """Validation cases as part of the pool. Where the splits share names, theirs gain a prefix."""
    taken = {case.name.casefold() for case in train}
    prefix = "val_" * any(case.name.casefold() in taken for case in val)
    joining = [replace(case, name=prefix + case.name, split="train") for case in val]
    _refuse_repeated_names([*train, *joining])
    return joining


def _no_test_split(listed: dict[str, list[ListedCase]], spec: DataSpec) -> str:
    own = {
        "csv": ", or say train or test for each case in the manifest's `split` column",
        "folder": (
            f", or arrange {spec.root} as train/images, train/masks, test/images and test/masks. "
            "If several images show one subject, list them for data=csv with a `subject` column, "
            "so that the draw keeps them together"
        ),
    }
    return (
        "The data has no test split. Add folds=5 to cross-validate, or "
        f"data.test_cases={_fifth(len(listed['train']))} to set aside that many of its "
        f"{count(len(listed['train']), 'training case')}{own.get(spec.layout, '')}."
    )


def _fifth(number: int) -> int:
    return max(1, round(number / 5))


def _draw(
    train: Sequence[ListedCase], numbers: Mapping[str, int | None], balance: str
) -> dict[str, list[ListedCase]]:
    """Move cases out of train, which keeps a subject at least.

    Where both splits are drawn, the validation cases come from behind the first fifth, however many
    are tested. So a case that has guided a choice never becomes a test case.
    """
    subjects = in_proportion(_subjects(train), balance)
    drawn: dict[str, list[ListedCase]] = {}
    for split in (each for each in SPLITS if each in numbers):
        if len(subjects) < 2:
            raise UserError(
                f"The data has no {WORDS[split]} split, and its training cases or subjects are too "
                f"few to draw one from. Add cases, or a {split} split."
            )
        front = take(subjects[:-2], _fifth(len(train))) if "test" in numbers and not drawn else []
        skipped = len(_subjects(front)) if split == "val" else 0
        order = subjects[skipped:] + subjects[:skipped][::-1]
        taken = take(order[:-1], numbers[split] or _fifth(len(train) - len(front)))
        drawn[split] = [replace(case, split=split, drawn=True) for case in taken]
        names = {case.name for case in taken}
        subjects = [subject for subject in subjects if subject[0].name not in names]
    return drawn


def _drawn(split: str, cases: Sequence[ListedCase]) -> str:
    how = ", by subject" * any("subject" in case.attributes for case in cases)
    return f"Drew {count(len(cases), f'{WORDS[split]} case')} from train{how}."


def attribute_named(cases: Sequence[ListedCase], given: str | None, key: str) -> str:
    """As the cases spell it."""
    if given is None:
        return ""
    from workbench.formats.tables import find_name

    names = dict.fromkeys(name for case in cases for name in case.attributes)
    if not (found := find_name(given, names)):
        held = (
            f"only {some(names, 12)}"
            if names
            else "nor any other: data=csv reads them from a table"
        )
        raise UserError(f"{key}: the cases have no attribute '{given}', {held}.")
    return found


def subject_of(case: ListedCase) -> str:
    return case.attributes.get("subject") or f"case {case.name}"


def _subjects(cases: Iterable[ListedCase]) -> list[Group]:
    """In an order set by their names alone."""
    subjects = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        subjects[subject_of(case)].append(case)
    return [subjects[name] for name in sorted(subjects, key=value_digest)]


def strata(groups: Iterable[Group], balance: str) -> list[list[Group]]:
    """The groups with each value of an attribute, in the order given."""
    found = defaultdict(list)
    for group in groups:
        found[group[0].attributes.get(balance, "")].append(group)
    return [found[value] for value in sorted(found)]


def in_turns(groups: Iterable[Group], balance: str) -> list[Group]:
    """Ordered so that any first part has as many of each value, while they last."""
    return [group for group in chain(*zip_longest(*strata(groups, balance))) if group]


def in_proportion(groups: Iterable[Group], balance: str) -> list[Group]:
    """Ordered so that any stretch has each value's share of the whole."""
    placed = [
        ((rank + 0.5) / len(stratum), group)
        for stratum in strata(groups, balance)
        for rank, group in enumerate(stratum)
    ]
    return [group for _, group in sorted(placed, key=lambda pair: pair[0])]


def take(groups: Iterable[Group], wanted: int | None) -> list[ListedCase]:
    """Whole groups, until there are enough cases."""
    taken: list[ListedCase] = []
    for group in groups:
        if wanted is None or len(taken) < wanted:
            taken += group
    return taken


def _refuse_repeated_names(cases: Sequence[ListedCase]) -> None:
    # Kept masks are named after cases, and some file systems ignore letter case.
    uses = Counter((case.split, case.name.casefold()) for case in cases)
    if same_name := [case for case in cases if uses[case.split, case.name.casefold()] > 1]:
        raise UserError(
            f"Two {same_name[0].split} cases are named {same_name[0].name}: "
            f"{some(case.image for case in same_name)}. Give each its own name."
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
        if what == "subject":
            rest += "\nIf these are not subjects, add data.subject=COLUMN or data.subject=none."
        raise UserError(
            f"The same {what} is on two sides of a split, a leak that would flatter every score. "
            f"Keep each on one side:{listing}{rest}"
        )
