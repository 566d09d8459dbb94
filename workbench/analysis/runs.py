"""Which runs a table reads, how they went, and what they share."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from workbench.formats.tables import one_spelling, respell
from workbench.messages import count, some
from workbench.scoring.collapse import ended_collapsed, is_collapsed
from workbench.store.arms import Arm
from workbench.store.record import (
    HISTORY_FILE,
    SCORE_COLUMNS,
    SCORES_FILE,
    SOURCE_GRID,
    Part,
    Run,
    read_parquet,
)
from workbench.store.store import Store


@lru_cache(maxsize=256)
def first_parts(arm: Arm, evaluation: str | None) -> list[Part]:
    """Of each run, the part that first scored this set of cases."""
    return [
        Part(run.folder, run.info)
        if run.info.evaluation == evaluation
        else run.parts(evaluation)[0]
        for run in arm.runs
    ]


def default_split(store: Store, arms: Sequence[Arm], chosen: str | None = None) -> str:
    """Unless one is chosen: test, or cv where an arm has those scores and no test scores."""

    def has_only_cv(arm: Arm) -> bool:
        if arm.trainer and not arm.folds:
            return False
        parts = first_parts(arm, store.info.evaluation)[:2]
        columns = (read_parquet(part.folder / SCORES_FILE, ["split"])["split"] for part in parts)
        splits = {split for column in columns for split in column.unique().to_pylist()}
        return "cv" in splits and "test" not in splits

    return str(chosen or ("cv" if any(map(has_only_cv, arms)) else "test"))


def split_scores(
    store: Store,
    arms: Sequence[Arm],
    metric: str | None,
    split: str,
    grid: str | None = SOURCE_GRID,
) -> pd.DataFrame:
    """The stored rows. An outside arm's test cases stand in for cv: it trained on neither."""
    scores, names = store.scores(arms, metric, split, grid), store.names(arms)
    if split != "cv":
        return scores
    held = set(scores["arm"].unique())
    if not (others := [arm for arm in arms if not arm.trainer and names[arm.id] not in held]):
        return scores
    more = store.scores(others, metric, "test", grid).assign(split=split)
    place = {names[arm.id]: place for place, arm in enumerate(arms)}
    parts = [each for each in (scores, respell(more, scores.columns)) if len(each)]
    scores = pd.concat(parts or [scores], ignore_index=True)
    for name in scores.columns.difference(list(SCORE_COLUMNS)):  # each read chose its spelling
        scores[name] = one_spelling(scores[name])
    return scores.sort_values("arm", key=lambda a: a.map(place), kind="stable", ignore_index=True)


def whole_seeds(
    store: Store, arms: Sequence[Arm], scores: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """The scores without the seeds that lack a fold, and a note that names those."""
    folded = scores["fold"] != ""
    if not folded.any():
        return scores, []
    keep = ~folded | folded.groupby(scores["arm"]).transform("all")  # an ensemble before its folds
    runs = scores[keep & folded].groupby(["arm", "seed"], sort=False)
    folds, cases = runs["fold"].agg(set), runs["case"].nunique()
    names = store.names(arms)
    declared = {names[arm.id]: set(arm.folds) for arm in arms}
    # Runs made elsewhere do not say how many folds there are, but a fuller arm shows it.
    fullest, lacking = folds[cases.idxmax()] if len(cases) else set(), []
    for (name, seed), own in folds.to_dict().items():
        is_part = own < fullest and cases[name, seed] < cases.max()
        if missing := (fullest if is_part else declared[name]) - own:
            lacking.append(f"{name} seed {seed} (fold {some(sorted(missing))})")
            keep &= (scores["arm"] != name) | (scores["seed"] != seed)
    notes = [f"Left out until it has all its folds: {some(lacking, 8)}."] * bool(lacking)
    return _each_case_once(scores[keep]), notes


def _each_case_once(scores: pd.DataFrame) -> pd.DataFrame:
    """Folds may validate on some of the same cases. Those are dealt out among them in turn."""
    if scores.empty or scores["split"].iloc[0] != "val":
        return scores
    seed, fold = [scores["arm"], scores["seed"]], scores.groupby("fold").ngroup()
    by_case = fold.groupby([*seed, scores["case"]])
    times = by_case.transform("nunique")
    everywhere = (times == fold.groupby(seed).transform("nunique")).groupby(seed).transform("all")
    turn = scores.groupby("case").ngroup() % times
    return scores[everywhere | (by_case.rank(method="dense") - 1 == turn)]


def read_scores(
    store: Store, arms: Sequence[Arm], metric: str | None, split: str
) -> tuple[pd.DataFrame, list[str]]:
    return whole_seeds(store, arms, split_scores(store, arms, metric, split))


@lru_cache(maxsize=256)
def streams(arm: Arm) -> Hashable:
    """Equal between arms that start a seed from the same weights and draw the same batches."""
    drawn = {run.info.training and run.info.training.streams for run in arm.runs}
    if len(drawn) != 1 or None in drawn:
        return None
    settings = arm.settings | getattr(arm.runs[0].info.training, "plan", {})
    shaping = sorted(key for key in settings if key.partition(".")[0] in ("model", "grid"))
    return drawn.pop(), arm.info.data_digest, repr([(key, settings[key]) for key in shaping])


def validations(run: Run) -> np.ndarray:
    """Two rows: the step and the Dice of each. Empty where the trainer kept none."""
    stored = read_parquet(run.folder / HISTORY_FILE).to_pydict() if run.has_history else {}
    if not {"step", "val_dice"} <= stored.keys():
        return np.empty((2, 0))
    both = np.array([stored["step"], stored["val_dice"]], dtype=float)
    return both[:, ~np.isnan(both).any(axis=0)]


@lru_cache(maxsize=256)
def collapsed_runs(arm: Arm) -> list[Run]:
    def collapsed(run: Run) -> bool:
        if run.info.collapsed or run.info.format > 1:
            return run.info.collapsed
        if run.has_history:  # format 1 marked only the plainest collapses
            return ended_collapsed(validations(run)[1])
        return is_collapsed(run.parts()[0].scores().to_pandas())

    return list(filter(collapsed, arm.runs))


def failed_runs(arm: Arm) -> int:
    """How many failed by their own fault, as by diverging."""
    return sum(attempt.blame == "run" for attempt in arm.unfinished)


def instability(arm: Arm) -> str | None:
    """What makes an arm unstable, in a few words."""
    failed, collapsed = failed_runs(arm), len(collapsed_runs(arm))
    what = " or ".join(["failed"] * bool(failed) + ["collapsed"] * bool(collapsed))
    runs = count(len(arm.runs) + failed, "run")
    return f"{failed + collapsed} of {runs} {what}" if what else None
