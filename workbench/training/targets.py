"""Building the model, loss and optimiser that a `_target_` names, ours or the user's."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, get_type_hints

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from workbench.data.dataset import IGNORED
from workbench.messages import UserError, explain
from workbench.training.losses import one_hot
from workbench.training.models import Decoder
from workbench.training.recipe import NetworkShape
from workbench.training.settings import ArmSettings
from workbench.validation import refusal

CLASS_PARAMETERS = ("out_channels", "num_classes", "n_classes", "classes")
FOREIGN_STRIDE = 32  # what the usual encoders divide by
OURS = "workbench.training."
FUSED = ("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD")
CERTAIN = 30.0  # a logit whose softmax is 1 in float32


def is_built_in(settings: ArmSettings) -> bool:
    groups = settings.model, settings.loss, settings.optimiser
    return all(group["_target_"].startswith(OURS) or group["_target_"] in FUSED for group in groups)


def _locate(group: str, config: Mapping[str, Any]) -> Any:
    if "_target_" not in config:
        raise UserError(f"{group} has no _target_. Name a class or function, as in my_file.Mine.")
    try:
        return get_object(config["_target_"])
    except Exception as error:  # the user's module may raise anything
        raise UserError(
            f"{group}._target_: {config['_target_']} cannot be imported "
            f"({explain(error.__cause__ or error)}). "
            "Install it, or put its file in the working folder or in --config-dir."
        ) from error


def _bind(group: str, config: Mapping[str, Any], *own_keys: str) -> "partial[Any]":
    """The target with its arguments. A nested class is built, and a nested function is bound."""

    def marked(key: str, value: Any) -> Any:
        if not (isinstance(value, Mapping) and "_target_" in value):
            return value
        inner = {name: marked(f"{key}.{name}", each) for name, each in value.items()}
        return inner | {"_partial_": key == group or not inspect.isclass(_locate(key, value))}

    target = _locate(group, config)
    config = {key: value for key, value in config.items() if key not in own_keys}
    if config["_target_"].startswith(OURS):
        _check_arguments(group, target, config)
    try:
        return instantiate(marked(group, config), _convert_="all")
    except InstantiationException as error:
        raise error.__cause__ or error from None


def _check_arguments(group: str, target: Any, config: Mapping[str, Any]) -> None:
    """Our own models and losses say in their annotations what each key may be."""
    function = target.__init__ if inspect.isclass(target) else target
    for key, kind in get_type_hints(function, include_extras=True).items():
        if key in config:
            try:
                TypeAdapter(kind, config={"arbitrary_types_allowed": True}).validate_python(
                    config[key]
                )
            except ValidationError as error:
                raise refusal(error, f"{group}.{key}", []) from error


def _offered(function: Callable[..., Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the facts that it has a parameter for, and that its YAML does not set."""
    taken = inspect.signature(function).parameters.keys() - getattr(function, "keywords", {}).keys()
    return {key: value for key, value in facts.items() if key in taken}


class Network(nn.Module):
    """Any model, behind one contract: images of any size to float32 logits of that size."""

    def __init__(self, config: Mapping[str, Any], shape: NetworkShape) -> None:
        super().__init__()
        build, dims = _bind("model", config, "main_output"), len(shape.patch)
        sizes = {"in_channels": shape.channels} | dict.fromkeys(CLASS_PARAMETERS, shape.classes)
        is_module = inspect.isclass(build.func) and issubclass(build.func, nn.Module)
        if not is_module and not _offered(build.func, sizes):
            raise UserError(
                f"model._target_: {config['_target_']} is neither a torch module nor a function "
                "of in_channels and out_channels."
            )
        space = {"spatial_dims": dims, "patch_shape": shape.patch, "voxel_spacing": shape.spacing}
        self.model = build(**_offered(build, sizes | space))
        stride = getattr(self.model, "stride", None)
        if not isinstance(self.model, Decoder):
            stride = (stride if isinstance(stride, int) else FOREIGN_STRIDE,) * dims
        self.stride: tuple[int, ...] = stride  # type: ignore[assignment]
        self.shape, self.main_output = shape, config.get("main_output")
        self.deep_supervision = bool(config.get("deep_supervision"))

    def initialise(self, frequencies: Sequence[float] | None) -> None:
        """What only a network that is about to be trained needs."""
        if isinstance(self.model, Decoder):
            self.model.load_pretrained()
            if frequencies:
                self.model.start_at(frequencies)

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images)[0]

    def outputs(self, images: Tensor) -> list[Tensor]:
        """The main logits and then, for deep supervision, those of the other heads."""
        space = images.shape[2:]
        padding = [-side % by for side, by in zip(space, self.stride, strict=True)]
        if any(padding):
            images = nn.functional.pad(images, [n for more in padding[::-1] for n in (0, more)])
        heads = self._heads(self.model(images), images)
        padded = images.shape[2:]

        def cropped(logits: Tensor) -> Tensor:
            sides = zip(space, padded, logits.shape[2:], strict=True)
            return logits[:, :, *(slice(math.ceil(a * c / b)) for a, b, c in sides)].float()

        return list(map(cropped, heads if self.deep_supervision and self.training else heads[:1]))

    def _heads(self, output: Any, images: Tensor) -> list[Tensor]:
        if isinstance(output, Tensor):  # MONAI's DynUNet stacks its heads
            output = output.unbind(1) if output.ndim > images.ndim else [output]
        if not isinstance(output, list | tuple):
            raise UserError(f"The model gives a {type(output).__name__}. It must give logits.")
        wanted = (self.shape.classes, *images.shape[2:])
        full = [n for n, each in enumerate(output) if getattr(each, "shape", ())[1:] == wanted]
        if not full:
            raise UserError(
                f"The model turns {tuple(images.shape)} into {tuple(output[0].shape)}. It must "
                f"give {self.shape.classes} logits a pixel: one for background, one a structure."
            )
        asks = len(full) > 1 or (
            len(output) > 1 and self.deep_supervision and not isinstance(self.model, Decoder)
        )
        main = self.main_output if asks else full[0]
        if main not in [*full, *(n - len(output) for n in full)]:
            raise UserError(
                f"The model gives {len(output)} outputs. Say which is its prediction: "
                "put `main_output: 0` in its YAML for the first, or `main_output: -1` for the last."
            )
        others = [each for n, each in enumerate(output) if n != main % len(output)]
        return [output[main], *others]


