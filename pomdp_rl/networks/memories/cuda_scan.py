"""The scan and its gradient on CUDA, each as one Triton kernel.

Each program of a kernel walks through time for one block of one row's numbers. x and y are their
real and imaginary parts; a scan that does not turn has no y.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 32  # one warp


def forward(decay: Tensor, turn: Tensor | None, inputs: Tensor, state: Tensor) -> Tensor:
    """Every h. All tensors are contiguous."""
    h = torch.empty_like(inputs)
    _launch(_forward, decay, turn, inputs, state, h)
    return h


def backward(
    decay: Tensor, turn: Tensor | None, state: Tensor, h: Tensor, gradient: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of ``forward``'s arguments."""
    of_decay, of_inputs, of_state = map(torch.empty_like, (decay, h, state))
    # One sum for each row: atomic additions would round differently from run to run.
    of_turns = None if turn is None else turn.new_empty(len(h), *turn.shape)
    _launch(_backward, decay, turn, state, h, gradient, of_decay, of_turns, of_inputs, of_state)
    return of_decay, None if of_turns is None else of_turns.sum(0), of_inputs, of_state


def _launch(kernel: triton.JITFunction, decay: Tensor, *others: Tensor | None) -> None:
    rows, steps, size = decay.shape
    with torch.cuda.device_of(decay):
        kernel[rows, triton.cdiv(size, BLOCK)](decay, *others, steps, size, BLOCK, num_warps=1)


@triton.jit(do_not_specialize=["steps"])
def _forward(decay, turn, inputs, state, h, steps, size, block: tl.constexpr):
    row, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    used, width = n < size, size
    if turn is not None:
        width = 2 * size
        cos, sin = tl.load(turn + n, used), tl.load(turn + size + n, used)
        y = tl.load(state + row * width + size + n, used)
    x = tl.load(state + row * width + n, used)
    for t in range(steps):
        kept = tl.load(decay + (row * steps + t) * size + n, used)
        now = (row * steps + t) * width + n
        if turn is not None:
            x, y = cos * x - sin * y, sin * x + cos * y
            y = kept * y + tl.load(inputs + now + size, used)
            tl.store(h + now + size, y, used)
        x = kept * x + tl.load(inputs + now, used)
        tl.store(h + now, x, used)


@triton.jit(do_not_specialize=["steps"])
def _backward(
    decay, turn, state, h, gradient, of_decay, of_turns, of_inputs, of_state,
    steps, size, block: tl.constexpr,
):  # fmt: skip
    row, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    used, width = n < size, size
    later_x = tl.zeros([block], h.dtype.element_ty)  # what later steps owe to h
    if turn is not None:
        width = 2 * size
        cos, sin = tl.load(turn + n, used), tl.load(turn + size + n, used)
        later_y, of_cos, of_sin = later_x, later_x, later_x
    for steps_back in range(steps):
        t = steps - 1 - steps_back
        now, decay_now = (row * steps + t) * width + n, (row * steps + t) * size + n
        before = h + now - width if t > 0 else state + row * width + n
        kept, x = tl.load(decay + decay_now, used), tl.load(before, used)
        of_x = tl.load(gradient + now, used) + later_x
        tl.store(of_inputs + now, of_x, used)
        if turn is None:
            tl.store(of_decay + decay_now, of_x * x, used)
            later_x = kept * of_x
        else:
            y, of_y = tl.load(before + size, used), tl.load(gradient + now + size, used) + later_y
            tl.store(of_inputs + now + size, of_y, used)
            along, across = of_x * x + of_y * y, of_y * x - of_x * y
            tl.store(of_decay + decay_now, cos * along + sin * across, used)
            of_cos, of_sin = of_cos + kept * along, of_sin + kept * across
            later_x, later_y = kept * (cos * of_x + sin * of_y), kept * (cos * of_y - sin * of_x)
    tl.store(of_state + row * width + n, later_x, used)
    if turn is not None:
        tl.store(of_state + row * width + size + n, later_y, used)
        tl.store(of_turns + row * width + n, of_cos, used)
        tl.store(of_turns + row * width + size + n, of_sin, used)
