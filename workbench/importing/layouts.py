"""The ways in which tools lay out scores, each brought to one: a row for a case and a structure."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote

import numpy as np
import pandas as pd

from workbench.data.subjects import subject_headings
from workbench.files import parse_json
from workbench.formats.extensions import extension
from workbench.formats.tables import find_name, folded, read_cells, refuse_unreadable, respell
from workbench.importing import numbers
from workbench.importing.columns import (
    categorical,
    constant,
    from_codes,
    interleaved,
    mapped,
    where,
)
from workbench.importing.nnunet import case_of, read_summary
from workbench.importing.summary_rows import NO_BACKGROUND, background_question, is_summary
from workbench.messages import UserError, note, some
from workbench.metrics.catalogue import find_metric
from workbench.store.record import CASE_FOLD, SCORE_COLUMNS

COUNTS = ["tp", "fp", "fn", "n_ref", "n_pred", "n_pixels"]
ROLES = list(dict.fromkeys([*SCORE_COLUMNS, *COUNTS, "deterministic", "direction"]))
CASE_HEADINGS = ("case", "case_id", "filename", "subject_name")
NOT_SCORED = "(not scored)"  # a metric that one structure has a column for, and another has not
FRACTIONS = {"dice", "iou", "precision", "recall", "cldice", "nsd"}
FRACTIONS |= {"specificity", "accuracy", "f_measure", "volume_similarity"}
FRACTIONS |= {"balanced_accuracy", "roc_auc", "average_precision"}

_SYNONYMS = {"dsc": "dice", "jaccard": "iou"}
_UNIT = re.compile(r"\s*[(\[]?(%|(?<=[ (\[])mm)[)\]]?$")
_CLASS = re.compile(r"(class|label)?[_ ]?\d+", re.IGNORECASE)
# In surface_dice or nsd_2mm, the other word names no structure.
_QUALIFIER = re.compile(
    r"surface|soft|cl|boundary|normali[sz]ed|generali[sz]ed|weighted|macro|micro|"
    r"train|val|test|score|9\d|[\d.]+ ?(mm|px)"
)
# Nor does it in liver_surface_dice, dice_liver_std or hd_95_liver.
_QUALIFIED = re.compile(
    rf"(9[059]|[\d.]+ ?(mm|px))[-_ ].*|.*[-_ ](?!9\d$)({_QUALIFIER.pattern}|std|sd)"
)
_PANOPTICA = {"global_bin_dsc": "dice", "global_bin_iou": "iou", "global_bin_cldsc": "cldice"}
_PANOPTICA |= {
    f"{n}_{side}_instances": f"n_{side}" for n in ("n", "num") for side in ("ref", "pred")
}
_PANOPTIC_QUALITIES = ("pq", "sq", "rq", "pq_dsc", "sq_dsc")

Headings = Mapping[str, Mapping[str, str]]  # structure -> the column that it becomes -> heading


@dataclass(frozen=True)
class TableOptions:
    """What the user says about the files' layout."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the file's heading
    directions: Mapping[str, str] = field(default_factory=dict)  # lower-case metric -> a direction
    renames: Mapping[str, str] = field(default_factory=dict)  # lower-case metric -> our name
    attributes: Sequence[str] = ()  # columns of fractions that are not scores
    background: str | None = None
    sheet: str | None = None
    percent: bool = False
    blank_absent: bool = False
    into: Path | None = None  # the store, which decides whether a seed may go unsaid

    def metric_name(self, heading: str) -> str:
        name = _UNIT.sub("", heading)
        name = self.renames.get(heading.lower()) or self.renames.get(name.lower(), name)
        if name.lower() not in self.directions:
            name = _SYNONYMS.get(name.lower(), name)
        if name.lower() == "auc":  # a symbol of ours too, but it may be another tool's
            return "auc"
        return known.name if (known := find_metric(name)) else name

    def names_a_metric(self, heading: str) -> bool:
        name = self.metric_name(heading)
        return name == "auc" or name.lower() in self.directions or bool(find_metric(name))

    def open_columns(self, table: pd.DataFrame) -> list[str]:
        """Those that may hold scores."""
        kept = [*self.attributes, self.columns.get("subject", ""), *subject_headings(table.columns)]
        return [n for n in table if n not in (*ROLES, CASE_FOLD) and not find_name(n, kept)]

    def score_columns(self, table: pd.DataFrame) -> list[str]:
        """The metrics that we know or were told of, and any other column of fractions."""
        names = self.open_columns(table)
        return [n for n in names if self.names_a_metric(n) or numbers.holds_fractions(table[n])]