class Loss(nn.Module):
    """Any loss, given the truth in the form that its `truth` key asks for."""

    def __init__(self, config: Mapping[str, Any], batch_dice: bool, has_ignored: bool) -> None:
        super().__init__()
        self.truth, self.has_ignored = config.get("truth", "labels"), has_ignored
        if self.truth not in ("labels", "one_hot"):
            raise UserError(f"loss.truth is {self.truth!r}. It must be labels or one_hot.")
        bound = _bind("loss", config, "truth")
        if inspect.isclass(bound.func) and "__call__" not in dir(bound.func):
            raise UserError(
                f"loss._target_: a {bound.func.__name__} cannot be called. Name a module."
            )
        self.function = bound() if inspect.isclass(bound.func) else bound
        facts = {"distances": None, "counted": None, "batch_dice": batch_dice}
        self.extras = _offered(getattr(self.function, "forward", self.function), facts)
        self.needs_distances = "distances" in self.extras

    def forward(self, logits: Tensor, labels: Tensor, distances: Tensor | None) -> Tensor:
        logits = logits.contiguous()  # sums over a channels-last axis of 2 are slow
        extras = self.extras | ({"distances": distances} if self.needs_distances else {})
        if self.has_ignored:
            counted = labels != IGNORED
            labels = labels * counted
            if "counted" in extras:
                extras["counted"] = counted
            else:  # there it sees background, rightly predicted, and learns nothing
                logits = torch.where(counted[:, None], logits, CERTAIN * one_hot(logits, labels))
        truth = one_hot(logits, labels) if self.truth == "one_hot" else labels
        return self.function(logits, truth, **extras)

    def of_outputs(
        self, outputs: Sequence[Tensor], labels: Tensor, distances: Tensor | None
    ) -> Tensor:
        """With deep supervision, a head weighs half as much for each halving of its size."""
        if len(outputs) == 1:
            return self(outputs[0], labels, distances)
        total, weights = 0, 0.0
        for logits in outputs:
            steps = [-(-a // b) for a, b in zip(labels.shape[1:], logits.shape[2:], strict=True)]
            picked: Any = (..., *(slice(None, None, step) for step in steps))
            maps = None if distances is None else distances[picked]
            kept = tuple(map(slice, labels[picked].shape[1:]))
            total += self(logits[:, :, *kept], labels[picked], maps) / max(steps)
            weights += 1 / max(steps)
        return total / weights  # type: ignore[return-value]


def build_optimiser(
    config: Mapping[str, Any], module: nn.Module, rate: float, graphed: bool
) -> torch.optim.Optimizer:
    """Each group of parameters learns at its `rate_share` of the schedule's rate."""
    if "lr" in config:
        raise UserError("optimiser.lr is not read. Set train.lr, which the schedule starts from.")
    build = _bind("optimiser", config)
    shares = {
        parameter: part.rate_share
        for part in module.modules()
        if hasattr(part, "rate_share") and type(part).__module__.startswith(OURS)
        for parameter in part.parameters()
    }
    groups: dict[Any, list[nn.Parameter]] = {}
    for parameter in module.parameters():
        groups.setdefault(shares.get(parameter, 1.0), []).append(parameter)
    fast = {"fused": True, "capturable": graphed} if config["_target_"] in FUSED else {}
    listed = [{"params": each, "rate_share": share} for share, each in groups.items()]
    return build(listed, lr=rate, **_offered(build, fast))
