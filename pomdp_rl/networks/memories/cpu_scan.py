"""The scan and its gradient on the CPU, each as one compiled loop over time."""

import numpy as np
import torch
from numba import njit
from torch import Tensor


def forward(decay: Tensor, turn: Tensor | None, inputs: Tensor, state: Tensor) -> Tensor:
    """Every h. All tensors are contiguous."""
    h = torch.empty_like(inputs)
    if turn is None:
        _fade(*_arrays(decay, inputs, state, h))
    else:
        _turn(*_arrays(decay, turn, inputs, state, h))
    return h


def backward(
    decay: Tensor, turn: Tensor | None, state: Tensor, h: Tensor, gradient: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of ``forward``'s arguments."""
    of_decay, of_inputs = torch.empty_like(decay), torch.empty_like(h)
    of_state = torch.zeros_like(state)
    if turn is None:
        _fade_back(*_arrays(decay, state, h, gradient, of_decay, of_inputs, of_state))
        return of_decay, None, of_inputs, of_state
    results = of_decay, torch.zeros_like(turn), of_inputs, of_state
    _turn_back(*_arrays(decay, turn, state, h, gradient, *results))
    return results


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [x.detach().numpy() for x in tensors]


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
