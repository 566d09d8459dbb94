"""A study: some arms of a store, and the tables that readers print."""

import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path

import pandas as pd

from workbench.analysis import sensitivity
from workbench.analysis.cases import POOLED, share_attributes, summarise
from workbench.analysis.cautions import run_cautions
from workbench.analysis.commands import sweep_command
from workbench.analysis.comparable import RUN
from workbench.analysis.compare import baseline_first
from workbench.analysis.loading import canonical, load_panel
from workbench.analysis.panel import ALL, Panel, attribute_columns, group_rows
from workbench.analysis.runs import read_scores, split_scores
from workbench.analysis.study_arms import (
    baseline_of,
    keys_of,
    named_arms,
    recorded_arms,
    recorded_studies,
    variants,
)
from workbench.analysis.wide_table import wide_table
from workbench.formats.tables import find_name
from workbench.messages import UserError, note, some
from workbench.store.arms import Arm, key_of
from workbench.store.store import Store, as_store
from workbench.tables.table import Table


class Study:
    """Some arms with their labels, the baseline first, read on the test cases or else on cv.

    `arms` is the name of a study that was swept into the store, or else each arm's settings, such
    as `loss=focal`, perhaps under a label. Without it the study is the store's baseline alone.
    `sweep` is the override that makes listed arms. `optional` arms are shown where the store has
    them, and may hold `key=*`. `yardsticks` adds deterministic arms, such as a second observer.
    """

    def __init__(
        self,
        store: Store | str | Path,
        arms: str | Mapping[str, str] | Sequence[str] = (),
        sweep: str | None = None,
        optional: Sequence[str] = (),
        yardsticks: bool = False,
        metric: str = "dice",
    ) -> None:
        self.store, self.metric = as_store(store), metric
        self.notes: list[str] = []
        found: dict[str, Arm] = {}
        if not arms:
            self.arms = baseline_first(self.store, None, None)[:1]
        elif isinstance(arms, str):
            found = self._recorded(arms, optional)
        else:
            lines = dict(arms) if isinstance(arms, Mapping) else {line: line for line in arms}
            found = self._named(lines, sweep, optional)
        if yardsticks:
            self.arms += self._yardsticks()
        self.panel = load_panel(self.store, self.arms, metric)
        self.cases = f"{self.panel.split_name} cases"
        self.labels = self.panel.names | {arm.id: label for label, arm in found.items()}
        self.notes += run_cautions(self.store, self.arms)

    def _recorded(self, name: str, optional: Sequence[str]) -> dict[str, Arm]:
        store = self.store
        if not (studies := recorded_studies(store, name)):
            raise UserError(
                f"No study '{name}' was swept into {store.path}. This sweeps it, and trains only "
                f"the runs that the store lacks:\n  {sweep_command(store, None, f'study={name}')}"
            )
        study, baseline = studies[0], baseline_of(store, studies[0])
        found = recorded_arms(store, study)
        for other in studies:  # tiling_more, for one, adds arms to tiling
            if other.name != study.name and baseline_of(store, other) is baseline:
                more = recorded_arms(store, other).items()
                found |= {k: a for k, a in more if k not in found and a not in found.values()}
        command = shlex.join(["workbench", "sweep", *study.command, f"records={store.path}"])
        lines = {label: study.lines.get(label, label) for label in study.arms}
        self._take(found, lines, optional, [command])
        rivals = [arm for each in studies if (arm := baseline_of(store, each))]
        if others := [arm for arm in dict.fromkeys(rivals) if arm is not baseline]:
            names = store.names(rivals)
            self.notes.append(
                f"Not shown: the same study with {some(names[a.id] for a in others)}."
            )
        return found

    def _named(
        self, lines: dict[str, str], sweep: str | None, optional: Sequence[str]
    ) -> dict[str, Arm]:
        found = named_arms(self.store, lines)
        baseline, varied = next(iter(found.values()), None), keys_of(list(lines.values()))
        # Not `loss.gamma` beside `loss=...`: another loss may have no such setting.
        arguments = baseline.arguments if baseline else []
        shared = [a for a in arguments if not {key_of(a), key_of(a).split(".")[0]} & varied]
        wanted = [sweep] if sweep else [line for label, line in lines.items() if label not in found]
        commands = [sweep_command(self.store, baseline, *shared, *line.split()) for line in wanted]
        self._take(found, lines, optional, commands)
        return found

    def _take(
        self, found: dict[str, Arm], lines: dict[str, str], optional: Sequence[str], make: list[str]
    ) -> None:
        """Make the arms that were found the study's. `make` has the commands for the others."""
        label, line = next(iter(lines.items()))
        baseline = found.get(label)
        further = [variants(self.store, baseline, each, line) for each in optional if baseline]
        self.arms = list(dict.fromkeys(chain(found.values(), *further)))
        how = "Make them with\n  " + "\n  ".join(make)
        if lacking := [line for label, line in lines.items() if label not in found]:
            message = f"{self.store.path} lacks arms of this study: {some(lacking)}. {how}"
            if not baseline or len(self.arms) < 2:
                raise UserError(message)
            note(message)
            self.notes.append(f"Not in the store: {some(lacking, len(lacking))}.")
        baseline_first(self.store, baseline, self.arms)  # refuses one with no finished run
        varied = {"data", *keys_of(list(lines.values()))}
        common = set.intersection(*(arm.changes for arm in self.arms))
        if shared := sorted(term for term in common if key_of(term) not in varied):
            self.notes.append(f"Every trained arm has {' '.join(shared)}.")

    def _yardsticks(self) -> list[Arm]:
        comparable = []
        for arm in self.store.arms:
            if arm.info.deterministic and arm.runs and arm not in self.arms:
                try:
                    load_panel(self.store, [self.arms[0], arm], self.metric)
                    comparable.append(arm)
                except UserError as error:
                    note(f"{arm.info.label} is left out. {error}")
        return comparable

    def attribute(self, *names: str) -> str | None:
        """The first of these attributes that the cases have."""
        known = attribute_columns(self.panel.rows)
        return next(filter(None, (find_name(name, known) for name in names)), None)

    def paired(
        self,
        title: str,
        columns: Sequence[str],
        subsets: Mapping[str, str] | None = None,
        beside: str | None = None,
        ranked: bool = False,
    ) -> Table:
        """Each arm against the baseline, a row an arm, with `compare`'s columns.

        `subsets={"flagged": "flagged=true"}` adds them again as `flagged_difference` and so on.
        `beside="cldice"` adds `gap`, that metric less the study's. Empty columns are left out.
        """
        arms = self.panel.arms
        other = self._panel(beside) if beside else None
        pairs = [(arm, arms[0]) for arm in [*arms, *self.panel.failed]]
        table = wide_table(self.panel, pairs, self.labels, columns, subsets or {}, other)
        if ranked:
            table.frame = table.frame.sort_values(
                "mean", ascending=self.panel.direction < 0, kind="stable", ignore_index=True
            )
        table.title = f"{title}: {self.cases}, paired against {self.labels[arms[0].id]}"
        table.notes += self.notes
        return table

    def pairwise(
        self, title: str, columns: Sequence[str], subsets: Mapping[str, str] | None = None
    ) -> Table:
        """The arms after the baseline, each against those before it, as one family of tests."""
        pairs = [(arm, against) for against, arm in combinations(self.panel.arms[1:], 2)]
        table = wide_table(self.panel, pairs, self.labels, ["against", *columns], subsets or {})
        table.title = f"{title}: {self.cases}"
        return table

    def at_common_budget(self, title: str) -> Table:
        """The trained arms' ranking had each stopped when the shortest run did."""
        return sensitivity.at_common_budget(self.store, self.panel.arms, self.labels, title)

    def rig(self, title: str, metrics: Sequence[str]) -> Table:
        """How far scoring each arm on its own grid would move its difference."""
        panels = [p for p in map(self._panel, metrics) if p and self.arms[0] in p.arms]
        return sensitivity.own_grid_bias(self.store, panels, self.labels, title)

    def agreement(self, title: str, metrics: Sequence[str]) -> Table:
        """How closely each of these metrics follows the study's, case by case."""
        panels = {canonical(metric): self._panel(metric) for metric in metrics}
        held = [panel for panel in panels.values() if panel]
        table = sensitivity.agreement(self.panel, held, self.labels, title)
        lacking: dict[str, None] = {}
        for arm in self.panel.arms:
            if own := [name for name, has in panels.items() if not has or arm not in has.arms]:
                table.notes.append(f"{self.labels[arm.id]} has no score for {some(own)}.")
                lacking |= dict.fromkeys(own)
        if lacking:
            words = ["workbench", "rescore", str(self.store.path), "--metrics", ",".join(lacking)]
            message = f"{self.store.path} lacks some scores. Add them with\n  {shlex.join(words)}"
            if not held:
                raise UserError(message)
            note(message)
        table.notes += self.notes
        return table

    def summary(self, title: str, by: str | None = None, within: str | None = None) -> Table:
        """The pooled score beside the per-case mean, by one attribute within another."""
        scores, _ = read_scores(self.store, self.arms, self.panel.metric, self.panel.split)
        scores = share_attributes(scores)
        self.panel.subsets(",".join(filter(None, (by, within))))  # refuses disputed attributes
        groups = [
            (" ".join(name for name in (outer, inner) if name != ALL) or ALL, rows)
            for outer, part in group_rows(scores, within)[bool(within) :]
            for inner, rows in group_rows(part, by)
        ]
        has_counts = scores[["tp", "fp", "fn"]].notna().all(axis=None)
        pooled = self.panel.metric in POOLED and bool(has_counts)
        directions = {self.panel.metric: self.panel.direction}
        table = summarise(groups, directions, pooled, f"{title}: {self.cases}")
        table.columns = [column for column in table.columns if column.key != "metric"]
        table.notes += self.notes
        return table

    @cached_property
    def _runs_by_metric(self) -> pd.Series:
        held = split_scores(self.store, self.arms, None, self.panel.split)
        return held.drop_duplicates([*RUN, "metric"]).groupby(["arm", "metric"]).size()

    def _panel(self, metric: str) -> Panel | None:
        """Another metric, for the arms whose every run has it."""
        runs = self._runs_by_metric
        arms = [
            arm
            for arm in self.panel.arms
            if runs.get((name := self.panel.names[arm.id], canonical(metric)))
            == runs[name, self.panel.metric]
        ]
        return load_panel(self.store, arms, metric, self.panel.split) if arms else None
