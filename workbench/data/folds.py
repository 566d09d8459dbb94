"""Cross-validation: which cases each fold holds out, validates on and trains on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from workbench.data.decoding import DecodedCase
from workbench.data.labels import Labels
from workbench.data.spec import DataSpec, ListedCase
from workbench.data.splits import (
    FIVES_TRAINING_CASES,
    Group,
    attribute_named,
    in_proportion,
    in_turns,
    require_number,
    strata,
    subject_of,
    take,
)
from workbench.files import value_digest
from workbench.messages import UserError, count, some

VALIDATION_SHARE = 0.1

Fold = dict[str, str]  # by the name of each case that it uses: train, val or cv
_Sides = tuple[set[str], set[str]]  # the names of the training part, and of the held-out cases


def make_folds(pool: Sequence[DecodedCase], spec: DataSpec, labels: Labels) -> dict[str, Fold]:
    # The numbers say how many cases to generate, or are those of the whole archive.
    if spec.layout == "synthetic" or (spec.layout == "fives" and len(pool) < FIVES_TRAINING_CASES):
        spec = replace(spec, train_cases=None, val_cases=None)
    cases, groups = [case.files for case in pool], _groups(pool)
    balance = attribute_named(cases, spec.balance, "data.balance")
    if path := spec.splits_file:
        sides = _from_file(path, cases)
    elif isinstance(spec.folds, int):
        sides = _by_number(groups, spec.folds, balance)
    else:
        sides = _by_attribute(cases, attribute_named(cases, spec.folds, "folds"))
    marked = {case.files.name for case in pool if case.mask.values(labels)}
    folds = {}
    for name, (inside, held_out) in sides.items():
        _refuse_leaks(name, groups, inside, held_out)
        part = [kept for group in groups if (kept := [c for c in group if c.name in inside])]
        val = _validation(name, part, marked, spec.val_cases, balance)
        rest = [group for group in part if group[0].name not in val]
        train = _names(take(in_turns(rest, balance), spec.train_cases))
        require_number("val", len(val), spec.val_cases, f"fold {name}")
        require_number("train", len(train), spec.train_cases, f"fold {name}")
        if not train & marked:
            raise UserError(f"No training mask of fold {name} marks anything. Add cases.")
        splits = {"train": train, "val": val, "cv": held_out}
        folds[name] = {case: split for split, names in splits.items() for case in names}
    return folds


def _names(cases: Iterable[ListedCase]) -> set[str]:
    return {case.name for case in cases}


def _groups(pool: Sequence[DecodedCase]) -> list[Group]:
    """Subjects, joined wherever two share an image, in an order set by their names alone."""
    joined: dict[str, str] = {}

    def leader(subject: str) -> str:
        while subject in joined:
            subject = joined[subject]
        return subject

    first_with: dict[str, str] = {}
    for case in (each for each in pool if not each.image.is_blank):
        own = subject_of(case.files)
        pair = own, first_with.setdefault(case.image.plain_digest, own)
        kept, *others = sorted(set(map(leader, pair)))
        joined |= dict.fromkeys(others, kept)
    groups = defaultdict(list)
    for case in pool:
        groups[leader(subject_of(case.files))].append(case.files)
    return [groups[name] for name in sorted(groups, key=value_digest)]


def _by_number(groups: Sequence[Group], number: int, balance: str) -> dict[str, _Sides]:
    """The largest first, each group goes to the fold with fewest of its kind, and then in all."""
    if len(groups) < number:
        raise UserError(
            f"folds={number} needs that many subjects or distinct images, and the data has "
            f"{len(groups)}. Ask for fewer."
        )
    held_out: list[set[str]] = [set() for _ in range(number)]
    for stratum in strata(groups, balance):
        alike = [0] * number
        for group in sorted(stratum, key=len, reverse=True):
            fold = min(range(number), key=lambda n: (alike[n], len(held_out[n])))
            alike[fold] += len(group)
            held_out[fold] |= _names(group)
    everything = _names(chain(*groups))
    return {str(fold): (everything - names, names) for fold, names in enumerate(held_out)}


def _by_attribute(cases: Sequence[ListedCase], attribute: str) -> dict[str, _Sides]:
    if unknown := [case.name for case in cases if attribute not in case.attributes]:
        raise UserError(f"folds={attribute}: it is blank for {some(unknown)}. Fill it in.")
    held_out = defaultdict(set)
    for case in cases:
        held_out[case.attributes[attribute]].add(case.name)
    if len(held_out) < 2:
        raise UserError(
            f"folds={attribute} leaves out each of its values in turn, and it has only one, "
            f"{some(held_out)}. Name another attribute, or a number of folds."
        )
    return {value: (_names(cases) - held_out[value], held_out[value]) for value in sorted(held_out)}


class _Split(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    train: set[str]
    val: set[str]


def _from_file(path: Path, cases: Sequence[ListedCase]) -> dict[str, _Sides]:
    if not path.is_file():
        raise UserError(f"folds: there is no file {path}. Check the path.")
    try:
        splits = TypeAdapter(list[_Split]).validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeError):
        splits = []
    if not (splits and all(split.train and split.val for split in splits)):
        raise UserError(
            f"{path} is not a list of folds. Write it as nnU-Net's splits_final.json is: "
            '[{"train": ["a", "b"], "val": ["c"]}, ...].'
        )
    named = {name for split in splits for name in split.train | split.val}
    if unknown := sorted(named - _names(cases)):
        raise UserError(
            f"{path} names {some(unknown)}, which the training cases do not include. Theirs are "
            f"names such as {some((case.name for case in cases), 2)}."
        )
    uses = Counter(name for split in splits for name in split.val)
    if twice := sorted(name for name in uses if uses[name] > 1):
        raise UserError(f"{path} holds out {some(twice)} in several folds. Keep each in one.")
    return {str(fold): (split.train, split.val) for fold, split in enumerate(splits)}


def _refuse_leaks(fold: str, groups: Sequence[Group], inside: set[str], held_out: set[str]) -> None:
    parted = [names for names in map(_names, groups) if names & inside and names & held_out]
    if parted:
        raise UserError(
            f"Fold {fold} trains on {min(parted[0] & inside)} and holds out "
            f"{min(parted[0] & held_out)}, which are one subject or one image: a leak that would "
            f"flatter its scores. This happens to {count(len(parted), 'subject')}. Keep each "
            "on one side, or use folds=5, which keeps subjects together."
        )


def _validation(
    fold: str, part: Sequence[Group], marked: set[str], wanted: int | None, balance: str
) -> set[str]:
    """Each fold has a draw of its own. It and the rest both get a mask that marks something."""
    order = in_proportion(sorted(part, key=lambda g: value_digest([fold, g[0].name])), balance)
    useful = [group for group in order if _names(group) & marked]
    if len(useful) < 2:
        raise UserError(
            f"Fold {fold} leaves fewer than two subjects whose masks mark anything, to train and "
            "to validate on. Add cases, or make more folds."
        )
    wanted = wanted or max(1, round(VALIDATION_SHARE * sum(map(len, part))))
    others = [group for group in order if group is not useful[0] and group is not useful[-1]]
    return _names(take([useful[0], *others], wanted))
