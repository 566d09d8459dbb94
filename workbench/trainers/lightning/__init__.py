"""A user's LightningModule as a trainer. Its settings are checked here, without torch."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from workbench.data.dataset import Dataset
from workbench.messages import UserError, explain
from workbench.trainers.contract import CaseImage, Result, Task, UserTrainer
from workbench.training.settings import group
from workbench.validation import Count, Settings

LENGTHS = "max_epochs", "max_steps", "max_time"
OF_THE_SWEEP = "accelerator", "devices", "num_nodes", "default_root_dir", "fast_dev_run"


class LoaderSettings(Settings):
    """Of the batches that a module without a DataModule is given."""

    batch: Literal["dict", "tuple"] = "dict"
    batch_size: Count = 2
    patch: Count | list[Count] | None = None


class Lightning(UserTrainer):
    libraries: ClassVar[tuple[str, ...]] = ("torch", "pytorch-lightning")

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.module = group(settings, "trainer")
        self.fit, self.datamodule, loader = (
            self._section(name) for name in ("fit", "datamodule", "loader")
        )
        self.loader = LoaderSettings.checked(loader, "trainer.loader")
        if self.datamodule and "_target_" not in self.datamodule:
            raise UserError("trainer.datamodule needs a `_target_`: its class, as module.Class.")
        if self.datamodule and loader:
            raise UserError("trainer.loader would change nothing beside a DataModule. Remove it.")
        if not any(self.fit.get(key) for key in LENGTHS):
            raise UserError("Its YAML must say how long to train, as in `fit: {max_epochs: 50}`.")
        if taken := [key for key in OF_THE_SWEEP if key in self.fit]:
            raise UserError(f"trainer.fit.{taken[0]}: the sweep sets that for each run. Remove it.")

    def _section(self, name: str) -> dict[str, Any]:
        if not isinstance(section := self.module.pop(name, None) or {}, dict):
            raise UserError(f"trainer.{name} is {section!r}. It must hold keys and their values.")
        return section

    def check(self, dataset: Dataset, device: str) -> list[str]:
        from workbench.trainers.lightning.fitting import Fit

        with tempfile.TemporaryDirectory() as folder:
            work, cases = Path(folder), list(map(CaseImage.of, dataset.split("val")))
            task = Task(dataset, cases, 0, None, 1, device, work, work, lambda *_, **__: None)
            try:
                return Fit(self, task, trial=True).trial()
            except UserError:
                raise
            except Exception as error:  # the user's code may raise anything
                cause = explain(error.__cause__ or error).strip().partition("\n")[0]
                raise UserError(f"A trial batch failed with {cause}") from error

    def train(self, task: Task) -> Result:
        from workbench.trainers.lightning.fitting import Fit

        return Fit(self, task).run()
