"""The one LightningModule that every arm trains through."""

import pytorch_lightning as pl
import torch
from torch import Tensor

from workbench.data.dataset import Dataset
from workbench.training.batches import Batch, Batches
from workbench.training.machine import Machine
from workbench.training.settings import ArmSettings
from workbench.training.targets import Loss, Network
from workbench.training.tiles import TileSet


class ArmModule(pl.LightningModule):
    """Its "batches" are step numbers, so that a resumed run sees what an unbroken one would."""

    def __init__(
        self, settings: ArmSettings, dataset: Dataset, seed: int, machine: Machine
    ) -> None:
        super().__init__()
        pl.seed_everything(seed, verbose=False)
        self.settings, self.machine = settings, machine
        self.network = Network(settings.model, dataset.pixels.channels, dataset.classes)
        self.loss = Loss(settings.loss)
        self.to(machine.device)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        tiles = TileSet(dataset, settings.grid)
        self.budget = settings.train.budget(tiles.count)
        self.batches = Batches(tiles, settings.train, seed, self.loss.needs_distances, machine)
        self.optimiser = torch.optim.Adam(self.parameters(), settings.train.lr, fused=True)
        self.loss_of = self._loss_of
        if settings.train.compile:  # "reduce-overhead" is CUDA graphs, where there is a card
            self.loss_of = torch.compile(self._loss_of, mode="reduce-overhead")

    def _loss_of(self, batch: Batch) -> Tensor:
        with self.machine.autocast():
            logits = self.network(batch.images)
        return self.loss(logits, batch.labels, batch.distances)

    def training_step(self, step: int) -> Tensor:
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.train.learning_rate(step, self.budget.steps)
        if self.settings.train.compile:
            torch.compiler.cudagraph_mark_step_begin()
        return self.loss_of(self.batches.at(step))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimiser
