"""A study: some arms of a store, picked by their settings, and the tables that readers print."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from workbench.analysis import sensitivity
from workbench.analysis.cases import POOLED, share_attributes, summarise
from workbench.analysis.cautions import run_cautions
from workbench.analysis.commands import sweep_command
from workbench.analysis.compare import baseline_first
from workbench.analysis.panel import (
    ALL,
    Panel,
    attribute_columns,
    canonical,
    group_rows,
    load_panel,
)
from workbench.analysis.picking import Picked, keys_of, pick
from workbench.analysis.wide_table import beside_metric, wide_table
from workbench.messages import UserError, note, some
from workbench.store.arms import Arm
from workbench.store.store import Store, as_store
from workbench.tables.table import Table


class Study:
    """Arms that differ as their lines say and in nothing else, read on the test cases.

    `arms` gives each arm's settings, such as `loss=focal`, perhaps under a label; the first is the
    baseline. Without it the study is the store's baseline alone. `sweep` is the override that makes
    the arms. `optional` arms are shown where the store has them, and may hold `key=*`.
    `yardsticks` adds the store's deterministic arms, such as a second observer.
    """

    def __init__(
        self,
        store: Store | str | Path,
        arms: Mapping[str, str] | Sequence[str] = (),
        sweep: str | None = None,
        optional: Sequence[str] = (),
        yardsticks: bool = False,
        metric: str = "dice",
    ) -> None:
        self.store, self.metric = as_store(store), metric
        self.notes: list[str] = []
        labels = dict(arms) if isinstance(arms, Mapping) else {line: line for line in arms}
        if labels:
            picked = self._pick(list(labels.values()), optional, sweep)
            found = {picked.arms[s]: label for label, s in labels.items() if s in picked.arms}
            self.arms = [*found, *picked.further]
        else:
            found, self.arms = {}, baseline_first(self.store, None, None)[:1]
        if yardsticks:
            self.arms += self._yardsticks()
        self.panel = load_panel(self.store, self.arms, metric)
        self.labels = self.panel.names | {arm.id: label for arm, label in found.items()}
        self.notes += run_cautions(self.store, self.arms)

    def _pick(self, lines: list[str], optional: Sequence[str], sweep: str | None) -> Picked:
        studies = pick(self.store, lines, optional)
        best = studies[0] if studies else None
        shared = _shared_overrides(best, lines) if best else []
        if lacking := [line for line in lines if not best or line not in best.arms]:
            like = best.baseline if best else None
            wanted = [line.split() for line in ([sweep] if sweep else lacking)]
            commands = (sweep_command(self.store, like, *shared, *terms) for terms in wanted)
            message = (
                f"{self.store.path} lacks arms of this study: {some(lacking)}. "
                "Make them with\n  " + "\n  ".join(commands)
            )
            if not best or best.size < 2:
                raise UserError(message)
            note(message)
            self.notes.append(f"Not in the store: {some(lacking, len(lacking))}.")
        assert best
        if shared:
            terms = " ".join(term.lstrip("+") for term in shared)
            self.notes.append(f"Every trained arm has {terms}.")
        if rivals := [study.baseline for study in studies[1:] if study.size > 1]:
            names = self.store.names([best.baseline, *rivals])
            self.notes.append(
                f"Not shown: the same study with {some(names[arm.id] for arm in rivals)}."
            )
        return best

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
        return next((name for name in names if name in attribute_columns(self.panel.rows)), None)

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
        gaps = beside_metric(self.panel, self._panel(beside)) if beside else None
        pairs = [(arm, arms[0]) for arm in arms]
        table = wide_table(self.panel, pairs, self.labels, columns, subsets or {}, gaps)
        if ranked:
            table.frame = table.frame.sort_values(
                "mean", ascending=self.panel.direction < 0, kind="stable", ignore_index=True
            )
        table.title = f"{title}: test cases, paired against {self.labels[arms[0].id]}"
        table.notes += self.notes
        return table

    def pairwise(
        self, title: str, columns: Sequence[str], subsets: Mapping[str, str] | None = None
    ) -> Table:
        """The arms after the baseline, each against those before it, as one family of tests."""
        pairs = [(arm, against) for against, arm in combinations(self.panel.arms[1:], 2)]
        table = wide_table(self.panel, pairs, self.labels, ["against", *columns], subsets or {})
        table.title = f"{title}: test cases"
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
        scores = share_attributes(self.store.scores(self.arms, self.panel.metric, "test"))
        self.panel.subsets(",".join(filter(None, (by, within))))  # refuses disputed attributes
        groups = [
            (" ".join(name for name in (outer, inner) if name != ALL) or ALL, rows)
            for outer, part in group_rows(scores, within)[bool(within) :]
            for inner, rows in group_rows(part, by)
        ]
        pooled = self.panel.metric in POOLED and not scores[["tp", "fp", "fn"]].isna().any(
            axis=None
        )
        directions = {self.panel.metric: self.panel.direction}
        table = summarise(groups, directions, pooled, f"{title}: test cases")
        table.columns = [column for column in table.columns if column.key != "metric"]
        table.notes += self.notes
        return table

    def _panel(self, metric: str) -> Panel | None:
        """Another metric, for the arms whose every run has it."""
        held = self.store.scores(self.arms, canonical(metric), "test").groupby("arm")["seed"]
        seeds = held.nunique()
        arms = [a for a in self.panel.arms if seeds.get(self.panel.names[a.id]) == len(a.runs)]
        return load_panel(self.store, arms, metric) if arms else None


def _shared_overrides(study: Picked, lines: Sequence[str]) -> list[str]:
    """The baseline's overrides that are no part of what the study varies."""
    varied = set().union(*map(keys_of, lines))

    def is_shared(key: str) -> bool:
        # Every grid has a size, but only a second arm shows that every loss has a `loss.gamma`.
        fits_all = key.partition(".")[0] not in varied or key == "grid.size" or study.size > 1
        return key not in varied and fits_all

    return [term for term in study.baseline.override_terms() if is_shared(*keys_of(term))]
