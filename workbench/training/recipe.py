"""Planning the settings that are left at `auto`, from a run's training cases. No torch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import yaml

from workbench.data.dataset import Dataset
from workbench.files import shipped
from workbench.training.fingerprint import Fingerprint
from workbench.training.grids import WorkingGrid
from workbench.training.levels import plan_levels
from workbench.training.settings import AUTO, AXES, ArmSettings, Budget, per_axis


class Effort(NamedTuple):
    """What a budget buys. Sizes are in pixels."""

    filters: int
    blocks: int  # at most
    patch: int
    batch: int
    steps: int
    case: int  # a larger one is shrunk, as far as its thinnest structure allows


EFFORTS = {
    ("quick", 2): Effort(8, 3, 64**2, 2**16, 1400, 512**2),
    ("standard", 2): Effort(16, 4, 128**2, 2**17, 2000, 1024**2),
    ("full", 2): Effort(32, 5, 256**2, 2**20, 8000, 2048**2),
    ("quick", 3): Effort(8, 3, 50_000, 100_000, 600, 400_000),
    ("standard", 3): Effort(16, 4, 100_000, 200_000, 1500, 128**3),
    ("full", 3): Effort(32, 5, 128**3, 2 * 128**3, 8000, 320**3),
}
BUDGETS = "quick", "standard", "full"
THINNEST = 3  # pixels across which a structure must still reach
LARGEST_BATCH = {2: 32, 3: 8}
PATCHES_A_WINDOW = {2: 4, 3: 1.5}  # along each axis
# How often each pixel is seen before augmenting pays, for 8 filters: until then it only slows
# learning. A network with more weights learns its cases by heart that much sooner.
PASSES = {"none": 0, "flips": 10, "standard": 60}
RATES = {"muon": 0.04, "sgd": 0.05, "adam": 0.005, "adamw": 0.005}
OTHER_RATE = 0.001
SLOWER = {"standard": 2, "full": 4}  # a longer run takes smaller steps
VALIDATION_SHARE = 0.1  # of the training's work
PIXELS_A_THREAD = 2**17  # of a batch: below this, runs side by side beat threads within one
MOST_THREADS = 8


def plan(flat: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    """A value for each setting that is `auto`. Each follows from the ones before it."""
    ArmSettings.before_planning(flat)
    if not any(flat.get(key) == AUTO for key in ArmSettings.PLANNED):
        return {}
    planner = _Planner(dict(flat), dataset, Fingerprint.of(dataset))
    for key, rule in planner.rules().items():
        if flat.get(key) == AUTO:
            planner.flat[key] = rule()
    return {key: planner.flat[key] for key in ArmSettings.PLANNED if flat.get(key) == AUTO}


def planned(flat: Mapping[str, Any], dataset: Dataset) -> ArmSettings:
    return ArmSettings.from_flat({**flat, **plan(flat, dataset)})


@dataclass
class _Planner:
    flat: dict[str, Any]
    dataset: Dataset
    facts: Fingerprint

    def rules(self) -> dict[str, Callable[[], Any]]:
        return {
            "grid.spacing": self.spacing,
            "grid.size": self.patch,
            "model.blocks": lambda: self.blocks(self.sides),
            "model.filters": lambda: max(self.effort.filters, -(-self.dataset.classes // 8) * 8),
            "grid.window": self.window,
            "train.batch_size": self.batch_size,
            "train.max_steps": lambda: None if self.flat["train.max_epochs"] else self.effort.steps,
            "train.validate_every": self.validate_every,
            "train.lr": self.rate,
            "train.normalise": self.normalise,
            "train.ct_levels": self.ct_levels,
            "augment": self.augment,
            "train.flips": self.flips,
            "train.jitter": lambda: self.preset("train", "jitter"),
            "augment.turns": self.turns,
            **{
                f"augment.{key}": lambda key=key: self.preset("augment", key)
                for key in ("rotation", "scale", "gamma", "noise", "blur")
            },
        }

    @property
    def effort(self) -> Effort:
        return EFFORTS[self.flat.get("train.budget") or BUDGETS[0], self.dataset.dims]

    @property
    def is_resized(self) -> bool:
        return self.flat["grid.kind"] == "resized"

    @property
    def steps_mm(self) -> np.ndarray:
        """The working spacing, along an array's axes."""
        given = self.flat.get("grid.spacing")
        if given is None:
            return self.facts.spacing
        return np.array(per_axis("grid.spacing", given, self.dataset.dims), float)

    @property
    def sides(self) -> tuple[int, ...]:
        return per_axis("grid.size", self.flat["grid.size"], self.dataset.dims)

    @property
    def settings(self) -> ArmSettings:
        return ArmSettings.before_planning(self.flat)

    def spacing(self) -> Any:
        """The median's, or coarser where cases are too large for the budget to get through."""
        own, extent = self.facts.spacing, self.facts.extent()
        fitting = _solve(lambda s: -np.prod(extent / np.maximum(own, s)), -self.effort.case)
        coarsest = min(fitting, min(self.facts.thickness) / THINNEST)
        if coarsest > 1.2 * own.min():
            return _setting(np.maximum(own, float(f"{coarsest:.2g}")))
        spaced = any(case.geometry for case in self.dataset.split("train"))
        return _setting(own) if spaced else None

    def patch(self) -> Any:
        """As near to a cube in millimetres as the cases allow."""
        extent, steps = self.facts.extent(), self.steps_mm
        if self.is_resized:
            shape = extent / steps
            thin = steps > 2 * steps.min()  # thick slices are few enough already
            shrink = (self.effort.batch / 2 / shape.prod()) ** (1 / np.count_nonzero(~thin))
            sides = np.where(thin, shape, shape * min(1, shrink))
        else:
            reach = _solve(lambda mm: np.prod(np.minimum(extent, mm) / steps), self.effort.patch)
            sides = np.minimum(extent, reach) / steps
        whole = np.maximum(sides.round(), 1).astype(int).tolist()
        levels = plan_levels(self.blocks(whole), whole, steps.tolist())
        stride = np.prod([level.stride for level in levels], axis=0)
        return _setting(np.maximum((sides / stride).round(), 1).astype(int) * stride)

    def blocks(self, sides: Any) -> int:
        return int(np.clip(math.log2(max(sides) / 4), 1, self.effort.blocks))

    def window(self) -> Any:
        """Our networks have batch norm, so larger windows change nothing but the seams."""
        if not self.flat["model._target_"].startswith("workbench."):
            return None
        if self.flat["train.sampling"] == "tiles":
            return None
        larger = np.multiply(self.sides, PATCHES_A_WINDOW[self.dataset.dims]).astype(int)
        return _setting(np.minimum(larger, np.maximum(self.sides, 1024)))

    def batch_size(self) -> int:
        fitting = round(self.effort.batch / math.prod(self.sides))
        return int(np.clip(fitting, 2, LARGEST_BATCH[self.dataset.dims]))

    def _seen(self, split: str) -> float:
        """The pixels that training sees, in multiples of those of a split."""
        settings = self.settings
        pixels = sum(math.prod(grid.shape) for grid in _grids(settings, self.dataset, split))
        steps = budget(settings, self.dataset).steps
        return steps * settings.train.batch_size * math.prod(self.sides) / pixels

    def validate_every(self) -> int | None:
        if self.flat["train.max_epochs"]:
            return None
        # A step costs three forward passes.
        times = int(np.clip(3 * VALIDATION_SHARE * self._seen("val"), 4, 10))
        return math.ceil(budget(self.settings, self.dataset).steps / times)

    @property
    def ct_channels(self) -> list[bool]:
        return self.facts.ct_channels(self.dataset)

    def rate(self) -> float:
        if (quick := RATES.get(self.flat["optimiser"])) is None:
            return OTHER_RATE
        return quick / SLOWER.get(self.flat["train.budget"], 1)

    def normalise(self) -> str:
        return "ct" if any(self.ct_channels) else "standardise"

    def ct_levels(self) -> Any:
        if self.flat["train.normalise"] != "ct":
            return None
        chosen = self.ct_channels if any(self.ct_channels) else [True] * len(self.ct_channels)
        return [self.facts.levels(n) if is_ct else None for n, is_ct in enumerate(chosen)]

    def augment(self) -> str:
        seen = self._seen("train") * (self.effort.filters / 8) ** 2
        return [name for name, passes in PASSES.items() if seen >= passes][-1]

    def preset(self, group: str, key: str) -> float:
        path = shipped("conf") / "augment" / f"{self.flat['augment']}.yaml"
        values = yaml.safe_load(path.read_bytes()) if path.exists() else {}
        return values.get(group, {}).get(key, 0.0)

    def flips(self) -> Any:
        """Never along an axis that tells two structures apart."""
        dims, barred = self.dataset.dims, self.facts.ordered_axes
        if dims == 3 and self.dataset.split("train")[0].geometry:
            barred |= {0, 1}  # a body is symmetric only from left to right
        free = [AXES[dims - 1 - axis] for axis in reversed(range(dims)) if axis not in barred]
        return self.flat["augment"] != "none" and (len(free) == dims or free or False)

    def turns(self) -> bool:
        return self.dataset.dims == 2 and self.flat["train.flips"] is True


