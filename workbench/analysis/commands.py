"""Sweep commands that add runs to a store, ready to paste into a shell."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping

from workbench.store.arms import Arm, key_of
from workbench.store.store import Store

MOST_LISTED = 12
# A data set's recipe only changes other settings.
INPUT = re.compile(r"--config-dir|folds|data(\.(?!recipe).*)?")


def sweep_command(store: Store, like: Arm | None, *overrides: str) -> str:
    """The sweep of `overrides` into this store, on the data that `like` was trained on.

    With no arm given, the baseline or else the first trained arm tells what the data is.
    """
    like = next((arm for arm in (like, store.baseline, *store.arms) if arm and arm.trainer), None)
    given = set(map(key_of, overrides))
    data = [each for each in _inputs(like) if key_of(each) not in given] if like else []
    return shlex.join(["workbench", "sweep", *data, *overrides, f"records={store.path}"])


def _inputs(arm: Arm) -> tuple[str, ...]:
    """The arguments that say what its data is, and where its configs lie."""
    return tuple(each for each in arm.arguments if INPUT.fullmatch(key_of(each)))


def seed_commands(store: Store, seeds: Mapping[Arm, list[int]]) -> list[str]:
    """Sweeps that bring arms to these seeds. Named by id, an arm keeps its stored settings."""
    groups = defaultdict(list)
    for arm, own in seeds.items():
        groups[_inputs(arm), _seed_term(own)].append(arm)
    return [
        sweep_command(store, arms[0], f"arms={','.join(arm.id for arm in arms)}", seed)
        for (_, seed), arms in groups.items()
    ]


def _seed_term(seeds: list[int]) -> str:
    if len(seeds) > MOST_LISTED and seeds == list(range(seeds[0], seeds[-1] + 1)):
        return f"seed=range({seeds[0]},{seeds[-1] + 1})"
    return f"seed={','.join(map(str, seeds))}"
