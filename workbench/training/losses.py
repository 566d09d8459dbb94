"""The losses.

Each takes float logits (batch, class, *space) and integer labels (batch, *space), in torch's order.
Pixels outside `counted` are left out. With `batch_dice`, ratios take the batch as one sample.
Logarithms come from the logits, so that values and gradients stay finite when a class saturates.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from workbench.validation import Count, Number, Share

Power = Annotated[Number, Field(ge=0)]


def one_hot(logits: Tensor, labels: Tensor) -> Tensor:
    classes = torch.arange(logits.shape[1], device=logits.device)
    return (labels[:, None] == classes.view(-1, *[1] * (labels.ndim - 1))).to(logits.dtype)


def _only(values: Tensor, counted: Tensor | None) -> Tensor:
    """(batch, class, *space) values, with 0 at the pixels that do not count."""
    return values if counted is None else values * counted[:, None]


def _sum(values: Tensor, batch_dice: bool) -> Tensor:
    """Per sample and class."""
    sums = values.sum(tuple(range(2, values.ndim)))
    return sums.sum(0, keepdim=True) if batch_dice else sums


def _mean(values: Tensor, counted: Tensor | None) -> Tensor:
    """Of (batch, class, *space) values, over the pixels that count."""
    if counted is None:
        return values.mean()
    return _only(values, counted).sum() / (values.shape[1] * counted.sum()).clamp(min=1)


class SoftCounts(NamedTuple):
    """Per sample and class."""

    tp: Tensor
    fp: Tensor
    fn: Tensor

    @classmethod
    def of(
        cls, logits: Tensor, labels: Tensor, counted: Tensor | None, batch_dice: bool
    ) -> "SoftCounts":
        p, y = _only(logits.softmax(1), counted), _only(one_hot(logits, labels), counted)
        tp = _sum(p * y, batch_dice)
        return cls(tp, _sum(p, batch_dice) - tp, _sum(y, batch_dice) - tp)


def _true_class(values: Tensor, labels: Tensor) -> Tensor:
    return (values * one_hot(values, labels)).sum(1, keepdim=True)


def _log_complement(log_p: Tensor) -> Tensor:
    """ln(1 - p). For a class that takes most of the probability, it is the sum of the others."""
    if log_p.shape[1] == 2:
        return log_p.flip(1)
    leading = log_p > -0.5
    others = log_p.masked_fill(leading, -torch.inf).logsumexp(1, keepdim=True)
    return torch.where(leading, others, torch.log1p(-log_p.clamp(max=-0.5).exp()))


def cce(logits: Tensor, labels: Tensor, *, counted: Tensor | None = None) -> Tensor:
    return -_mean(_true_class(logits.log_softmax(1), labels), counted)


def dice(
    logits: Tensor, labels: Tensor, *, counted: Tensor | None = None, batch_dice: bool = False
) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels, counted, batch_dice)
    return 1 - ((2 * tp + 1) / (2 * tp + fp + fn + 1)).mean()


def cce_dice(
    logits: Tensor,
    labels: Tensor,
    cce_weight: Share = 0.5,
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    pixelwise = cce(logits, labels, counted=counted)
    overlap = dice(logits, labels, counted=counted, batch_dice=batch_dice)
    return cce_weight * pixelwise + (1 - cce_weight) * overlap


def focal(
    logits: Tensor, labels: Tensor, gamma: Power = 2.0, *, counted: Tensor | None = None
) -> Tensor:
    log_p = logits.log_softmax(1)
    weights = (gamma * _true_class(_log_complement(log_p), labels)).exp()
    return -_mean(weights * _true_class(log_p, labels), counted)


def iou(
    logits: Tensor, labels: Tensor, *, counted: Tensor | None = None, batch_dice: bool = False
) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels, counted, batch_dice)
    return 1 - ((tp + 1) / (tp + fp + fn + 1)).mean()


def _tversky_index(counts: SoftCounts, alpha: float) -> Tensor:
    tp, fp, fn = counts
    return (tp + 1) / (tp + alpha * fn + (1 - alpha) * fp + 1)


def tversky(
    logits: Tensor,
    labels: Tensor,
    alpha: Share = 0.7,
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    return 1 - _tversky_index(SoftCounts.of(logits, labels, counted, batch_dice), alpha).mean()


def focal_tversky(
    logits: Tensor,
    labels: Tensor,
    alpha: Share = 0.7,
    gamma: Power = 1.33,
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    index = _tversky_index(SoftCounts.of(logits, labels, counted, batch_dice), alpha)
    return (1 - index).clamp(min=1e-12).pow(gamma).mean()  # a power below 1 has no slope at 0


def combo(
    logits: Tensor,
    labels: Tensor,
    cce_weight: Share = 0.5,
    positive_weight: Share = 0.5,
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    log_p, y = logits.log_softmax(1), one_hot(logits, labels)
    terms = positive_weight * y * log_p + (1 - positive_weight) * (1 - y) * _log_complement(log_p)
    pixelwise = _mean(terms, counted)
    overlap = dice(logits, labels, counted=counted, batch_dice=batch_dice)
    return -cce_weight * pixelwise + (1 - cce_weight) * overlap


def lovasz(logits: Tensor, labels: Tensor, *, counted: Tensor | None = None) -> Tensor:
    # A pixel that does not count has no error, so it sorts last and adds nothing.
    p, y = (
        _only(each, counted).transpose(0, 1).flatten(1)
        for each in (logits.softmax(1), one_hot(logits, labels))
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
    return (errors * weights).sum() / (size > 0).sum().clamp(min=1)


def _descending(errors: Tensor) -> Tensor:
    """Each row's order. Non-negative floats sort as their bits do, and integers sort faster."""
    bits = errors.contiguous().view(torch.int32 if errors.element_size() == 4 else torch.int64)
    return torch.stack([row.argsort(stable=True) for row in -bits])


