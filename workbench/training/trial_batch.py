"""Trying an arm on two made-up tiles, so that a wrong setting stops a sweep before it trains."""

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
        raise UserError(f"The {stage} fails on a trial batch: {explain(error)}") from error


def card_count() -> int:
    return torch.cuda.device_count()
