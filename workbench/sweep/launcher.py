"""Where a sweep's runs go, and whether there are cards there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from omegaconf import OmegaConf

from workbench.messages import UserError
from workbench.store.layout import LOCAL
from workbench.sweep import ray_queue
from workbench.sweep.checking import find_cards
from workbench.sweep.cluster import launch_on_cluster
from workbench.sweep.composing import Composer
from workbench.sweep.job import Failure, Job
from workbench.sweep.local import launch_locally, placement
from workbench.sweep.options import Options
from workbench.sweep.overrides import quoted
from workbench.sweep.progress import Progress


@dataclass(frozen=True)
class Launcher:
    composer: Composer
    overrides: tuple[str, ...]
    options: Options
    torch: bool  # whether any arm needs it

    @property
    def name(self) -> str:
        return self.composer.launcher(self.overrides)

    @property
    def is_local(self) -> bool:
        return self.name == "basic"

    @property
    def trial_device(self) -> str:
        """A cluster's cards are out of reach from here."""
        return self.options.device if self.is_local else "cpu"

    @cached_property
    def cards(self) -> list[str]:
        """Those of this machine that will train."""
        return find_cards(self.trial_device, self.torch)

    def has_cards(self) -> bool:
        if self.is_local or self.options.device == "cpu":
            return bool(self.cards)
        if self.options.device != "auto":
            return True
        settings = self._settings()
        if "ray" not in settings:
            given = settings | (settings.get("additional_parameters") or {})
            return any(re.match("gpus|gres=.*gpu", f"{k}={v}") for k, v in given.items() if v)
        if (cards := settings["ray"]["remote"].get("num_gpus")) is not None:
            return bool(cards)
        with ray_queue.joined(settings["ray"]["init"]) as nodes:
            return any(node.get("GPU") for node in nodes)

    def _settings(self, logs: object = ".") -> dict[str, Any]:
        config = self.composer.compose((*self.overrides, f"hydra.sweep.dir={quoted(str(logs))}"))
        settings = cast(dict, OmegaConf.to_container(config.hydra.launcher, resolve=True))
        if "submitit_folder" not in settings and "remote" not in settings.get("ray", ()):
            raise UserError(
                f"A sweep cannot use hydra/launcher={self.name}. Choose submitit_slurm or ray, or "
                "leave it out to run here, as many at once as the cores or GPUs hold."
            )
        return settings

    def describe(self, jobs: Sequence[Job]) -> str:
        if not self.is_local:
            return f"Runs go to hydra/launcher={self.name}."
        return placement(jobs, self.cards, self.options.workers)

    def launch(self, jobs: Sequence[Job]) -> list[Failure]:
        if not jobs:
            return []
        with Progress(jobs) as progress:
            if self.is_local:
                launch_locally(jobs, self.cards, self.options.workers, progress)
            else:
                self._launch_on_cluster(jobs, progress)
        return progress.failures

    def _launch_on_cluster(self, jobs: Sequence[Job], progress: Progress) -> None:
        logs = jobs[0].store / LOCAL / "sweeps" / jobs[0].sweep
        settings = self._settings(logs)
        (marker := logs / "started").parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
        if ray := settings.get("ray"):
            with ray_queue.joined(ray["init"]) as nodes:
                queue = ray_queue.RayQueue(ray["remote"], nodes, jobs, marker)
                launch_on_cluster(queue, jobs, progress)
        else:
            from workbench.sweep.slurm import SubmititQueue

            launch_on_cluster(SubmititQueue(settings, jobs, marker), jobs, progress)
