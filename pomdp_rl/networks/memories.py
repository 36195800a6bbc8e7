"""Memories carry a state from step to step. A config names one by its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pomdp_rl.core.errors import require_at_least


class MemoryLayer(nn.Module, ABC):
    """Its whole state is one row of ``state_size`` numbers, all zero when an episode starts."""

    state_size: int
    output_size: int

    @abstractmethod
    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From ``(B, T, features)`` and ``(B, state_size)`` to outputs and the state after them.

        No output may depend on a later step, since short sequences are padded at their end.
        """


class Memory(ABC):
    """A recipe, so that an algorithm can build as many separate memories as it needs."""

    @abstractmethod
    def build(self, features: int) -> MemoryLayer: ...


@dataclass(frozen=True)
class LSTM(Memory):
    """One layer of long short-term memory.

    Args:
        size: Its units.
    """

    size: int = 256

    def __post_init__(self) -> None:
        require_at_least(1, size=self.size)

    def build(self, features: int) -> MemoryLayer:
        return _LSTMLayer(features, self.size)


class _LSTMLayer(MemoryLayer):
    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.state_size, self.output_size = 2 * size, size
        self.lstm = nn.LSTM(features, size, batch_first=True)
        with torch.no_grad():
            self.lstm.get_parameter("bias_hh_l0")[size : 2 * size] += 1  # begin by not forgetting

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = state.unsqueeze(0).chunk(2, dim=-1)
        outputs, after = self.lstm(features, (hidden.contiguous(), cell.contiguous()))
        return outputs, torch.cat(after, dim=-1).squeeze(0)
