import pytest
import torch

from workbench.training.optimisers import ADAM_BETAS, Muon, orthogonalised


def descend(optimiser, parameter, steps=4):
    generator = torch.Generator().manual_seed(0)
    for _ in range(steps):
        gradient = torch.randn(parameter.numel(), generator=generator)
        parameter.grad = gradient.view(parameter.shape)
        optimiser.step()
    return parameter.detach().flatten()


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (16, 4, 1, 1, 2)])
def test_a_kernel_moves_as_its_matrix_does_under_torchs_muon(shape):
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("this torch has no Muon")
    kernel = torch.zeros(shape, requires_grad=True)
    matrix = torch.zeros_like(kernel.flatten(1), requires_grad=True)
    theirs = descend(torch.optim.Muon([matrix], 0.1, momentum=0.9, weight_decay=0.1), matrix)
    ours = descend(Muon([kernel], 0.1, weight_decay=0.1), kernel)
    assert (ours - theirs).norm() < 0.05 * theirs.norm()  # theirs is in bf16


def test_other_parameters_follow_adam():
    ours, theirs = (torch.zeros(9, requires_grad=True) for _ in range(2))
    expected = descend(torch.optim.Adam([theirs], 0.1, ADAM_BETAS), theirs)
    torch.testing.assert_close(descend(Muon([ours], 0.1), ours), expected)


def test_a_gradient_of_low_rank_stays_bounded():
    generator = torch.Generator().manual_seed(0)
    low = torch.randn(5, 64, 2, generator=generator) @ torch.randn(5, 2, 500, generator=generator)
    values = torch.linalg.svdvals(orthogonalised(low, 5))
    assert values[:, :2].min() > 0.6 and values.max() < 1.3 and values[:, 2:].max() < 0.01
