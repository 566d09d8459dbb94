"""A store as one table sees it: with tuned arms, and under the user's own names."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from workbench.analysis.factors import alike_but_for, read_keys
from workbench.analysis.loading import canonical
from workbench.analysis.tuning import Tuning
from workbench.messages import UserError, some
from workbench.store.arms import Arm, find_arm
from workbench.store.record import SOURCE_GRID
from workbench.store.store import Store, as_store

Stores = Store | str | Path | Sequence[Store | str | Path]
Renames = Mapping[str, str] | Sequence[str] | str  # or texts such as `loss=focal=Focal`


class View(Store):
    def __init__(self, source: Store) -> None:
        vars(self).update(vars(source))
        self.source, self.versions, self.arms = source, source.versions, source.arms
        self.title = source.path.resolve().name  # of the data set
        self.own_names: dict[str, str] = {}  # by arm id
        self.structures: dict[str, str] = {}  # new names, by the recorded ones
        self.tunings: dict[Arm, Tuning] = {}

    def tune(self, keys: str | Sequence[str], metric: str, trust_imports: bool) -> None:
        """Put one arm in the place of each set of arms that differ in these settings alone."""
        keys = read_keys(keys, self.select())
        groups = alike_but_for(self.arms, keys)
        made = (Tuning(self.source, own, keys, canonical(metric), trust_imports) for own in groups)
        self.tunings = {each.arm: each for each in made}
        self.versions = self.arms = list(self.tunings)

    def _tuned(self, arm: Arm | None) -> Arm | None:
        own = (tuned for tuned, each in self.tunings.items() if arm in each.tried)
        return next(own, arm)

    def current(self, arm_id: str | None) -> Arm | None:
        return self._tuned(self.source.current(arm_id))

    def find(self, name: str) -> Arm | None:
        renamed = (arm for arm in self.versions if self.own_names.get(arm.id) == name)
        return next(renamed, None) or self._recorded(name)

    def _recorded(self, name: str) -> Arm | None:
        methods = {each.method: arm for arm, each in self.tunings.items()}
        found = find_arm(name, list(methods))
        return methods[found] if found else self._tuned(find_arm(name, self.source.versions))

    def method(self, arm: Arm) -> Arm:
        return self.tunings[arm].method if arm in self.tunings else arm

    def arm(self, name: str | Arm) -> Arm:
        found = self._tuned(name) if isinstance(name, Arm) else self.find(name)
        return found or super().arm(name)

    def names(self, arms: Sequence[Arm]) -> dict[str, str]:
        names = super().names(list(map(self.method, arms)))
        names |= {a.id: self.tunings[a].untuned(names[a.id]) for a in arms if a in self.tunings}
        names = {id: self.own_names.get(id, name) for id, name in names.items()}
        if len(set(names.values())) < len(names):
            twice = max(names.values(), key=list(names.values()).count)
            raise UserError(f"Two arms would be called '{twice}'. Give each a name of its own.")
        return names

    def scores(
        self,
        arms: Sequence[Arm] | None = None,
        metric: str | None = None,
        split: str | None = None,
        grid: str | None = SOURCE_GRID,
    ) -> pd.DataFrame:
        scores = super().scores(arms, metric, split, grid)
        return scores.replace({"structure": self.structures}) if self.structures else scores

    def rename(self, old: str, new: str) -> bool:
        """Whether it has an arm or a structure of that name, or is called so itself."""
        arm = self._recorded(old)
        if arm and not (arm.trainer and "=" not in old and old in self._held_structures):
            self.own_names[arm.id] = new
        elif old in (held := self._held_structures):
            self.structures[old] = new
            if len({self.structures.get(name, name) for name in held}) < len(held):
                raise UserError(f"Two structures would be called '{new}'. Choose another name.")
        elif old == self.title or Path(old) == self.path:
            self.title = new
        else:
            return False
        return True

    @cached_property
    def _held_structures(self) -> set[str]:
        runs = [Arm(arm.info, arm.runs[:1]) for arm in self.arms]
        return set(self.source.scores(runs)["structure"].unique())


def open_views(
    stores: Stores,
    tune: str | Sequence[str] | None = None,
    rename: Renames | None = None,
    metric: str = "dice",
    trust_imports: bool = False,
) -> list[View]:
    given = [stores] if isinstance(stores, Store | str | Path) else stores
    views = [each if isinstance(each, View) else View(as_store(each)) for each in given]
    if len({view.path.resolve() for view in views}) < max(len(views), 1):
        raise UserError("Name each store once.")
    if len({view.title for view in views}) < len(views):
        for view in views:
            view.title = str(view.path)
    for view in views if tune else ():
        view.tune(tune or "", metric, trust_imports)
    for readings in _readings(rename or {}):
        # Every view is asked, so no short cut.
        if not any(sum(view.rename(old, new) for view in views) for old, new in readings):
            held = some((f"'{name}'" for name in views[0].names(views[0].arms).values()), 12)
            raise UserError(
                f"There is no arm, structure or data set '{readings[0][0]}' to rename. Write "
                f"OLD=NEW, as in 'loss=focal=Focal loss'. The arms are {held}."
            )
    if len({view.title for view in views}) < len(views):
        raise UserError("Two data sets would have one name. Give each a name of its own.")
    return views


def _readings(rename: Renames) -> list[list[tuple[str, str]]]:
    """Either name may hold an equals sign, so a text has several readings: longest OLD first."""
    if isinstance(rename, Mapping):
        return [[(str(old), str(new))] for old, new in rename.items()]
    readings = []
    for text in [rename] if isinstance(rename, str) else rename:
        cuts = [n for n in reversed(range(len(text))) if text[n] == "="]
        readings.append([(text[:n].strip(), text[n + 1 :].strip()) for n in cuts])
        if not cuts or not readings[-1][0][1]:
            raise UserError(f"'{text}' gives no new name. Write OLD=NEW: 'loss=focal=Focal loss'.")
    return readings
