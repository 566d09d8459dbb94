"""The files of one import, sorted into runs."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.formats.tables import folded, respell
from workbench.importing import nnunet
from workbench.importing.columns import mapped, stacked, where
from workbench.importing.layouts import ROLES, TableOptions
from workbench.importing.score_table import ScoreTable, read_scores
from workbench.messages import UserError, note, some
from workbench.store.record import UNDECLARED, describe_run

OF_THE_RUN = ("arm", "seed", "fold", "deterministic")
KEYS = ["case", "structure", "grid"]  # with its metric and split, of a score within its run


@dataclass
class ImportedRun:
    arm: str
    seed: int
    fold: str | None
    deterministic: bool
    parts: list[tuple[ScoreTable, np.ndarray]] = field(default_factory=list)  # and its rows there
    folds: list[str] = field(default_factory=list)  # all that its arm is known to have
    splits: Mapping[str, str] = field(default_factory=dict)  # as a file has it -> as recorded

    def scores(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Its rows, with `metric`, `split`, and those columns or all."""
        if columns is None:
            held = dict.fromkeys(name for table, _ in self.parts for name in table.rows)
            columns = ["value", "status", *(name for name in held if name not in OF_THE_RUN)]
        scores = stacked(
            [table.scores(places, ["split", *columns]) for table, places in self.parts]
        )
        scores["split"] = mapped(scores["split"], lambda split: self.splits.get(split, split))
        return scores.reset_index(drop=True)

    def cases(self) -> set[tuple[str, str]]:
        """Each split, as the files have it, with each of its cases."""
        pairs = (table.rows[["split", "case"]].take(places) for table, places in self.parts)
        return {(s, case) for rows in pairs for s, own in cases_of(rows).items() for case in own}

    @property
    def attributes(self) -> list[str]:
        return [name for table, _ in self.parts for name in table.rows if name not in ROLES]


def cases_of(scores: pd.DataFrame) -> dict[str, list[str]]:
    """By split."""
    splits, cases = scores["split"].cat, scores["case"].cat
    held = np.zeros((len(splits.categories), len(cases.categories)), bool)
    held[splits.codes, cases.codes] = True
    return {
        split: list(cases.categories[own])
        for split, own in zip(splits.categories, held, strict=True)
        if own.any()
    }


def gather_runs(
    sources: Sequence[Path], given: Mapping[str, Sequence[str]], options: TableOptions
) -> list[ImportedRun]:
    """Read and check everything. An option has one value for all the sources, or one for each."""
    for name, values in given.items():
        if len(values) not in (0, 1, len(sources)):
            raise UserError(
                f"--{name} has {len(values)} values for {len(sources)} files. "
                "Give one for all the files, or one for each, in their order."
            )
    tables: list[ScoreTable] = []
    begun: dict[str, set[str]] = defaultdict(set)
    for place, source in enumerate(sources):
        own = {name: values[place % len(values)] for name, values in given.items() if values}
        files = [source]
        if source.is_dir():
            files, folds = nnunet.find_summaries(source)
            if len(folds) > 1 or source.joinpath("plans.json").exists():
                own.setdefault("arm", source.resolve().name)
            begun[own.get("arm", "")].update(folds)
        for path in files:
            # A file whose split is given is taken as it is, wherever it lies.
            if (source.is_dir() or "split" not in own) and (fold := nnunet.held_out_fold(path)):
                table = read_scores(path, {"fold": fold, "split": "cv"} | own, options)
            else:
                table = read_scores(path, own, options)
            pa.default_memory_pool().release_unused()
            first = tables[0].rows.columns if tables else ()
            tables.append(replace(table, rows=respell(table.rows, first)))
    _spell_alike(tables)
    _declare_origin(tables)
    arms: dict[str, list[ImportedRun]] = defaultdict(list)
    for run in (runs := _runs(tables)):
        arms[run.arm].append(run)
    _settle_folds(arms, begun)
    for run in runs:
        _refuse_repeats(run)
    return runs


def _spell_alike(tables: Sequence[ScoreTable]) -> None:
    """People type UNET for unet, so a name is spelt as in the first file. Our own are exact."""
    typed = [table.rows for table in tables if not any(table.rows["definition"].cat.categories)]
    for column in "arm", "structure":
        first = {folded(name): name for rows in typed[::-1] for name in rows[column].unique()}
        for rows in typed:
            spelt = {name: first[folded(name)] for name in rows[column].unique()}
            rows[column] = mapped(rows[column], spelt.get)


def _declare_origin(tables: Sequence[ScoreTable]) -> None:
    """Scores with no definition get a digest of the values alone, which gives away no name."""
    values = np.concatenate([table.values.ravel() for table in tables])
    values.round(12, out=values).sort()
    values = values[: np.searchsorted(values, np.nan)]
    digest = hashlib.sha256(b"[")  # of their list as JSON, a piece at a time
    for start in range(0, len(values), 2**14):
        piece = ", ".join(map(repr, values[start : start + 2**14].tolist()))
        digest.update((", " * bool(start) + piece).encode())
    digest.update(b"]")
    origin = f"{UNDECLARED}, import {digest.hexdigest()[:8]}"
    for table in tables:
        table.rows["definition"] = mapped(table.rows["definition"], lambda text: text or origin)


