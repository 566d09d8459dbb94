"""One file of outside scores, checked, and held in little memory."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data.subjects import NO_SUBJECT, case_attributes
from workbench.formats.tables import MISSING, folded, one_spelling, read_splits
from workbench.importing import numbers
from workbench.importing.columns import categorical, constant, from_codes, mapped, pieces, where
from workbench.importing.layouts import (
    COUNTS,
    FRACTIONS,
    NOT_SCORED,
    ROLES,
    TableOptions,
    read_layout,
)
from workbench.importing.summary_rows import refuse_unnamed_summary, without_summaries
from workbench.messages import UserError, count, some
from workbench.metrics.catalogue import find_metric
from workbench.metrics.formula import DIRECTIONS
from workbench.scoring.outside import default_seed
from workbench.store.record import CASE_FOLD, MODEL_GRID, SOURCE_GRID

STATUSES = ["ok", "missed", "absent", "undefined"]
OK, MISSED, ABSENT, UNDEFINED = range(4)
CHOICES = {
    "status": STATUSES,
    "grid": [SOURCE_GRID, MODEL_GRID],
    "deterministic": ["true", "false"],
    "direction": list(DIRECTIONS),
}
DEFAULTS = dict.fromkeys([*CHOICES, "fold", "split", "definition"], "")
DEFAULTS |= {"seed": "1", "structure": "1"}


@dataclass(frozen=True)
class ScoreTable:
    """What its lines say, and the scores: a row of them for each line, a column for each metric."""

    path: Path
    rows: pd.DataFrame  # indexed by line; `fold` and `split` are empty where nothing says
    values: np.ndarray
    metric_codes: np.ndarray  # places in `metrics`, or -1 where there is no such score
    statuses: np.ndarray  # places in STATUSES
    metrics: list[str]
    directions: dict[str, int]  # of the metrics that are not ours

    def scores(self, places: np.ndarray, columns: Iterable[str]) -> pd.DataFrame:
        """A row for each score of these rows: its metric, and any of `columns` that there are."""
        codes = self.metric_codes[places].ravel()
        held = slice(None) if (codes >= 0).all() else codes >= 0
        scores: dict[str, Any] = {"metric": from_codes(codes[held], self.metrics)}
        for name in columns:
            if name == "value":
                scores[name] = self.values[places].ravel()[held]
            elif name == "status":
                scores[name] = from_codes(self.statuses[places].ravel()[held], STATUSES)
            elif name in self.rows:
                scores[name] = self.rows[name].array[places].repeat(self.values.shape[1])[held]
        return pd.DataFrame(scores, copy=False)

    def lines(self, places: np.ndarray) -> pd.Index:
        """The line of each of those scores."""
        return self.rows.index[places].repeat((self.metric_codes[places] >= 0).sum(axis=1))

    def among(self, metrics: list[str]) -> np.ndarray:
        return np.array([*(name in metrics for name in self.metrics), False])[self.metric_codes]

    def first(self, chosen: np.ndarray) -> tuple[str, str, float]:
        """Where some scores stand, and the metric and value of the first."""
        first = np.unravel_index(chosen.argmax(), chosen.shape)
        lines = self.rows.index[chosen.any(axis=1)].unique()
        metric = self.metrics[self.metric_codes[first]]
        return f"{self.path}, line {some(lines)}", metric, self.values[first]


def read_scores(path: Path, given: Mapping[str, str], options: TableOptions) -> ScoreTable:
    """`given` holds the options that are named after columns."""
    table, options = read_layout(path, given.get("metric"), options)
    columns = ["value"] if "value" in table else options.score_columns(table)
    if not columns:
        others = some((name for name in table if name not in ROLES), 12) or "its columns"
        raise UserError(
            f"{path} has no column of scores among {others}. Head one with a metric such as "
            "dice, or declare it with --direction NAME=higher."
        )
    for name in table.columns.difference([*columns, *COUNTS]):
        table[name] = categorical(table[name])
    pa.default_memory_pool().release_unused()  # or Arrow keeps what the text took
    table = without_summaries(table, path, options.background)
    rows = _with_given(table.drop(columns=columns), path, given, options.into)
    rows = _with_attributes(_checked(rows, path), path, options)
    table = table[columns]
    scores = _with_scores(rows, table, path, options)
    del table  # the text is the largest part
    pa.default_memory_pool().release_unused()
    scores = _with_statuses(scores, options)
    _refuse_perfect_misses(scores)
    if "reference" not in rows or pd.isna(rows["reference"].iloc[-1]):
        alike = scores.metric_codes[:, -1] == scores.metric_codes[-1, -1]
        refuse_unnamed_summary(rows["case"][alike], scores.values[alike, -1], path)
    spent = ["metric", "status", "direction", "n_ref", "n_pred"]
    return replace(scores, rows=scores.rows.drop(columns=spent, errors="ignore"))


def _with_given(
    table: pd.DataFrame, path: Path, given: Mapping[str, str], into: Path | None
) -> pd.DataFrame:
    for name, value in given.items():
        if name in table and table[name].nunique() > 1:
            raise UserError(f"{path} has several values in its column {name}. Drop --{name}.")
        table[name] = constant(value, table.index)
    if "arm" not in table:
        raise UserError(
            f"{path} has no column arm. Name the method with --arm NAME, or the column that "
            "does with --column arm=HEADING."
        )
    if "definition" not in table:  # typed by people: UNET is unet. Our own tables are exact.
        for name in table.columns.intersection(["arm", "structure"]):
            table[name] = one_spelling(table[name])
    if "split" in table:
        table["split"] = categorical(read_splits(table["split"], path))
    if into and "seed" not in table:
        seeds = {arm: str(default_seed(into, arm)) for arm in table["arm"].unique()}
        table["seed"] = mapped(table["arm"], seeds.get)
    for name in DEFAULTS.keys() - set(table.columns):
        table[name] = constant(DEFAULTS[name], table.index)
    return table


def _checked(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    for name in table.columns.intersection(["case", "arm", "seed", "structure", "metric"]):
        blanks = MISSING if name == "seed" else [""]
        table[name] = mapped(table[name], lambda text: normalize("NFC", text))
        if len(blank := table.index[where(mapped(table[name], str.lower), blanks.__contains__)]):
            raise UserError(f"{path}, line {some(blank)}: {name} is blank. Fill or remove the row.")
    for name, choices in CHOICES.items():
        table[name] = mapped(table[name], str.lower)
        if len(wrong := table[name][~where(table[name], ["", *choices].__contains__)]):
            raise UserError(
                f"{path}, line {wrong.index[0]}: {name} is '{wrong.iloc[0]}'. "
                f"Use {some(choices)}, or rename the column."
            )
    for name in table.columns.intersection(COUNTS):
        table[name] = numbers.read_whole_numbers(table[name], path)
    for name in table.columns.intersection(["reference", "reference_spacing"]):
        table[name] = mapped(table[name], lambda text: text or None)
    seeds = table["seed"].drop_duplicates()
    seeds = dict(zip(seeds, numbers.read_whole_numbers(seeds, path), strict=True))
    table["seed"] = mapped(table["seed"], seeds.get)
    table["grid"] = mapped(table["grid"], lambda grid: grid or SOURCE_GRID)
    table["fold"] = mapped(table["fold"], _fold_name)
    if where(table["deterministic"], "true".__eq__).all() and where(table["fold"], bool).any():
        table[CASE_FOLD] = table["fold"]  # nothing was trained on the other folds
    return table


def _fold_name(text: str) -> str:
    number = re.fullmatch(r"(?:fold[-_ ]*)?(\d{1,9})(?:[.,]0+)?", folded(text))
    return str(int(number[1])) if number else "" if folded(text) in MISSING else text


def _with_attributes(rows: pd.DataFrame, path: Path, options: TableOptions) -> pd.DataFrame:
    names = [name for name in rows if name not in ROLES]
    subject = options.columns.get("subject")
    if not names and not subject:
        return rows
    if subject and folded(subject) == folded(options.columns.get("case", "case")):
        subject = NO_SUBJECT
    places = rows.groupby(["case", *names], observed=True, sort=False).ngroup()
    cases = rows[["case", *names]][~places.duplicated().to_numpy()]
    attributes = case_attributes(cases[names], cases["case"], path, subject, "--column subject=")
    return rows.drop(columns=names).assign(
        **{name: categorical(attributes[name]).array.take(places) for name in attributes}
    )


def _with_scores(
    rows: pd.DataFrame, cells: pd.DataFrame, path: Path, options: TableOptions
) -> ScoreTable:
    """Spell metrics our way, and bring percentages to fractions."""
    if "metric" in rows:  # as the first release wrote it, with a definition that says which it is
        ours = where(rows["definition"], lambda text: text.startswith("auc, v"))
        if ours.any():
            options = replace(options, renames={"auc": "balanced_accuracy", **options.renames})
            rows["definition"] = mapped(
                rows["definition"], lambda text: re.sub("^auc,", "balanced_accuracy,", text)
            )
    headings = rows["metric"].unique() if "metric" in rows else cells.columns
    names = {heading: options.metric_name(heading) for heading in headings}
    metrics = list(dict.fromkeys(names.values()))
    fractions = [name for name in metrics if (m := find_metric(name)) and m.key in FRACTIONS]
    percent = [
        heading
        for heading, name in names.items()
        if _says_percent(heading, name, path) or (options.percent and name in fractions)
    ]
    marks = numbers.decimal_marks(cells)
    values, codes = (
        np.empty(cells.shape),
        np.empty(cells.shape, np.min_scalar_type(-len(metrics) - 1)),
    )
    for place, name in enumerate(cells):
        column = cells[name]
        heading = rows["metric"] if "metric" in rows else constant(name, rows.index)
        places = [metrics.index(names[h]) if h in names else -1 for h in heading.cat.categories]
        codes[:, place] = np.array(places, codes.dtype)[heading.cat.codes]
        if (lacking := (column == NOT_SCORED).to_numpy(bool)).any():
            codes[lacking, place], column = -1, column.mask(lacking, "")
        for piece in pieces(len(column)):
            values[piece, place] = numbers.read_numbers(column.iloc[piece], path, marks)
        for each in (h for h in percent if "metric" in rows or h == name):
            bare = where(heading, each.__eq__) & ~numbers.has_percent_sign(column)
            if names[each] in fractions and 0 < np.nanmax(values[bare, place], initial=0) <= 1:
                raise UserError(
                    f"{path}: {each} should be in percent, but no score is above 1. If they are "
                    "fractions, as a spreadsheet stores 85%, take the % out of the heading and "
                    "drop --percent. If they are percentages, write each with its sign: 0.85%."
                )
            values[bare, place] /= 100
    directions = _directions(rows, names, path, options)
    scores = ScoreTable(path, rows, values, codes, np.empty(0), metrics, directions)
    if (outside := scores.among(fractions) & ((values < 0) | (values > 1 + 1e-6))).any():
        lines, metric, value = scores.first(outside)
        raise UserError(
            f"{lines}: {metric} is {value:g}, outside 0 to 1. For percentages, pass --percent."
        )
    return scores


def _says_percent(heading: str, metric: str, path: Path) -> bool:
    """The sign in HD95% belongs to the percentile."""
    says = "%" in re.sub(r"9\d ?\(?%", "", heading)
    if says and _is_distance(metric):
        raise UserError(
            f"{path}: {heading} is in percent, but {metric} is a distance. If it is another "
            f"metric, give it a name of its own: --rename '{heading}=NAME' --direction NAME=lower."
        )
    return says


def _is_distance(metric: str) -> bool:
    return bool((known := find_metric(metric)) and known.formula.missed == "diagonal")


def _directions(
    rows: pd.DataFrame, names: Mapping[str, str], path: Path, options: TableOptions
) -> dict[str, int]:
    if "auc" in names.values():
        raise UserError(
            f"{path}: AUC could be two metrics. If it is the area under the ROC curve of the "
            "probabilities, pass --rename AUC=roc_auc. If it was computed from a mask, as "
            "EvaluateSegmentation does, pass --rename AUC=balanced_accuracy."
        )
    ways = {name: "" for name in names.values() if not find_metric(name)}
    stated = rows[where(rows["direction"], bool)]
    for heading, name in names.items():
        if name in ways:
            own = (
                stated["direction"][stated["metric"] == heading]
                if "metric" in rows
                else stated["direction"]
            )
            ways[name] = options.directions.get(name.lower()) or next(iter(own), ways[name])
    if unknown := [name for name, way in ways.items() if not way]:
        raise UserError(
            f"{path}: {count(len(unknown), 'unknown metric')}, {some(unknown)}. Say which way is "
            f"better, with --direction '{unknown[0]}=higher' (or lower, or neither), or which of "
            f"`workbench metrics` it is, with --rename '{unknown[0]}=dice'."
            + (
                ""
                if "metric" in rows
                else f" If it describes the case, pass --as-attribute '{unknown[0]}'. If each "
                "column is a class, say what they hold, as with --metric dice."
            )
        )
    return {name: DIRECTIONS[way] for name, way in ways.items()}


def _with_statuses(scores: ScoreTable, options: TableOptions) -> ScoreTable:
    rows, values = scores.rows, scores.values

    def empty(size: str, error: str) -> np.ndarray:
        known = rows[size] if size in rows else pd.Series(pd.NA, rows.index, "Int64")
        if "tp" in rows and error in rows:
            known = known.mask(known.isna(), (rows["tp"] + rows[error]).array)
        return (known == 0).to_numpy(bool, na_value=False)

    counted = len(rows.columns.intersection(COUNTS)) > 0
    nothing = np.zeros(len(rows), bool)
    no_reference = empty("n_ref", "fn") if counted else nothing
    statuses = np.zeros(values.shape, np.int8)
    statuses[empty("n_pred", "fp") if counted else nothing] = MISSED
    statuses[no_reference] = ABSENT
    known = filter(None, map(find_metric, scores.metrics))
    on_empty = scores.among([metric.name for metric in known if metric.formula.counts_empty])
    statuses[no_reference[:, None] & on_empty & ~np.isnan(values)] = OK
    if options.blank_absent:
        statuses[np.isnan(values)] = ABSENT
    for code, status in enumerate(STATUSES):
        statuses[where(rows["status"], status.__eq__)] = code
    if (lacking := np.isnan(values) & (statuses < ABSENT) & (scores.metric_codes >= 0)).any():
        metrics = (scores.metrics[code] for code in scores.metric_codes[lacking])
        cases = rows["case"].iloc[lacking.nonzero()[0]]
        found = map("{} ({} of {})".format, cases.index, metrics, cases)
        raise UserError(
            f"{scores.path}, line {some(found)}: the score is blank, NaN or infinite, and leaving "
            "it out would flatter the arm. Give a missed structure its worst score. Mark an empty "
            "reference with 0 in a column n_ref or, if every blank is one, pass --blank-absent."
        )
    values[statuses >= ABSENT] = np.nan
    if "n_pred" in rows and no_reference.any():  # all that it marks there is a false alarm
        for name, number in {"tp": 0, "fp": rows["n_pred"].array, "fn": 0}.items():
            held = rows[name] if name in rows else pd.Series(pd.NA, rows.index, "Int64")
            rows[name] = held.mask(no_reference & held.isna().to_numpy(), number)
    return replace(scores, statuses=statuses)


def _refuse_perfect_misses(scores: ScoreTable) -> None:
    """Some tools write a distance of 0 where the prediction is empty."""
    distances = list(filter(_is_distance, scores.metrics))
    zeros = scores.values == 0
    if not (perfect := zeros & scores.among(distances)).any():
        return
    missed = (zeros & ((scores.statuses == MISSED) | scores.among(["dice", "iou"]))).any(axis=1)
    keys = scores.rows[["arm", "seed", "fold", "split", "case", "structure"]]
    lines = perfect.any(axis=1)
    misses = pd.MultiIndex.from_frame(keys[missed])
    perfect[lines] &= pd.MultiIndex.from_frame(keys[lines]).isin(misses)[:, None]
    if perfect.any():
        place, metric, _ = scores.first(perfect)
        raise UserError(
            f"{place}: {metric} is 0 on a missed structure, which would flatter the arm. Give it "
            "the image's diagonal, or score the masks with `workbench score`."
        )
