"""Building the model and the loss that a `_target_` names, ours or the user's."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from torch import Tensor, nn

from workbench.messages import UserError, explain
from workbench.training.losses import one_hot
from workbench.training.settings import require_choice

CLASS_PARAMETERS = ("out_channels", "num_classes", "n_classes", "classes")
FOREIGN_STRIDE = 32  # what the usual encoders divide by


def _locate(group: str, config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The named object and its arguments. Nested targets become modules or partial functions."""
    if "_target_" not in config:
        raise UserError(f"{group} has no _target_. Name a class or function, as in my_file.Mine.")
    try:
        target = pkgutil.resolve_name(config["_target_"])
    except Exception as error:  # the user's module may raise anything
        raise UserError(
            f"{group}._target_: {config['_target_']} cannot be imported ({explain(error)}). "
            "Install it, or put its file in the working folder or in --config-dir."
        ) from error
    arguments = {
        key: _bind(f"{group}.{key}", value)
        if isinstance(value, dict) and "_target_" in value
        else value
        for key, value in config.items()
        if key not in ("_target_", "_partial_")
    }
    return target, arguments


def _bind(group: str, config: Mapping[str, Any]) -> Callable[..., Any]:
    target, arguments = _locate(group, config)
    if not inspect.isclass(target):
        return partial(target, **arguments)
    if "__call__" not in dir(target):
        raise UserError(f"{group}._target_: a {target.__name__} cannot be called. Name a module.")
    return cast(Callable[..., Any], target(**arguments))


class Network(nn.Module):
    """Any model, behind one contract: images of any size to float32 logits of that size."""

    def __init__(self, config: Mapping[str, Any], channels: int, classes: int) -> None:
        super().__init__()
        target, arguments = _locate("model", config)
        sizes = {"in_channels": channels} | dict.fromkeys(CLASS_PARAMETERS, classes)
        sizes = {key: n for key, n in sizes.items() if key in inspect.signature(target).parameters}
        if not sizes and not (inspect.isclass(target) and issubclass(target, nn.Module)):
            raise UserError(
                f"model._target_: {config['_target_']} is neither a torch module nor a function "
                "of in_channels and out_channels."
            )
        self.model = target(**sizes | arguments)
        stride = getattr(self.model, "stride", None)
        self.stride = stride if isinstance(stride, int) else FOREIGN_STRIDE
        self.classes = classes

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        if height % self.stride or width % self.stride:
            images = nn.functional.pad(images, (0, -width % self.stride, 0, -height % self.stride))
        logits = self.model(images)
        if isinstance(logits, list | tuple):  # deep supervision: the first is the full-size one
            logits = logits[0]
        if logits.shape[1:] != (self.classes, *images.shape[2:]):
            raise UserError(
                f"The model turns {tuple(images.shape)} into {tuple(logits.shape)}. It must give "
                f"{self.classes} logits a pixel: one for background and one a structure."
            )
        return logits[:, :, :height, :width].float()


class Loss(nn.Module):
    """Any loss, given the truth in the form that its `truth` key asks for."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.truth = config.get("truth", "labels")
        require_choice("loss.truth", self.truth, "labels", "one_hot")
        self.function = _bind("loss", {k: v for k, v in config.items() if k != "truth"})
        signature = inspect.signature(getattr(self.function, "forward", self.function))
        self.needs_distances = "distances" in signature.parameters

    def forward(self, logits: Tensor, labels: Tensor, distances: Tensor | None) -> Tensor:
        logits = logits.contiguous()  # sums over a channels-last axis of 2 are slow
        truth = one_hot(logits, labels) if self.truth == "one_hot" else labels
        extra = {"distances": distances} if self.needs_distances else {}
        return self.function(logits, truth, **extra)
