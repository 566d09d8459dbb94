"""pyplatypus at its defaults on the FIVES recipe. Runs in an environment of its own."""

import os
import sys
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

from clock import paced, report, seconds
from pyplatypus.engine import Engine
from pyplatypus.spec.loader import from_dict


def main(folder: Path) -> None:
    for split in "train", "test":  # it wants a folder for each case
        for file in folder.glob(f"{split}/*/*.png"):
            link = folder / "nested" / split / file.stem / file.parent.name / file.name
            link.parent.mkdir(parents=True)
            link.hardlink_to(file)
    data = {
        "train_path": str(folder / "nested/train"),
        "validation_path": str(folder / "nested/test"),
        "colormap": [[0, 0, 0], [255, 255, 255]],
    }
    model = {
        "name": "unet",
        "input_shape": [512, 512],
        "splits": [4, 4],
        "batch_size": 4,
        "loss": {"name": "cce_dice"},
        "metrics": [{"name": "dice"}, {"name": "iou"}],
        "augmentation": [{"name": "HorizontalFlip"}, {"name": "VerticalFlip"}],
    }
    skeletons = [{"name": "cldice", "iterations": 12}]
    scoring = model | {"name": "scoring", "metrics": model["metrics"] + skeletons}
    spec = {"task": "semantic_segmentation", "data": data, "models": [model, scoring]}
    engine = Engine(from_dict(spec | {"output_dir": str(folder / "output")}))
    for each in engine.spec.models:
        object.__setattr__(each, "fit", False)  # build the networks, and time the steps ourselves
    engine.fit()
    run, steps = engine.runs["unet"], []
    loader = engine.loader(run.spec, "train", augmented=True, shuffle=True)
    run.trainer.fit(paced(loader, steps), epochs=1)
    case = seconds(lambda: engine.evaluate_cases("scoring"))
    report(steps, case / len(list(folder.glob("test/images/*"))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
