"""The linear recurrence h(t) = decay(t) · exp(i angle) · h(t − 1) + input(t), with its gradient.

A decay of 0 resets it, so one pass covers any number of episodes. The CPU has compiled loops over
time. Other devices take log₂ T passes of torch's own operations.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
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
    if inputs.device.type == "cpu":
        return _CompiledScan.apply(decay, turn, inputs, state)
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


def _carried(decay: Tensor, turn: Tensor | None, h: Tensor) -> Tensor:
    if turn is None:
        return decay * h
    (cos, sin), (real, imaginary) = turn.unbind(), h.chunk(2, dim=-1)
    parts = cos * real - sin * imaginary, sin * real + cos * imaginary
    return torch.cat([decay * part for part in parts], dim=-1)


class _CompiledScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, decay: Tensor, turn: Tensor | None, inputs: Tensor, state: Tensor
    ) -> Tensor:
        h = inputs.new_empty(inputs.shape)
        if turn is None:
            _fade(*_arrays(decay, inputs, state, h))
        else:
            _turn(*_arrays(decay, turn, inputs, state, h))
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
        of_decay, of_inputs = decay.new_empty(decay.shape), h.new_empty(h.shape)
        of_state = state.new_zeros(state.shape)
        if turn is None:
            _fade_back(*_arrays(decay, state, h, gradient, of_decay, of_inputs, of_state))
            return of_decay, None, of_inputs, of_state
        results = of_decay, torch.zeros_like(turn), of_inputs, of_state
        _turn_back(*_arrays(decay, turn, state, h, gradient, *results))
        return results


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [x.detach().contiguous().numpy() for x in tensors]


_kernel = njit(cache=True, fastmath={"contract"})


@_kernel
def _fade(decay: np.ndarray, inputs: np.ndarray, state: np.ndarray, h: np.ndarray) -> None:
    for row in range(len(h)):
        for t in range(h.shape[1]):
            before = h[row, t - 1] if t else state[row]
            for n in range(len(before)):
                h[row, t, n] = decay[row, t, n] * before[n] + inputs[row, t, n]


@_kernel
def _fade_back(
    decay: np.ndarray,
    state: np.ndarray,
    h: np.ndarray,
    gradient: np.ndarray,
    of_decay: np.ndarray,
    of_inputs: np.ndarray,
    of_state: np.ndarray,
) -> None:
    for row in range(len(h)):
        later = of_state[row]  # what later steps owe to h, until it is the state's own
        for t in range(h.shape[1] - 1, -1, -1):
            before = h[row, t - 1] if t else state[row]
            for n in range(len(before)):
                of_inputs[row, t, n] = total = gradient[row, t, n] + later[n]
                of_decay[row, t, n] = total * before[n]
                later[n] = total * decay[row, t, n]


@_kernel
def _turn(
    decay: np.ndarray, turn: np.ndarray, inputs: np.ndarray, state: np.ndarray, h: np.ndarray
) -> None:
    cos, sin, size = turn[0], turn[1], turn.shape[1]
    for row in range(len(h)):
        for t in range(h.shape[1]):
            before, kept = h[row, t - 1] if t else state[row], decay[row, t]
            x, y = before[:size], before[size:]
            new_x, new_y = h[row, t, :size], h[row, t, size:]
            added_x, added_y = inputs[row, t, :size], inputs[row, t, size:]
            for n in range(size):
                new_x[n] = kept[n] * (cos[n] * x[n] - sin[n] * y[n]) + added_x[n]
            for n in range(size):
                new_y[n] = kept[n] * (sin[n] * x[n] + cos[n] * y[n]) + added_y[n]


@_kernel
def _turn_back(
    decay: np.ndarray,
    turn: np.ndarray,
    state: np.ndarray,
    h: np.ndarray,
    gradient: np.ndarray,
    of_decay: np.ndarray,
    of_turn: np.ndarray,
    of_inputs: np.ndarray,
    of_state: np.ndarray,
) -> None:
    """Each loop writes to one array or two, or it would not be vectorised."""
    cos, sin, of_cos, of_sin, size = turn[0], turn[1], of_turn[0], of_turn[1], turn.shape[1]
    for row in range(len(h)):
        later = of_state[row]  # what later steps owe to h, until it is the state's own
        later_x, later_y = later[:size], later[size:]
        for t in range(h.shape[1] - 1, -1, -1):
            before, kept = h[row, t - 1] if t else state[row], decay[row, t]
            total, own, of_kept = of_inputs[row, t], gradient[row, t], of_decay[row, t]
            x, y, of_x, of_y = before[:size], before[size:], total[:size], total[size:]
            for n in range(2 * size):
                total[n] = own[n] + later[n]
            for n in range(size):
                along, across = of_x[n] * x[n] + of_y[n] * y[n], of_y[n] * x[n] - of_x[n] * y[n]
                of_kept[n] = cos[n] * along + sin[n] * across
                of_cos[n] += kept[n] * along
                of_sin[n] += kept[n] * across
            for n in range(size):
                later_x[n] = kept[n] * (cos[n] * of_x[n] + sin[n] * of_y[n])
                later_y[n] = kept[n] * (cos[n] * of_y[n] - sin[n] * of_x[n])
