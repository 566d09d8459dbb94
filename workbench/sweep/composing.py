"""From overrides to arms' settings, through Hydra."""

import difflib
import glob
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain, product
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from workbench.files import refuse_deep_yaml, shipped
from workbench.messages import UserError, some
from workbench.store.arms import FROM_FILE, OF_THE_MACHINE, key_of
from workbench.store.manifests import BUILT_IN

if TYPE_CHECKING:
    from workbench.data.spec import DataSpec

TEXT_KEYS = (
    *("baseline", "records", "arms", "metrics", "folds"),
    *("data.root", "data.manifest", "data.name"),
)
BUILT_IN_GROUPS = ("recipe", "model", "loss", "grid", "optimiser", "augment", "train")
ARM_GROUPS = ("data", "trainer", *BUILT_IN_GROUPS)
OPEN_GROUPS = ("model.", "loss.", "optimiser.", "trainer.")  # whose keys are a user's own
# Where the data lies, what it is called and how much of it is tested cannot change a training.
NOT_SETTINGS = re.compile(
    r"data\.(name|root|manifest|masks|within|recipe|structures|subject|test_cases)\b"
)
# Any other key of `data` is a setting only where it is given, so that a new key moves no id.
ALWAYS_SETTINGS = ("data.colours", "data.train_cases", "data.val_cases", "data.balance")
MOST_ARMS, MOST_RUNS = 1_000, 10_000
DEEPEST = 10  # brackets in an override

OmegaConf.register_new_resolver(
    "unless", lambda other, value: None if other not in (None, "auto") else value, replace=True
)


def quoted(text: str) -> str:
    """Text as one value of Hydra's grammar, whatever it holds."""
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.single).with_quotes()


def quote_text(argument: str) -> str:
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in TEXT_KEYS or value == "null" or re.fullmatch(r"(['\"]).*\1", value):
        return argument
    return f"{key}={quoted(value)}"


def _is_group(override: str) -> bool:
    return key_of(override) in ARM_GROUPS


def is_built_in(override: str) -> bool:
    """Whether only the built-in trainer reads it."""
    return key_of(override).partition(".")[0] in (*BUILT_IN_GROUPS, "budget")


def _trainer(overrides: Sequence[str]) -> str:
    named = (each.partition("=")[2] for each in overrides if key_of(each) == "trainer")
    return next(named, BUILT_IN).strip("'\"")


def refuse_idle(arms: Sequence[tuple[str, ...]]) -> None:
    """A key of the built-in trainer needs one arm that reads it, which may be the baseline."""
    overrides = [each for arm in arms for each in arm]
    baseline = any(key_of(each) == "baseline" and BUILT_IN in each for each in overrides)
    if not (baseline or BUILT_IN in map(_trainer, arms)) and (
        idle := next(filter(is_built_in, overrides), None)
    ):
        other = _trainer(arms[0])
        raise UserError(
            f"{idle} is a setting of the built-in trainer, which trainer={other} does not read. "
            f"Its own keys start with `trainer.`, and trainer={BUILT_IN},{other} sweeps both."
        )


def split_overrides(line: str) -> list[str]:
    """Split at the spaces that lie outside quotes and brackets."""
    return re.findall(r"(?:[^\s'\"\[{]|'[^']*'|\"[^\"]*\"|\[[^]]*]|\{[^}]*})+", line)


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


@dataclass(frozen=True)
class SweptStudy:
    name: str
    reader: str | None
    overrides: tuple[str, ...]  # those of the command, which all its arms share
    arms: dict[str, tuple[str, ...]]  # overrides by label


