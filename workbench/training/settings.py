"""An arm's settings, checked. Importing this costs no torch.

A key with a default is one that a record may lack, so the default must change nothing.
Values given for each axis are in the order x, y, z. Arrays run the other way.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, ValidationInfo, field_validator

from workbench.messages import UserError
from workbench.validation import Count, Number, Settings, Share

# Part of each arm's id. Raise it when the same settings, data and seed give other results.
BEHAVIOUR_VERSION = 1

AUTO = "auto"
AXES = "xyz"
Side = Annotated[Count, Field(le=8192)]
Positive = Annotated[Number, Field(gt=0)]
Strength = Annotated[Number, Field(ge=0)]
Value = TypeVar("Value", int, float)


def per_axis(key: str, value: Value | Sequence[Value], dims: int) -> tuple[Value, ...]:
    """A setting as one value for each axis of an array."""
    if not isinstance(value, Sequence):
        return (value,) * dims
    if len(value) != dims:
        raise UserError(
            f"{key} is {list(value)}, and the images are {dims}-D. "
            f"Give one value, or one each for {', '.join(AXES[:dims])}."
        )
    return tuple(reversed(value))


class GridSettings(Settings):
    kind: Literal["tiled", "resized"]
    size: Side | list[Side]
    spacing: Positive | list[Positive] | None = None  # in mm, or else in the files' pixels
    # The rest is for prediction only.
    window: Side | list[Side] | None = None
    overlap: Strength = 0  # pixels, or a share of the window
    blend: Literal["gaussian", "mean"] = "gaussian"
    mirror: bool = False

    @field_validator("overlap")
    @classmethod
    def _leaves_a_stride(cls, overlap: float, known: ValidationInfo) -> float:
        size = known.data.get("window") or known.data.get("size", math.inf)
        size = max(size) if isinstance(size, list) else size
        if (overlap >= 1 and overlap % 1) or overlap * (size if overlap < 1 else 1) >= size - 0.5:
            raise ValueError(f"a share below 1, or pixels below {size}")
        return overlap

    def patch(self, dims: int) -> tuple[int, ...]:
        return per_axis("grid.size", self.size, dims)

    def stride(self, side: int) -> int:
        return max(1, side - round(self.overlap * side if self.overlap < 1 else self.overlap))


@dataclass(frozen=True)
class Budget:
    """A run's limits, in steps."""

    epoch: int
    validate_every: int
    steps: int


class TrainSettings(Settings):
    batch_size: Count
    lr: Positive
    schedule: Literal["constant", "cosine", "poly"]
    max_epochs: Count | None
    max_steps: Count | None
    epoch_steps: Count | None
    validate_every: Count | None
    patience: Count | None
    normalise: Literal["scale", "standardise", "ct"]
    flips: bool | list[Literal["x", "y", "z"]]
    jitter: Share = 0.0
    budget: Literal["quick", "standard", "full"] | None = None  # what `auto` is planned for
    # For each channel that is CT: the values at which it is clipped, its mean and its SD.
    ct_levels: list[tuple[Number, Number, Number, Positive] | None] | None = None
    warmup: Annotated[Share, Field(lt=1)] = 0.0
    sampling: Literal["tiles", "random"] = "tiles"
    foreground: Share = 0.0
    batch_dice: bool = False
    head_bias: Literal["zero", "prior"] = "zero"
    ema: Annotated[Share, Field(lt=1)] = 0.0
    precision: Literal["auto", "float32", "bf16"] = "auto"
    compile: bool = False
    cuda_graph: bool = True

    def model_post_init(self, _: Any) -> None:
        if self.max_epochs is None and self.max_steps is None:
            raise UserError("Training needs an end. Set train.max_epochs or train.max_steps.")
        if self.foreground and self.sampling == "tiles":
            raise UserError("train.foreground needs train.sampling=random: tiles are fixed.")

    def limits(self, tiles: int) -> Budget:
        epoch = self.epoch_steps or math.ceil(tiles / self.batch_size)
        caps = [self.max_steps, self.max_epochs and self.max_epochs * epoch]
        return Budget(epoch, self.validate_every or epoch, min(filter(None, caps)))

    def learning_rate(self, step: int, steps: int) -> float:
        rate = self.lr * min(1, (step + 1) / max(1, self.warmup * steps))
        if self.schedule == "poly":
            return rate * (1 - step / steps) ** 0.9
        if self.schedule == "cosine":
            return rate * (1 + math.cos(math.pi * step / steps)) / 2
        return rate

    def flipped_axes(self, dims: int) -> list[int]:
        """Of an array."""
        names = AXES if self.flips is True else self.flips or []
        return [axis for axis in range(dims) if AXES[dims - 1 - axis] in names]


