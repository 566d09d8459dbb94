"""One metric's scores as seeds by cases, and the subsets of those cases."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

import numpy as np
import pandas as pd

from workbench.analysis.runs import instability, streams
from workbench.formats.tables import find_name
from workbench.messages import UserError, some
from workbench.stats.noise import Scores
from workbench.stats.units import unit_labels
from workbench.store.arms import Arm
from workbench.store.record import SCORE_COLUMNS

ALL = "all"
SPLIT_NAMES = {"test": "test", "cv": "cross-validation", "val": "validation"}
FALSE_ALARMS, FALSE_PIXELS = "false_alarms", "false_pixels"
SHARES = {  # the metrics that lie between 0 and 1
    *("dice", "iou", "precision", "recall", "cldice", "f_measure", "specificity", "fallout"),
    *("accuracy", "balanced_accuracy", "volume_similarity", "nsd", "rand_index", "roc_auc"),
    *("average_precision", "calibration_error", FALSE_ALARMS),
}
CORRELATIONS = {"kappa", "adjusted_rand_index", "intraclass_correlation"}  # from -1 to 1


@dataclass(frozen=True)
class Subset:
    """Some of a panel's rows, and how they fold into the units that the statistics count."""

    name: str
    rows: np.ndarray
    weights: np.ndarray  # each row's share of its unit
    unit_of_row: np.ndarray
    units: list[str]  # subjects where cases have them, else cases
    cases: int
    where: Mapping[str, str]  # the attributes' values that chose it

    def fold(self, values: np.ndarray) -> np.ndarray:
        weighted = values[:, self.rows] * self.weights
        return np.stack([np.bincount(self.unit_of_row, seed) for seed in weighted])


@dataclass(frozen=True)
class Layout:
    """What the runs of an arm's values are."""

    seeds: tuple[int, ...]
    folds: tuple[str, ...] = ()  # a seed's runs, where each scored every case
    held_out: np.ndarray | None = None  # seeds x rows: the fold that scored each

    def on_rows(self, places: np.ndarray) -> "Layout":
        return self if self.held_out is None else replace(self, held_out=self.held_out[:, places])


