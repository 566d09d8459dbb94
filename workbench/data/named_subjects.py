"""Subjects that only the cases' names tell, as in patient001_frame12."""

import re
from dataclasses import replace

from workbench.data.spec import DataSpec, ListedCase

NUMBERED_WORD = re.compile(r"([^\W\d_]+)[-_ .]?(\d+)")
ABBREVIATION = 3  # letters. Such a word counts only at the start, since img_3_p1 is a patch.


def with_named_subjects(
    cases: list[ListedCase], spec: DataSpec
) -> tuple[list[ListedCase], list[str]]:
    """Where no table gives subjects, and the names would join cases that otherwise count apart."""
    if spec.subject or any("subject" in c.attributes for c in cases):
        return cases, []
    subjects = {case.name: found for case in cases if (found := _subject(case.name))}
    if not 1 < len(set(subjects.values())) < len(subjects):
        return cases, []
    pool = [subjects[c.name] for c in cases if c.split != "test" and c.name in subjects]
    if len(set(pool)) == len(pool):  # draws follow subjects, and test cases must not move them
        tested = {subjects.get(case.name) for case in cases if case.split == "test"}
        subjects = {name: subject for name, subject in subjects.items() if subject in tested}
    name, subject = next(iter(subjects.items()))
    return [
        replace(case, attributes=case.attributes | {"subject": subjects[case.name]})
        if case.name in subjects
        else case
        for case in cases
    ], [f"Subjects follow the names: {name} shows {subject}. data.subject=none keeps cases apart."]


def _subject(name: str) -> str | None:
    from workbench.data.subjects import subject_headings

    for found in NUMBERED_WORD.finditer(name.casefold()):
        word, number = found.groups()
        if (not found.start() or len(word) > ABBREVIATION) and subject_headings([f"{word} id"]):
            return word + number
    return None
