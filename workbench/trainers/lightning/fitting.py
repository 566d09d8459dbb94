"""Training a user's module under an ordinary Trainer, and predicting with it."""

import sys
import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from hydra.utils import get_object, instantiate
from torch import Tensor

from workbench.files import replacing
from workbench.messages import UserError, some
from workbench.scoring.arrays import Prediction
from workbench.store.attempts import CHECKPOINT_FILE
from workbench.store.manifests import Training
from workbench.trainers.case_list import to_predict, write_case_list
from workbench.trainers.contract import CaseImage, Result, Task, label_values
from workbench.trainers.lightning import Lightning
from workbench.trainers.lightning.loaders import (
    loaders,
    padded,
    patch_of,
    rounded_up,
    standardised,
)
from workbench.trainers.lightning.modules import (
    Curves,
    as_callback,
    class_planes,
    is_label_map,
    lightning_of,
    output_of,
    overrides,
)
from workbench.trainers.orientation import refuse_turned
from workbench.training import machine
from workbench.training.sliding_window import Windows, through_windows

CHECKPOINT_SECONDS = 300
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
PREDICT_BATCHES = (
    "Give the DataModule a predict_dataloader over the cases outside train. Its batches are "
    "dictionaries with `image` and `case`, the names from the list of cases."
)


