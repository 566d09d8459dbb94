"""Muon for convolutional networks. torch's own takes only matrices."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # the quintic of Jordan et al. (2024)
ADAM_BETAS = 0.9, 0.99
NARROWEST = 4  # a kernel with fewer outputs or inputs than this is left to Adam


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal for each kernel as a matrix. Other parameters follow Adam."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 0.01,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        iterations: int = 5,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"iterations": iterations})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels, others = defaultdict(list), []
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= NARROWEST:
                    kernels[parameter.shape].append(parameter)
                else:
                    others.append(parameter)
            for alike in kernels.values():
                self._orthogonal_step(alike, group)
            if others:
                self._adam_step(others, group["lr"])

    def _buffers(self, parameters: list[Tensor], name: str) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _orthogonal_step(self, kernels: list[Tensor], group: dict[str, Any]) -> None:
        gradients: Any = [kernel.grad for kernel in kernels]
        momenta = self._buffers(kernels, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        ahead = torch._foreach_lerp(gradients, momenta, group["momentum"])  # Nesterov's
        stacked = torch.stack([each.movedim(1, -1) for each in ahead])  # as it lies in memory
        matrices = orthogonalised(stacked.flatten(2), group["iterations"])
        rows, columns = matrices.shape[1:]
        steps = (matrices * (group["lr"] * max(1, rows / columns) ** 0.5)).view(stacked.shape)
        for kernel, step in zip(kernels, steps, strict=True):
            if group["weight_decay"]:
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(step.movedim(-1, 1))

    def _adam_step(self, parameters: list[Tensor], rate: float | Tensor) -> None:
        gradients: Any = [parameter.grad for parameter in parameters]
        means, squares = (self._buffers(parameters, name) for name in ("mean", "square"))
        # A tensor, so that it counts on within a CUDA graph.
        count = self.state[parameters[0]].setdefault("count", parameters[0].new_zeros(()))
        count += 1
        first, second = ADAM_BETAS
        torch._foreach_lerp_(means, gradients, 1 - first)
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - second)
        roots = torch._foreach_sqrt(squares)
        torch._foreach_add_(roots, 1e-9)
        steps = torch._foreach_div(means, roots)
        torch._foreach_mul_(steps, rate * (1 - second**count).sqrt() / (1 - first**count))
        torch._foreach_sub_(parameters, steps)


def orthogonalised(matrices: Tensor, iterations: int) -> Tensor:
    """Each matrix with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, iterations).mT.contiguous()
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # Each iteration multiplies by a polynomial of x x', so the small square one can stand in
    # for the wide matrix until the end.
    gram, (a, b, c) = x @ x.mT, NEWTON_SCHULZ
    total = None
    for left in reversed(range(iterations)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        total = factor if total is None else factor @ total
        gram = factor @ gram @ factor if left else gram
    return x if total is None else total @ x
