import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

from pomdp_rl import UserError
from pomdp_rl.networks.heads import DenseHead
from pomdp_rl.networks.muon import Muon, orthogonalised
from tests.support.training import fit


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_it_keeps_the_directions_and_evens_out_their_lengths(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalised(left @ tensor([100.0, 30, 10, 3]).diag() @ right) @ right.T
    assert_close(found, found.diag().diag(), atol=1e-4, rtol=0)
    assert found.diag().tolist() == pytest.approx([1] * 4, abs=0.33)


def test_a_matrix_moves_by_its_momentum_and_one_gradient_more():
    layer = nn.Linear(4, 2, bias=False)
    optimizer = Muon(layer, 0.1, (0.75, 0.99))
    for row in range(2):
        before, layer.weight.grad = layer.weight.detach().clone(), torch.zeros(2, 4)
        layer.weight.grad[0, row] = 1
        optimizer.step()
    # The momentum is (3/16, 1/4), and three quarters of it join a quarter of (0, 1).
    expected = 0.1 * 0.25 * 4**0.5 * orthogonalised(tensor([[9 / 64, 7 / 16, 0, 0], [0, 0, 0, 0]]))
    assert_close(before - layer.weight, expected)


def test_vectors_and_output_layers_move_as_under_adam():
    def trained(make):
        torch.manual_seed(0)
        head = DenseHead(3, [], 2)
        optimizer = make(head)
        for _ in range(5):
            optimizer.zero_grad()
            head(torch.randn(4, 3)).square().sum().backward()
            optimizer.step()
        return [*head.parameters()]

    ours = trained(lambda x: Muon(x, 0.1, (0.8, 0.9)))
    assert_close(ours, trained(lambda x: torch.optim.Adam(x.parameters(), 0.1, (0.8, 0.9))))


def test_a_resume_keeps_the_optimiser():
    fit("CartPole-v1", 64).save_checkpoint("adam.ckpt")
    with pytest.raises(UserError, match="optimizer to stay adam"):
        fit("CartPole-v1", 128, {"optimizer": "muon"}, ckpt_path="adam.ckpt")
