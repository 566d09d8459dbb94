"""One file of outside scores as rows of a record."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.data.subjects import case_attributes
from workbench.formats.tables import MISSING, read_splits, read_table, respell
from workbench.importing import numbers
from workbench.importing.nnunet import read_summary
from workbench.importing.summary_rows import refuse_unnamed_summary, without_summaries
from workbench.messages import UserError, count, some
from workbench.metrics.catalogue import find_metric
from workbench.metrics.formula import DIRECTIONS
from workbench.scoring.outside import default_seed
from workbench.store.record import MODEL_GRID, SCORE_COLUMNS, SOURCE_GRID

COUNTS = ["tp", "fp", "fn", "n_ref", "n_pred"]
ROLES = [*SCORE_COLUMNS, "n_ref", "n_pred", "deterministic", "direction"]
ROLES.remove("fold")  # in a table it describes the case, and all folds make one run
FRACTIONS = ("dice", "iou", "precision", "recall", "cldice", "nsd")
CHOICES = {
    "status": ["ok", "missed", "absent", "undefined"],
    "grid": [SOURCE_GRID, MODEL_GRID],
    "deterministic": ["true", "false"],
    "direction": list(DIRECTIONS),
}

_UNIT = re.compile(r"\s*[(\[]?(%|(?<=[ (\[])mm)[)\]]?$")


@dataclass(frozen=True)
class TableOptions:
    """What the user says about the files' layout."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the file's heading
    directions: Mapping[str, str] = field(default_factory=dict)  # lower-case metric -> a direction
    attributes: Sequence[str] = ()  # columns of fractions that are not scores
    sheet: str | None = None
    percent: bool = False
    into: Path | None = None  # the store, which decides whether a seed may go unsaid


def read_scores(path: Path, given: Mapping[str, str | None], options: TableOptions) -> pd.DataFrame:
    """A row per score, indexed by file and line. `given` holds the options named after columns."""
    table = without_summaries(_table(path, options), path)
    table = _with_given(table, path, given, options.into)
    for name, choices in CHOICES.items():
        table[name] = table[name].str.lower()
        if len(wrong := table.loc[~table[name].isin(["", *choices]), name]):
            raise UserError(
                f"{path}, line {wrong.index[0]}: {name} is '{wrong.iloc[0]}'. "
                f"Use {some(choices)}, or rename the column."
            )
    metrics = ["value"] if "metric" in table else _metric_columns(table, path, options)
    attributes = [name for name in table if name not in [*ROLES, *metrics]]
    rows = table.drop(columns=[*attributes, *metrics]).assign(
        split=read_splits(table["split"], path),
        **{name: numbers.read_whole_numbers(table[name], path) for name in ["seed", *COUNTS]},
    )
    rows = pd.concat(
        [rows, case_attributes(table[attributes], table["case"], path)], axis="columns"
    )
    marks = numbers.decimal_marks(table[metrics])
    scores = pd.concat(
        _scores(rows if name == "value" else rows.assign(metric=name), table[name], path, marks)
        for name in metrics
    ).sort_index(kind="stable")
    scores = _with_status(_with_metrics(scores, path, options), path)
    refuse_unnamed_summary(scores, path)
    _refuse_perfect_misses(scores, path)
    return pd.concat({str(path): scores.drop(columns=["n_ref", "n_pred"])})


def _table(path: Path, options: TableOptions) -> pd.DataFrame:
    if path.suffix.lower() == ".json":
        return read_summary(path)
    headings = {"case": "case", **options.columns}
    table = read_table(path, list(headings.values()), options.sheet)
    table = respell(table.rename(columns={v: role for role, v in headings.items()}), ROLES)
    if len(twice := table.columns[table.columns.duplicated()]):
        raise UserError(f"{path} has a column {some(twice)} already. Drop that --column.")
    if ("metric" in table) != ("value" in table):
        raise UserError(
            f"{path} has only one of the columns metric and value. Give both (--column "
            "value=HEADING names one), or head each column of scores with its metric."
        )
    if "definition" not in table:  # then it is a file's name, not one of our digests
        return table.rename(columns={"reference": "reference_file"})
    return table


def _with_given(
    table: pd.DataFrame, path: Path, given: Mapping[str, str | None], into: Path | None
) -> pd.DataFrame:
    for name, value in given.items():
        if value and name in table and table[name].nunique() > 1:
            raise UserError(f"{path} has several values in its column {name}. Drop --{name}.")
    table = table.assign(**{name: value for name, value in given.items() if value})
    if "arm" not in table:
        raise UserError(
            f"{path} has no column arm. Name the method with --arm NAME, or the column that "
            "does with --column arm=HEADING."
        )
    if into and "seed" not in table:
        seeds = {arm: str(default_seed(into, arm)) for arm in table["arm"].unique()}
        table = table.assign(seed=table["arm"].map(seeds))
    defaults = dict.fromkeys(
        [*COUNTS, *CHOICES, "definition", "reference", "reference_spacing"], ""
    )
    defaults |= {"seed": "1", "split": "test", "structure": "1"}
    table = table.assign(**{name: text for name, text in defaults.items() if name not in table})
    for name in table.columns.intersection(["case", "arm", "seed", "structure", "metric"]):
        blanks = MISSING if name == "seed" else [""]
        if len(blank := table.index[table[name].str.lower().isin(blanks)]):
            raise UserError(f"{path}, line {some(blank)}: {name} is blank. Fill or remove the row.")
    return table


