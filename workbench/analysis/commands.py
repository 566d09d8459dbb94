"""Sweep commands that add runs to a store, ready to paste into a shell."""

import shlex
from collections.abc import Sequence
from typing import Any

from workbench.files import read_json, shipped
from workbench.store.arms import Arm, key_of, term
from workbench.store.record import SOURCES_FILE
from workbench.store.store import Store

UNKNOWN_PLACE = "PATH"  # an exported store does not say where its data lies
MOST_LISTED = 12


def sweep_command(store: Store, like: Arm | None, *overrides: str) -> str:
    """The sweep of `overrides` into this store, on the data that `like` was trained on.

    With no arm given, the baseline or else the first trained arm tells what the data is.
    """
    candidates = (like, store.baseline, *store.arms)
    like = next((arm for arm in candidates if arm and arm.info.kind == "trained"), None)
    given = {key_of(each) for each in overrides}
    data = [each for each in _data_terms(store, like) if key_of(each) not in given] if like else []
    words = ["workbench", "sweep", *data, *overrides, f"records={store.path}"]
    folders = (_sources(store, arm).get("config_dir") for arm in (like, *store.arms[::-1]) if arm)
    if folder := next(filter(None, folders), None):
        words.append(f"--config-dir={folder}")
    return shlex.join(words)


def _data_terms(store: Store, arm: Arm) -> list[str]:
    source, name = _sources(store, arm).get("data", {}), arm.settings["data"]
    terms = [term("data", name)]
    terms += [term(f"data.{key}", source[key]) for key in ("root", "manifest") if source.get(key)]
    layout = arm.settings.get("data.layout", name)
    if not source and layout != "synthetic":
        terms.append(term("data.manifest" if layout == "csv" else "data.root", UNKNOWN_PLACE))
    terms += [each for each in arm.override_terms() if key_of(each).startswith("data.")]
    return terms + _scoring_terms(name, source) if source else terms


def _sources(store: Store, arm: Arm) -> dict[str, Any]:
    for run in reversed(arm.runs):
        path = run.parts(store.memory.get("evaluation"))[0].folder / SOURCES_FILE
        if path.exists():
            return read_json(path)
    return {}


def _scoring_terms(name: str, source: dict[str, Any]) -> list[str]:
    """Data keys that no arm holds, because they change what is scored and not what is trained."""
    from omegaconf import OmegaConf

    path = shipped("conf") / "data" / f"{name}.yaml"
    defaults: Any = OmegaConf.load(path) if path.exists() else {}
    terms = []
    if (cases := source.get("test_cases")) and cases != defaults.get("test_cases"):
        terms.append(f"++data.test_cases={cases}")
    usual = {str(label): text for label, text in (defaults.get("structures") or {}).items()}
    if (structures := source.get("structures")) and structures != usual:
        pairs = ",".join(f"{label}:{text!r}" for label, text in structures.items())
        terms.append(f"data.structures={{{pairs}}}")
    return terms


def seed_commands(store: Store, seeds: dict[Arm, list[int]]) -> list[str]:
    """Sweeps that bring trained arms to these seeds, and leave the store's baseline as it is."""
    commands, left = [], list(seeds)
    while left:
        first = left[0]
        keys = dict.fromkeys(key for arm in left for key in arm.info.overrides if key != "data")
        groups = {key: _alike(first, left, key, seeds) for key in keys if key in first.settings}
        key = max(groups, key=lambda key: len(groups[key]), default="")
        group = groups.get(key, [first])
        terms = _swept_terms(group, key) if len(group) > 1 else first.override_terms()
        terms.append(_seed_term(seeds[first]))
        if len(group) > 1 and store.baseline and store.baseline is not first:
            terms.append(f"baseline={store.baseline.id}")  # or the first arm would take over
        commands.append(sweep_command(store, first, *terms))
        left = [arm for arm in left if arm not in group]
    return commands


def _seed_term(seeds: list[int]) -> str:
    if len(seeds) > MOST_LISTED and seeds == list(range(seeds[0], seeds[-1] + 1)):
        return f"seed=range({seeds[0]},{seeds[-1] + 1})"
    return f"seed={','.join(map(str, seeds))}"


def _other_terms(arm: Arm, key: str) -> list[str]:
    return [each for each in arm.override_terms() if key_of(each) != key]


def _alike(first: Arm, arms: Sequence[Arm], key: str, seeds: dict[Arm, list[int]]) -> list[Arm]:
    """The arms that one sweep over `key` makes along with the first."""

    def rest(arm: Arm) -> tuple[object, ...]:
        return sorted(_other_terms(arm, key)), arm.settings["data"], seeds[arm]

    return [arm for arm in arms if key in arm.settings and rest(arm) == rest(first)]


def _swept_terms(arms: Sequence[Arm], key: str) -> list[str]:
    values = ",".join(term("", arm.settings[key])[1:] for arm in arms)
    return [*_other_terms(arms[0], key), f"{'++' * ('.' in key)}{key}={values}"]
