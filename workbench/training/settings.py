"""An arm's settings, checked. Importing this costs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from workbench.messages import UserError, some
from workbench.validation import Count, Number, Settings, Share

# Part of each arm's id. Raise it when the same settings, data and seed give other results.
BEHAVIOUR_VERSION = 1


def require(holds: bool, key: str, value: object, wanted: str) -> None:
    if not holds:
        raise UserError(f"{key} is {value!r}. It must be {wanted}.")


def require_count(key: str, value: object, optional: bool = False) -> None:
    whole = type(value) is int and value > 0
    require(whole or (optional and value is None), key, value, "a whole number above 0")


def require_within(key: str, value: object, low: float, high: float = math.inf) -> None:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    wanted = f"a number from {low} " + ("up" if high == math.inf else f"to {high}")
    require(number and low <= value <= high and math.isfinite(value), key, value, wanted)  # type: ignore[operator, arg-type]


def require_choice(key: str, value: object, *choices: object) -> None:
    require(value in choices, key, value, f"one of {some(choices, 12).lower()}")


def from_mapping(kind: type, group: str, values: Mapping[str, Any]) -> Any:
    known = [each.name for each in fields(kind)]
    if unknown := values.keys() - set(known):
        raise UserError(f"There is no setting {group}.{min(unknown)}, only {some(known, 20)}.")
    try:
        return kind(**values)
    except TypeError as error:
        raise UserError(f"The {group} settings are incomplete: {error}.") from error


class GridSettings(Settings):
    kind: Literal["tiled", "resized"]
    size: Annotated[Count, Field(le=8192)]
    overlap: Annotated[Number, Field(ge=0)] = 0  # pixels, or a share of a tile; in prediction only
    blend: Literal["gaussian", "mean"] = "gaussian"

    @field_validator("overlap")
    @classmethod
    def _leaves_a_stride(cls, overlap: float, known: ValidationInfo) -> float:
        size = known.data.get("size", math.inf)
        if (overlap >= 1 and overlap % 1) or overlap * (size if overlap < 1 else 1) >= size - 0.5:
            raise ValueError(f"a share below 1, or pixels below {size}")
        return overlap

    @property
    def stride(self) -> int:
        return self.size - round(self.overlap * self.size if self.overlap < 1 else self.overlap)

    def training_tiles(self, height: int, width: int) -> int:
        if self.kind == "resized":
            return 1
        return math.ceil(height / self.size) * math.ceil(width / self.size)


@dataclass(frozen=True)
class Budget:
    """A run's limits, in steps."""

    epoch: int
    validate_every: int
    steps: int


class TrainSettings(Settings):
    batch_size: Count
    lr: Annotated[Number, Field(gt=0)]
    schedule: Literal["constant", "cosine"]
    max_epochs: Count | None
    max_steps: Count | None
    epoch_steps: Count | None
    validate_every: Count | None
    patience: Count | None
    normalise: Literal["scale", "standardise"]
    flips: bool
    # A key with a default is one that a record may lack. The default changes nothing.
    jitter: Share = 0.0
    precision: Literal["auto", "float32", "bf16"] = "auto"
    compile: bool = False

    def model_post_init(self, _: Any) -> None:
        if self.max_epochs is None and self.max_steps is None:
            raise UserError("Training needs an end. Set train.max_epochs or train.max_steps.")

    def budget(self, tiles: int) -> Budget:
        epoch = self.epoch_steps or math.ceil(tiles / self.batch_size)
        caps = [self.max_steps, self.max_epochs and self.max_epochs * epoch]
        return Budget(epoch, self.validate_every or epoch, min(filter(None, caps)))

    def learning_rate(self, step: int, steps: int) -> float:
        if self.schedule == "constant":
            return self.lr
        return self.lr * (1 + math.cos(math.pi * step / steps)) / 2


@dataclass(frozen=True)
class ArmSettings:
    model: dict[str, Any]
    loss: dict[str, Any]
    grid: GridSettings
    train: TrainSettings

    @classmethod
    def from_flat(cls, flat: Mapping[str, Any]) -> "ArmSettings":
        """Read settings as a record holds them: {"loss.gamma": 2, ...}."""
        grid = GridSettings.checked(group(flat, "grid"), "grid")
        train = TrainSettings.checked(group(flat, "train"), "train")
        return cls(group(flat, "model"), group(flat, "loss"), grid, train)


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


def without_neutral(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that identify an arm: a key at the value that changes nothing is left out."""
    neutral = {
        f"{name}.{key}": field.default
        for name, kind in {"grid": GridSettings, "train": TrainSettings}.items()
        for key, field in kind.model_fields.items()
        if not field.is_required()
    }
    return {key: value for key, value in flat.items() if value != neutral.get(key, ...)}
