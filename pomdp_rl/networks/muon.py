"""Muon (Jordan et al., 2024): momentum, made orthogonal, for the matrices of hidden layers."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from pomdp_rl.core.devices import to_device
from pomdp_rl.networks.flat_weights import trainable
from pomdp_rl.networks.heads import Output

NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
NEWTON_SCHULZ_STEPS = 4
STEP_SIZE = 0.25  # of each weight, in learning rates: about that of Adam's steps
EPSILON = 1e-8

State = dict[str, Any]  # what the optimiser keeps for one weight
Betas = tuple[float, float]


class Muon(torch.optim.Optimizer):
    """Muon for hidden matrices. Vectors and output layers take Adam's steps.

    Torch's own Muon takes matrices alone, and works in bfloat16, which most CPUs emulate.
    """

    def __init__(self, model: nn.Module, rate: float, betas: Betas) -> None:
        outputs = {x.weight for x in model.modules() if isinstance(x, Output)}
        groups: dict[bool, list[Tensor]] = {False: [], True: []}
        for weight in trainable(model):
            is_matrix = weight.ndim > 1 and 1 < len(weight) < weight.numel()
            groups[is_matrix and weight not in outputs].append(weight)
        listed = [{"params": x, "is_matrix": key} for key, x in groups.items() if x]
        super().__init__(listed, {"lr": rate, "betas": betas})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move every weight that has a gradient."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [x for x in group["params"] if x.grad is not None]:
                    move = _orthogonal_step if group["is_matrix"] else _adam_step
                    move(weights, [self.state[x] for x in weights], group["lr"], group["betas"])
        return loss


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with all but the least singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + EPSILON)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


def _orthogonal_step(weights: list[Any], states: list[State], rate: float, betas: Betas) -> None:
    momentum = betas[0]
    for weight, state in zip(weights, states, strict=True):
        if not state:
            state["mean"] = torch.zeros_like(weight)
        mean = state["mean"].lerp_(weight.grad, 1 - momentum)
        ahead = weight.grad.lerp(mean, momentum).flatten(1)
        size = STEP_SIZE * math.sqrt(max(ahead.shape))
        weight.sub_(orthogonalised(ahead).view_as(weight), alpha=rate * size)


def _adam_step(weights: list[Any], states: list[State], rate: float, betas: Betas) -> None:
    for weight, state in zip(weights, states, strict=True):
        if not state:
            state.update(count=0, mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
        state["count"] += 1
    earlier_steps = torch.tensor([state["count"] - 1.0 for state in states])
    adam(
        weights,
        grads=[weight.grad for weight in weights],
        exp_avgs=[state["mean"] for state in states],
        exp_avg_sqs=[state["square"] for state in states],
        max_exp_avg_sqs=[],
        state_steps=[*to_device(earlier_steps, weights[0].device)],
        fused=True,
        amsgrad=False,
        beta1=betas[0],
        beta2=betas[1],
        lr=rate,
        weight_decay=0,
        eps=EPSILON,
        maximize=False,
    )
