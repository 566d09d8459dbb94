"""From a composed config to an arm's settings, and which of them its user chose."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf

from workbench.files import shipped
from workbench.store.arms import FROM_FILE, OF_THE_MACHINE, key_of
from workbench.store.manifests import BUILT_IN
from workbench.sweep.overrides import ARM_GROUPS, BUILT_IN_GROUPS, is_group

# Where the data lies, what it is called and how much of it is tested cannot change a training.
NOT_SETTINGS = re.compile(
    r"data\.(name|root|manifest|masks|within|recipe|structures|subject|test_cases)\b"
)
# Any other key of `data` is a setting only where it is given, so that a new key moves no id.
ALWAYS_SETTINGS = ("data.colours", "data.train_cases", "data.val_cases", "data.balance")


@dataclass(frozen=True)
class Composed:
    """One arm as Hydra composed it."""

    overrides: tuple[str, ...]
    config: dict[str, Any]  # resolved
    settings: dict[str, Any]
    changed: list[str]  # the keys of the settings that left their defaults
    chosen: set[str]  # those, and each key that the command or the user's own YAML spells out

    @property
    def budget(self) -> Any:
        """None where its recipe has nothing to plan."""
        return self.settings.get("train.budget")

    @property
    def needs_torch(self) -> bool:
        """As `trainers.catalogue.needs_torch` will say of its arm."""
        return "trainer" not in self.settings or "trainer._target_" in self.settings


def read_arm(
    overrides: tuple[str, ...],
    config: DictConfig,
    plain: DictConfig,
    default_choices: Mapping[str, str],
) -> Composed:
    """`plain` has only the arm's groups, and `default_choices` what each would be if not named."""
    settings, defaults = _settings(config), _settings(plain)
    for key, value in settings.items():
        if type(value) is int and isinstance(defaults.get(key), float):
            settings[key] = float(value)  # gamma=2 is the arm gamma=2.0
    # A key that only follows another, as the batch follows the grid, has not changed.
    written, written_before = _settings(config, False), _settings(plain, False)
    recipe = as_dict(config)["data"]["recipe"] != as_dict(plain)["data"]["recipe"]
    defaults |= default_choices
    changed = [
        key
        for key, value in settings.items()
        if (key not in defaults or value != defaults[key])
        and key not in OF_THE_MACHINE
        and (key in ARM_GROUPS or recipe or written.get(key) != written_before.get(key, ...))
    ]
    typed = tuple(f"{key_of(each)}." for each in overrides if not is_group(each))
    own = _users_groups(config)
    spelt = [k for k in settings if k.split(".")[0] in own and settings[k] == written.get(k)]
    chosen = {*changed, *spelt, *default_choices}
    chosen |= {key for key in settings if f"{key}.".startswith(typed)}
    whole = as_dict(config)
    if "trainer" in settings:  # a budget is for the built-in arm beside it
        whole["budget"] = "auto"
    if (folds := whole["folds"]) is not None:
        whole["data"]["folds"] = int(folds) if str(folds).isdecimal() else folds
        settings["data.folds"] = _folds_setting(whole["data"]["folds"])
    return Composed(overrides, whole, settings, changed, chosen)


def _folds_setting(folds: object) -> object:
    if not isinstance(folds, str):
        return folds
    return FROM_FILE if folds.lower().endswith(".json") else folds.casefold()


def _users_groups(config: DictConfig) -> list[str]:
    """The groups whose YAML file is the user's own."""
    options = {group: config.hydra.runtime.choices[group] for group in ARM_GROUPS}
    return [g for g, name in options.items() if not (shipped("conf") / f"{g}/{name}.yaml").exists()]


def as_dict(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    values = {str(key): config[key] for key in config if key != "hydra"}
    return {
        key: OmegaConf.to_container(value, resolve=resolve) if OmegaConf.is_config(value) else value
        for key, value in values.items()
    }


def _settings(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    plain, choices = as_dict(config, resolve), config.hydra.runtime.choices
    groups = "data", *(BUILT_IN_GROUPS if choices["trainer"] == BUILT_IN else ["trainer"])
    settings = {group: choices[group] for group in groups if group != "train"}
    values = flatten({g: plain[g] for g in groups if g != "recipe" and plain.get(g)})
    return settings | {key: value for key, value in values.items() if _is_setting(key, value)}


def _is_setting(key: str, value: object) -> bool:
    is_unset = value is None and key.startswith("data.") and key not in ALWAYS_SETTINGS
    return not (is_unset or NOT_SETTINGS.match(key))


def flatten(nested: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        branch = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if branch else {f"{prefix}{key}": value}
    return flat
