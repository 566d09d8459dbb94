"""The keys that belong to a sweep as a whole, not to one of its arms."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.messages import UserError
from workbench.store.layout import safe_name
from workbench.sweep.composing import Composed
from workbench.training.settings import require, require_choice, require_count


@dataclass(frozen=True)
class Options:
    store: Path
    seeds: list[int]
    baseline: str | None
    reuse: str
    dry_run: bool
    workers: int | None
    threads: int | None


def shared_options(composed: Sequence[Composed]) -> Options:
    first, *others = (_options(each.config) for each in composed)
    for other in others:
        if varied := [key for key, value in vars(first).items() if value != getattr(other, key)]:
            what = "data set" if "store" in varied else f"value of {varied[0]}"
            raise UserError(f"A sweep takes one {what}. Run one sweep for each.")
    return first


def _options(config: dict[str, Any]) -> Options:
    seeds = config["seed"] if isinstance(config["seed"], list) else [config["seed"]]
    valid = bool(seeds) and all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
    require(valid, "seed", seeds, "whole numbers from 0, as in seed=1,2,3")
    require_choice("reuse", config["reuse"], "code", "settings")
    require_choice("dry_run", config["dry_run"], True, False)
    for key in "workers", "threads":
        require_count(key, config[key], optional=True)
    require(config["records"] != "", "records", "", "a folder")
    store = Path(config["records"] or Path("records", safe_name(_data_name(config["data"]))))
    keys = ("baseline", "reuse", "dry_run", "workers", "threads")
    return Options(store.expanduser(), list(dict.fromkeys(seeds)), *(config[key] for key in keys))


def _data_name(data: dict[str, Any]) -> str:
    if data["name"]:
        return data["name"]
    if data["manifest"]:
        manifest = Path(data["manifest"]).resolve()
        return f"{manifest.parent.name}-{manifest.stem}"
    return Path(data["root"] or "").resolve().name
