"""Refusing to subtract scores that were not made the same way."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from workbench.analysis.runs import first_parts
from workbench.messages import UserError, count, some
from workbench.metrics.catalogue import DEFAULT_METRICS, find_metric, refuse_ambiguous
from workbench.scoring.spacing import refuse_other_spacings
from workbench.store.arms import Arm
from workbench.store.record import SCORE_COLUMNS, SOURCE_GRID, UNDECLARED, describe_run
from workbench.store.store import Store

RUN = ["arm", "seed", "fold"]  # the columns that name a run


def _rescore(store: Store, metric: str) -> str:
    return f"`workbench rescore {shlex.quote(str(store.path))} --metrics {shlex.quote(metric)}`"


def refuse_lacking(
    store: Store,
    arms: Sequence[Arm],
    scores: pd.DataFrame,
    metric: str,
    split: str,
    grid: str = SOURCE_GRID,
) -> None:
    """If a run of these arms has no row among a metric's scores, say why."""
    names = store.names(arms)
    scored = set(scores[RUN].drop_duplicates().itertuples(index=False, name=None))
    # An arm may have its folds' runs for one split, and their ensemble for another.
    kinds = {(name, bool(fold)) for name, _, fold in scored}
    lacking = [
        key
        for arm in arms
        for run in arm.runs
        if (key := (names[arm.id], run.seed, run.fold or "")) not in scored
        and run.seed in arm.seeds
        and ((key[0], bool(run.fold)) in kinds or (key[0], not run.fold) not in kinds)
    ]
    if not lacking:
        return
    refuse_ambiguous(metric)
    name, seed, fold = lacking[0]
    (arm,) = (arm for arm in arms if names[arm.id] == name)
    held = store.scores([arm], grid=None)
    held = held[(held["seed"] == seed) & (held["fold"] == fold)]
    can_rescore = (arm.trainer or arm.kept_masks) and find_metric(metric)
    who = some(dict.fromkeys(arm for arm, *_ in lacking))
    if split not in set(held["split"]):
        raise UserError(
            f"{who}: no {split} cases were scored. Choose another --split, or other --arms."
        )
    if grid != SOURCE_GRID:  # only training scores the model's grid
        raise UserError(
            f"{who}: {metric} was not scored on the model's grid. A resized arm records only "
            f"{some(DEFAULT_METRICS)} there, as it is trained. Choose one of those."
        )
    remedy = (
        f"Add it with {_rescore(store, metric)}."
        if can_rescore
        else "Choose another --metric, or other --arms."
    )
    if grids := set(held.loc[(held["metric"] == metric) & (held["split"] == split), "grid"]):
        raise UserError(
            f"{who}: {metric} was scored on the {some(grids)} grid, not the {grid} grid, and "
            f"grids are never mixed. {remedy}"
        )
    raise UserError(
        f"{who}: there is no score '{metric}', only {some(held['metric'].unique(), 12)}. {remedy}"
    )


def numbered(scores: pd.DataFrame) -> pd.DataFrame:
    """One metric's scores without attributes, with a number for each `run` and each `row`.

    Folds that divide the cases between them count as one run, which then covers every case.
    """
    fold = scores["fold"]
    if (fold != "").any():
        again = scores.groupby(["arm", "seed", "case"])["fold"].transform("nunique") > 1
        again &= scores["split"] != "cv"
        fold = fold.where(again.groupby(scores["arm"]).transform("any"), "")
    return scores[list(SCORE_COLUMNS)].assign(
        run=scores.groupby(["arm", "seed", fold], sort=False).ngroup(),
        row=scores.groupby(["case", "structure"]).ngroup(),
    )


def check_means(store: Store, scores: pd.DataFrame) -> list[str]:
    """Refuse to average an arm's unlike runs, and say if the arms are unlike each other."""

    def refuse_unlike(rows: pd.DataFrame) -> None:
        _same_definition(store, rows, trust_imports=True)
        _same_cases(store, rows)
        _same_references(rows)

    notes = []
    for _, rows in numbered(scores).groupby("metric", sort=False):
        try:
            refuse_unlike(rows)
        except UserError as error:
            for _, own in rows.groupby("arm"):
                refuse_unlike(own)
            notes.append(f"These arms cannot be set against each other. {error}")
    return list(dict.fromkeys(notes))


def check(
    store: Store, arms: Sequence[Arm], scores: pd.DataFrame, trust_imports: bool, references: bool
) -> list[str]:
    """Check rows numbered by `run` and `row`, and return what the table must say about them."""
    notes = _same_definition(store, scores, trust_imports)
    _same_cases(store, scores)
    if references:
        _same_references(scores)
    _same_images(store, arms)
    undefined = scores[scores["value"].isna() & (scores["status"] != "absent")]
    if len(undefined):
        raise UserError(
            f"{undefined['metric'].iloc[0]} has no value for {some(undefined['arm'].unique())} on "
            f"{some(undefined['case'].unique())}. Dropping those cases for one arm would flatter "
            "it: compare on another metric."
        )
    return notes


