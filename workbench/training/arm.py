"""The one LightningModule that every built-in arm trains through."""

import copy
from collections.abc import Callable

import pytorch_lightning as pl
import torch
from torch import Tensor

from workbench.data.dataset import Dataset
from workbench.training.batches import Batch, Batches
from workbench.training.cuda_graph import GraphedStep
from workbench.training.fingerprint import Fingerprint
from workbench.training.machine import Machine
from workbench.training.recipe import budget, network_shape
from workbench.training.settings import ArmSettings
from workbench.training.targets import Loss, Network, build_optimiser, is_built_in


class ArmModule(pl.LightningModule):
    """Its "batches" are step numbers, so that a resumed run sees what an unbroken one would."""

    def __init__(
        self, settings: ArmSettings, dataset: Dataset, seed: int, machine: Machine
    ) -> None:
        super().__init__()
        pl.seed_everything(seed, verbose=False)
        self.automatic_optimization = False
        self.settings, self.machine, train = settings, machine, settings.train
        self.network = Network(settings.model, network_shape(settings, dataset))
        self.network.initialise(
            Fingerprint.of(dataset).frequencies if train.head_bias == "prior" else None
        )
        self.loss = Loss(settings.loss, train.batch_dice, dataset.has_ignored)
        machine.place(self)
        self.budget = budget(settings, dataset)
        self.batches = Batches(dataset, settings, seed, self.loss.needs_distances, machine)
        # A replay runs no Python, which somebody else's code may count on.
        graphed = machine.is_cuda and train.cuda_graph and is_built_in(settings)
        self.optimiser = build_optimiser(settings.optimiser, self, train.lr, graphed)
        self.rates = [torch.zeros((), device=machine.device) for _ in self.optimiser.param_groups]
        self.average = copy.deepcopy(self.network).requires_grad_(False) if train.ema else None
        self.loss_of = torch.compile(self._loss_of) if train.compile else self._loss_of
        self.learn: Callable[[Batch], Tensor] = GraphedStep(self._learn) if graphed else self._learn

    @property
    def candidate(self) -> Network:
        """The network to validate and to keep."""
        return self.average or self.network

    def _loss_of(self, batch: Batch) -> Tensor:
        with self.machine.autocast():
            outputs = self.network.outputs(batch.images)
        return self.loss.of_outputs(outputs, batch.labels, batch.distances)

    def _learn(self, batch: Batch) -> Tensor:
        self.optimiser.zero_grad()
        loss = self.loss_of(batch)
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def training_step(self, step: int) -> Tensor:
        rate = self.settings.train.learning_rate(step, self.budget.steps)
        for group, held in zip(self.optimiser.param_groups, self.rates, strict=True):
            own = rate * group["rate_share"]
            group["lr"] = held.fill_(own) if isinstance(self.learn, GraphedStep) else own
        loss = self.learn(self.batches.at(step))
        if self.average:
            self._update_average(step)
        return loss

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        averages, latest = (
            [each for each in network.state_dict().values() if each.is_floating_point()]
            for network in (self.candidate, self.network)
        )
        # At first it follows closely, or the untrained weights would linger.
        torch._foreach_lerp_(averages, latest, max(1 - self.settings.train.ema, 9 / (9 + step)))

    def configure_optimizers(self) -> None:
        """Lightning would only wrap the optimiser, and move its state between devices."""
