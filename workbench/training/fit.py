"""Training an arm to its end: validation, early stopping, and checkpoints to go on from."""

import io
import math
import signal
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor

from workbench.files import replacing
from workbench.store.progress import Report
from workbench.training.arm import ArmModule
from workbench.training.prediction import Validation

CHECKPOINT_SECONDS = 30
REPORT_SECONDS = 1


class Diverged(Exception):
    pass


@dataclass
class TrainingState:
    """A run so far. Tensors and plain values only, so that it loads without running code."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    loss_sum: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))
    kept_step: int = 0
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    stop_reason: Literal["patience", "cap"] | None = None
    seconds: float = 0.0


class ValidateAndCheckpoint(pl.Callback):
    """Validates, stops and saves. Lightning's own callbacks do not resume exactly."""

    def __init__(
        self,
        arm: ArmModule,
        validation: Validation,
        checkpoint: Path,
        report: Report,
    ) -> None:
        self.arm, self.validation = arm, validation
        self.checkpoint, self.report = checkpoint, report
        self.state = self._restore() if checkpoint.exists() else TrainingState()
        widest = torch.float32 if arm.machine.device.type == "mps" else torch.float64
        self.state.loss_sum = self.state.loss_sum.to(arm.machine.device, widest)
        self.saved_at = self.reported_at = time.monotonic()
        self.on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: object) -> None:
        # Lightning turns SIGTERM into a clean exit, which a scheduler takes for success.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.on_sigterm or signal.SIG_DFL)

    def on_train_batch_end(self, trainer: pl.Trainer, _: object, outputs: Any, *__: object) -> None:
        state, budget = self.state, self.arm.budget
        state.step += 1
        state.loss_sum += outputs["loss"].detach()
        due = state.step % budget.validate_every == 0 or state.step == budget.steps
        if not due and time.monotonic() - self.reported_at < REPORT_SECONDS:
            return
        if not math.isfinite(state.loss_sum):  # the host waits for a card here alone
            raise Diverged(f"the loss was not finite by step {state.step}; try a lower train.lr")
        loss = float(state.loss_sum) / (state.step - (state.history or [{"step": 0}])[-1]["step"])
        if due:
            self._validate(loss)
        if due or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self._save()
        self.report(state.step, budget.steps, loss, state.history)
        self.reported_at = time.monotonic()
        trainer.should_stop = state.stop_reason is not None

    def _validate(self, loss: float) -> None:
        state, arm = self.state, self.arm
        weights = arm.candidate.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise Diverged(f"the weights were not finite at step {state.step}")
        dice = self.validation.dice(arm.candidate)
        if all(dice > row["val_dice"] for row in state.history):
            state.kept_step = state.step
            state.kept_weights = {name: tensor.clone() for name, tensor in weights.items()}
        row = {"step": state.step, "epoch": state.step / arm.budget.epoch}
        state.history.append(row | {"loss": loss, "val_dice": dice})
        state.loss_sum.zero_()
        waited = sum(row["step"] > state.kept_step for row in state.history)
        if waited == arm.settings.train.patience:
            state.stop_reason = "patience"
        elif state.step == arm.budget.steps:
            state.stop_reason = "cap"

    def _save(self) -> None:
        self.state.seconds += time.monotonic() - self.saved_at
        self.saved_at = time.monotonic()
        saved = {
            "course": vars(self.state),
            "arm": self.arm.state_dict(),
            "optimiser": self.arm.optimiser.state_dict(),
            "random": torch.get_rng_state(),
            "random_on_cards": torch.cuda.get_rng_state_all() if self.arm.machine.is_cuda else [],
        }
        buffer = io.BytesIO()  # torch's own writer hides a full disk behind a RuntimeError
        torch.save(saved, buffer)
        with replacing(self.checkpoint) as draft:
            draft.write_bytes(buffer.getbuffer())

    def _restore(self) -> TrainingState:
        saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        self.arm.load_state_dict(saved["arm"])
        self.arm.optimiser.load_state_dict(saved["optimiser"])
        for group in self.arm.optimiser.param_groups:  # it may have begun on another device
            if "capturable" in group:
                group["capturable"] = self.arm.optimiser.defaults["capturable"]
        torch.set_rng_state(saved["random"])
        if self.arm.machine.is_cuda:
            torch.cuda.set_rng_state_all(saved["random_on_cards"][: torch.cuda.device_count()])
        return TrainingState(**saved["course"])


def fit(arm: ArmModule, validation: Validation, checkpoint: Path, report: Report) -> TrainingState:
    """Train on from the checkpoint, if there is one, and leave the best weights in the network."""
    callback = ValidateAndCheckpoint(arm, validation, checkpoint, report)
    state = callback.state
    if state.stop_reason is None:
        trainer = quiet_trainer(arm, checkpoint.parent, callback)
        trainer.fit(arm, range(state.step, arm.budget.steps))
    arm.network.load_state_dict(state.kept_weights)
    return state


def quiet_trainer(arm: ArmModule, folder: Path, *callbacks: pl.Callback) -> pl.Trainer:
    return pl.Trainer(
        accelerator=arm.machine.device.type,
        devices=1,
        plugins=[LightningEnvironment()],  # a run is one process, whatever SLURM's variables say
        default_root_dir=folder,
        callbacks=list(callbacks),
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
