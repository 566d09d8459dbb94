"""nnU-Net as a trainer. Each run gets a data set of its own, which holds no held-out mask."""

import re
import shutil
import sys
from collections.abc import Mapping
from functools import partial
from os.path import expanduser
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workbench.data.dataset import IGNORED, Case, Dataset
from workbench.files import read_json, write_json
from workbench.formats.geometry import Geometry
from workbench.formats.volumes import write_volume
from workbench.messages import UserError
from workbench.scoring.arrays import Prediction
from workbench.store.arms import OF_THE_MACHINE
from workbench.store.manifests import Training
from workbench.trainers.contract import CaseImage, Cost, Result, Task, UserTrainer, label_values
from workbench.trainers.import_path import Environment, ImportPath, own_folders
from workbench.trainers.own_code import OwnCode
from workbench.trainers.program import LOG_FILE, output_folder, run_program
from workbench.training.settings import group
from workbench.validation import Count, Settings

DATASET = "Dataset001_workbench"
TRAINER_CLASSES = "nnunetv2.training.nnUNetTrainer"
THREADS = 12  # nnU-Net's own number of processes that augment


class NnUNetSettings(Settings):
    python: str | None = None
    configuration: Literal["2d", "3d_fullres", "3d_lowres"] | None = None
    trainer_class: str
    planner: str = "ExperimentPlanner"
    epochs: Count | None = None
    epoch_steps: Count | None = None


class NnUNet(UserTrainer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = NnUNetSettings.checked(group(settings, "trainer"), "trainer")
        self.python = expanduser(self.settings.python or sys.executable)  # noqa: PTH111
        self.environment = Environment(self.python)

    @staticmethod
    def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in settings.items() if v is not None and k not in OF_THE_MACHINE}

    def own_code(self) -> OwnCode:
        """A trainer class in the user's module, or in their own clone of nnU-Net."""
        code, name = OwnCode(), self.settings.trainer_class
        path = ImportPath((), self.environment.find_spec, own_folders())
        if "." in name:
            code.add_module(name, path)
        elif (found := list(path.modules_along(TRAINER_CLASSES))) and not found[0].is_library:
            root = found[0].path.parents[1]
            for file in root.joinpath(*TRAINER_CLASSES.split(".")).rglob("*.py"):
                if re.search(rf"^class {re.escape(name)}\b", file.read_text("utf-8"), re.MULTILINE):
                    code.add_module(".".join(file.relative_to(root).with_suffix("").parts), path)
        return code

    def cost(self, dataset: Dataset) -> Cost:
        epochs, steps = self.settings.epochs, self.settings.epoch_steps
        return Cost(THREADS, epochs and steps and epochs * steps, ("trainer",))

    def check(self, dataset: Dataset, device: str) -> list[str]:
        if not self.environment.find_spec("nnunetv2"):
            raise UserError(
                f"{self.python} is not a Python that has nnunetv2. Install it in an environment "
                "of its own, and add trainer.python=THAT_ENVIRONMENT/bin/python."
            )
        if dataset.dims == 2 and self.settings.configuration not in (None, "2d"):
            raise UserError("The images are pictures, so trainer.configuration can only be 2d.")
        regions = "nnU-Net learns the classes that make up the regions, not the regions themselves."
        return [regions] * bool(dataset.labels.regions)

    def train(self, task: Task) -> Result:
        work, out = task.work.absolute() / "work", output_folder(task)
        _write_dataset(task.dataset, work / "raw" / DATASET)
        shutil.rmtree(work / "images", ignore_errors=True)
        images = [
            _write_image(case, task.dataset, work / "images" / str(number))
            for number, case in enumerate(task.to_predict)
        ]
        usual = "2d" if task.dataset.dims == 2 else "3d_fullres"
        run = self.settings.model_dump() | {
            "configuration": self.settings.configuration or usual,
            "dataset": DATASET,
            "images": images,
            "out": str(out),
            "folders": own_folders(),
            "probabilities": task.needs_probabilities,
        }
        run |= {"seed": task.seed, "device": task.device, "threads": task.threads}
        write_json(work / "run.json", run)
        folders = {
            f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")
        }
        command = [self.python, str(Path(__file__).with_name("driver.py")), str(work / "run.json")]
        # A class from nnUNet_extTrainer would not be in the arm's id.
        variables = {"nnUNet_extTrainer": "", "nnUNet_n_proc_DA": str(task.threads)}
        history = run_program(command, task, out, folders | variables)
        facts = read_json(out / "facts.json")
        versions, values = facts.pop("versions"), label_values(task.dataset.labels.names)

        def prediction(number: int, case: CaseImage) -> Prediction:
            labels = values[np.load(out / f"{number}.npy").reshape(case.image.shape[:-1])]
            soft = partial(_probabilities, out / f"{number}-probabilities.npy", labels.shape)
            return Prediction(case.split, case.name, labels, probabilities=soft)

        made = (prediction(*each) for each in enumerate(task.to_predict))
        return Result(made, history, Training(**facts), task.work / LOG_FILE, versions)


def _probabilities(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.load(path).reshape(-1, *shape)


def _write_dataset(dataset: Dataset, folder: Path) -> None:
    if (folder / "dataset.json").exists():  # by an earlier start
        return
    split: dict[str, list[str]] = {"train": [], "val": []}
    for number, case in enumerate(dataset.cases):
        split[case.split].append(name := f"case{number:06}")
        _write_image(CaseImage.of(case), dataset, folder / "imagesTr" / name)
        classes = case.read_classes()
        classes[classes == IGNORED] = dataset.classes
        write_volume(folder / "labelsTr" / f"{name}.nii.gz", classes, _axes(case))
    labels = ["background", *(f"class{n}" for n in range(1, dataset.classes))]
    labels += ["ignore"] * dataset.has_ignored
    write_json(folder / "splits_final.json", [split])
    description = {
        "channel_names": dict(enumerate("CT" if ct else "zscore" for ct in _ct_channels(dataset))),
        "labels": {name: value for value, name in enumerate(labels)},
        "numTraining": len(dataset.cases),
        "file_ending": ".nii.gz",
        "overwrite_image_reader_writer": "SimpleITKIO",
    }
    write_json(folder / "dataset.json", description)


def _ct_channels(dataset: Dataset) -> list[bool]:
    from workbench.training.fingerprint import Fingerprint

    return Fingerprint.of(dataset).ct_channels(dataset)


def _write_image(case: CaseImage, dataset: Dataset, stem: Path) -> list[str]:
    image = dataset.pixels.conform(case.image.read())
    paths = [f"{stem}_{channel:04}.nii.gz" for channel in range(image.shape[-1])]
    for channel, path in enumerate(paths):
        write_volume(Path(path), image[..., channel], _axes(case))
    return paths


def _axes(case: Case | CaseImage) -> Geometry | None:
    """Its spacing alone, which is all that nnU-Net reads of a header."""
    geometry = case.image.geometry
    return geometry and Geometry(np.diag([*geometry.spacing, 1.0]))