class Composer:
    def __init__(self, config_dir: Path | None) -> None:
        self.loader = GlobalHydra.instance().config_loader()
        self.parser = OverridesParser.create(self.loader)
        self.config_dir = config_dir.resolve() if config_dir else None
        self.always = []
        if config_dir:
            for group in *ARM_GROUPS, "study", "cluster", "hydra":
                for path in (config_dir / group).rglob("*.yaml"):
                    refuse_deep_yaml(path.read_bytes(), path)
            self.always = [f"hydra.searchpath=[{quoted(f'file://{self.config_dir}')}]"]
        self.compose = cache(self._compose)

    def expand(self, overrides: Sequence[str]) -> list[tuple[str, ...]]:
        """Every combination of the swept values, with each study opened into its arms."""
        arms: list[tuple[str, ...]] = []
        combinations = self._product(overrides)
        read = set(chain.from_iterable(map(self._read_by_its_trainer, combinations)))
        for combination in combinations:
            if study := self._study(combination):
                arms += study.arms.values()
            else:  # a key that no trainer has stays, to be refused by its name
                own = self._read_by_its_trainer(combination)
                arms.append(tuple(each for each in combination if each in own or each not in read))
            refuse_huge(len(arms), MOST_ARMS, "arms")
        refuse_idle(arms)
        return list(dict.fromkeys(arms))

    def _read_by_its_trainer(self, overrides: tuple[str, ...]) -> list[str]:
        """In trainer=builtin,mine trainer.lr=1,2 the rates are for the trainer that has one."""

        def is_read(override: str) -> bool:
            if (trainer := _trainer(overrides)) == BUILT_IN or override.startswith("+"):
                return trainer != BUILT_IN
            keys = flatten(_plain(self.compose((f"trainer={trainer}",)), resolve=False))
            return any(f"{key}.".startswith(f"{key_of(override)}.") for key in keys)

        return [o for o in overrides if not key_of(o).startswith("trainer.") or is_read(o)]

    def studies(self, overrides: Sequence[str]) -> list[SweptStudy]:
        return list(filter(None, map(self._study, self._product(overrides))))

    def _study(self, shared: tuple[str, ...]) -> SweptStudy | None:
        given = tuple(each for each in shared if key_of(each) == "study")
        if not given or (study := _plain(self.compose(given)).get("study")) is None:
            return None
        lines: Any = study.get("arms") if isinstance(study, dict) else None
        lines = [(None, line) for line in lines] if isinstance(lines, list) else lines
        lines = list(lines.items()) if isinstance(lines, dict) else lines
        if not (isinstance(lines, list) and lines and all(type(t) is str for _, t in lines)):
            raise UserError(f"{given[0]} needs `arms`: a list of lines such as loss=focal.")
        arms = {}
        for label, line in lines:
            own = [quote_text(each) for each in split_overrides(line)]
            if clash := set(map(key_of, own)) & set(map(key_of, shared)):
                raise UserError(f"{given[0]} sets {some(clash)} itself. Leave that out.")
            refuse_idle(self._product(own))
            for each in self._product(own):
                swept = [override for override in each if override not in own]
                arms[" ".join(each if label is None else [str(label), *swept])] = (*shared, *each)
            refuse_huge(len(arms), MOST_ARMS, "arms")
        return SweptStudy(given[0].partition("=")[2], study.get("reader"), shared, arms)

    def _product(self, overrides: Sequence[str]) -> list[tuple[str, ...]]:
        choices: dict[str, list[str]] = {}
        for text in overrides:
            _refuse_deep(text)
        for override in self.parser.parse_overrides(list(overrides)):
            key = override.get_key_element()
            _refuse_long_range(override)
            if not override.is_sweep_override():
                values = [override.input_line or ""]
            elif override.is_discrete_sweep():
                values = [f"{key}={value}" for value in override.sweep_string_iterator()]
            else:
                raise UserError(f"{override.input_line}: list the values, as in {key}=1,2.")
            if key == "seed" and override.value() is not None:  # seeds multiply runs, not arms
                seeds = (value.partition("=")[2].strip("[]") for value in values)
                values = [f"seed=[{','.join(seeds)}]"]
            choices[key] = values
        refuse_huge(prod(map(len, choices.values())), MOST_ARMS, "arms")
        return list(product(*choices.values()))

    def _compose(self, overrides: tuple[str, ...]) -> DictConfig:
        try:
            return compose("config", [*self.always, *overrides], return_hydra_config=True)
        except MissingConfigException as error:
            raise UserError(_missing_option(error, self.config_dir)) from error
        except ValueError as error:  # such as a group set to null or a number
            raise HydraException(f"{' '.join(filter(_is_group, overrides))}: {error}") from error
        except HydraException as error:
            if not (unknown := re.match(r"Could not override '(.*?)'\.\n", str(error))):
                raise
            groups = tuple(filter(_is_group, overrides))
            keys = flatten(_plain(self.compose(groups), resolve=False))
            close = difflib.get_close_matches(unknown[1], [*keys, *ARM_GROUPS, "study"], 1, 0.7)
            raise UserError(
                f"There is no setting {unknown[1]}"
                + (f" with {' '.join(groups)}" if groups else "")
                + (f". Did you mean {close[0]}?" if close else ".")
                + " `workbench sweep --help` lists them"
                + ("; a + in front adds a new one." if unknown[1].startswith(OPEN_GROUPS) else ".")
            ) from error

    def arguments(self, overrides: Sequence[str], data: "DataSpec") -> list[str]:
        """The overrides that concern an arm, fit to be used from any folder."""
        places: dict[str, object] = {"data.root": data.root, "data.manifest": data.manifest}
        places["folds"] = data.folds
        own = [o for o in overrides if key_of(o).split(".")[0] in (*ARM_GROUPS, "budget")]
        return [
            *(each for each in own if key_of(each) not in places),
            *(f"{key}={place}" for key, place in places.items() if place),
            *([f"--config-dir={self.config_dir}"] if self.config_dir else []),
        ]

    def launcher(self, overrides: Sequence[str]) -> str:
        return self.compose(tuple(overrides)).hydra.runtime.choices["hydra/launcher"]

    def arm(self, overrides: tuple[str, ...]) -> Composed:
        config = self.compose(overrides)
        added = (key_of(each).split(".")[0] for each in overrides if each.startswith("+"))
        if unread := [
            key for key in added if key in config and key not in ("study", *self.compose(()))
        ]:
            raise UserError(
                f"Nothing reads the setting {unread[0]}. Put its group in front, as in train.lr."
            )
        if config.hydra.runtime.choices["trainer"] == BUILT_IN and config.get("trainer"):
            raise UserError(
                f"The built-in trainer has no setting trainer.{next(iter(config.trainer))}. Its "
                "keys start with train., model. or loss. For a trainer of yours, add trainer=NAME."
            )
        groups = tuple(filter(_is_group, overrides))
        plain = self.compose(groups)
        settings, defaults = _settings(config), _settings(plain)
        for key, value in settings.items():
            if type(value) is int and isinstance(defaults.get(key), float):
                settings[key] = float(value)  # gamma=2 is the arm gamma=2.0
        # A key that only follows another, as the batch follows the grid, has not changed.
        written, written_before = _settings(config, False), _settings(plain, False)
        recipe = _plain(config)["data"]["recipe"] != _plain(plain)["data"]["recipe"]
        for group in filter(None, map(key_of, groups)):  # another group may set its default
            without = self.compose(tuple(each for each in groups if key_of(each) != group))
            defaults[group] = without.hydra.runtime.choices[group]
        changed = [
            key
            for key, value in settings.items()
            if (key not in defaults or value != defaults[key])
            and key not in OF_THE_MACHINE
            and (key in ARM_GROUPS or recipe or written.get(key) != written_before.get(key, ...))
        ]
        typed = tuple(f"{key_of(each)}." for each in overrides if not _is_group(each))
        own = _users_groups(config)
        spelt = [k for k in settings if k.split(".")[0] in own and settings[k] == written.get(k)]
        chosen = {*changed, *spelt, *map(key_of, groups)}
        chosen |= {key for key in settings if f"{key}.".startswith(typed)}
        whole = _plain(config)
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