def _metric_name(heading: str) -> str:
    name = _UNIT.sub("", heading)
    known = find_metric(name)
    return known.name if known else name


def _metric_columns(table: pd.DataFrame, path: Path, options: TableOptions) -> list[str]:
    """In a wide table: the metrics we know, those given a direction, and other fractions."""
    attributes = {"subject", *(name.lower() for name in options.attributes)}
    others = [name for name in table if name not in ROLES]
    metrics = [
        name
        for name in others
        if name.lower() not in attributes
        and (
            find_metric(_metric_name(name))
            or _metric_name(name).lower() in options.directions
            or numbers.holds_fractions(table[name])
        )
    ]
    if not metrics:
        raise UserError(
            f"{path} has no column of scores among {some(others, 12) or 'its columns'}. Head one "
            "with a metric such as dice, or declare it with --direction NAME=higher."
        )
    return metrics


def _scores(rows: pd.DataFrame, cells: pd.Series, path: Path, marks: set[str]) -> pd.DataFrame:
    values = numbers.read_numbers(cells, path, marks)
    return rows.assign(value=values.to_numpy(), _scaled=cells.str.endswith("%").to_numpy())


def _with_metrics(scores: pd.DataFrame, path: Path, options: TableOptions) -> pd.DataFrame:
    """Spell metrics our way, bring percentages to fractions, and settle directions."""
    headings = scores["metric"]
    metrics = headings.map({heading: _metric_name(heading) for heading in headings.unique()})
    known = {name: metric for name in metrics.unique() if (metric := find_metric(name))}
    fraction = metrics.isin([name for name, metric in known.items() if metric.key in FRACTIONS])
    percent = headings.str.contains("%") | (fraction & options.percent)
    values = scores["value"] / np.where(percent & ~scores["_scaled"], 100, 1)
    if (outside := fraction & ((values < 0) | (values > 1 + 1e-6))).any():
        raise UserError(
            f"{path}, line {some(scores.index[outside].unique())}: {metrics[outside].iloc[0]} "
            f"is {values[outside].iloc[0]:g}, outside 0 to 1. For percentages, pass --percent."
        )
    declared = metrics.str.lower().map(dict(options.directions)).astype(object)
    directions = declared.where(declared.notna(), scores["direction"]).mask(
        metrics.isin(list(known)), None
    )
    if len(unknown := metrics[directions == ""].unique()):
        raise UserError(
            f"{path}: {count(len(unknown), 'unknown metric')}, {some(unknown)}. Say which way is "
            f"better, with --direction '{unknown[0]}=higher' (or lower, or neither); rename it to "
            "one that `workbench metrics` lists; or, if it describes the case, pass "
            f"--as-attribute '{unknown[0]}'."
        )
    return scores.drop(columns="_scaled").assign(
        metric=metrics, value=values, direction=directions.map(DIRECTIONS)
    )


def _with_status(scores: pd.DataFrame, path: Path) -> pd.DataFrame:
    def empty(size: str, error: str) -> np.ndarray:
        return (scores[size].fillna(scores["tp"] + scores[error]) == 0).fillna(False).to_numpy(bool)

    shown = np.select([empty("n_ref", "fn"), empty("n_pred", "fp")], ["absent", "missed"], "ok")
    status = scores["status"].where(scores["status"] != "", shown)
    valueless = status.isin(["absent", "undefined"])
    if len(lacking := scores[scores["value"].isna() & ~valueless]):
        rows = (f"{row.Index} ({row.metric} of {row.case})" for row in lacking.itertuples())
        raise UserError(
            f"{path}, line {some(rows)}: the score is blank, NaN or infinite, and leaving it out "
            "would flatter the arm. Give a missed structure its worst score; mark an empty "
            "reference with 0 in a column n_ref."
        )
    return scores.assign(
        status=status,
        value=scores["value"].mask(valueless),
        grid=scores["grid"].replace("", SOURCE_GRID),
        **{
            key: scores[key].mask(scores[key] == "", None)
            for key in ("reference", "reference_spacing")
        },
    )


def _refuse_perfect_misses(scores: pd.DataFrame, path: Path) -> None:
    """Some tools write a distance of 0 where the prediction is empty."""
    known = filter(None, map(find_metric, scores["metric"].unique()))
    distances = [metric.name for metric in known if metric.formula.missed == "diagonal"]
    zeros = scores[scores["value"] == 0]
    missed = (zeros["status"] == "missed") | zeros["metric"].isin(["dice", "iou"])
    rows = [zeros[key].to_numpy() for key in ("arm", "seed", "split", "case", "structure")]
    if len(wrong := zeros[missed.groupby(rows).transform("any") & zeros["metric"].isin(distances)]):
        raise UserError(
            f"{path}, line {some(wrong.index.unique())}: {wrong['metric'].iloc[0]} is 0 on a "
            "missed structure, which would flatter the arm. Give it the image's diagonal, or "
            "score the masks with `workbench score`."
        )