def read_layout(
    path: Path, metric: str | None, options: TableOptions
) -> tuple[pd.DataFrame, TableOptions]:
    """A table with `metric` and `value`, or a column a metric; and the options that it implies."""
    table = _read(path, options)
    if "definition" not in table:  # then it is a file's name, not one of our digests
        table = table.rename(columns={"reference": "reference_file"})
    if "value" in table:
        if "metric" not in table:
            table["metric"] = constant(metric or options.columns.get("value", "value"), table.index)
        return table, options
    if "structure" not in table:
        if any(name.endswith(("-global_bin_dsc", "-rq")) for name in table):
            return _panoptica(table, path, options)
        if "metric" not in table and not metric:
            if headings := _metrics_by_structure(table, options):
                return _by_structure(table, headings, path), options
            metric = _metric_of_file(path, table, options)
    if metric or "metric" in table:
        return _column_per_class(table, path, metric, options)
    return table, options


def _read(path: Path, options: TableOptions) -> pd.DataFrame:
    refuse_unreadable(path)
    if path.suffix.lower() == ".json":
        return read_summary(path)
    headings = {role: name for role, name in options.columns.items() if role != "subject"}
    cases = [headings["case"]] if "case" in headings else CASE_HEADINGS
    if path.suffix.lower() == ".jsonl":
        table = _panoptica_lines(path)
    else:
        choices = [list(dict.fromkeys([case, *headings.values()])) for case in cases]
        table = read_cells(path, choices, options.sheet)
    headings["case"] = next(filter(None, (find_name(case, table.columns) for case in cases)), "")
    roles = {find_name(name, table.columns): role for role, name in headings.items()}
    table = respell(table.rename(columns=roles), ROLES)
    if len(twice := table.columns[table.columns.duplicated()]):
        raise UserError(f"{path} has a column {some(twice)} already. Drop that --column.")
    if "case" not in table:
        raise UserError(f"{path} has no column {cases[0]}. Drop --column case.")
    if find_name("fold", options.attributes):
        table = table.rename(columns={"fold": CASE_FOLD})
    return table


def _by_structure(table: pd.DataFrame, headings: Headings, path: Path) -> pd.DataFrame:
    """Give each structure rows of its own, in place of its columns."""
    taken = [heading for own in headings.values() for heading in own.values()]
    structures = [name for name in headings if not is_summary(name)] or list(headings)
    if means := [h for name in headings if name not in structures for h in headings[name].values()]:
        note(f"{path}: left out as a summary: column {some(means)}.")
    shared = pd.DataFrame({name: categorical(table[name]) for name in table if name not in taken})
    columns = dict.fromkeys(column for name in structures for column in headings[name])

    def cells(heading: str | None, column: str) -> pd.Series:
        if heading:
            return table[heading]
        return pd.Series("" if column in COUNTS else NOT_SCORED, table.index, table[taken[0]].dtype)

    size = len(structures)
    rows = {name: shared[name].array.repeat(size) for name in shared}
    places = np.arange(size, dtype=np.min_scalar_type(-size))
    rows["structure"] = from_codes(np.tile(places, len(table)), structures)
    for column in columns:
        rows[column] = interleaved([cells(headings[s].get(column), column) for s in structures])
    return pd.DataFrame(rows, table.index.repeat(size), copy=False)


def _metrics_by_structure(table: pd.DataFrame, options: TableOptions) -> Headings:
    """Headings such as dice_liver, `spleen Dice` or `HD95 (liver)`, for several structures."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for heading in table.columns.difference([*ROLES, *options.attributes], sort=False):
        if options.names_a_metric(heading):
            continue
        name, unit = _UNIT.sub("", heading), " (%)" * ("%" in heading)
        cuts = [(name[: m.start()], name[m.end() :]) for m in re.finditer(r"[-_ .:/(\[]+", name)]
        # The longest name of a metric first: balanced_accuracy_liver is no `accuracy`.
        pairs = sorted([*cuts, *(cut[::-1] for cut in cuts)], key=lambda pair: -len(pair[0]))
        for metric, structure in ((a.rstrip(")]"), b.rstrip(")]")) for a, b in pairs):
            if metric.lower() in COUNTS or options.names_a_metric(metric):
                plain = folded(structure)
                if plain and not (_QUALIFIER.fullmatch(plain) or _QUALIFIED.fullmatch(plain)):
                    counted = metric.lower() in COUNTS
                    column = metric.lower() if counted else options.metric_name(metric) + unit
                    found[structure][column] = heading
                break
    columns = Counter(column for own in found.values() for column in own)
    clash = any(find_name(column, table.columns) for column in columns)
    others = set(options.score_columns(table)) - {h for own in found.values() for h in own.values()}
    return found if max(columns.values(), default=0) > 1 and not clash and not others else {}


def _metric_of_file(path: Path, table: pd.DataFrame, options: TableOptions) -> str | None:
    """MONAI's METRIC_raw.csv names its metric nowhere else."""
    scores = options.score_columns(table)
    if any(map(options.names_a_metric, scores)):
        return None
    words = re.split(r"[\W_]+", path.stem)
    named = {options.metric_name(word) for word in words if options.names_a_metric(word)}
    is_plain = not any(_QUALIFIER.fullmatch(w) for w in set(words) - {"train", "val", "test"})
    return named.pop() if len(named) == 1 and is_plain and _is_monai(table, path) else None