def _solve(rising: Callable[[float], Any], target: float) -> float:
    """Where a rising function reaches a value, by bisection."""
    low, high = 1e-9, 1e9
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return high


def _setting(along_array: np.ndarray) -> Any:
    values = [float(f"{v:.4g}") if isinstance(v, float) else v for v in along_array.tolist()]
    return values[0] if len(set(values)) == 1 else values[::-1]


def _grids(settings: ArmSettings, dataset: Dataset, split: str = "train") -> list[WorkingGrid]:
    return [WorkingGrid.of(c.mask.shape, c.geometry, settings.grid) for c in dataset.split(split)]


def budget(settings: ArmSettings, dataset: Dataset) -> Budget:
    patch = settings.grid.patch(dataset.dims)
    tiles = sum(math.prod(grid.tile_counts(patch)) for grid in _grids(settings, dataset))
    return settings.train.limits(tiles)


@dataclass(frozen=True)
class NetworkShape:
    channels: int
    classes: int
    patch: tuple[int, ...]
    spacing: tuple[float, ...]


def network_shape(settings: ArmSettings, dataset: Dataset) -> NetworkShape:
    spacing = np.median([grid.spacing for grid in _grids(settings, dataset)], axis=0).tolist()
    patch = settings.grid.patch(dataset.dims)
    return NetworkShape(dataset.pixels.channels, dataset.classes, patch, tuple(spacing))


