"""Kept weights, with what it takes to use them away from the data set."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save

from workbench.data.dataset import PixelFormat
from workbench.messages import UserError
from workbench.training.settings import ArmSettings
from workbench.training.targets import Network


@dataclass(frozen=True)
class Trained:
    network: Network
    pixels: PixelFormat
    labels: list[int]  # the label value of each class after background

    def save(self, path: Path) -> None:
        tensors = {k: v.cpu().contiguous().clone() for k, v in self.network.state_dict().items()}
        facts = json.dumps({"pixels": vars(self.pixels), "labels": self.labels})
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(save(tensors, {"workbench": facts}))

    @classmethod
    def load(cls, path: Path, settings: ArmSettings) -> "Trained":
        if not path.exists():
            raise UserError(
                f"{path} is gone: the record was pruned or exported. Use the original store, "
                "or train the arm again into a new one."
            )
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["workbench"])
        pixels = PixelFormat(**facts["pixels"])
        network = Network(settings.model, pixels.channels, len(facts["labels"]) + 1)
        try:
            network.load_state_dict(load_file(path))
        except RuntimeError as error:
            raise UserError(f"{path} does not fit the model as its code now stands.") from error
        return cls(network, pixels, facts["labels"])
