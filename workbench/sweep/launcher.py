"""Where a sweep's runs go, and whether there are cards there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.sweep.checking import find_cards
from workbench.sweep.composing import Composer
from workbench.sweep.job import Job
from workbench.sweep.local import launch_locally, placement
from workbench.sweep.options import Options
from workbench.sweep.progress import Progress


@dataclass(frozen=True)
class Launcher:
    composer: Composer
    overrides: tuple[str, ...]
    options: Options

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
        return find_cards(self.trial_device)

    def has_cards(self) -> bool:
        if self.is_local or self.options.device == "cpu":
            return bool(self.cards)
        from workbench.sweep.cluster import asks_for_cards

        return self.options.device != "auto" or asks_for_cards(self.composer, self.overrides)

    def describe(self, jobs: Sequence[Job]) -> str:
        if not self.is_local:
            return f"Runs go to hydra/launcher={self.name}."
        return placement(jobs, self.cards, self.options.workers)

    def launch(self, jobs: Sequence[Job]) -> list[tuple[Job, str]]:
        """Returns each job that failed, and why."""
        with Progress(jobs) as progress:
            if self.is_local:
                launch_locally(jobs, self.cards, self.options.workers, progress)
            else:
                from workbench.sweep.cluster import launch_on_cluster

                launch_on_cluster(self.composer, self.overrides, jobs, progress)
        return progress.failures
