"""The linear recurrent unit (Orvieto et al., 2023, arXiv 2303.06349)."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.core.devices import to_device
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.networks.memories.base import Memory, MemoryLayer


@dataclass(frozen=True)
class LRU(Memory):
    """Complex numbers that each turn and fade at a learned rate, in one residual block.

    Args:
        size: The block's width, and its count of complex numbers.
        min_radius: The least share of a number that is left after a step, before training.
        max_radius: The greatest.
    """

    size: int = 256
    min_radius: float = 0.9
    max_radius: float = 0.999

    def __post_init__(self) -> None:
        require_at_least(2, size=self.size)
        if not 0 < self.min_radius <= self.max_radius < 1:
            raise UserError("LRU needs 0 < min_radius ≤ max_radius < 1.")

    def build(self, features: int) -> MemoryLayer:
        return _LRULayer(features, self)


def linear_scan(inputs: Tensor, rates: Tensor, ages: Tensor | None = None) -> Tensor:
    """x_t = rates × x_{t−1} + inputs_t along axis 1, from x = 0, in log₂ T passes.

    Args:
        ages: ``(B, T, 1)``, how many earlier steps each one may reach back over; by default all.
    """
    reach = 1
    while reach < inputs.shape[1]:
        earlier = rates * inputs[:, :-reach]
        earlier = earlier if ages is None else earlier * (ages[:, reach:] >= reach)
        inputs = torch.cat([inputs[:, :reach], inputs[:, reach:] + earlier], 1)
        rates, reach = rates * rates, 2 * reach
    return inputs


class _LRULayer(MemoryLayer):
    def __init__(self, features: int, settings: LRU) -> None:
        super().__init__()
        size = settings.size
        self.state_size, self.output_size = 2 * size, size
        self.embed, self.norm = nn.Linear(features, size), nn.LayerNorm(size)
        squared = torch.empty(size).uniform_(settings.min_radius**2, settings.max_radius**2)
        self.log_decay = nn.Parameter((-squared.log() / 2).log())  # ν
        self.log_phase = nn.Parameter((2 * math.pi * (1 - torch.rand(size))).log())  # θ
        self.log_gain = nn.Parameter((1 - squared).log() / 2)
        # Real and imaginary parts take turns.
        self.into = nn.Parameter(torch.randn(size, 2 * size) / math.sqrt(2 * size))  # B
        self.out_of = nn.Parameter(torch.randn(2 * size, size) / math.sqrt(size))  # C
        self.skip = nn.Parameter(torch.randn(size))  # D
        self.gate = nn.Linear(size, 2 * size)

    def forward(
        self, features: Tensor, state: Tensor, ages: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        embedded = self.embed(features)
        u = self.norm(embedded)
        advance = self._real_step if torch.compiler.is_exporting() else partial(self._scan, ages)
        x = advance(u @ self.into, state, (-self.log_decay.exp()).exp(), self.log_phase.exp())
        y = x @ self.out_of + self.skip * u
        return embedded + F.glu(self.gate(F.gelu(y))), x[:, -1]

    def across_episodes(self, features: Tensor, state: Tensor, is_first: np.ndarray) -> Tensor:
        times = np.arange(is_first.shape[1])
        ages = times - np.maximum.accumulate(times * is_first, axis=1)
        state = state.masked_fill(to_device(is_first[:, :1], state.device), 0)
        return self(features, state, to_device(ages[..., None], state.device))[0]

    def _scan(
        self, ages: Tensor | None, pairs: Tensor, state: Tensor, radius: Tensor, angle: Tensor
    ) -> Tensor:
        rates, inputs = torch.polar(radius, angle), self.log_gain.exp() * _complex(pairs)  # λ, γBu
        first = inputs[:, :1] + rates * _complex(state)[:, None]
        x = linear_scan(torch.cat([first, inputs[:, 1:]], 1), rates, ages)
        return torch.view_as_real(x).flatten(2)

    def _real_step(self, pairs: Tensor, state: Tensor, radius: Tensor, angle: Tensor) -> Tensor:
        """One step of the same, since ONNX has no complex numbers."""
        real, imaginary = (radius * x for x in state.unflatten(1, (-1, 2)).unbind(-1))
        cosine, sine = angle.cos(), angle.sin()
        turned = cosine * real - sine * imaginary, sine * real + cosine * imaginary
        inputs = self.log_gain.exp()[:, None] * pairs.unflatten(2, (-1, 2))
        return (torch.stack(turned, dim=-1)[:, None] + inputs).flatten(2)


def _complex(pairs: Tensor) -> Tensor:
    return torch.complex(pairs[..., ::2], pairs[..., 1::2])
