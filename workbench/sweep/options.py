"""The keys that belong to a sweep as a whole, not to one of its arms."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import StrictBool, field_validator

from workbench.messages import UserError
from workbench.store.layout import safe_name
from workbench.sweep.settings import Composed
from workbench.validation import Count, Settings

AUTO = "auto"
BUDGETS = "quick", "standard", "full"
MOST_SEEDS = 50  # of seed=auto, whose rule is fitted that far


class Options(Settings):
    records: Path
    seed: list[int] | Literal["auto"]
    max_seeds: Count | None
    folds: Any  # the data checks it
    baseline: str | None
    arms: list[str]
    metrics: list[str]
    threshold: float | Literal["val"] | None
    reuse: Literal["code", "settings"]
    device: Literal["auto", "cpu", "cuda", "mps"]
    logger: Literal["tensorboard", "csv", "mlflow", "wandb"] | None
    retry: StrictBool
    dry_run: StrictBool
    workers: Count | None
    threads: Count | None

    @property
    def first_seeds(self) -> int:
        """The fewest that give a verdict."""
        return _first_seeds(self.folds)

    @field_validator("records", mode="before")
    @classmethod
    def _a_folder(cls, records: object) -> Path:
        if records == "":
            raise ValueError("a folder")
        return Path(str(records)).expanduser()

    @field_validator("arms", "metrics", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        if not isinstance(given, str):
            return given or []
        parts = re.split(r",(?![^()]*\))", given.strip("[]"))  # a metric's brackets hold commas too
        return [part.strip(" '\"") for part in parts if part.strip()]

    @field_validator("threshold", mode="before")
    @classmethod
    def _a_cut(cls, given: object) -> object:
        if given not in (None, "val") and not (isinstance(given, float) and 0 < given < 1):
            raise ValueError("a number between 0 and 1, or val")
        return None if given == 0.5 else given

    @field_validator("seed", mode="before")
    @classmethod
    def _each_once(cls, given: object) -> object:
        seeds: list[Any] = given if isinstance(given, list) else [given]
        if seeds == [AUTO]:
            return AUTO
        if not seeds or not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
            raise ValueError("whole numbers from 0, as in seed=1,2,3, or auto")
        return list(dict.fromkeys(seeds))


def shared_options(composed: Sequence[Composed]) -> Options:
    first, *others = (_options(each.config) for each in composed)
    for other in others:
        if varied := [key for key, value in first if value != getattr(other, key)]:
            what = "data set" if "records" in varied else f"value of {varied[0]}"
            raise UserError(f"A sweep takes one {what}. Run one sweep for each.")
    _refuse_idle_budget(composed)
    _check_max_seeds(first)
    own = [key for each in composed for key in each.changed if key.partition(".")[0] != "data"]
    if first.arms and (own or len(composed) > 1):
        raise UserError("arms= sweeps stored arms as they are. Name only the data beside it.")
    return first


def _first_seeds(folds: object) -> int:
    return 3 if folds is None else 1


def _check_max_seeds(options: Options) -> None:
    if (most := options.max_seeds) and options.seed != AUTO:
        raise UserError("max_seeds is the limit of seed=auto. Add seed=auto, or leave it out.")
    if most and not options.first_seeds < most <= MOST_SEEDS:
        raise UserError(
            f"max_seeds is {most}. It must be from {options.first_seeds + 1} to {MOST_SEEDS}, "
            f"since seed=auto starts every arm with {options.first_seeds}."
        )


def _refuse_idle_budget(composed: Sequence[Composed]) -> None:
    for each in composed:
        for key, budget in ("budget", each.config["budget"]), ("train.budget", each.budget):
            if budget not in (AUTO, *BUDGETS) and (budget is not None or key == "budget"):
                raise UserError(f"{key} is {budget!r}. It must be quick, standard or full.")
    asked = [each for each in composed if each.config["budget"] != AUTO]
    if asked and not any(each.budget for each in asked):
        first = asked[0]
        fixed = "recipe" if "recipe" in first.chosen else "data"
        raise UserError(
            f"budget={first.config['budget']} would change nothing: "
            f"{fixed}={first.settings[fixed]} fixes the whole recipe, which leaves nothing to "
            "plan. Leave budget= out, and set the work with train.max_epochs or train.max_steps."
        )


def _options(config: dict[str, Any]) -> Options:
    values = {key: config.get(key) for key in Options.model_fields}
    if values["records"] is None:
        values["records"] = Path("records", safe_name(_data_name(config["data"])))
    if values["seed"] is None:
        values["seed"] = list(range(1, _first_seeds(config["folds"]) + 1))
    return Options.checked(values)


def _data_name(data: dict[str, Any]) -> str:
    if data["name"]:
        return data["name"]
    if data["manifest"]:
        manifest = Path(data["manifest"]).resolve()
        return f"{manifest.parent.name}-{manifest.stem}"
    return Path(data["root"] or "").resolve().name
