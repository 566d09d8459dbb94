"""Which person, animal or specimen each case shows, from a table's column or the cases' names."""

import re
from collections.abc import Iterable
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING

import pandas as pd

from workbench.formats.tables import MISSING, attribute_text, find_name, folded, one_spelling
from workbench.messages import UserError, some

if TYPE_CHECKING:
    from workbench.data.spec import DataSpec, ListedCase

NO_SUBJECT = "none"

_PERSON = (
    "subject|subj|patient|participant|person|individual|volunteer|proband|donor|animal|"
    "patienten|paciente|paziente|pacjent|sujet|sujeto|soggetto|患者|病人"
)
_SHORT = "sub|pat|pt|p"
_NUMBER = "id|ids|uid|uuid|identifier|no|nr|num|number|code|key|name|index|idx|hash|pseudonym"
_ANONYMOUS = "anon|anonymous|anonymi[sz]ed|unique|original|orig|u"
# Headings are matched in lower case, with all but letters and digits removed.
_SUBJECT = re.compile(
    rf"({_ANONYMOUS}|{_NUMBER})?({_PERSON})s?({_NUMBER})?|({_SHORT})({_NUMBER})|sub|pat|mrn"
)
_PERHAPS = re.compile(
    rf".*({_PERSON}).*|({_SHORT}|s|r|u|case|record|hospital)?({_NUMBER})|pt|"
    r"(study|exam|examination|scan|series|volume|stack|video|sequence|accession|specimen|sample|"
    rf"biopsy|slide|wsi|mouse|rat|child|infant|fetus|family)(instance)?({_NUMBER})?"
)
_DESCRIPTION = re.compile(
    r".*((?<!im)age|sex|gender|weight|height|size|bmi|birth|position|orientation|group|cohort|type|class|"
    r"status|diagnosis|disease|grade|race|ethnicity|outcome|site|cent(re|er)|hospital|institution|"
    r"scanner|vendor|fold|batch)(s|date|id|name|no|code|years|kg|cm)?"
)
_PERSON_VALUE = re.compile(rf"({_PERSON}|{_SHORT})[-_ .]?\d+")
_NUMBERED_WORD = re.compile(r"([^\W\d_]+)[-_ .]?(\d+)")  # as in patient001_frame12
_ABBREVIATION = 3  # letters. Such a word counts only at the start, since img_3_p1 is a patch.
_TRUTH = {"true", "false", "yes", "no", "y", "n"}


def case_attributes(
    table: pd.DataFrame,
    cases: pd.Series,
    source: object,
    subject: str | None = None,
    option: str | None = None,
) -> pd.DataFrame:
    """A table's attribute columns as records hold them, with `subject` where one column is that.

    `subject` is the user's own choice, a heading or "none", and `option` how they would give it.
    """
    given, table = table, attribute_text(table)
    if subject is None:
        heading = subject_column(table)
        if not heading and (possible := possible_subjects(table, cases)):
            if not option:
                raise question(possible, source, "head it `subject`", "add an empty `subject`")
            yes, no = (f"add {option}{quote(each)}" for each in (possible[0], NO_SUBJECT))
            raise question(possible, source, yes, no)
    elif not (heading := find_name(subject, table.columns)) and folded(subject) != NO_SUBJECT:
        raise UserError(
            f"{source} has no column '{subject}' to be the subject. "
            f"Choose from {some([*table.columns, NO_SUBJECT], 12)}."
        )
    if not heading:
        return table.drop(columns="subject", errors="ignore")
    # Draws follow the subjects' names, so a name must not depend on how often it is used.
    names = attribute_text(given.loc[:, table.columns == heading], first_in_order=True)
    return table.assign(subject=subject_names(names[heading]))


def subject_column(table: pd.DataFrame) -> str | None:
    """The column that is the subject beyond doubt."""
    if heading := find_name("subject", table.columns):
        return heading
    named = {name: subject_names(table[name]) for name in subject_headings(table.columns)}
    named = {name: names for name, names in named.items() if not _is_flag(names)}
    groupings = {pd.factorize(names)[0].tobytes() for names in named.values()}
    return next(iter(named)) if len(groupings) == 1 else None


def subject_headings(headings: Iterable[str]) -> list[str]:
    return [heading for heading in headings if _SUBJECT.fullmatch(_letters(heading))]


def possible_subjects(table: pd.DataFrame, cases: pd.Series) -> list[str]:
    """The columns that may be the subject, and would then join cases that now count apart."""

    def may_be(heading: str) -> bool:
        letters = _letters(heading)
        if _DESCRIPTION.fullmatch(letters) and not _SUBJECT.fullmatch(letters):
            return False
        pairs = pd.DataFrame({"case": cases.array, "value": table[heading].array}).drop_duplicates()
        pairs = pairs.assign(value=subject_names(pairs["value"])).dropna().drop_duplicates()
        values = pairs["value"]
        if values.is_unique or values.nunique() < 2 or _is_flag(values):
            return False
        named = _SUBJECT.fullmatch(letters) or _PERHAPS.fullmatch(letters)
        return bool(named) or all(map(_names_a_person, pairs["case"], values))

    return list(filter(may_be, table.columns))


def question(possible: list[str], source: object, if_so: str, if_not: str) -> UserError:
    return UserError(
        f"{source}: several cases share a value in the column {' and in '.join(possible)}. Does "
        "it name the subject (the patient, animal or specimen)? A subject's cases count once, and "
        f"stay on one side of a split. If {possible[0]} does, {if_so}. If each case is a subject "
        f"of its own, {if_not}."
    )


def subject_names(column: pd.Series) -> pd.Series:
    """P0 and p0 are one subject. NA is none, or all unknown subjects would be one person."""
    unknown = [name for name in column.dropna().unique() if folded(name) in (*MISSING, "unknown")]
    return one_spelling(column.mask(column.isin(unknown), None), first_in_order=True)


def with_named_subjects(
    cases: list["ListedCase"], spec: "DataSpec"
) -> tuple[list["ListedCase"], list[str]]:
    """Where no table gives subjects, and the names would join cases that otherwise count apart."""
    if spec.subject or any("subject" in c.attributes for c in cases):
        return cases, []
    subjects = {case.name: found for case in cases if (found := _subject_in(case.name))}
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


def _subject_in(name: str) -> str | None:
    for found in _NUMBERED_WORD.finditer(name.casefold()):
        word, number = found.groups()
        if (not found.start() or len(word) > _ABBREVIATION) and subject_headings([f"{word} id"]):
            return word + number
    return None


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def _is_flag(values: pd.Series) -> bool:
    return set(map(folded, values.dropna().unique())) <= _TRUTH


def _names_a_person(case: str, value: str) -> bool:
    """A value such as P07, or a numbered one with which the case's name starts."""
    case, value = folded(case), folded(value)
    starts = case.startswith(value) and not case[len(value) :][:1].isdigit() and case != value
    return bool(_PERSON_VALUE.fullmatch(value) or (starts and value[-1].isdigit()))
