"""The linear recurrence h(t) = decay(t) · exp(i angle) · h(t − 1) + input(t), with its gradient.

A decay of 0 resets it, so one pass covers any number of episodes. The CPU has compiled loops over
time. Other devices take log₂ T passes of torch's own operations.
"""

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
    if inputs.device.type == "cpu":
        # Numba takes time and memory to import, which other memories are spared.
        from pomdp_rl.networks.memories.compiled_scan import CompiledScan

        return CompiledScan.apply(decay, turn, inputs, state, doubling_scan)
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
