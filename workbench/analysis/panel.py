"""One metric's scores, checked to be comparable and lined up as seeds by cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis import comparable
from workbench.messages import UserError, count, some
from workbench.metrics.catalogue import find_metric, unit_of
from workbench.stats.units import unit_labels
from workbench.store.arms import Arm
from workbench.store.record import MODEL_GRID, SCORE_COLUMNS, SOURCE_GRID, UNDECLARED
from workbench.store.store import Store

ALL = "all"
SPLIT_NAMES = {"test": "test", "val": "validation"}
OWN_GRID = "own"  # each arm on the grid that its model saw: biased, and only for pricing that bias


@dataclass(frozen=True)
class Subset:
    """Some of a panel's rows, and how they fold into the units that the statistics count."""

    name: str
    rows: np.ndarray
    weights: np.ndarray  # each row's share of its unit
    unit_of_row: np.ndarray
    units: list[str]  # subjects where cases have them, else cases
    cases: int

    def fold(self, values: np.ndarray) -> np.ndarray:
        weighted = values[:, self.rows] * self.weights
        return np.stack([np.bincount(self.unit_of_row, seed) for seed in weighted])


@dataclass
class Panel:
    metric: str
    direction: int
    split: str
    arms: list[Arm]
    names: dict[str, str]  # by arm id
    rows: pd.DataFrame  # case, structure and attributes of everything that has a value
    values: dict[str, np.ndarray]  # by arm id: runs x rows
    disputed: set[str] = field(default_factory=set)  # attributes on which the runs disagree
    notes: list[str] = field(default_factory=list)
    measured_in: str = ""  # the unit of a distance or a volume

    def matrix(self, arm: Arm, subset: Subset | None = None) -> np.ndarray:
        """Seeds by units, ready for `paired`: one dimension for a deterministic arm."""
        matrix = (subset or self.everything).fold(self.values[arm.id])
        return matrix.mean(axis=0) if arm.info.deterministic else matrix

    def case_scores(self, arm: Arm) -> pd.DataFrame:
        """A row per case and a column per run: the mean over the case's structures."""
        return pd.DataFrame(self.values[arm.id].T).groupby(self.rows["case"].to_numpy()).mean()

    @property
    def unit(self) -> str:
        """What the statistics count."""
        return "subject" if "subject" in self.rows and self.rows["subject"].count() else "case"

    @property
    def with_one_run(self) -> list[Arm]:
        """The arms whose seed noise is unknown."""
        return [arm for arm in self.arms if len(arm.runs) == 1 and not arm.info.deterministic]

    @property
    def split_name(self) -> str:
        return SPLIT_NAMES[self.split]

    @cached_property
    def everything(self) -> Subset:
        return self.subset(ALL, self.rows)

    def subsets(self, by: str | None) -> list[Subset]:
        """All cases, then a subset for each value of each attribute in `by`."""
        groups = group_rows(self.rows, by)
        self.refuse_disputed(attribute_names(by))
        return [self.everything, *(self.subset(name, rows) for name, rows in groups[1:])]

    def subset(self, name: str, rows: pd.DataFrame) -> Subset:
        self.refuse_disputed(["subject"])
        case_of_row, cases = pd.factorize(rows["case"])
        unit_of_row, units = pd.factorize(unit_labels(rows))
        within_case = 1 / np.bincount(case_of_row)[case_of_row]
        weights = within_case / np.bincount(unit_of_row, within_case)[unit_of_row]
        names = [unit[1:] for unit in units]
        return Subset(name, rows.index.to_numpy(), weights, unit_of_row, names, len(cases))

    def refuse_disputed(self, attributes: Sequence[str]) -> None:
        if disputed := self.disputed.intersection(attributes):
            raise UserError(
                f"The runs give the same cases different values of {some(sorted(disputed))}. "
                "Repeat the sweep on the current data, or settle it with --attributes FILE."
            )


def on_common_rows(first: Panel, second: Panel) -> tuple[Panel, Panel]:
    """Two metrics' panels on the rows that have both, with the first's attributes."""
    keys = [pd.MultiIndex.from_frame(each.rows[["case", "structure"]]) for each in (first, second)]
    in_second = keys[1].get_indexer(keys[0])
    (in_first,) = np.nonzero(in_second >= 0)
    rows = first.rows.iloc[in_first].reset_index(drop=True)

    def narrowed(panel: Panel, places: np.ndarray) -> Panel:
        return replace(panel, rows=rows, values={k: v[:, places] for k, v in panel.values.items()})

    return narrowed(first, in_first), narrowed(second, in_second[in_first])


