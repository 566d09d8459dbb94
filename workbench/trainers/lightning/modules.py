"""What can be read off any LightningModule: its curves, and what its output means."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytorch_lightning
import torch
from torch import Tensor

from workbench.messages import UserError

ROUNDING = 1e-3


def lightning_of(module: object) -> Any:
    """Lightning comes as two packages, and neither's Trainer takes the other's classes."""
    other: Any = sys.modules.get("lightning.pytorch")
    return other if other and isinstance(module, other.LightningModule) else pytorch_lightning


def as_callback(hooks: type) -> type:
    packages = filter(None, [sys.modules.get("lightning.pytorch"), pytorch_lightning])
    return type(hooks.__name__, (hooks, *(each.Callback for each in packages)), {})


def overrides(module: object, method: str) -> bool:
    base = lightning_of(module).LightningModule
    return getattr(type(module), method) is not getattr(base, method)


class Curves:
    """A callback's hooks: after each epoch, the mean loss and every number that was logged."""

    def __init__(self) -> None:
        self.history: list[dict[str, float]] = []
        self.losses: list[Tensor] = []

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        if isinstance(outputs, Mapping) and (loss := outputs.get("loss")) is not None:
            self.losses.append(loss.detach() * trainer.accumulate_grad_batches)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        row = {name: float(value) for name, value in trainer.callback_metrics.items()}
        dice = (v for name, v in row.items() if "val" in name.lower() and "dice" in name.lower())
        if "val_dice" not in row and len(found := list(dice)) == 1 and 0 <= found[0] <= 1:
            row["val_dice"] = found[0]
        if self.losses:
            row["loss"] = float(torch.stack(self.losses).mean())
        self.history.append(row | {"step": trainer.global_step, "epoch": trainer.current_epoch + 1})
        self.losses.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]


def output_of(module: Any, batch: Any, index: int) -> Tensor:
    """By its predict_step or else, from the batch's image, by forward."""
    if overrides(module, "predict_step"):
        output = module.predict_step(batch, index)
    else:
        output = module(batch["image"] if isinstance(batch, Mapping) else batch[0])
    if not isinstance(output, Tensor):
        raise UserError(
            f"{type(module).__name__} predicts a {type(output).__name__}. Give it a predict_step "
            "that returns one tensor: (batch, class, *space), or the classes as whole numbers."
        )
    return output.as_subclass(Tensor)


def is_label_map(output: Tensor) -> bool:
    """Of one case's output. MONAI's AsDiscrete gives the classes as floats."""
    if len(output) > 1 or not output.is_floating_point():
        return len(output) == 1
    return bool(output.max() > 1 and output.min() >= 0 and (output % 1 == 0).all())


def probabilities(output: Tensor, exclusive: bool) -> Tensor:
    """One case's output as it is or, if it holds logits, after a softmax or else a sigmoid."""
    output = output.float()
    if not output.isfinite().all():
        raise UserError("Diverged: the module predicts NaN or infinite values.")
    if output.min() >= 0 and output.max() <= 1 + ROUNDING:
        return output.clamp(max=1)  # blending windows may round a certain pixel to just over 1
    return output.softmax(0) if exclusive else output.sigmoid()


def class_planes(output: Tensor) -> np.ndarray:
    """Each class's probabilities, the background first."""
    planes = probabilities(output, exclusive=len(output) > 1)
    return (planes if len(planes) > 1 else torch.cat([1 - planes, planes])).cpu().numpy()