def _same_cases(store: Store, scores: pd.DataFrame) -> None:
    runs = scores["run"].nunique()
    if (repeats := scores.duplicated(["run", "row"])).any():
        first = scores[repeats].iloc[0]
        remedy = "Hold each case out in one fold" if first["fold"] else "Make the record again"
        raise UserError(f"{_run(first)} scores case {first['case']} twice. {remedy}.")
    counted = scores[scores["status"] != "absent"]
    for rows, key in (scores.drop_duplicates(["run", "case"]), "case"), (counted, "row"):
        partial = rows[rows.groupby(key)["run"].transform("size") < runs]
        if partial.empty:
            continue
        holder = partial.iloc[0]
        holders = partial.loc[partial[key] == holder[key], "run"]
        other = scores[~scores["run"].isin(holders)].iloc[0]
        lacks = partial[~partial[key].isin(rows.loc[rows["run"] == other["run"], key])]
        what = lacks["case"] if key == "case" else lacks["structure"] + " in " + lacks["case"]
        fault = f"{_run(other)} lacks {some(what.unique())}, unlike {_run(holder)}"
        ours, theirs = (
            set(scores.loc[scores["run"] == run["run"], "structure"]) for run in (holder, other)
        )
        if key == "row" and ours - theirs and theirs - ours:
            fault = (
                f"{_run(holder)} names them {some(sorted(ours))}, and {_run(other)} "
                f"{some(sorted(theirs))}"
            )
        odd = holder if 2 * len(holders) < runs else other
        raise UserError(
            f"The runs do not cover the same {'cases' if key == 'case' else 'structures'}: "
            f"{fault}. {_redo(store, odd)}, or choose other --arms."
        )


def _redo(store: Store, odd: pd.Series) -> str:
    if all(arm.info.label != odd["arm"] or arm.trainer for arm in store.versions):
        return (
            "Score both on the same cases and references (repeat the sweep after a change of "
            "test set)"
        )
    words = ["prune", str(store.path), "--arms", odd["arm"], "--seed", str(odd["seed"]), "--remove"]
    return (
        f"Remove the odd runs, as with `workbench {shlex.join(words)}`, and score or import them "
        "again with the same cases and labels as the rest"
    )


def _same_references(scores: pd.DataFrame) -> None:
    refuse_other_spacings(scores)
    # Imported scores have no digest, but their counts may still give the reference's size.
    for witness in scores["reference"], scores["tp"] + scores["fn"]:
        known = pd.DataFrame({"row": scores["row"], "witness": witness}).dropna().drop_duplicates()
        if (clashing := known[known.duplicated("row", keep=False)]).empty:
            continue
        clashing = scores.loc[clashing.index]
        first, second = (row for _, row in clashing.sort_values("row").head(2).iterrows())
        raise UserError(
            f"{_run(first)} and {_run(second)} were scored against different references, on "
            f"{count(clashing['case'].nunique(), 'case')}: {some(clashing['case'].unique())}. "
            "Rescore both against the same ones, with the command that made them."
        )


def _same_images(store: Store, arms: Sequence[Arm]) -> None:
    # A run's digest also covers its fold and its threshold, in which runs may differ.
    alike: dict[tuple[object, ...], dict[str, Arm]] = defaultdict(dict)
    for arm in (arm for arm in arms if arm.trainer):
        for run, part in zip(arm.runs, first_parts(arm, store.info.evaluation), strict=True):
            read = part.info
            cut = "val" if read.threshold_on_val else read.threshold
            alike[cut, run.fold, run.fold and arm.info.data_digest][read.evaluation] = arm
    if len(sets := max(alike.values(), key=len, default={})) > 1:
        names = store.names(arms)
        raise UserError(
            f"{some(dict.fromkeys(names[arm.id] for arm in sets.values()))}: the runs were scored "
            "on different versions of the validation and test cases. Repeat the sweep for all of "
            "them; a changed test set costs a new prediction, not a new training."
        )


def _same_definition(store: Store, scores: pd.DataFrame, trust_imports: bool) -> list[str]:
    first_uses = scores.drop_duplicates("definition")
    if len(first_uses) == 1:
        return []
    metric = scores["metric"].iloc[0]
    undeclared = first_uses["definition"].str.startswith(UNDECLARED)
    shown = first_uses if undeclared.all() or not trust_imports else first_uses[~undeclared]
    if trust_imports and (~undeclared).sum() <= 1:
        return [f"On request, imported scores are trusted to share one definition of {metric}."]
    remedy = (
        "If you know that they agree, pass --trust-imports."
        if (~undeclared).sum() <= 1
        else f"Score them alike, with {_rescore(store, metric)}."
    )
    uses = some(f"{_run(row)} has '{row['definition']}'" for _, row in shown.iterrows())
    raise UserError(f"The definitions of {metric} differ: {uses}. {remedy}")


def _run(score: pd.Series) -> str:
    return f"{score['arm']} ({describe_run(score['seed'], score.get('fold') or None)})"
