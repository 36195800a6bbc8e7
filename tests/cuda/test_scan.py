"""The compiled scan, against numbers worked by hand and against torch's own gradients."""

from math import pi

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from pomdp_rl.networks.memories.scan import doubling_scan, scan
from tests.cuda.cases import every_device

both_kinds = pytest.mark.parametrize("turns", [False, True], ids=["fading", "turning"])


def arguments(device, turns, steps, size=3):
    torch.manual_seed(steps)
    width = size * (1 + turns)
    decay = torch.rand(2, steps, size) * (torch.rand(2, steps, 1) > 0.2)
    given = [decay, torch.randn(2, steps, width), torch.randn(2, width)]
    given += [torch.randn(size)] * turns
    return [x.to(device, torch.float64).requires_grad_() for x in given]


def test_it_fades_and_resets():
    decay, inputs = tensor([[0.5, 0.5, 0, 0.25], [1, 2, 3, 4]])[:, None, :, None]
    assert scan(decay, inputs, tensor([[8.0]])).flatten().tolist() == [5, 4.5, 3, 4.75]


def test_it_turns():
    # λ = i/2: 1, then i/2 + 2, then −1/4 + i + 0, then −i/8 − 1/2 + 1, then 1/16 + i/4.
    inputs = tensor([[[1.0, 0], [2, 0], [0, 0], [1, 0], [0, 0]]])
    found = scan(torch.full((1, 5, 1), 0.5), inputs, torch.zeros(1, 2), tensor([pi / 2]))
    assert_close(found[0], tensor([[1, 0], [2, 0.5], [-0.25, 1], [0.5, -0.125], [0.0625, 0.25]]))


@every_device
@both_kinds
@pytest.mark.parametrize(("steps", "size"), [(2, 3), (7, 1), (16, 32), (33, 70)])
def test_torchs_own_operations_give_the_same(device, turns, steps, size):
    decay, inputs, state, *angle = given = arguments(device, turns, steps, size)
    turn = torch.stack([angle[0].cos(), angle[0].sin()]) if turns else None
    both = scan(*given), doubling_scan(decay, turn, inputs, state)
    assert_close(*both)
    assert_close(*(torch.autograd.grad(x.square().sum(), given) for x in both))


@every_device
@both_kinds
def test_its_first_and_second_derivatives_are_the_numerical_ones(device, turns):
    assert torch.autograd.gradcheck(scan, arguments(device, turns, 4))
    assert torch.autograd.gradgradcheck(scan, arguments(device, turns, 4))
