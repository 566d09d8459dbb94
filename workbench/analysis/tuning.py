"""Each method at its best value of a setting, as the validation cases choose it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.columns import spelt
from workbench.analysis.comparable import RUN
from workbench.analysis.factors import alike_but_for, value_of, varied_keys
from workbench.analysis.loading import load_panel
from workbench.analysis.panel import Panel
from workbench.analysis.runs import instability
from workbench.messages import UserError, count, some
from workbench.stats.tuning import best_values, lucky_lead
from workbench.stats.units import unit_means
from workbench.store.arms import Arm, key_of
from workbench.store.store import Store

LUCKY = "luck of tuning"
LUCK = (
    f"unresolved ({LUCKY}): among values that score alike, the luckiest runs get chosen, and "
    "that may be all of the gain. More seeds would tell."
)
RATES = ("lr", "learning_rate")


@dataclass(eq=False)
class Tuning:
    """The arms that differ in `keys` alone, and the choice among them."""

    store: Store
    tried: list[Arm]
    keys: list[str]
    metric: str
    trust_imports: bool
    _read: dict[str, tuple[list[str], np.ndarray]] = field(default_factory=dict)  # by metric

    @cached_property
    def candidates(self) -> list[Arm]:
        finished = [arm for arm in self.tried if arm.seeds]
        return [arm for arm in finished if not instability(arm)] or finished or self.tried[:1]

    @cached_property
    def chosen(self) -> dict[str, Arm]:
        """By fold, which is "" without folds."""
        if len(self.candidates) == 1:
            return {"": self.candidates[0]}
        folds, merits = self._merits(self.metric)
        return dict(zip(folds, (self.candidates[n] for n in best_values(merits)), strict=True))

    @cached_property
    def usual(self) -> Arm:
        """The choice of most folds."""
        return Counter(self.chosen.values()).most_common(1)[0][0]

    @cached_property
    def arm(self) -> Arm:
        """The chosen runs as one arm."""
        runs = [
            run
            for arm in self.candidates
            for run in arm.runs
            if self.chosen.get(run.fold or "", self.usual) is arm
        ]
        runs.sort(key=lambda run: (run.seed, len(run.fold or ""), run.fold or ""))
        info = replace(self.usual.info, label=self.untuned(self.usual.info.label))
        winners = dict.fromkeys(self.chosen.values())
        return Arm(info, runs, [attempt for arm in winners for attempt in arm.unfinished])

    def untuned(self, name: str) -> str:
        return " ".join(word for word in name.split() if key_of(word) not in self.keys) or name

    @cached_property
    def method(self) -> Arm:
        """The arm as if nobody had set the tuned values, for naming it and finding it."""
        chosen = [key for key in self.arm.info.overrides if key not in self.keys]
        return replace(self.arm, info=replace(self.arm.info, overrides=chosen))

    def value(self, key: str) -> str:
        values = Counter(value_of(arm, key) for arm in self.chosen.values())
        if len(values) == 1:
            return next(iter(values)).replace("null", "")
        return ", ".join(f"{value} ({count(n, 'fold')})" for value, n in values.most_common())

    def values(self, arms: Sequence[Arm]) -> list[str]:
        """What each of these arms has of the tuned settings, from the lowest up."""
        held = [[value_of(arm, key) for key in self.keys] for arm in arms]
        held.sort(key=lambda own: [(_number(text) or 0, text) for text in own])
        return list(dict.fromkeys(map(" with ".join, held)))

    def luck(self, metric: str) -> float:
        """How much of the arm's score it may owe to being chosen."""
        if len(self.candidates) == 1:
            return 0.0
        folds, merits = self._merits(metric)
        chosen = np.array([self.candidates.index(self.chosen[fold]) for fold in folds])
        return float(lucky_lead(merits, chosen))

    def _merits(self, metric: str) -> tuple[list[str], np.ndarray]:
        """The folds, and the runs' means as values x seeds x folds, higher for better."""
        if metric in self._read:
            return self._read[metric]
        arms = self.candidates
        names, every = self.store.names(arms), self.store.scores(arms, metric)
        scores = every[every["split"] == "val"]
        if scores.empty and self.store.scores(arms, None, "val").empty:
            raise UserError(
                f"Only validation cases may choose {some(self.keys)}, and {some(names.values())} "
                "have no scores on any. Record some as the split `val`: cases that are neither "
                "test cases nor the run's held-out fold."
            )
        # Different cases may share a name, but then seldom a score too.
        repeats = every.duplicated([*RUN, "case", "structure", "value"], keep=False)
        if repeats[scores.index].mean() > 0.5:
            raise UserError(
                f"The validation scores of {some(names.values())} repeat their test or held-out "
                f"scores, so they may not choose {some(self.keys)}. Validate on other cases."
            )
        # Loading it refuses scores that are not alike.
        panel = load_panel(self.store, arms, metric, "val", self.trust_imports)
        if not panel.direction and metric == self.metric:
            raise UserError(f"{metric} has no better end to tune for. Put another metric first.")
        shared = set.intersection(*(set(arm.seeds) for arm in arms))
        if any(arm.seed_rule and len(shared) >= arm.seed_rule.first_seeds for arm in arms):
            # The luck of a seed moves all values, so the seeds that only some have would choose.
            scores = scores[scores["seed"].isin(shared)]
        case = [*RUN, *scores.columns.intersection(["case", "subject"])]
        by_case = scores[scores["status"] != "absent"].groupby(case, as_index=False, dropna=False)
        means = unit_means(by_case.agg({"value": "mean"}), RUN)
        axes = [[names[arm.id] for arm in arms], *(sorted(scores[key].unique()) for key in RUN[1:])]
        merits = means.reindex(pd.MultiIndex.from_product(axes)).to_numpy(float)
        merits = (panel.direction or 1) * merits.reshape(list(map(len, axes)))
        return self._read.setdefault(metric, (axes[2], merits))


