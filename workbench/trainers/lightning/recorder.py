"""A Lightning callback that records a run when it is tested."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.formats.extensions import stem
from workbench.messages import UserError
from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
from workbench.trainers.from_python import Place, record
from workbench.trainers.lightning.modules import (
    Curves,
    as_callback,
    class_planes,
    is_label_map,
    output_of,
    probabilities,
)


def recorder(store: Place, arm: str, *, seed: int, **options: Any) -> Any:
    """A callback that passes the cases of `trainer.test` to `record`, with these options.

    The settings are the module's hparams, and the history is what it logged.
    """
    return as_callback(Recorder)(store, arm, {"seed": seed, **options})


class Recorder(Curves):
    def __init__(self, store: Place, arm: str, options: dict[str, Any]) -> None:
        super().__init__()
        self.store, self.arm, self.options = store, arm, options
        metrics = parse_metrics(options.get("metrics", DEFAULT_METRICS))
        soft = any(each.formula.needs_probabilities for each in metrics)
        self.needs_probabilities = soft or options.get("threshold") is not None

    def on_test_start(self, trainer: Any, module: Any) -> None:
        if trainer.world_size > 1:
            raise UserError("Each device would see a part of the cases. Test with devices=1.")
        self.references: dict[str, np.ndarray] = {}
        self.predictions: dict[str, np.ndarray] = {}

    def on_test_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int, *_: int
    ) -> None:
        masks = batch.get("label", batch.get("mask")) if isinstance(batch, Mapping) else batch[1]
        if masks is None:
            raise UserError("A test batch needs its masks under `label` or `mask`.")
        for place, output in enumerate(output_of(module, batch, index)):
            name, mask = _name(batch, place) or f"case-{len(self.references)}", masks[place]
            if name in self.references:
                raise UserError(f"The test batches hold {name} twice. Give each case once, whole.")
            self.references[name], self.predictions[name] = self._arrays(name, mask, output)

    def _arrays(self, name: str, mask: Any, output: Any) -> tuple[np.ndarray, np.ndarray]:
        if output.shape == mask.shape and len(mask) > 1:  # no axis of channels, or one in both
            if output.is_floating_point() and not is_label_map(output[None]):
                output = probabilities(output, exclusive=False)
                output = output if self.needs_probabilities else output > 0.5
            return mask.cpu().numpy(), output.cpu().numpy()
        mask = mask[0] if len(mask) == 1 else mask
        output = output[None] if output.shape == mask.shape else output
        if output.shape[1:] != mask.shape:
            raise UserError(
                f"The mask of {name} has the shape {tuple(mask.shape)}, and its prediction "
                f"{tuple(output.shape)}. Give both the same size, and the mask one label a pixel."
            )
        truth = mask[None].cpu().numpy()  # so that a thin volume is not taken for channels
        if self.needs_probabilities and not is_label_map(output):
            return truth, class_planes(output)
        drawn = output[0].cpu().numpy() if is_label_map(output) else class_planes(output).argmax(0)
        return truth, drawn.astype(np.min_scalar_type(int(drawn.max())))

    def on_test_end(self, trainer: Any, module: Any) -> None:
        seen: dict[str, Any] = {"settings": dict(module.hparams), "history": self.history}
        record(self.store, self.arm, self.references, self.predictions, **seen | self.options)


def _name(batch: Any, place: int) -> str | None:
    """The batch's own, or that of the file that MONAI read."""
    if not isinstance(batch, Mapping):
        return None
    if "case" in batch:
        name = batch["case"][place]
        return str(name.item() if hasattr(name, "item") else name)
    file = getattr(batch["image"][place], "meta", {}).get("filename_or_obj")
    return stem(Path(file)) if isinstance(file, str) else None