def generalized_dice(
    logits: Tensor, labels: Tensor, *, counted: Tensor | None = None, batch_dice: bool = False
) -> Tensor:
    tp, fp, fn = SoftCounts.of(logits, labels, counted, batch_dice)
    sizes = _sum(_only(one_hot(logits, labels), counted), batch_dice)
    weights = torch.where(sizes > 0, sizes**-2, 0)
    weights = torch.where(sizes > 0, weights, weights.amax(1, keepdim=True))
    weights = weights / weights.mean(1, keepdim=True).clamp(min=1e-30)
    overlap, total = (weights * tp).sum(1), (weights * (2 * tp + fp + fn)).sum(1)
    return 1 - ((2 * overlap + 1) / (total + 1)).mean()


REGION_LOSSES: dict[str, Callable[..., Tensor]] = {
    loss.__name__: loss
    for loss in (
        *(cce, dice, cce_dice, focal, iou, tversky),
        *(focal_tversky, combo, lovasz, generalized_dice),
    )
}
Region = Literal[*REGION_LOSSES]  # type: ignore[valid-type]
_WITH_RATIOS = {
    name for name, f in REGION_LOSSES.items() if "batch_dice" in inspect.signature(f).parameters
}


def _region(
    name: str, logits: Tensor, labels: Tensor, counted: Tensor | None, batch_dice: bool
) -> Tensor:
    ratios = {"batch_dice": batch_dice} if name in _WITH_RATIOS else {}
    return REGION_LOSSES[name](logits, labels, counted=counted, **ratios)


def boundary(
    logits: Tensor,
    labels: Tensor,
    distances: Tensor,
    surface_share: Share = 0.1,
    region: Region = "cce_dice",
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    """A loss with a `distances` parameter is given each class's signed distance map."""
    surface = _mean(logits.softmax(1) * distances, counted)
    overlap = _region(region, logits, labels, counted, batch_dice)
    return (1 - surface_share) * overlap + surface_share * surface


def cldice(
    logits: Tensor,
    labels: Tensor,
    skeleton_share: Share = 0.5,
    iterations: Annotated[Count, Field(le=100)] = 3,
    region: Region = "cce_dice",
    *,
    counted: Tensor | None = None,
    batch_dice: bool = False,
) -> Tensor:
    """Soft clDice (Shit et al. 2021) of each structure, beside a region loss."""
    p, y = (_only(each[:, 1:], counted) for each in (logits.softmax(1), one_hot(logits, labels)))

    def share_within(skeleton: Tensor, mask: Tensor) -> Tensor:
        return (_sum(skeleton * mask, batch_dice) + 1) / (_sum(skeleton, batch_dice) + 1)

    precision = share_within(soft_skeleton(p, iterations), y)
    recall = share_within(soft_skeleton(y, iterations), p)
    centrelines = 1 - (2 * precision * recall / (precision + recall)).mean()
    overlap = _region(region, logits, labels, counted, batch_dice)
    return (1 - skeleton_share) * overlap + skeleton_share * centrelines


def soft_skeleton(mask: Tensor, iterations: int) -> Tensor:
    """What opening removes from each of a mask's successive erosions."""
    skeleton = torch.zeros_like(mask)
    for _ in range(iterations + 1):
        eroded = mask
        for axis in range(2, mask.ndim):  # by a cross
            eroded = torch.minimum(eroded, torch.minimum(*_neighbours(mask, axis)))
        opened = eroded
        for axis in range(2, mask.ndim):  # by a box
            opened = torch.maximum(opened, torch.maximum(*_neighbours(opened, axis)))
        removed = nn.functional.relu(mask - opened)
        skeleton, mask = skeleton + removed * (1 - skeleton), eroded
    return skeleton


def _neighbours(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Before and after each pixel. Pooling would do, but its 3-D gradient varies on a card."""
    side = values.shape[axis]
    padded = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, -1, 1)], axis)
    return padded.narrow(axis, 0, side), padded.narrow(axis, 2, side)
