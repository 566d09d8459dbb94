"""From overrides to arms' settings, through Hydra."""

import difflib
import glob
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from workbench.files import refuse_deep_yaml, shipped
from workbench.messages import UserError, some
from workbench.store.arms import key_of
from workbench.store.manifests import BUILT_IN
from workbench.sweep.overrides import (
    ARM_GROUPS,
    MOST_ARMS,
    combinations,
    is_group,
    quote_text,
    quoted,
    refuse_huge,
    refuse_idle,
    split_overrides,
    trainer_in,
)
from workbench.sweep.settings import Composed, as_dict, flatten, read_arm

if TYPE_CHECKING:
    from workbench.data.spec import DataSpec

OPEN_GROUPS = ("model.", "loss.", "optimiser.", "trainer.")  # whose keys are a user's own

OmegaConf.register_new_resolver(
    "unless", lambda other, value: None if other not in (None, "auto") else value, replace=True
)


@dataclass(frozen=True)
class SweptStudy:
    name: str
    reader: str | None
    overrides: tuple[str, ...]  # those of the command, which all its arms share
    arms: dict[str, tuple[str, ...]]  # overrides by label


class Composer:
    def __init__(self, config_dir: Path | None) -> None:
        self.parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        self._product = partial(combinations, parser=self.parser)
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
        swept = self._product(overrides)
        read = set(chain.from_iterable(map(self._read_by_its_trainer, swept)))
        for combination in swept:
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
            if (trainer := trainer_in(overrides)) == BUILT_IN or override.startswith("+"):
                return trainer != BUILT_IN
            keys = flatten(as_dict(self.compose((f"trainer={trainer}",)), resolve=False))
            return any(f"{key}.".startswith(f"{key_of(override)}.") for key in keys)

        return [o for o in overrides if not key_of(o).startswith("trainer.") or is_read(o)]

    def studies(self, overrides: Sequence[str]) -> list[SweptStudy]:
        return list(filter(None, map(self._study, self._product(overrides))))

    def _study(self, shared: tuple[str, ...]) -> SweptStudy | None:
        given = tuple(each for each in shared if key_of(each) == "study")
        if not given or (study := as_dict(self.compose(given)).get("study")) is None:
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

    def _compose(self, overrides: tuple[str, ...]) -> DictConfig:
        """Hydra takes a tenth of a second each time, so arms with the same groups share that."""
        if any(key_of(each).startswith("hydra.") for each in overrides):
            return self._by_hydra(overrides)  # such a key may come from any group
        groups = tuple(o for o in overrides if is_group(o) or key_of(o).startswith("hydra"))
        values = self.parser.parse_overrides([each for each in overrides if each not in groups])
        if values and all(each.type is OverrideType.CHANGE and not each.package for each in values):
            config = deepcopy(self.compose(groups))
            if not any(each.key_or_group in config.hydra.runtime.choices for each in values):
                with suppress(OmegaConfBaseException):  # Hydra then says what is wrong
                    for each in values:
                        OmegaConf.update(config, each.key_or_group, each.value())
                    return config
        return self._by_hydra(overrides)

    def _by_hydra(self, overrides: tuple[str, ...]) -> DictConfig:
        try:
            return compose("config", [*self.always, *overrides], return_hydra_config=True)
        except MissingConfigException as error:
            raise UserError(_missing_option(error, self.config_dir)) from error
        except ValueError as error:  # such as a group set to null or a number
            raise HydraException(f"{' '.join(filter(is_group, overrides))}: {error}") from error
        except HydraException as error:
            if not (unknown := re.match(r"Could not override '(.*?)'\.\n", str(error))):
                raise
            groups = tuple(filter(is_group, overrides))
            keys = flatten(as_dict(self.compose(groups), resolve=False))
            if unknown[1].startswith("trainer.") and "trainer" not in map(key_of, groups):
                raise UserError(
                    f"The built-in trainer has no setting {unknown[1]}. Choose yours too: "
                    "trainer=NAME reads trainer/NAME.yaml in the folder named by --config-dir."
                ) from error
            close = _meant(unknown[1], [*keys, *ARM_GROUPS, "study"])
            raise UserError(
                f"There is no setting {unknown[1]}"
                + (f" with {' '.join(groups)}" if groups else "")
                + (f". Did you mean {' or '.join(close)}?" if close else ".")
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
        groups = tuple(filter(is_group, overrides))
        defaults = {key: self._default_choice(key, groups) for key in map(key_of, groups)}
        return read_arm(overrides, config, self.compose(groups), defaults)

    def _default_choice(self, group: str, groups: tuple[str, ...]) -> str:
        """Only a group that comes later in the defaults list may set another's default."""
        from_last = self.compose(groups).hydra.runtime.choices
        later = set(takewhile(lambda each: each != group, from_last))
        without = self.compose(tuple(each for each in groups if key_of(each) in later))
        return without.hydra.runtime.choices[group]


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


def _meant(key: str, known: Sequence[str]) -> list[str]:
    """The settings that end in a word such as `steps`, or else the one that is spelt most alike."""
    ending = [k for k in known if k.endswith((f".{key}", f"_{key}")) and "recipe." not in k]
    return ending[:3] or difflib.get_close_matches(key, known, 1, 0.7)