def with_tuning(
    frame: pd.DataFrame, panel: Panel, tunings: Mapping[Arm, Tuning], judged: bool
) -> pd.DataFrame:
    """Add the chosen values. If `judged`, the winner's interval must clear 0 by its luck."""
    by_name = {panel.names[arm.id]: tuning for arm, tuning in tunings.items()}
    base = tunings[panel.arms[0]]
    frame = frame.assign(
        **{key: [by_name[name].value(key) for name in frame["arm"]] for key in base.keys}
    )
    won = frame[frame["verdict"].isin(["better", "worse"]) & judged]
    winners = [by_name[n] if v == "better" else base for n, v in won[["arm", "verdict"]].to_numpy()]
    luck = {winner: winner.luck(panel.metric) for winner in set(winners)}
    doubtful = won[["low", "high"]].abs().min(axis=1) <= [luck[winner] for winner in winners]
    frame.loc[won.index[doubtful], ["verdict", "remark"]] = "unresolved", LUCKY
    return frame


def tuning_notes(tunings: Sequence[Tuning], names: dict[str, str]) -> list[str]:
    keys, metric = tunings[0].keys, spelt(tunings[0].metric)
    tried: dict[str, list[str]] = {}
    edges, notes = [], []
    for each in tunings:
        name = names[each.arm.id]
        values = each.values(each.candidates)
        if values != [" with ".join(["null"] * len(keys))]:  # as for an arm made elsewhere
            tried.setdefault(", ".join(values), []).append(name)
        edges += [name] * any(_at_an_end(each, key) for key in keys)
        if dropped := each.values([arm for arm in each.tried if arm not in each.candidates]):
            notes.append(f"Unstable or unfinished, so not chosen for {name}: {some(dropped)}.")
    among = [f"{values} for {some(own)}" for values, own in tried.items()]
    text = f"{' and '.join(keys)}: the best by validation {metric}, "
    text += f"of {'; '.join(among if len(tried) > 1 else tried)}."
    if any(len(each.chosen) > 1 for each in tunings):
        text += " Each fold chose on its own validation cases."
    if len({len(each.candidates) for each in tunings if not each.arm.info.deterministic}) > 1:
        notes.append("Some arms had more values to choose from, which favours them.")
    if edges:
        notes.append(
            f"The best value for {some(edges)} is at an end of those tried. Try beyond it."
        )
    return [text, *notes]


def _at_an_end(tuning: Tuning, key: str) -> bool:
    numbers = {arm: _number(value_of(arm, key)) for arm in tuning.tried}
    known = {number for number in numbers.values() if number is not None}
    return len(known) > 2 and numbers[tuning.usual] in (min(known), max(known))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _is_number(arm: Arm, key: str) -> bool:
    return type(arm.setting(key)) in (int, float)


def tunable_setting(arms: Sequence[Arm]) -> str | None:
    """A number that was swept within every method of several, or a rate within any."""
    for key in sorted(varied_keys(arms), key=lambda key: not key.endswith(RATES)):
        groups = alike_but_for([arm for arm in arms if arm.trainer], [key])
        swept = [len(own) > 1 and any(_is_number(arm, key) for arm in own) for own in groups]
        if len(groups) > 1 and (any if key.endswith(RATES) else all)(swept):
            return key
    return None