def refuse_huge(number: float, most: int, what: str) -> None:
    if number > most:
        raise UserError(
            f"That would be {number:,.0f} {what}, and a sweep takes {most:,}. "
            "Give fewer values, or sweep them in parts into one store."
        )


def _refuse_long_range(override: Override) -> None:
    """By its ends, before any value is made."""
    if isinstance(span := override.value(), RangeSweep):
        if not span.step:
            raise UserError(f"{override.input_line}: a range's step cannot be 0.")
        values = min(((span.stop or 0) - (span.start or 0)) / span.step, 1e18)
        refuse_huge(values, MOST_RUNS, f"values of {override.key_or_group}")


def _refuse_deep(override: str) -> None:
    """Hydra's parser takes very long to fail on these."""
    key, _, value = re.sub(r"'[^'$]*'", "", override).partition("=")
    depths = accumulate((sign in "[{(") - (sign in ")}]") for sign in value)
    if max([key.count("."), *depths]) > DEEPEST:
        raise UserError(f"{override[:40]}... is nested too deeply. The limit is {DEEPEST} levels.")


@contextmanager
def composing(config_dir: Path | None = None) -> Iterator[Composer]:
    with initialize_config_dir(str(shipped("conf")), "workbench", version_base="1.3"):
        try:
            yield Composer(config_dir)
        except OverrideParseException as error:
            raise UserError(
                f"Cannot read the argument '{error.override}'. Write KEY=VALUE, or "
                "KEY=VALUE,VALUE with no space, and put a value with odd characters in quotes."
            ) from error
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise UserError(f"The settings cannot be read: {error}".strip()) from error
        except RecursionError as error:
            raise UserError(
                "The settings are nested too deeply, or refer to themselves."
            ) from error


def _missing_option(error: MissingConfigException, config_dir: Path | None) -> str:
    group, _, name = (error.missing_cfg_file or "").rpartition("/")
    extra = {"ray": "ray", "submitit": "slurm"}.get(name.partition("_")[0])
    if group == "hydra/launcher" and extra:
        return f'{group}={name} needs workbench\'s `{extra}` extra: pip install ".[{extra}]".'
    if config_dir and (astray := min(config_dir.rglob(f"{glob.escape(name)}.y*ml"), default=None)):
        return f"There is no {group}={name}. Move {astray} to {config_dir / group / name}.yaml."
    options = some(error.options or [], 20)
    return (
        f"There is no {shlex.quote(f'{group}={name}')}. Choose from {options}, "
        f"or add {group}/{name}.yaml to a folder named by --config-dir."
    )


def _users_groups(config: DictConfig) -> list[str]:
    """The groups whose YAML file is the user's own."""
    options = {group: config.hydra.runtime.choices[group] for group in ARM_GROUPS}
    return [g for g, name in options.items() if not (shipped("conf") / f"{g}/{name}.yaml").exists()]


def _plain(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    values = {str(key): config[key] for key in config if key != "hydra"}
    return {
        key: OmegaConf.to_container(value, resolve=resolve) if OmegaConf.is_config(value) else value
        for key, value in values.items()
    }


def _settings(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    plain, choices = _plain(config, resolve), config.hydra.runtime.choices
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
