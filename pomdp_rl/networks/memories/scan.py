"""The linear recurrence h(t) = decay(t) · exp(i angle) · h(t − 1) + input(t), with its gradient.

A decay of 0 resets it, so one pass covers any number of episodes. The CPU and CUDA have compiled
loops over time. Other devices take log₂ T passes of torch's own operations.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor


def scan(decay: Tensor, inputs: Tensor, state: Tensor, angle: Tensor | None = None) -> Tensor:
    """Every h, in the shape of ``inputs``.

    Args:
        decay: ``(B, T, N)``.
        inputs: ``(B, T, N)``; or with an angle ``(B, T, 2N)``, real parts and then imaginary ones.
        state: The h before the first step.
        angle: ``(N,)``, by which each number turns at every step.
    """
    turn = None if angle is None else torch.stack([angle.cos(), angle.sin()])
    if inputs.shape[1] == 1:
        return inputs + _carried(decay, turn, state[:, None])
    if inputs.device.type in ("cpu", "cuda"):
        return _CompiledScan.apply(
            decay.contiguous(), turn, inputs.contiguous(), state.contiguous()
        )
    return doubling_scan(decay, turn, inputs, state)


def doubling_scan(decay: Tensor, turn: Tensor | None, inputs: Tensor, state: Tensor) -> Tensor:
    """Each pass doubles how far back every step has summed. ``turn`` is cosines and sines."""
    first = inputs[:, :1] + _carried(decay[:, :1], turn, state[:, None])
    sums, reach = torch.cat([first, inputs[:, 1:]], dim=1), 1
    while reach < inputs.shape[1]:
        later = sums[:, reach:] + _carried(decay[:, reach:], turn, sums[:, :-reach])
        sums = torch.cat([sums[:, :reach], later], dim=1)
        decay = torch.cat([decay[:, :reach], decay[:, reach:] * decay[:, :-reach]], dim=1)
        if turn is not None:
            turn = torch.stack([turn[0] ** 2 - turn[1] ** 2, 2 * turn[0] * turn[1]])
        reach *= 2
    return sums


class _CompiledScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, decay: Tensor, turn: Tensor | None, inputs: Tensor, state: Tensor
    ) -> Tensor:
        h = _loops_for(inputs).forward(decay, turn, inputs, state)
        ctx.save_for_backward(decay, turn, inputs, state, h)
        return h

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        *given, h = ctx.saved_tensors
        if torch.is_grad_enabled():  # TRPO differentiates the gradient again
            wanted = [x for x, needs in zip(given, ctx.needs_input_grad, strict=True) if needs]
            found = iter(torch.autograd.grad(doubling_scan(*given), wanted, gradient, True, True))
            return tuple(next(found) if needs else None for needs in ctx.needs_input_grad)
        decay, turn, _, state = given
        return _loops_for(h).backward(decay, turn, state, h, gradient.contiguous())


def _loops_for(values: Tensor) -> ModuleType:
    """Imported late: Numba is slow to import, and only a CUDA build of torch comes with Triton."""
    return import_module(f"{__package__}.{values.device.type}_scan")


def _carried(decay: Tensor, turn: Tensor | None, h: Tensor) -> Tensor:
    if turn is None:
        return decay * h
    (cos, sin), (real, imaginary) = turn.unbind(), h.chunk(2, dim=-1)
    parts = cos * real - sin * imaginary, sin * real + cos * imaginary
    return torch.cat([decay * part for part in parts], dim=-1)