def attribute_names(by: str | None) -> list[str]:
    return [name.strip() for name in by.split(",")] if by else []


def attribute_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in SCORE_COLUMNS]


def group_rows(rows: pd.DataFrame, by: str | None) -> list[tuple[str, pd.DataFrame]]:
    """Name all the rows, and then those that share each value of each attribute in `by`."""
    groups = [(ALL, rows)]
    known = ["structure", *attribute_columns(rows)]
    for name in attribute_names(by):
        if name not in known:
            raise UserError(
                f"The cases have no attribute '{name}'. Choose from {some(known, 12)}, "
                "or join more with --attributes FILE."
            )
        values = rows[name].astype("string").fillna("(none)")
        groups += [(f"{name}={value}", group) for value, group in rows.groupby(values)]
    return groups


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
    split: str = "test",
    trust_imports: bool = False,
    grid: str = SOURCE_GRID,
) -> Panel:
    """Read the arms that have records, refusing scores that may not be subtracted."""
    metric, names = canonical(metric), store.names(arms)
    scores = store.scores(arms, metric, split, None)
    if grid == OWN_GRID:
        resized = scores["arm"].isin([names[arm.id] for arm in arms if arm.is_resized])
        scores = scores[scores["grid"] == np.where(resized, MODEL_GRID, SOURCE_GRID)]
    else:
        scores = scores[scores["grid"] == grid]
    comparable.refuse_lacking(store, arms, scores, metric, split, grid)
    arms = [arm for arm in arms if arm.runs]
    runs = pd.MultiIndex.from_tuples(comparable.run_keys(arms, names))
    run_of_score = runs.get_indexer(pd.MultiIndex.from_frame(scores[comparable.RUN]))

    numbered = comparable.numbered(scores).assign(run=run_of_score)
    notes = comparable.check(store, arms, numbered, trust_imports, references=grid != OWN_GRID)
    panel = line_up(arms, names, numbered, scores)
    panel.notes = notes + _empty_mask_notes(numbered)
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
    """Checked scores, numbered by `run` and `row`, as a panel. `attributes` has their index."""
    metric, split = scores["metric"].iloc[0], scores["split"].iloc[0]
    counted = scores[scores["status"] != "absent"]
    if counted.empty:
        raise UserError(f"No {split} case has a value of {metric}: every reference is empty.")
    facts = counted[["case", "structure"]].join(attributes[attribute_columns(attributes)])
    by_row = facts.groupby(counted["row"].to_numpy())
    rows = by_row.first().reset_index(drop=True)
    disputed = {name for name in attribute_columns(rows) if (by_row[name].nunique() > 1).any()}
    ends = np.cumsum([len(arm.runs) for arm in arms])
    table = np.empty((ends[-1], len(rows)))
    table[counted["run"].to_numpy(), by_row.ngroup().to_numpy()] = counted["value"].to_numpy()
    values = dict(zip((arm.id for arm in arms), np.split(table, ends[:-1]), strict=True))
    direction = direction_of(metric, arms)
    return Panel(metric, direction, split, list(arms), names, rows, values, disputed)


def _empty_mask_notes(scores: pd.DataFrame) -> list[str]:
    def tally(rows: pd.DataFrame) -> str:
        sizes = rows.groupby("arm").size().items()
        return some((f"{arm} has {n}" for arm, n in sizes), 12) or "none"

    notes = []
    absent = scores[scores["status"] == "absent"]
    if len(absent):
        alarms = absent[(absent["fp"] > 0) & (absent["tp"] + absent["fn"] == 0)]
        notes.append(
            f"Left out for every arm, as absent from the reference: "
            f"{count(absent['row'].nunique(), 'structure')} in "
            f"{count(absent['case'].nunique(), 'case')}. "
            f"False alarms there, over all seeds: {tally(alarms)}."
        )
    missed = scores[scores["status"] == "missed"]
    if len(missed):
        notes.append(
            "Missed structures (in the reference, but not predicted at all), counted over all "
            f"seeds and kept in the means: {tally(missed)}."
        )
        known = find_metric(missed["metric"].iloc[0])
        ours = not missed["definition"].str.startswith(UNDECLARED).any()
        if known and ours and known.formula.missed == "diagonal":
            notes.append("A missed structure takes the image's diagonal as its distance.")
    return notes
