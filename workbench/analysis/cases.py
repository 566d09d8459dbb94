"""Per-case scores, and their summaries."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis import comparable
from workbench.analysis.cautions import run_cautions
from workbench.analysis.loading import canonical, direction_of
from workbench.analysis.panel import SPLIT_NAMES, attribute_columns, attribute_names, group_rows
from workbench.analysis.runs import default_split, split_scores, whole_seeds
from workbench.analysis.view import Renames, open_views
from workbench.messages import UserError, some
from workbench.metrics.catalogue import find_metric
from workbench.metrics.formula import DIRECTIONS
from workbench.stats.units import unit_means
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Table, plain_columns

LEADING = [*comparable.RUN, "case", "structure", "metric", "value"]
OPTIONAL = ["fold", "reference_spacing"]  # left out where no run has one
COUNTS = ["absent", "missed", "false_alarms"]
HEADINGS = {"sd": "SD", "worst_case": "worst case", "false_alarms": "false alarms"}

# metric -> its numerator and denominator, from summed TP, FP and FN
POOLED: dict[str, Callable[[Any, Any, Any], tuple[Any, Any]]] = {
    "dice": lambda tp, fp, fn: (2 * tp, 2 * tp + fp + fn),
    "iou": lambda tp, fp, fn: (tp, tp + fp + fn),
    "precision": lambda tp, fp, fn: (tp, tp + fp),
    "recall": lambda tp, fp, fn: (tp, tp + fn),
}


def cases(
    store: Store | str | Path,
    arms: Sequence[str | Arm] | None = None,
    metric: str | None = None,
    split: str | None = None,
    summary: bool = False,
    worst: int | None = None,
    by: str | None = None,
    pooled: bool = False,
    rename: Renames | None = None,
) -> Table:
    """A row per run, case, structure and metric; or each arm's summary; or its worst cases."""
    if worst and (summary or pooled):
        raise UserError("--worst lists cases and --summary or --pooled sums them up. Choose one.")
    (store,) = open_views([store], rename=rename)
    view = store.select(arms)
    metric = canonical(metric) if metric else "dice" if worst or pooled else None
    split = default_split(store, view, split)
    scores = split_scores(store, view, metric, split)
    if scores.empty:
        comparable.refuse_lacking(store, view, scores, metric or "dice", split)
        raise UserError(f"{store.path} has no finished run. `workbench list` says why.")
    directions = {name: direction_of(name, view) for name in scores["metric"].unique()}
    where = f"{SPLIT_NAMES[split]} cases"
    notes: list[str] = []
    if worst or summary or pooled or by:
        scores, notes = _fit_to_average(store, view, scores, split)
    if worst:
        table = _worst(share_attributes(scores), directions, worst, by, f"The worst {where}")
    elif summary or pooled or by:
        groups = group_rows(share_attributes(scores), by)
        table = summarise(groups, directions, pooled, f"Summary of the {where}")
    else:
        frame = scores[[*LEADING, *(key for key in scores if key not in LEADING)]]
        frame = frame.astype(dict.fromkeys(["tp", "fp", "fn"], "Int64"))
        frame = frame.assign(**_for_import(store, view, frame, directions))
        frame = frame.drop(columns=[key for key in OPTIONAL if frame[key].fillna("").eq("").all()])
        keys = [key for key in (*LEADING, "status") if key in frame]
        table = Table(frame, f"Scores of the {where}", plain_columns(frame, keys))
    names, shown = store.names(view), set(scores["arm"].unique())
    if unscored := [names[arm.id] for arm in view if arm.runs and names[arm.id] not in shown]:
        table.notes.append(f"Not in the table, with no such scores: {some(unscored)}.")
    table.notes += notes + run_cautions(store, view)
    return table


