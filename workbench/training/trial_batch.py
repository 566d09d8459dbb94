"""Trying an arm on two made-up tiles, so that a wrong setting stops a sweep before it trains."""

import sys
import traceback

import torch

from workbench.messages import UserError, explain
from workbench.training.settings import ArmSettings
from workbench.training.targets import Loss, Network

SIDE = 64  # where the model allows it: a full tile would take seconds


def try_batch(settings: ArmSettings, channels: int, classes: int) -> None:
    """Raise UserError unless the model and the loss can be built and give a gradient."""
    stage = "model"
    try:
        network = Network(settings.model, channels, classes)
        size, batch = settings.grid.size, min(settings.train.batch_size, 2)
        small = min(size, max(SIDE, 2 * network.stride))
        try:
            logits = network(torch.rand(batch, channels, small, small))
        except Exception:  # perhaps a model that is built for one size
            logits = network(torch.rand(batch, channels, size, size))
        stage = "loss"
        logits = logits.detach().requires_grad_()
        labels = torch.randint(classes, logits[:, 0].shape)
        loss = Loss(settings.loss)(logits, labels, torch.zeros_like(logits))
        if loss.numel() != 1 or not loss.requires_grad:
            raise UserError("The loss must give one number that depends on the logits.")
    except UserError:
        raise
    except Exception as error:  # the user's code may raise anything
        advice = _own_lines(error, settings)
        if advice and stage == "loss":
            advice += (
                f"\nA loss gets logits (batch, {classes}, y, x), with class 0 the background, "
                "and whole labels (batch, y, x). `truth: one_hot` in its YAML gives it float "
                "labels of the logits' shape."
            )
        raise UserError(f"The {stage} fails on a trial batch: {explain(error)}{advice}") from error


def _own_lines(error: Exception, settings: ArmSettings) -> str:
    """Where the user's own code raised."""
    targets = (str(group.get("_target_", "")) for group in (settings.model, settings.loss))
    modules = (sys.modules.get(target.rpartition(".")[0]) for target in targets)
    files = {getattr(m, "__file__", None) for m in modules if m and "workbench." not in m.__name__}
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(f"\n  at {f.filename}, line {f.lineno}" for f in frames if f.filename in files)


def card_count() -> int:
    return torch.cuda.device_count()
