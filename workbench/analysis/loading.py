"""From a store to a panel: one metric's scores, checked to be comparable and lined up."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from workbench.analysis import comparable
from workbench.analysis.panel import FALSE_ALARMS, FALSE_PIXELS, Layout, Panel, attribute_columns
from workbench.analysis.runs import default_split, instability, split_scores, whole_seeds
from workbench.messages import UserError, count, some
from workbench.metrics.catalogue import find_metric, unit_of
from workbench.store.arms import Arm
from workbench.store.record import MODEL_GRID, SOURCE_GRID, UNDECLARED
from workbench.store.store import Store

OWN_GRID = "own"  # each arm on the grid that its model saw: biased, and only for pricing that bias
DIAGONAL = "The distance for a missed structure is the image's diagonal."


def canonical(metric: str) -> str:
    known = find_metric(metric)
    return known.name if known else metric


def direction_of(metric: str, arms: Sequence[Arm]) -> int:
    if known := find_metric(metric):
        return known.direction
    given = {run.info.directions.get(metric) for arm in arms for run in arm.runs} - {None}
    if len(given) > 1:
        raise UserError(f"'{metric}' was imported with opposite directions. Import it again.")
    return next(iter(given), 0) or 0


def load_panel(
    store: Store,
    arms: Sequence[Arm],
    metric: str = "dice",
    split: str | None = None,
    trust_imports: bool = False,
    grid: str = SOURCE_GRID,
) -> Panel:
    """Read the arms that have records, refusing scores that may not be subtracted."""
    metric, names = canonical(metric), store.names(arms)
    split = default_split(store, arms, split)
    scores = split_scores(store, arms, metric, split, None)
    if grid == OWN_GRID:
        resized = scores["arm"].isin([names[arm.id] for arm in arms if arm.is_resized])
        scores = scores[scores["grid"] == np.where(resized, MODEL_GRID, SOURCE_GRID)]
    else:
        scores = scores[scores["grid"] == grid]
    comparable.refuse_lacking(store, arms, scores, metric, split, grid)
    scores, notes = whole_seeds(store, arms, scores)
    held = set(scores["arm"].unique())
    if arms[0].runs and names[arms[0].id] not in held:
        raise UserError(" ".join([f"{names[arms[0].id]} has no seed with all its folds.", *notes]))
    failed = [arm for arm in arms if names[arm.id] not in held and instability(arm)]
    arms = [arm for arm in arms if names[arm.id] in held]

    numbered = comparable.numbered(scores)
    notes += comparable.check(store, arms, numbered, trust_imports, references=grid != OWN_GRID)
    panel = line_up(arms, names, numbered, scores)
    panel.failed = failed
    panel.notes = notes + _empty_mask_notes(panel, numbered) + fold_notes(panel)
    panel.measured_in = _measured_in(metric, scores["definition"].unique())
    return panel


def _measured_in(metric: str, definitions: Iterable[str]) -> str:
    known = find_metric(metric)
    if not known or not known.formula.units:
        return ""
    stated = unit_of(" ".join(definitions))
    unit = stated or known.formula.measured_in or "unit not stated"
    return f"tolerance in {unit}" if stated and "tolerance" in known.formula.parameters else unit


def line_up(
    arms: Sequence[Arm], names: dict[str, str], scores: pd.DataFrame, attributes: pd.DataFrame
) -> Panel:
    """Checked scores as a panel, numbered by `row`, and by `run` in the order of the arms.

    `attributes` has their index.
    """
    metric, split = scores["metric"].iloc[0], scores["split"].iloc[0]
    counted = scores[scores["status"] != "absent"]
    if counted.empty:
        raise UserError(f"No {split} case has a value of {metric}: every reference is empty.")
    runs = scores.drop_duplicates("run").sort_values("run")
    runs_of = dict(zip(arms, (own for _, own in runs.groupby("arm", sort=False)), strict=True))
    folds = _held_out(scores)

    def having(rows: pd.DataFrame) -> set[Arm]:
        named = set(rows["arm"])
        return {arm for arm in arms if runs_of[arm]["arm"].iloc[0] in named} if named else set()

    leaky: set[Arm] = set()
    if len(folds) and split != "val" and "subject" in attributes:
        subjects = attributes["subject"].groupby(scores["case"]).first()
        splits = (folds.T.groupby(subjects).nunique() > 1).any()
        leaky = having(runs[runs["run"].isin(splits.index[splits])])

    def panel(metric: str, direction: int, chosen: pd.DataFrame, of: Sequence[Arm]) -> Panel:
        facts = chosen[["case", "structure"]].join(attributes[attribute_columns(attributes)])
        by_row = facts.groupby(chosen["row"].to_numpy())
        rows = by_row.first().reset_index(drop=True)
        disputed = {name for name in attribute_columns(rows) if (by_row[name].nunique() > 1).any()}
        table = np.zeros((runs["run"].max() + 1, len(rows)))
        table[chosen["run"].to_numpy(), by_row.ngroup().to_numpy()] = chosen["value"].to_numpy()
        values = {arm.id: table[runs_of[arm]["run"].to_numpy()] for arm in of}
        layouts = {arm.id: _layout(runs_of[arm], folds, rows["case"]) for arm in of}
        return Panel(
            metric, direction, split, list(of), names, rows, values, layouts, disputed, leaky=leaky
        )

    made = panel(metric, direction_of(metric, arms), counted, arms)
    made.uncounted = having(scores[(scores["status"] == "absent") & scores["fp"].isna()])
    # A structure that a run neither had nor marked may have no row, and so stays at 0.
    empty = scores[scores["row"].isin(scores.loc[scores["tp"] + scores["fn"] == 0, "row"])]
    made.uncounted |= having(empty[empty["fp"].isna()])
    if len(empty) and (known := [arm for arm in arms if arm not in made.uncounted]):
        marked = empty["fp"].fillna(0).astype(float)
        made.alarms = [panel(FALSE_ALARMS, -1, empty.assign(value=marked > 0), known)]
        if marked.any():
            made.alarms.append(panel(FALSE_PIXELS, -1, empty.assign(value=marked), known))
    return made


def _held_out(scores: pd.DataFrame) -> pd.DataFrame:
    """Runs by cases: the fold that scored each, for the runs that are made of several."""
    if not (has_fold := scores["fold"] != "").any():
        return pd.DataFrame()
    folded = scores[has_fold].drop_duplicates(["run", "case"])
    joined = folded[folded.groupby("run")["fold"].transform("nunique") > 1]
    # By number, since pandas handles a frame of text one column at a time.
    joined = joined.assign(fold=joined.groupby("fold").ngroup())
    return joined.pivot(index="run", columns="case", values="fold")


def _layout(runs: pd.DataFrame, held_out: pd.DataFrame, cases: pd.Series) -> Layout:
    seeds = tuple(runs["seed"].unique().tolist())
    if len(runs) > len(seeds):
        return Layout(seeds, tuple(runs["fold"].unique()))
    if len(held_out) and runs["run"].isin(held_out.index).all():
        folds = held_out.reindex(index=runs["run"], columns=cases).fillna(-1)
        return Layout(seeds, held_out=folds.to_numpy())
    return Layout(seeds)


def fold_notes(panel: Panel) -> list[str]:
    return [
        f"The folds of {panel.named(panel.leaky)} split some subjects, so runs were scored on "
        "people they had trained on. Such scores get no verdict: make folds of whole subjects."
    ] * bool(panel.leaky)


def _empty_mask_notes(panel: Panel, scores: pd.DataFrame) -> list[str]:
    notes = []
    absent = scores[scores["status"] == "absent"]
    if len(absent):
        kind = "empty or thin" if (absent["tp"] + absent["fn"] > 0).any() else "empty"
        left_out = count(absent["row"].nunique(), f"{kind} reference")
        notes.append(f"{panel.metric} leaves out {left_out}, on which it has no value.")
    if panel.uncounted:
        notes.append(
            f"What {panel.named(panel.uncounted)} marked on empty references is unknown. To test "
            "false alarms too, import the columns tp, fp and fn."
        )
    missed = scores[scores["status"] == "missed"]
    if len(missed):
        tally = some((f"{arm} has {n}" for arm, n in missed.groupby("arm").size().items()), 12)
        known = find_metric(panel.metric)
        ours = not missed["definition"].str.startswith(UNDECLARED).any()
        diagonal = known and ours and known.formula.missed == "diagonal"
        notes.append(
            f"Structures missed altogether, over all runs: {tally}. They count in the means."
        )
        notes += [DIAGONAL] * bool(diagonal)
    return notes
