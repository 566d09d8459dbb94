"""Trying an arm on two made-up patches, so that a wrong setting stops a sweep before it trains."""

import sys
import traceback

import torch
from torch import Tensor

from workbench.data.dataset import Dataset
from workbench.messages import UserError, explain
from workbench.training.losses import one_hot
from workbench.training.machine import Machine
from workbench.training.recipe import network_shape
from workbench.training.settings import ArmSettings
from workbench.training.targets import Loss, Network, build_optimiser

SIDE = {2: 64, 3: 16}  # where the model allows it: a full patch would take seconds
MOST_UNTRAINED = 0.1
SQUASHING = ("Softmax", "Sigmoid")  # among autograd's names


def try_batch(settings: ArmSettings, dataset: Dataset, machine: Machine) -> list[str]:
    """Raise UserError unless the arm can take a step. Returns what its user should know."""
    if settings.grid.mirror and not settings.train.flipped_axes(dataset.dims):
        raise UserError(
            "grid.mirror averages over the flips that training uses, and this arm uses none. "
            "Add augment=flips, or name the axes, as in train.flips=[x]."
        )
    stage, shape = "model", network_shape(settings, dataset)
    try:
        torch.manual_seed(0)
        network = Network(settings.model, shape)
        network.initialise(None)
        machine.place(network)
        outputs = _outputs(network, min(settings.train.batch_size, 2), machine)
        _refuse_probabilities(network, outputs[0])
        stage = "loss"
        loss = machine.place(Loss(settings.loss, settings.train.batch_dice, dataset.has_ignored))
        _require_gradient(loss, outputs[0])
        labels = torch.zeros_like(outputs[0][:, 0], dtype=torch.long)
        loss.of_outputs(outputs, labels, torch.ones_like(outputs[0]))
        stage = "model"
        if not outputs[0].requires_grad:
            raise UserError("The model's output has no gradient, so nothing would be learnt.")
        torch.stack([each.square().mean() for each in outputs]).sum().backward()
        stage = "optimiser"
        build_optimiser(settings.optimiser, network, settings.train.lr, graphed=False).step()
    except UserError:
        raise
    except Exception as error:  # the user's code may raise anything
        advice = _own_lines(error, settings)
        if advice and stage == "loss":
            space = ", ".join("zyx"[-dataset.dims :])
            advice += (
                f"\nA loss gets logits (batch, {shape.classes}, {space}), with class 0 the "
                f"background, and whole labels (batch, {space}). `truth: one_hot` in its YAML "
                "gives it float labels of the logits' shape."
            )
        raise UserError(f"The {stage} fails on a trial batch: {explain(error)}{advice}") from error
    return _untrained(network)


def _outputs(network: Network, batch: int, machine: Machine) -> list[Tensor]:
    def of_size(sides: list[int]) -> list[Tensor]:
        images = torch.randn(batch, *sides, network.shape.channels, device=machine.device)
        return network.outputs(images.movedim(-1, 1))

    patch = network.shape.patch
    small = [
        min(a, max(SIDE[len(patch)], 2 * b)) for a, b in zip(patch, network.stride, strict=True)
    ]
    try:
        return of_size(small)
    except UserError:
        raise
    except Exception:  # perhaps a model that is built for one size
        return of_size(list(patch))


def _refuse_probabilities(network: Network, logits: Tensor) -> None:
    """By how they were made, since a new network's logits may also lie between 0 and 1."""
    if logits.min() < 0 or logits.max() > 1:
        return
    node, squashed = logits.grad_fn, False
    while node and not squashed and not node.name().startswith(("Convolution", "Addmm")):
        squashed = node.name().startswith(SQUASHING)
        node = next((each for each, _ in node.next_functions if each), None)
    if squashed or (logits.sum(1) - 1).abs().max() < 1e-4:
        raise UserError(
            f"{type(network.model).__name__} gives probabilities, and the loss expects logits. "
            "Remove its last softmax or sigmoid."
        )


def _require_gradient(loss: Loss, like: Tensor) -> None:
    logits = torch.randn_like(like).requires_grad_()
    labels = torch.randint(like.shape[1], like[:, 0].shape, device=like.device)
    value = loss(logits, labels, 1 - 2 * one_hot(logits, labels))
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise UserError("The loss must give one number, as a tensor.")
    if value.requires_grad:
        value.backward()
    if logits.grad is None or not logits.grad.any():
        raise UserError(
            "The loss gives the logits no gradient, so nothing would be learnt. Look for argmax, "
            "round, a comparison, detach(), item() or NumPy between the logits and its value."
        )
    if not logits.grad.isfinite().all():
        raise UserError("The loss has a gradient that is not finite, on ordinary logits.")


def _untrained(network: Network) -> list[str]:
    free = {name: p for name, p in network.model.named_parameters() if p.requires_grad}
    idle = {name: p.numel() for name, p in free.items() if p.grad is None}
    total = sum(p.numel() for p in free.values())
    if sum(idle.values()) <= MOST_UNTRAINED * total:
        return []
    said = (
        f"{sum(idle.values()):,} of {type(network.model).__name__}'s {total:,} parameters get no "
        f"gradient and would never be trained, such as {next(iter(idle))}."
    )
    if 2 * sum(idle.values()) > total:
        raise UserError(
            f"{said} If it has several outputs, check model.main_output. "
            "To leave a part untrained on purpose, set its requires_grad to False."
        )
    return [said]


def _own_lines(error: Exception, settings: ArmSettings) -> str:
    """Where the user's own code raised."""
    groups = settings.model, settings.loss, settings.optimiser
    targets = (str(group.get("_target_", "")) for group in groups)
    modules = (sys.modules.get(target.rpartition(".")[0]) for target in targets)
    files = {getattr(m, "__file__", None) for m in modules if m and "workbench." not in m.__name__}
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(f"\n  at {f.filename}, line {f.lineno}" for f in frames if f.filename in files)