def _runs(tables: Sequence[ScoreTable]) -> list[ImportedRun]:
    fixed = {
        arm
        for table in tables
        for arm in table.rows["arm"][where(table.rows["deterministic"], "true".__eq__)].unique()
    }
    runs: dict[tuple[str, int, str | None], ImportedRun] = {}
    for table in tables:
        keys = table.rows[["arm", "seed", "fold"]]
        if fixed:  # such an arm has one run, on the cases of every fold
            folds = keys["fold"].mask(where(keys["arm"], fixed.__contains__))
            keys = keys.assign(fold=folds)
        for (arm, seed, fold), places in _groups(keys):
            key = arm, int(seed), None if pd.isna(fold) else fold or None
            runs.setdefault(key, ImportedRun(*key, arm in fixed)).parts.append((table, places))
    return list(runs.values())


def _groups(keys: pd.DataFrame) -> Iterator[tuple[pd.Series, np.ndarray]]:
    """Each distinct row with its places, in the order of the file."""
    numbers = _numbered(keys)
    order = numbers.argsort(kind="stable").astype(np.int32)
    numbers.sort()
    groups = np.split(order, np.flatnonzero(numbers[1:] != numbers[:-1]) + 1)
    return ((keys.iloc[places[0]], places) for places in sorted(groups, key=lambda each: each[0]))


def _numbered(keys: pd.DataFrame) -> np.ndarray:
    """One number for each combination of names."""
    sizes = [len(keys[name].cat.categories) + 1 for name in keys]  # a missing name has the code -1
    numbers = np.zeros(len(keys), np.min_scalar_type(-1 - math.prod(sizes)))
    for name, size in zip(keys, sizes, strict=True):
        numbers *= size
        numbers += keys[name].array.codes
    return numbers


def _settle_folds(arms: Mapping[str, list[ImportedRun]], begun: Mapping[str, set[str]]) -> None:
    """Tell each run its arm's folds, and which of its splits is the held-out fold."""
    held_out: set[str] = set()
    for arm, runs in sorted(arms.items(), key=lambda item: not item[1][0].fold):
        folds = {run.fold for run in runs if run.fold}
        if folds and not all(run.fold for run in runs):
            raise UserError(
                f"{arm} has scores with a fold and scores without. Import those without under "
                "another --arm or, if the column only describes cases, pass --as-attribute fold."
            )
        splits = {"": "test"}
        if folds:
            splits |= _held_out_split(runs)
            for run in runs:
                held_out |= {
                    case for split, case in run.cases() if splits.get(split, split) == "cv"
                }
        elif held_out and {case for _, case in runs[0].cases()} <= held_out:
            splits = {"": "cv"}  # such as a second observer, beside arms with folds
        for run in runs:
            run.splits = splits
            run.folds = sorted(folds | begun[arm], key=lambda f: (len(f), f)) if folds else []


def _held_out_split(runs: Sequence[ImportedRun]) -> dict[str, str]:
    """The split in which each case has one fold is `cv`, whatever the files call it."""
    arm = runs[0].arm
    holders: dict[str, dict[tuple[int, str], list[str | None]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in runs:
        for split, case in run.cases():
            holders[split][run.seed, case].append(run.fold)
    sizes = {split: {len(folds) for folds in cases.values()} for split, cases in holders.items()}
    for split in {"cv", ""} & sizes.keys():
        if sizes[split] != {1} and (split == "cv" or 1 in sizes[split]):
            (seed, case), folds = min(item for item in holders[split].items() if len(item[1]) > 1)
            raise UserError(
                f"{arm} at seed {seed} has the case {case} in the folds {some(folds)}, though each "
                "case is held out once. Give a repeated cross-validation another seed, and cases "
                "that every fold was tested on the split test."
            )
    if "" in sizes:
        return {"": "cv" if sizes[""] == {1} else "test"}
    several = len({run.fold for run in runs}) > 1
    for split in ("test", "val") if several and "cv" not in sizes else ():
        if sizes.get(split) == {1}:
            note(
                f"{arm}: each {split} case lies in one fold, so they are recorded as the split cv."
            )
            return {split: "cv"}
    return {}


def _refuse_repeats(run: ImportedRun) -> None:
    scores = run.scores(KEYS)
    (numbers := _numbered(scores)).sort()
    if len(repeats := numbers[1:][numbers[1:] == numbers[:-1]]):
        same = np.flatnonzero(_numbered(scores) == repeats[0])
        origins = (
            (table.path, line) for table, places in run.parts for line in table.lines(places)
        )
        wanted = set(same[:100])
        lines = (f"{path}, line {line}" for n, (path, line) in enumerate(origins) if n in wanted)
        first = scores.iloc[same[0]]
        raise UserError(
            f"{some(lines)}: {run.arm} at {describe_run(run.seed, run.fold)} has {first['metric']} "
            f"of case {first['case']} more than once. Remove the repeat, or tell the rows apart by "
            "arm, seed, fold, split or structure: --seed 1,2,3 gives each file its own, and "
            "--column structure=HEADING names a column."
        )