@dataclass
class Panel:
    metric: str
    direction: int
    split: str
    arms: list[Arm]
    names: dict[str, str]  # by arm id
    rows: pd.DataFrame  # case, structure and attributes of everything that has a value
    values: dict[str, np.ndarray]  # by arm id: runs x rows
    layouts: dict[str, Layout]  # by arm id
    disputed: set[str] = field(default_factory=set)  # attributes on which the runs disagree
    notes: list[str] = field(default_factory=list)
    measured_in: str = ""  # the unit of a distance or a volume
    alarms: list["Panel"] = field(default_factory=list)  # on the rows with an empty reference
    failed: list[Arm] = field(default_factory=list)  # the unstable arms with no seed to show
    leaky: set[Arm] = field(default_factory=set)  # those whose folds split a subject
    uncounted: set[Arm] = field(default_factory=set)  # those whose false alarms are unknown

    def matrix(self, arm: Arm, subset: Subset | None = None) -> np.ndarray:
        """Seeds by units, or one dimension for a deterministic arm."""
        scores = self.scores(arm, subset)
        return scores.by_unit if scores.deterministic else scores.by_seed

    def scores(self, arm: Arm, subset: Subset | None = None) -> Scores:
        subset, layout = subset or self.everything, self.layouts[arm.id]
        values = subset.fold(self.values[arm.id]).reshape(len(layout.seeds), -1, len(subset.units))
        held_out = None
        if layout.held_out is not None:
            first_rows = subset.rows[np.unique(subset.unit_of_row, return_index=True)[1]]
            held_out = np.array([pd.factorize(seed[first_rows])[0] for seed in layout.held_out])
            if not held_out.any(axis=1).all():  # a subset within one fold has one run a seed
                held_out = None
        shared: Hashable = streams(arm) and (streams(arm), layout.seeds)
        return Scores(values, arm.info.deterministic, shared, layout.folds, held_out)

    def alarms_in(self, subset: Subset) -> Iterator[tuple["Panel", Subset]]:
        """The false alarms among the cases that a subset was chosen from."""
        for panel in self.alarms:
            rows = panel.rows
            for name, value in subset.where.items():
                rows = rows[_texts(rows[name]) == value]
            if len(rows):
                yield panel, panel.subset(subset.name, rows, subset.where)

    def named(self, arms: Collection[Arm]) -> str:
        return some(self.names[arm.id] for arm in self.arms if arm in arms)

    @cached_property
    def unstable(self) -> dict[Arm, str]:
        return {arm: why for arm in [*self.arms, *self.failed] if (why := instability(arm))}

    @cached_property
    def span(self) -> float:
        """The width of the metric's range. An import may hold percentages."""
        name, top = self.metric.partition("(")[0], max(own.max() for own in self.values.values())
        width = 1.0 if name in SHARES else 2.0 if name in CORRELATIONS else inf
        return width * (1 if top <= 1 else 100 if top <= 100 else inf)

    def case_scores(self, arm: Arm) -> pd.DataFrame:
        """A row per case and a column per run: the mean over the case's structures."""
        return pd.DataFrame(self.values[arm.id].T).groupby(self.rows["case"].to_numpy()).mean()

    @property
    def unit(self) -> str:
        """What the statistics count."""
        return "subject" if "subject" in self.rows and self.rows["subject"].count() else "case"

    @property
    def with_one_run(self) -> list[Arm]:
        """The arms whose noise is unknown."""
        return [arm for arm in self.arms if self.scores(arm).is_one_run]

    @property
    def split_name(self) -> str:
        return SPLIT_NAMES[self.split]

    @cached_property
    def everything(self) -> Subset:
        return self.subset(ALL, self.rows)

    def subsets(self, by: str | None) -> list[Subset]:
        """All cases, then a subset for each value of each attribute in `by`."""
        names = attribute_names(by, self.rows)
        self.refuse_disputed(names)
        parts = (
            self.subset(f"{name}={value}", rows, {name: str(value)})
            for name in names
            for value, rows in self.rows.groupby(_texts(self.rows[name]))
        )
        return [self.everything, *parts]

    def subset(
        self, name: str, rows: pd.DataFrame, where: Mapping[str, str] | None = None
    ) -> Subset:
        self.refuse_disputed(["subject"])
        case_of_row, cases = pd.factorize(rows["case"])
        unit_of_row, units = pd.factorize(unit_labels(rows))
        within_case = 1 / np.bincount(case_of_row)[case_of_row]
        weights = within_case / np.bincount(unit_of_row, within_case)[unit_of_row]
        names = [unit[1:] for unit in units]
        places = rows.index.to_numpy()
        return Subset(name, places, weights, unit_of_row, names, len(cases), where or {})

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
        values = {id: each[:, places] for id, each in panel.values.items()}
        layouts = {id: each.on_rows(places) for id, each in panel.layouts.items()}
        return replace(panel, rows=rows, values=values, layouts=layouts)

    return narrowed(first, in_first), narrowed(second, in_second[in_first])


def attribute_names(by: str | None, rows: pd.DataFrame | None = None) -> list[str]:
    """The attributes in `by`. With `rows`, as those spell them, and an unknown one is refused."""
    names = [name.strip() for name in by.split(",")] if by else []
    if rows is None:
        return names
    known = ["structure", *attribute_columns(rows)]
    if unknown := [name for name in names if not find_name(name, known)]:
        raise UserError(
            f"The cases have no attribute '{unknown[0]}'. Choose from {some(known, 12)}, "
            "or join more with --attributes FILE."
        )
    return list(dict.fromkeys(find_name(name, known) or name for name in names))


def _texts(values: pd.Series) -> pd.Series:
    return values.astype("string").fillna("(none)")


def attribute_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in SCORE_COLUMNS]


def group_rows(rows: pd.DataFrame, by: str | None) -> list[tuple[str, pd.DataFrame]]:
    """Name all the rows, and then those that share each value of each attribute in `by`."""
    groups = [(ALL, rows)]
    for name in attribute_names(by, rows):
        groups += [(f"{name}={value}", part) for value, part in rows.groupby(_texts(rows[name]))]
    return groups