def _fit_to_average(
    store: Store, arms: Sequence[Arm], scores: pd.DataFrame, split: str
) -> tuple[pd.DataFrame, list[str]]:
    """An arm keeps the metrics that all its seeds have. Returns those scores, and their notes."""
    scores, notes = whole_seeds(store, arms, scores)
    if scores.empty:
        raise UserError(" ".join(["No seed has all its folds.", *notes]))
    names = store.names(arms)
    seeds = scores["arm"].map({names[arm.id]: len(arm.seeds) for arm in arms})
    run = scores.groupby(comparable.RUN).ngroup()
    by_metric = [scores["arm"], scores["metric"]]
    runs = run.groupby(scores["arm"]).transform("nunique")
    partial = run.groupby(by_metric).transform("nunique") < runs
    partial |= scores["seed"].groupby(by_metric).transform("nunique") < seeds
    if partial.all():
        metric = scores["metric"].iloc[0]
        comparable.refuse_lacking(store, arms, scores[scores["metric"] == metric], metric, split)
    notes += comparable.check_means(store, scores[~partial])
    if len(dropped := (scores["metric"] + " of " + scores["arm"])[partial].unique()):
        notes.append(f"Not in the table, since some seeds lack it: {some(dropped)}.")
    return scores[~partial], notes


def share_attributes(scores: pd.DataFrame) -> pd.DataFrame:
    """Give an outside arm's rows the attributes that other arms know for the same cases."""
    names = attribute_columns(scores)
    return scores.fillna(scores.groupby("case")[names].transform("first")) if names else scores


def _for_import(
    store: Store, arms: Sequence[Arm], scores: pd.DataFrame, directions: dict[str, int]
) -> dict[str, pd.Series]:
    """What else `workbench import` needs in order to give the same tables back."""
    names = store.names(arms)
    fixed = {names[arm.id]: str(arm.info.deterministic).lower() for arm in arms}
    columns = {"deterministic": scores["arm"].map(fixed)}
    if not all(map(find_metric, directions)):
        words = {sign: word for word, sign in DIRECTIONS.items()}
        columns["direction"] = scores["metric"].map(directions).map(words)
    return columns


def _per_case(scores: pd.DataFrame) -> pd.DataFrame:
    """Average each case's present structures, and then its seeds."""
    counted = scores[scores["status"] != "absent"]
    if len(undefined := counted[counted["value"].isna()]):
        # A mean over the remaining cases would flatter the arm.
        spoilt = pd.MultiIndex.from_frame(undefined[["arm", "metric"]])
        keys = pd.MultiIndex.from_frame(counted[["arm", "metric"]])
        counted = counted.assign(value=counted["value"].mask(keys.isin(spoilt)))
    by_seed = counted.groupby(["arm", "metric", "case", "seed"], sort=False)["value"].mean()
    return by_seed.groupby(["arm", "metric", "case"], sort=False).mean().reset_index()


def _worst_first(per_case: pd.DataFrame, directions: dict[str, int]) -> pd.DataFrame:
    badness = per_case["value"] * [directions[name] or 1 for name in per_case["metric"]]
    return per_case.loc[badness.sort_values(kind="stable").index]


def _worst(
    scores: pd.DataFrame, directions: dict[str, int], most: int, by: str | None, title: str
) -> Table:
    order = {name: place for place, name in enumerate(scores["arm"].unique())}
    frame = pd.concat(
        _worst_first(_per_case(rows), directions).groupby("arm").head(most).assign(subset=name)
        for name, rows in group_rows(scores, by)[1 if by else 0 :]
    ).sort_values("arm", key=lambda arms: arms.map(order), kind="stable")
    attributes = [name for name in attribute_columns(scores) if name not in frame]
    frame = frame.join(scores.groupby("case")[attributes].first(), on="case")
    shown = [name for name in attributes if name not in attribute_names(by, scores)][:3]
    keys = ["arm", *(["subset"] if by else []), "case", "metric", "value", *shown]
    notes = ["Each value is a mean over the arm's seeds and the case's structures."]
    return Table(frame.reset_index(drop=True), title, plain_columns(frame, keys), notes)