class Progress(Curves):
    """Tells the sweep how far the run is, and leaves a checkpoint for a restart."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.reported, self.saved = task, 0.0, time.monotonic()

    def on_train_batch_end(self, trainer: Any, *rest: Any) -> None:
        super().on_train_batch_end(trainer, *rest)
        if time.monotonic() - self.reported > 1:
            self.reported, steps = time.monotonic(), trainer.estimated_stepping_batches
            loss = float(self.losses[-1]) if self.losses else None
            known = int(steps) if 0 < steps < np.inf else None
            self.task.report(trainer.global_step, known, loss, self.history)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        super().on_train_epoch_end(trainer, module)
        if time.monotonic() - self.saved > CHECKPOINT_SECONDS:
            with replacing(self.task.work / CHECKPOINT_FILE) as draft:
                trainer.save_checkpoint(draft)
            self.saved = time.monotonic()


class Fit:
    def __init__(self, settings: Lightning, task: Task, trial: bool = False) -> None:
        self.settings, self.task = settings, task
        self.machine = machine.prepare(task.threads, device=task.device)
        get_object(settings.module["_target_"])  # first, since its file may set a seed of its own
        lightning_of(None).seed_everything(task.seed, workers=True, verbose=False)
        if monai := sys.modules.get("monai"):  # whose transforms have generators of their own
            monai.utils.set_determinism(task.seed)
        self.module = _make(settings.module)
        lightning = lightning_of(self.module)
        if not isinstance(self.module, lightning.LightningModule):
            raise UserError(
                f"{settings.module['_target_']} is not a LightningModule. For a plain network, "
                "put the file in model/ and keep the built-in trainer."
            )
        self.module.prepare_data = lambda: None  # it would load cases of the module's own choice
        self.data: Any = None
        if settings.datamodule:
            self.data = _make(settings.datamodule, cases=write_case_list(task))
        self.progress = as_callback(Progress)(task)
        options = QUIET | _make(settings.fit)
        callbacks = options.pop("callbacks", None) or []
        callbacks = list(callbacks.values()) if isinstance(callbacks, Mapping) else callbacks
        keeps = any(isinstance(each, lightning.callbacks.Checkpoint) for each in callbacks)
        for each in callbacks:  # so that no run takes another's weights
            if isinstance(each, lightning.callbacks.ModelCheckpoint):
                each.dirpath = str(task.work.absolute() / "work")
        # One process, also within a SLURM job, which Lightning would otherwise try to manage.
        alone = import_module(f"{lightning.__name__}.plugins.environments").LightningEnvironment()
        self.trainer = lightning.Trainer(
            **{"enable_checkpointing": keeps, "plugins": [alone], **options},
            callbacks=[*callbacks, self.progress],
            accelerator=self.machine.device.type,
            devices=1,
            default_root_dir=task.work / "work",
            fast_dev_run=trial,
        )

    def trial(self) -> list[str]:
        self._fit()
        next(self._predictions())
        remarks = []
        if overrides(self.module, "train_dataloader"):
            remarks.append("its own data loaders are not used, since the sweep chooses the cases.")
        if self.task.dataset.has_ignored and not self.data:
            remarks.append("it trains on ignored pixels as background. They are not scored.")
        return remarks

    def run(self) -> Result:
        self._fit()
        chooser = self.trainer.checkpoint_callback
        facts = {"steps": self.trainer.global_step, "precision": _precision(self.trainer)}
        if getattr(chooser, "monitor", None) and chooser.best_model_path:
            best = torch.load(chooser.best_model_path, "cpu", weights_only=False)
            self.module.load_state_dict(best["state_dict"])
            facts["kept_step"] = best["global_step"]
        training = Training(device=self.machine.name, **facts)
        predictions = refuse_turned(self._predictions(), self.task.dataset)
        return Result(predictions, self.progress.history, training)

    def _fit(self) -> None:
        given: dict[str, Any] = {"datamodule": self.data}
        if not self.data:
            train, val = loaders(self.settings.loader, self.task.dataset)
            validates = overrides(self.module, "validation_step")
            given = {"train_dataloaders": train, "val_dataloaders": val if validates else None}
        saved = self.task.work / CHECKPOINT_FILE
        self.trainer.fit(self.module, **given, ckpt_path=saved if saved.exists() else None)

    def _predictions(self) -> Iterator[Prediction]:
        self.module.to(self.machine.device).eval()
        outputs = self._of_datamodule() if self.data else self._of_images()
        return (self._prediction(case, output) for case, output in outputs)

    @torch.no_grad()
    def _of_images(self) -> Iterator[tuple[CaseImage, Tensor]]:
        dataset, loader = self.task.dataset, self.settings.loader
        patch = patch_of(loader, dataset)
        for index, case in enumerate(self.task.to_predict):
            image = standardised(dataset.pixels.conform(case.image.read())).to(self.machine.device)
            shape = image.shape[1:]
            if overrides(self.module, "predict_step"):
                whole = padded(image, rounded_up(shape))[None]
                batch = {"image": whole} if loader.batch == "dict" else (whole, None)
                box: tuple[Any, ...] = (..., *map(slice, shape))
                yield case, output_of(self.module, batch, index)[0][box]
                continue
            image = padded(image, patch).movedim(0, -1)
            windows = [
                Windows(side, [*range(0, length - side, max(side // 2, 1)), length - side])
                for length, side in zip(image.shape[:-1], patch, strict=True)
            ]
            zeros = image.new_zeros(image.shape[-1])
            output = through_windows(self._forward, image, zeros, windows, "gaussian", 2**18)
            yield case, output[:, *map(slice, shape)]

    def _forward(self, windows: Tensor) -> Tensor:
        output = output_of(self.module, [windows.movedim(-1, 1).contiguous()], 0)
        if output.shape[2:] != windows.shape[1:-1]:
            raise UserError(
                f"forward gives the shape {tuple(output.shape)} for patches of "
                f"{tuple(windows.shape[1:-1])}. It must be (batch, class, *space)."
            )
        return output

    @torch.no_grad()
    def _of_datamodule(self) -> Iterator[tuple[CaseImage, Tensor]]:
        base = lightning_of(self.module).LightningDataModule
        if type(self.data).predict_dataloader is base.predict_dataloader:
            raise UserError(PREDICT_BATCHES)
        self.data.setup("predict")
        cases = to_predict(self.task)
        for index, batch in enumerate(self.data.predict_dataloader()):
            if not isinstance(batch, Mapping) or "case" not in batch:
                raise UserError(PREDICT_BATCHES)
            if unknown := [name for name in batch["case"] if name not in cases]:
                raise UserError(
                    f"The predict_dataloader gave the case {some(map(repr, unknown))}, which is in "
                    f"train or not in the list. {PREDICT_BATCHES}"
                )
            moved = self.module.transfer_batch_to_device(batch, self.machine.device, 0)
            outputs = output_of(self.module, moved, index)
            yield from zip(map(cases.__getitem__, batch["case"]), outputs, strict=True)

    def _prediction(self, case: CaseImage, output: Tensor) -> Prediction:
        values, shape = label_values(self.task.dataset.labels.names), tuple(case.image.shape[:-1])
        output = output[None] if output.ndim == len(shape) else output
        planes = None if is_label_map(output) else class_planes(output)
        classes = output[0].long().cpu().numpy() if planes is None else planes.argmax(0)
        fits = classes.max() < len(values) if planes is None else len(planes) == len(values)
        if classes.shape != shape or not fits:
            raise UserError(
                f"The prediction for {case.name} has the shape {tuple(output.shape)}. It must be "
                f"{(len(values), *shape)}: a channel for the background and for each class, on the "
                "image's own grid."
            )
        soft = None if planes is None else lambda: planes
        return Prediction(case.split, case.name, values[classes], probabilities=soft)


def _make(config: Mapping[str, Any], **more: Any) -> Any:
    made = instantiate(dict(config), _convert_="all", _partial_="_target_" in config)
    return made(**more) if "_target_" in config else made


def _precision(trainer: Any) -> str:
    return {"32-true": "float32", "bf16-mixed": "bf16"}.get(trainer.precision, trainer.precision)
