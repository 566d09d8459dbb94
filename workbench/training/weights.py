"""Kept weights, with what it takes to use them away from the data set."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save

from workbench.data.pixels import PixelFormat
from workbench.files import parse_json
from workbench.messages import UserError
from workbench.training.recipe import NetworkShape
from workbench.training.settings import ArmSettings
from workbench.training.targets import Network

FORMAT_1 = {"plan": {}, "spacing": (1, 1)}  # what its weights do not say


@dataclass(frozen=True)
class Trained:
    network: Network
    settings: ArmSettings
    plan: dict[str, Any]  # the values of the settings that were `auto`
    pixels: PixelFormat
    labels: list[int]  # the label value of each class after background

    def save(self, path: Path) -> None:
        tensors = {k: v.cpu().contiguous().clone() for k, v in self.network.state_dict().items()}
        facts = {"pixels": vars(self.pixels), "labels": self.labels, "plan": self.plan}
        facts["spacing"] = self.network.shape.spacing
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(save(tensors, {"workbench": json.dumps(facts)}))

    @classmethod
    def load(cls, path: Path, flat: Mapping[str, Any]) -> "Trained":
        if not path.exists():
            raise UserError(
                f"{path} is gone: the record was pruned or exported. Use the original store, "
                "or train the arm again into a new one."
            )
        with safe_open(path, "pt") as file:
            facts = FORMAT_1 | parse_json(file.metadata()["workbench"])
        settings = ArmSettings.from_flat({"model.main_output": 0, **flat, **facts["plan"]})
        pixels, spacing = PixelFormat(**facts["pixels"]), tuple(facts["spacing"])
        patch = settings.grid.patch(len(spacing))
        shape = NetworkShape(pixels.channels, len(facts["labels"]) + 1, patch, spacing)
        network = Network(settings.model, shape)
        try:
            network.load_state_dict(load_file(path))
        except RuntimeError as error:
            raise UserError(f"{path} does not fit the model as its code now stands.") from error
        return cls(network, settings, facts["plan"], pixels, facts["labels"])