def _is_monai(table: pd.DataFrame, path: Path) -> bool:
    return bool(find_name("mean", table.columns)) and (
        bool(find_name("class0", table.columns)) or path.stem.endswith("_raw")
    )


def _column_per_class(
    table: pd.DataFrame, path: Path, metric: str | None, options: TableOptions
) -> tuple[pd.DataFrame, TableOptions]:
    classes = _class_columns(table, path, metric, options)
    single = len(classes) == 1 and not _CLASS.fullmatch(classes[0])
    if (
        not classes
        or any(map(options.names_a_metric, classes))
        or ("structure" in table and not single)
    ):
        raise UserError(
            f"{path} has no column value, and no column for each class, to hold "
            f"{metric or 'the metric of each row'}. Name it with --column value=HEADING, or head "
            f"each column of scores with its metric and drop {'--' * bool(metric)}metric."
        )
    if metric and "metric" not in table:
        table["metric"] = constant(metric, table.index)
    if single:
        return table.rename(columns={classes[0]: "value"}), options
    if _is_monai(table, path):
        table, options = _monai(table, path, options.metric_name(metric or ""), options)
    return _by_structure(table, {name: {"value": name} for name in classes}, path), options


def _class_columns(
    table: pd.DataFrame, path: Path, metric: str | None, options: TableOptions
) -> list[str]:
    """A class that passed for an attribute would drop out of the mean, however bad its scores."""
    scores, names = options.score_columns(table), options.open_columns(table)
    classes = [name for name in names if name in scores or _CLASS.fullmatch(name)]
    known = find_metric(options.metric_name(metric or ""))
    up_to_one = known and known.key in FRACTIONS and not (options.percent or "%" in str(metric))
    for name in names if "structure" not in table else ():
        if name not in classes and numbers.holds_whole_numbers(table[name], bool(up_to_one)):
            raise UserError(
                f"{path}: is {name} a class? It holds only whole numbers. If it describes the "
                f"case, pass --as-attribute {quote(name)}. Otherwise head each class with its "
                f"metric, as in {metric or 'dice'}_{name}, and drop {'--' * bool(metric)}metric."
            )
    return classes


def _monai(
    table: pd.DataFrame, path: Path, metric: str, options: TableOptions
) -> tuple[pd.DataFrame, TableOptions]:
    """Its cases are files, and its class0 is the first that was scored, background or not."""
    names = mapped(table["case"], lambda name: case_of(name) if extension(Path(name)) else name)
    if names.nunique() == table["case"].nunique():
        table["case"] = names
    overlap = metric in ("dice", "iou")  # for which it writes NaN just where the reference is empty
    first = find_name("class0", table.columns)
    if first and find_name("class1", table.columns) and options.background is None:
        values = numbers.read_numbers(table[first], path, numbers.decimal_marks(table[[first]]))
        if not values.hasnans and (not overlap or values.median() > 0.9):
            raise background_question(path, first)
    background = options.background or NO_BACKGROUND
    return table, replace(
        options, background=background, blank_absent=options.blank_absent or overlap
    )


def _panoptica(
    table: pd.DataFrame, path: Path, options: TableOptions
) -> tuple[pd.DataFrame, TableOptions]:
    """Of its many columns GROUP-METRIC, the overlaps, the panoptic qualities, and any asked for."""
    directions = dict.fromkeys(_PANOPTIC_QUALITIES, "higher") | dict(options.directions)
    asked = {name: name for name in [*directions, *options.renames]}
    headings: dict[str, dict[str, str]] = defaultdict(dict)
    unused = []
    for heading in table.columns[table.columns.str.contains("-")]:
        group, _, name = heading.rpartition("-")
        if column := (_PANOPTICA | asked).get(name):
            headings[group][column] = heading
        else:
            unused.append(heading)
    instances = where(table["case"], re.compile(r".+-.+_inst_\d+").fullmatch)
    table = _by_structure(table.drop(columns=unused)[~instances], headings, path)
    if list(headings) == ["ungrouped"]:
        table = table.drop(columns="structure")
    return table, replace(options, directions=directions)


def _panoptica_lines(path: Path) -> pd.DataFrame:
    """Its JSON lines, as the table that it writes otherwise."""
    rows = {}
    with path.open("rb") as file:
        for line, text in ((line, text) for line, text in enumerate(file, 1) if text.strip()):
            try:
                case = parse_json(text)
                rows[line] = {"subject_name": str(case["subject_name"])} | {
                    f"{group}-{name}": str(value)
                    for group, scores in case["groups"].items()
                    for name, value in scores.items()
                    if np.isscalar(value)
                }
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise UserError(
                    f"{path}, line {line}, is not a case of panoptica's, with `subject_name` and "
                    f"`groups` ({type(error).__name__}: {error}). Give the scores as CSV."
                ) from error
    return pd.DataFrame.from_dict(rows, orient="index").fillna("")