class AugmentSettings(Settings):
    turns: bool = False
    rotation: Annotated[Strength, Field(le=180)] = 0.0
    scale: Share = 0.0
    gamma: Strength = 0.0
    noise: Strength = 0.0
    blur: Annotated[Strength, Field(le=10)] = 0.0
    share: Share = 0.25


ADAM = {"_target_": "torch.optim.Adam"}


@dataclass(frozen=True)
class ArmSettings:
    model: dict[str, Any]
    loss: dict[str, Any]
    optimiser: dict[str, Any]
    grid: GridSettings
    train: TrainSettings
    augment: AugmentSettings

    # The keys that may be `auto`, with a value to stand in while the others are checked.
    PLANNED: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(["grid.spacing", "grid.window", "train.validate_every", "train.ct_levels"]),
        **dict.fromkeys(
            ["model.filters", "model.blocks", "train.batch_size", "train.max_steps"], 1
        ),
        **dict.fromkeys(["train.flips", "augment.turns"], False),
        **{f"augment.{key}": 0 for key in ("rotation", "scale", "gamma", "noise", "blur")},
        **{"grid.size": 8192, "train.lr": 1, "train.normalise": "scale", "train.jitter": 0},
        "augment": "none",
    }

    @classmethod
    def before_planning(cls, flat: Mapping[str, Any]) -> "ArmSettings":
        waiting = {key: value for key, value in cls.PLANNED.items() if flat.get(key) == AUTO}
        if flat.get("train.max_epochs") and "train.max_steps" in waiting:
            waiting["train.max_steps"] = None
        return cls.from_flat({**flat, **waiting})

    @classmethod
    def from_flat(cls, flat: Mapping[str, Any]) -> "ArmSettings":
        """Read planned settings, in the form that a record holds: {"loss.gamma": 2, ...}."""
        return cls(
            group(flat, "model"),
            group(flat, "loss"),
            group(flat, "optimiser") or ADAM,
            GridSettings.checked(group(flat, "grid"), "grid"),
            TrainSettings.checked(group(flat, "train"), "train"),
            AugmentSettings.checked(group(flat, "augment"), "augment"),
        )


def group(flat: Mapping[str, Any], name: str) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        first, *path = key.split(".")
        if first == name and path:
            node = nested
            for part in path[:-1]:
                node = node.setdefault(part, {})
            node[path[-1]] = value
    return nested


_CHECKED: dict[str, type[Settings]] = {
    "grid": GridSettings,
    "train": TrainSettings,
    "augment": AugmentSettings,
}
NEUTRAL = {
    f"{name}.{key}": field.default
    for name, kind in _CHECKED.items()
    for key, field in kind.model_fields.items()
    if not field.is_required()
} | {
    "recipe": "epochs",
    "optimiser": "adam",
    "optimiser._target_": ADAM["_target_"],
    "augment": "flips",
}
# By target, since anybody else's key of the same name may have another default.
NEUTRAL_ARGUMENTS: dict[object, dict[str, Any]] = {
    "workbench.training.models.UNet": {"down": "pool", "up_convs": 2, "deep_supervision": False},
    "monai.losses.DiceFocalLoss": {"batch": False},
}


def without_neutral(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that identify an arm: a key at the value that changes nothing is left out."""
    neutral = dict(NEUTRAL)
    for name in "model", "loss":
        arguments = NEUTRAL_ARGUMENTS.get(flat.get(f"{name}._target_"), {})
        neutral |= {f"{name}.{key}": value for key, value in arguments.items()}
    return {key: value for key, value in flat.items() if value != neutral.get(key, ...)}
