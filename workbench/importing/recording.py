"""Scores made elsewhere, as records."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from workbench.files import value_digest
from workbench.formats.tables import respell
from workbench.importing.score_table import TableOptions, read_scores
from workbench.messages import UserError, some
from workbench.scoring.copies import refuse_copies
from workbench.scoring.outside import outside_arm
from workbench.scoring.recording import ScoredRun
from workbench.store.arms import Arm
from workbench.store.layout import find_record
from workbench.store.prune import discard
from workbench.store.record import SCORES_FILE, UNDECLARED, Run, read_parquet
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions, publish

KEYS = ["arm", "seed", "split", "case", "structure", "metric", "grid"]


def gather_scores(
    files: Sequence[Path], given: Mapping[str, Sequence[str]], options: TableOptions
) -> pd.DataFrame:
    """The checked rows of one import. An option has one value for all files, or one for each."""
    for name, values in given.items():
        if len(values) not in (0, 1, len(files)):
            raise UserError(
                f"--{name} has {len(values)} values for {len(files)} files. "
                "Give one for all the files, or one for each, in their order."
            )
    frames: list[pd.DataFrame] = []
    for place, path in enumerate(files):
        own = {name: values[place % len(values)] for name, values in given.items() if values}
        frame = read_scores(path, own, options)
        frames.append(respell(frame, frames[0].columns) if frames else frame)
    scores = pd.concat(frames)
    _refuse_repeats(scores)
    # Of the values alone, so that the definition gives away no case's name.
    origin = value_digest(sorted(scores["value"].dropna().round(12)))[:8]
    scores["definition"] = scores["definition"].replace("", f"{UNDECLARED}, import {origin}")
    return scores.reset_index(drop=True)


def _refuse_repeats(scores: pd.DataFrame) -> None:
    if len(repeats := scores[scores.duplicated(KEYS, keep=False)]):
        first = repeats.iloc[0]
        same = repeats.index[(repeats[KEYS] == first[KEYS]).all(axis="columns")]
        raise UserError(
            f"{some(f'{file}, line {line}' for file, line in same)}: {first['arm']} at seed "
            f"{first['seed']} has {first['metric']} of case {first['case']} more than once. "
            "Remove the repeat, or tell the rows apart by arm, seed, split or structure: "
            "--seed 1,2,3 gives each file its own, and --column structure=HEADING names a column."
        )


def record_scores(store: Path, scores: pd.DataFrame) -> list[Run]:
    """Record every run or none. A run that the store holds with these very scores is kept."""
    held = Store(store) if store.is_dir() else store
    by_arm = scores.groupby("arm", sort=False)
    arms = {label: _arm(str(label), rows, held) for label, rows in by_arm}
    versions = library_versions()
    with ExitStack() as drafts, ExitStack() as undo:
        runs, new = [], []
        for (label, seed), rows in scores.groupby(["arm", "seed"], sort=False):
            draft = drafts.enter_context(drafting(store))
            directions = rows.groupby("metric")["direction"].first().dropna().astype(int).to_dict()
            info = ScoredRun(rows.drop(columns=["deterministic", "direction"])).write(
                draft, arms[label].info, int(seed), directions=directions, versions=versions
            )
            if folder := find_record(store, arms[label].id, seed):
                runs.append(_same_run(Run.open(folder), draft))
            else:
                new.append((draft, info))
        for arm in arms.values():
            if own := {(i.seed, i.fold): draft for draft, i in new if i.arm == arm.info}:
                refuse_copies(arm.info.label, arm.runs, own)
        for draft, info in new:
            runs.append(publish(store, draft, info))
            undo.callback(discard, store, runs[-1].folder)
        undo.pop_all()
    return runs


def _arm(label: str, rows: pd.DataFrame, store: Store | Path) -> Arm:
    deterministic = bool((rows["deterministic"] == "true").any())
    arm = outside_arm(store, label, "imported", deterministic)
    seeds = {*rows["seed"], *(run.seed for run in arm.runs)}
    if deterministic and len(seeds) > 1:
        raise UserError(
            f"{label} is declared deterministic, but has the seeds {some(sorted(seeds))}. "
            "Drop the declaration, or mark only the other arms, in a column `deterministic`."
        )
    return arm


def _same_run(run: Run, draft: Path) -> Run:
    if not run.all_parts()[0].scores().equals(read_parquet(draft / SCORES_FILE)):
        raise UserError(
            f"The store already holds {run.info.arm.label} at seed {run.seed}, and a record is "
            "never overwritten, so nothing was imported. Choose another --arm or --seed, or "
            "remove the arm with `workbench prune --remove` and import all its files together."
        )
    return run
