"""An ablation: what each setting adds, and whether the settings interact."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod

import pandas as pd

from workbench.analysis.across import stacked
from workbench.analysis.cautions import difference_cautions, run_cautions
from workbench.analysis.columns import metric_column, paired_columns, spelt
from workbench.analysis.compare import baseline_first, load_panels
from workbench.analysis.factors import alike_but_for, level, read_keys
from workbench.analysis.judging import Weights, paired_frame
from workbench.analysis.legend import legend
from workbench.analysis.panel import Panel, Subset
from workbench.analysis.runs import failed_runs
from workbench.analysis.view import Renames, Stores, View, open_views
from workbench.messages import UserError, count, some
from workbench.stats.effects import effect_weights
from workbench.store.arms import Arm
from workbench.store.store import Store
from workbench.tables.table import Column, Table

KEYS = ["effect", "subset", "cases", "difference", "low", "high", "p", "q", "verdict", "kind"]
KEYS += ["subjects", "metric", "split", "unit", "reason", "remark", "max_seeds"]
MAIN, INTERACTION = "main effect", "interaction"


def effects(
    store: Stores,
    factors: str | Sequence[str],
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str | Sequence[str] = "dice",
    by: str | None = None,
    split: str | None = None,
    margin: float | None = None,
    trust_imports: bool = False,
    rename: Renames | None = None,
) -> Table:
    """The main effects and interactions of settings that were swept in every combination.

    Each value is set against the baseline's. The other options, and a list of stores, are as
    for `compare`.
    """
    asked = factors, baseline, arms, metric, by, split, margin, trust_imports
    found = {view.title: _effects(view, *asked) for view in open_views(store, rename=rename)}
    if len({start for _, start in found.values()}) > 1:
        starts = (f"{start} in {name}" for name, (_, start) in found.items())
        raise UserError(f"The baselines differ: {some(starts)}. Name one with --baseline.")
    tables = {name: table for name, (table, _) in found.items()}
    return stacked(tables, "effect") if len(tables) > 1 else tables.popitem()[1]


def _effects(
    store: View,
    factors: str | Sequence[str],
    baseline: str | Arm | None,
    arms: Sequence[str | Arm] | None,
    metric: str | Sequence[str],
    by: str | None,
    split: str | None,
    margin: float | None,
    trust_imports: bool,
) -> tuple[Table, str]:
    """One store's table, and the baseline's values of the factors."""
    view = baseline_first(store, baseline, arms, split)
    keys = read_keys(factors, view)
    levels, cells = _design(store, view, keys)
    panels = load_panels(store, cells, metric, split, margin, trust_imports)
    first = panels[0]
    if lacking := [first.names[arm.id] for arm in cells if arm not in first.arms]:
        raise UserError(
            f"{some(lacking)} has no finished seed, and every effect needs it. `workbench list` "
            "says why; or leave its value out with --arms."
        )

    def change(place: int, n: int) -> str:
        """A new name for the arm that makes this change alone names the change too."""
        alone = cells[n * prod(map(len, levels[place + 1 :]))]
        return store.own_names.get(alone.id, f"{keys[place]}={levels[place][n]}")

    contrasts = {
        tuple(change(place, n) for place, n in enumerate(effect) if n): {
            arm: weight for arm, weight in zip(cells, weights, strict=True) if weight
        }
        for effect, weights in effect_weights(list(map(len, levels))).items()
    }
    parts = (_judged(p, subset, contrasts, margin) for p in panels for subset in p.subsets(by))
    frame = pd.concat(parts, ignore_index=True)

    known = paired_columns({panel.metric: panel.matrix(cells[0]).mean() for panel in panels})
    known |= {"metric": metric_column(), "effect": Column("effect", "effect")}
    known = {key: column for key, column in known.items() if key in (*KEYS, "interval")}
    shown = [*["metric"] * (len(panels) > 1), "effect", *["subset"] * bool(by)]
    shown += ["cases", "difference", "interval", "q", "verdict"]
    start = " ".join(f"{key}={own[0]}" for key, own in zip(keys, levels, strict=True))
    named = store.own_names.get(cells[0].id, start)
    unalarmed = [replace(panel, alarms=[]) for panel in panels]  # they have no rows here

    def explain(columns: Collection[str]) -> list[str]:
        return _meanings(keys, named) + legend(unalarmed, frame, margin, False, columns)

    notes = explain(shown) + [note for panel in panels for note in panel.notes]
    of_arms = paired_frame(first, first.everything, [(arm, cells[0]) for arm in cells])
    notes += difference_cautions(of_arms) + run_cautions(store, cells)
    if others := len(view) - len(cells):
        notes.append(f"Left out: {count(others, 'arm')} with changes to other settings.")
    labels = [spelt(panel.metric, panel.measured_in) for panel in panels]
    return Table(
        frame[KEYS],
        f"{', '.join(labels)} on {first.split_name} cases: effects of the changes to {named}",
        [known[key] for key in shown],
        list(dict.fromkeys(notes)),
        measure="" if len(panels) > 1 else labels[0],
        unshown=list(known.values()),
        legend=explain,
    ), start


def _design(store: Store, view: list[Arm], keys: list[str]) -> tuple[list[list[str]], list[Arm]]:
    """Each factor's values, the baseline's first, and an arm for every combination of them."""
    group, names = alike_but_for(view, keys)[0], store.names(view)
    levels = [list(dict.fromkeys(level(arm, key) for arm in group)) for key in keys]
    if fixed := [key for key, own in zip(keys, levels, strict=True) if len(own) < 2]:
        raise UserError(
            f"No arm differs from {names[view[0].id]} in {fixed[0]} and in nothing but the "
            "factors. Add the other settings to --factors, or choose another --baseline."
        )
    cells: dict[tuple[str, ...], Arm] = {}
    for arm in group:
        if (other := cells.setdefault(tuple(level(arm, key) for key in keys), arm)) is not arm:
            raise UserError(
                f"{names[other.id]} and {names[arm.id]} are the same combination. Choose one of "
                "them with --arms."
            )
    if missing := [own for own in product(*levels) if own not in cells]:
        wanted = (" ".join(map("=".join, zip(keys, own, strict=True))) for own in missing)
        raise UserError(
            f"Effects need every combination, and there is no arm {some(map(repr, wanted))}. "
            "Train it, or choose a complete set with --arms."
        )
    return levels, [cells[own] for own in product(*levels)]


def _judged(
    panel: Panel, subset: Subset, contrasts: Mapping[tuple[str, ...], Weights], margin: float | None
) -> pd.DataFrame:
    def speaker(weights: Weights, sign: int) -> Arm:
        """Whatever casts doubt on one arm does so on its side of the contrast."""
        side = [arm for arm, weight in weights.items() if sign * weight > 0]
        return max(
            side,
            key=lambda arm: (bool(failed_runs(arm)), arm in panel.unstable, arm in panel.uncounted),
        )

    weights = list(contrasts.values())
    pairs = [(speaker(each, 1), speaker(each, -1)) for each in weights]
    frame = paired_frame(panel, subset, pairs, margin, weights=weights)
    return frame.assign(
        effect=list(map(" x ".join, contrasts)),
        kind=[INTERACTION if len(terms) > 1 else MAIN for terms in contrasts],
    )


def _meanings(keys: Sequence[str], baseline: str) -> list[str]:
    if len(keys) == 1:
        return [f"A change's row is what it adds to {baseline}."]
    notes = [
        f"Changes start from {baseline}. A change's row is what it adds, averaged over the values "
        "of the other factors.",
        "A x B is their interaction: what A adds with B, less what it adds without B. If it is "
        "better or worse, what A does depends on B: look at each combination's own score.",
        "A x B x C is how much the interaction of A and B changes with C.",
    ]
    return notes[: len(keys)]
