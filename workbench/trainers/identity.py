"""An arm's id, and what of the user's code and files is part of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from os.path import expanduser, isfile  # unlike pathlib's, these take any text
from pathlib import Path
from typing import Any

from workbench.files import file_digest, value_digest
from workbench.store.layout import ID_LENGTH
from workbench.store.manifests import ArmInfo
from workbench.store.record import Run
from workbench.trainers.catalogue import identifying_settings, trainer_class, trainer_of
from workbench.trainers.command import Command
from workbench.trainers.import_path import ImportPath
from workbench.trainers.nnunet import NnUNet
from workbench.trainers.own_code import OwnCode


def arm_id(settings: Mapping[str, Any], data_digest: str, code_digest: str) -> str:
    return value_digest([settings, data_digest, code_digest])[:ID_LENGTH]


@dataclass(frozen=True)
class Code:
    """What decides a training, besides its settings and its cases."""

    behaviour: int  # the trainer's version
    own: dict[str, str]  # a digest for each of the user's modules, and each file that is named
    libraries: set[str]  # the installed packages that those modules import, or a `_target_` names

    @classmethod
    def of(cls, arm: ArmInfo) -> "Code":
        """As it stands now."""
        kind = trainer_class(arm)
        if isinstance(trainer := "trainer" in arm.settings and trainer_of(arm), Command | NnUNet):
            return cls(kind.behaviour, trainer.own_code().digests, set())  # in another environment
        code, path = OwnCode(), ImportPath()
        for key, value in identifying_settings(arm).items():
            for where, text in _texts(key, value):
                if where.endswith("_target_"):
                    code.add_module(text, path)
                    if not text.startswith("workbench.") and not any(path.modules_along(text)):
                        code.digests[text] = "absent"
                # A bare word, such as `cosine`, is a choice even where a file has that name.
                elif Path(text).stem != text and isfile(file := expanduser(text)):  # noqa: PTH111, PTH113
                    code.digests[text] = file_digest(Path(file))
        return cls(kind.behaviour, code.digests, code.libraries - set(kind.libraries))

    @property
    def digest(self) -> str:
        return value_digest([self.behaviour, self.own])

    def made(self, run: Run) -> bool:
        """Whether a recorded run was trained by this code."""
        if (training := run.info.training) is None:
            return False
        # An older record digests our source in place of the behaviour version.
        if training.code_digest == training.source_digest and not self.own:
            return training.behaviour == self.behaviour
        return training.code_digest == self.digest

    def distributions(self) -> list[str]:
        """The libraries, by the names under which they are installed."""
        installed = metadata.packages_distributions() if self.libraries else {}
        return sorted({name for top in self.libraries for name in installed.get(top, [])})


def _texts(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Each text in a setting, however deep, with the key that holds it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(key, each)
    elif isinstance(value, dict):
        for inner, each in value.items():
            yield from _texts(str(inner), each)
