"""An arm's settings, checked. Importing this costs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from workbench.messages import UserError, some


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


@dataclass(frozen=True)
class GridSettings:
    kind: str
    size: int
    overlap: int | float = 0  # pixels, or a share of the tile; in prediction only
    blend: str = "gaussian"

    def __post_init__(self) -> None:
        require_choice("grid.kind", self.kind, "tiled", "resized")
        require_count("grid.size", self.size)
        require_within("grid.size", self.size, 1, 8192)
        require_within("grid.overlap", self.overlap, 0)
        fits = self.stride > 0 and (self.overlap < 1 or self.overlap == int(self.overlap))
        require(fits, "grid.overlap", self.overlap, f"a share below 1, or pixels below {self.size}")
        require_choice("grid.blend", self.blend, "gaussian", "mean")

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


@dataclass(frozen=True)
class TrainSettings:
    batch_size: int
    lr: float
    schedule: str
    max_epochs: int | None
    max_steps: int | None
    epoch_steps: int | None
    validate_every: int | None
    patience: int | None
    normalise: str
    flips: bool
    jitter: float
    precision: str
    compile: bool

    def __post_init__(self) -> None:
        require_count("train.batch_size", self.batch_size)
        for key in "max_epochs", "max_steps", "epoch_steps", "validate_every", "patience":
            require_count(f"train.{key}", getattr(self, key), optional=True)
        if self.max_epochs is None and self.max_steps is None:
            raise UserError("Training needs an end. Set train.max_epochs or train.max_steps.")
        require_within("train.lr", self.lr, 0)
        require(self.lr > 0, "train.lr", self.lr, "above 0")
        require_within("train.jitter", self.jitter, 0, 1)
        require_choice("train.schedule", self.schedule, "constant", "cosine")
        require_choice("train.normalise", self.normalise, "scale", "standardise")
        require_choice("train.precision", self.precision, "auto", "float32", "bf16")
        require_choice("train.flips", self.flips, True, False)
        require_choice("train.compile", self.compile, True, False)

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
        grid = from_mapping(GridSettings, "grid", group(flat, "grid"))
        train = from_mapping(TrainSettings, "train", group(flat, "train"))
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