def useful_threads(settings: ArmSettings, dims: int) -> int:
    """Set by the arm, never by the sweep: CPU arithmetic depends on it."""
    pixels = settings.train.batch_size * math.prod(settings.grid.patch(dims))
    return max(1, min(pixels // (PIXELS_A_THREAD * (2 if dims == 3 else 1)), MOST_THREADS))


def describe(flat: Mapping[str, Any], dataset: Dataset) -> str:
    """Planned settings, in a line."""
    settings = ArmSettings.from_flat(flat)
    shape, train = network_shape(settings, dataset), settings.train
    patch, spacing = (
        " x ".join(f"{n:.4g}" for n in each[::-1]) for each in (shape.patch, shape.spacing)
    )
    if any(case.geometry for case in dataset.split("train")):
        resolution = f"at {spacing} mm"
    elif (shrunk := max(shape.spacing)) == 1:
        resolution = "at full resolution"
    else:
        resolution = f"at {1 / shrunk:.0%} of the resolution"
    network = ", ".join(
        f"{flat[f'model.{key}']} {key}" for key in ("filters", "blocks") if f"model.{key}" in flat
    )
    parts = [
        f"{dataset.dims}-D patches of {patch} {resolution}",
        network,
        f"{budget(settings, dataset).steps:,} steps of {train.batch_size}",
        f"lr={train.lr:g}, normalise={train.normalise}, augment={flat.get('augment', 'flips')}",
    ]
    return "; ".join(filter(None, parts))