def summarise(
    groups: Sequence[tuple[str, pd.DataFrame]], directions: dict[str, int], pooled: bool, title: str
) -> Table:
    """Mean, spread and worst case of each arm and metric, within each named group of scores."""
    frame = pd.concat(_summary(rows, directions, pooled).assign(subset=n) for n, rows in groups)
    frame = frame.reset_index()
    figures = [*(["pooled"] if pooled else []), "mean", "sd", "median", "worst", "worst_case"]
    frame = frame[["arm", "subset", "metric", "cases", *figures, *COUNTS]]
    hidden = [key for key in COUNTS if not frame[key].any()]
    hidden += ["subset"] * (len(groups) == 1)
    notes = ["A case is the mean over its runs and structures."]
    if "absent" not in hidden:
        notes.append("absent: references without the structure, which are in no mean.")
    if "missed" not in hidden:
        notes.append("missed: structures of which some run predicted nothing.")
    if "false_alarms" not in hidden:
        notes.append("false alarms: empty references on which some run marked something.")
    if "subject" in (everything := groups[0][1]) and everything["subject"].count():
        notes.append("mean: each subject counts once, as in the paired table. The rest is by case.")
    if pooled:
        notes.append(
            "pooled: from the pixels of all cases together, so large structures weigh more and "
            "false alarms count."
        )
    if (frame["mean"].isna() & (frame["cases"] > 0)).any():
        notes.append("A blank row: the metric is undefined on some of the arm's cases.")
    columns = plain_columns(frame, [key for key in frame if key not in hidden])
    columns = [replace(each, heading=HEADINGS.get(each.key, each.key)) for each in columns]
    return Table(frame, title, columns, notes)


def _summary(scores: pd.DataFrame, directions: dict[str, int], pooled: bool) -> pd.DataFrame:
    keys = ["arm", "metric"]
    per_case = _per_case(scores)
    frame = per_case.groupby(keys, sort=False)["value"].agg(cases="size", sd="std", median="median")
    # A group whose references are all empty has no mean, but it has false alarms.
    frame = frame.reindex(pd.MultiIndex.from_frame(scores[keys].drop_duplicates()))
    frame["cases"] = frame["cases"].fillna(0).astype(int)
    if "subject" in scores:
        per_case["subject"] = per_case["case"].map(scores.groupby("case")["subject"].first())
    frame["mean"] = unit_means(per_case, keys)
    worst = _worst_first(per_case.dropna(), directions).drop_duplicates(keys).set_index(keys)
    frame = frame.assign(worst=worst["value"], worst_case=worst["case"])
    alarms = (scores["tp"] + scores["fn"] == 0) & (scores["fp"] > 0)
    for name in COUNTS:
        chosen = alarms if name == "false_alarms" else scores["status"] == name
        hit = scores[chosen].drop_duplicates([*keys, "case", "structure"])
        frame[name] = hit.groupby(keys).size().reindex(frame.index, fill_value=0)
    return frame.assign(pooled=_pooled(scores)) if pooled else frame


def _pooled(scores: pd.DataFrame) -> pd.Series:
    counts = ["tp", "fp", "fn"]
    (metric,) = scores["metric"].unique()
    if metric not in POOLED or scores[counts].isna().any(axis=None):
        raise UserError(
            f"--pooled needs tp, fp and fn for every case, and one of {some(POOLED)} as the metric."
        )
    sums = comparable.numbered(scores).groupby(["arm", "metric", "run", "structure"])[counts].sum()
    above, below = POOLED[metric](*(sums[key] for key in counts))
    # 0/0 is a miss where the references have the structure, and no score where they lack it.
    values = (above / below).mask((below == 0) & (sums["fn"] > 0), 0.0)
    return values.groupby(["arm", "metric"]).mean()
