"""Fitting outside predictions to the cases that a store already holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from workbench.data.labels import Structure
from workbench.messages import UserError, count, note, some
from workbench.scoring.case_files import FilePair
from workbench.scoring.pairs import ScoredPair, ScoreOptions
from workbench.scoring.whole_set import Cases
from workbench.store.arms import Arm
from workbench.store.record import SCORE_COLUMNS, Run
from workbench.store.store import Store


@dataclass
class _StoredCase:
    split: str
    case: str
    attributes: dict[str, str] = field(default_factory=dict)
    structures: dict[str, str] = field(default_factory=dict)  # reference digest -> name


def as_stored(
    store: Store,
    cases: Cases,
    options: ScoreOptions,
    split: str | None,
    tell: Callable[[str], None] = note,
) -> dict[str, tuple[FilePair, ScoredPair]]:
    """Each case with the name, split and attributes that the store gives it, by its former key.

    Trained arms decide which cases count.
    """
    trained = [arm for arm in store.arms if arm.trainer and arm.runs]
    held = _stored_cases(store, bool(trained), split)
    matches = [_find_match(files, pair, held) for files, pair in cases]
    names = _structure_names(cases, matches)
    given = next((pair.labels.structures for files, pair in cases if files.structure is None), {})
    if options.labels.names and (clash := [n for n, name in names.items() if given[n] != name]):
        raise UserError(
            f"{store.path} calls these structures {some(names[label] for label in clash)}, and "
            f"--labels calls them {some(given[label] for label in clash)}, so the runs would not "
            "compare. Drop --labels to take the store's names. To change those, score every run "
            "again: into a new store, or after `workbench prune --arms ARM --remove`."
        )
    stored, left_out, changed = {}, [], []
    for (files, pair), match in zip(cases, matches, strict=True):
        if not match and len(same_name := held.get(files.case, [])) == 1:
            match = same_name[0]
            if files.structure in (None, *match.structures.values()):  # or it is a further one
                changed.append(files.case)
        if not match and trained and any(matches):
            left_out.append(files.case)
            continue
        match = match or _StoredCase(split or "test", files.case)
        if files.structure is None and names and not options.labels.names:
            renamed = {label: names[label] for label in pair.labels.names}
            pair = replace(pair, labels=replace(pair.labels, names=renamed))
        attributes = {**match.attributes, **files.attributes}
        known = replace(files, case=match.case, split=match.split, attributes=attributes)
        stored[files.key] = known, pair
    if left_out:
        tell(
            f"Left out of the record: {count(len(set(left_out)), 'case')} that the store's trained "
            f"arms do not score, such as training cases: {some(dict.fromkeys(left_out), 3)}."
        )
    if changed:
        tell(
            f"The store holds other reference masks for {some(dict.fromkeys(changed), 3)}, so "
            "this arm cannot be compared with its others."
        )
    elif held and not any(matches) and cases[0][0].structure is None:  # entries may be partial
        tell(f"None of these cases is among the store's: {some(held, 3)}.")
    return stored


def first_seed(arm: Arm) -> list[Run]:
    """Enough runs to see all the arm's cases."""
    return [run for run in arm.runs if run.seed == arm.runs[0].seed]


def _stored_cases(store: Store, trained: bool, split: str | None) -> dict[str, list[_StoredCase]]:
    arms = [arm for arm in store.arms if bool(arm.trainer) == trained]
    scores = store.scores([replace(arm, runs=first_seed(arm)) for arm in arms], split=split)
    held_out = scores["case"].isin(scores.loc[scores["split"] == "cv", "case"])
    scores = scores[~held_out | (scores["split"] != "val")]  # other folds stop on a cv case
    rows = scores.dropna(subset="reference").drop_duplicates(["split", "case", "reference"])
    cases: dict[tuple[str, str], _StoredCase] = {}
    for row in rows.to_dict("records"):
        case = cases.setdefault((row["split"], row["case"]), _StoredCase(row["split"], row["case"]))
        case.structures[row["reference"]] = row["structure"]
        case.attributes |= {
            key: text
            for key, text in row.items()
            if key not in SCORE_COLUMNS and isinstance(text, str)
        }
    by_name = defaultdict(list)
    for case in cases.values():
        by_name[case.case].append(case)
    return dict(by_name)


def _find_match(
    files: FilePair, pair: ScoredPair, held: dict[str, list[_StoredCase]]
) -> _StoredCase | None:
    """The stored case with this reference and this name, give or take a suffix."""
    shown = [each for each in pair.structures if each.tp + each.fn] or pair.structures
    bare = re.sub(r"[-_. ](0000|\d*[A-Za-z]+\d*)$", "", files.case)
    for case in held.get(files.case) or held.get(bare, []):
        if all(each.reference in case.structures for each in shown):
            return case
    return None


def _structure_names(cases: Cases, matches: Sequence[_StoredCase | None]) -> dict[Structure, str]:
    """The set's names, with the store's own for the labels whose masks it knows."""
    names: dict[Structure, str] = {}
    votes: Counter[tuple[Structure, str]] = Counter()
    for (files, pair), match in zip(cases, matches, strict=True):
        if match and files.structure is None:
            names = pair.labels.structures
            shown = [each for each in pair.structures if each.tp + each.fn]
            votes.update((each.label, match.structures[each.reference]) for each in shown)
    names |= dict(choice for choice, _ in reversed(votes.most_common()))
    return names if len(set(names.values())) == len(names) else {}
