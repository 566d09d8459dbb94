"""The eleven losses.

Each takes float logits (batch, class, y, x) and integer labels (batch, y, x), in torch's order.
Logarithms come from the logits, so that values and gradients stay finite when a class saturates.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from workbench.training.settings import require_choice, require_within

PIXELS = (2, 3)


def one_hot(logits: Tensor, labels: Tensor) -> Tensor:
    classes = torch.arange(logits.shape[1], device=logits.device)
    return (labels[:, None] == classes[:, None, None]).to(logits.dtype)


class SoftCounts(NamedTuple):
    """Per sample and class."""

    tp: Tensor
    fp: Tensor
    fn: Tensor

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> "SoftCounts":
        p, y = logits.softmax(1), one_hot(logits, labels)
        tp = (p * y).sum(PIXELS)
        return cls(tp, p.sum(PIXELS) - tp, y.sum(PIXELS) - tp)


def _true_class(values: Tensor, labels: Tensor) -> Tensor:
    return (values * one_hot(values, labels)).sum(1)


def _log_complement(log_p: Tensor) -> Tensor:
    """ln(1 - p). For a class that takes most of the probability, it is the sum of the others."""
    if log_p.shape[1] == 2:
        return log_p.flip(1)
    leading = log_p > -0.5
    others = log_p.masked_fill(leading, -torch.inf).logsumexp(1, keepdim=True)
    return torch.where(leading, others, torch.log1p(-log_p.clamp(max=-0.5).exp()))


def cce(logits: Tensor, labels: Tensor) -> Tensor:
    return -_true_class(logits.log_softmax(1), labels).mean()


def dice(logits: Tensor, labels: Tensor) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels)
    return 1 - ((2 * tp + 1) / (2 * tp + fp + fn + 1)).mean()


def cce_dice(logits: Tensor, labels: Tensor, cce_weight: float = 0.5) -> Tensor:
    require_within("loss.cce_weight", cce_weight, 0, 1)
    return cce_weight * cce(logits, labels) + (1 - cce_weight) * dice(logits, labels)


def focal(logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    require_within("loss.gamma", gamma, 0)
    log_p = logits.log_softmax(1)
    weights = (gamma * _true_class(_log_complement(log_p), labels)).exp()
    return -(weights * _true_class(log_p, labels)).mean()


def iou(logits: Tensor, labels: Tensor) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels)
    return 1 - ((tp + 1) / (tp + fp + fn + 1)).mean()


def _tversky_index(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
    require_within("loss.alpha", alpha, 0, 1)
    tp, fp, fn = SoftCounts.of(logits, labels)
    return (tp + 1) / (tp + alpha * fn + (1 - alpha) * fp + 1)


def tversky(logits: Tensor, labels: Tensor, alpha: float = 0.7) -> Tensor:
    return 1 - _tversky_index(logits, labels, alpha).mean()


def focal_tversky(
    logits: Tensor, labels: Tensor, alpha: float = 0.7, gamma: float = 1.33
) -> Tensor:
    require_within("loss.gamma", gamma, 0)
    # A power below 1 has no slope at 0.
    return (1 - _tversky_index(logits, labels, alpha)).clamp(min=1e-12).pow(gamma).mean()


def combo(
    logits: Tensor, labels: Tensor, cce_weight: float = 0.5, positive_weight: float = 0.5
) -> Tensor:
    require_within("loss.cce_weight", cce_weight, 0, 1)
    require_within("loss.positive_weight", positive_weight, 0, 1)
    log_p, y = logits.log_softmax(1), one_hot(logits, labels)
    terms = positive_weight * y * log_p + (1 - positive_weight) * (1 - y) * _log_complement(log_p)
    return -cce_weight * terms.mean() + (1 - cce_weight) * dice(logits, labels)


def lovasz(logits: Tensor, labels: Tensor) -> Tensor:
    p, y = (
        each.transpose(0, 1).flatten(1) for each in (logits.softmax(1), one_hot(logits, labels))
    )
    errors = (y - p).abs()
    with torch.no_grad():
        # Two classes have the same errors, so one sort serves both.
        order = _descending(errors[:1] if len(errors) == 2 else errors).expand_as(errors)
        inside = y.gather(1, order) > 0
        size = inside.sum(1, keepdim=True)
        left = (size - inside.cumsum(1)).to(p.dtype)
        union = left + torch.arange(1, inside.shape[1] + 1, device=p.device)
        # The Jaccard loss's increments in closed form: differences would drown in rounding.
        increments = torch.where(inside, 1, left / (union - 1).clamp(min=1)) / union
        weights = torch.empty_like(increments).scatter_(1, order, increments)
    return (errors * weights).sum() / (size > 0).sum()


def _descending(errors: Tensor) -> Tensor:
    """Each row's order. Non-negative floats sort as their bits do, and integers sort faster."""
    bits = errors.contiguous().view(torch.int32 if errors.element_size() == 4 else torch.int64)
    return torch.stack([row.argsort(stable=True) for row in -bits])


def generalized_dice(logits: Tensor, labels: Tensor) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels)
    sizes = one_hot(logits, labels).sum(PIXELS)
    weights = torch.where(sizes > 0, sizes**-2, 0)
    weights = torch.where(sizes > 0, weights, weights.amax(1, keepdim=True))
    weights = weights / weights.mean(1, keepdim=True)
    overlap, total = (weights * tp).sum(1), (weights * (2 * tp + fp + fn)).sum(1)
    return 1 - ((2 * overlap + 1) / (total + 1)).mean()


REGION_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    loss.__name__: loss
    for loss in (
        *(cce, dice, cce_dice, focal, iou, tversky),
        *(focal_tversky, combo, lovasz, generalized_dice),
    )
}


def boundary(
    logits: Tensor,
    labels: Tensor,
    distances: Tensor,
    surface_share: float = 0.1,
    region: str = "cce_dice",
) -> Tensor:
    """A loss with a `distances` parameter is given each class's signed distance map."""
    require_within("loss.surface_share", surface_share, 0, 1)
    require_choice("loss.region", region, *REGION_LOSSES)
    surface = (logits.softmax(1) * distances).mean()
    return (1 - surface_share) * REGION_LOSSES[region](logits, labels) + surface_share * surface
