"""The action distributions of the policy gradients.

A distribution is one row of numbers, which the actor stores beside each action. These are plain
tensor functions of such rows: building one of torch's own objects costs more than a small network.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.spaces.actions import Actions

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def draw(probabilities: np.ndarray, generator: torch.Generator) -> np.ndarray:
    """Of exponential waits at these rates, each is the shortest with its own probability."""
    waits = torch.empty(probabilities.shape).exponential_(generator=generator)
    return (probabilities / waits.numpy()).argmax(-1)


class Distribution(nn.Module, ABC):
    """Called on a network's ``(B, actions.width)`` outputs, it gives the ``(B, row size)`` rows."""

    @abstractmethod
    def sample(self, rows: np.ndarray, generator: torch.Generator) -> np.ndarray: ...

    @abstractmethod
    def log_probability(self, rows: Tensor, action: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        """KL(old ‖ new)."""

    @abstractmethod
    def shown(self, rows: Tensor) -> dict[str, Tensor]: ...


class Categorical(Distribution):
    """Each part of the action is drawn on its own. A row is their log-probabilities, end to end."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._choices, self._strides = actions.choices, actions.strides
        self._starts = np.cumsum([0, *actions.choices[:-1]]).tolist()

    def forward(self, outputs: Tensor) -> Tensor:
        parts = [logits.log_softmax(-1) for logits in outputs.float().split(self._choices, -1)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)

    def sample(self, rows: np.ndarray, generator: torch.Generator) -> np.ndarray:
        action = np.zeros(len(rows), np.int64)
        for start, count, stride in zip(self._starts, self._choices, self._strides, strict=True):
            action += stride * draw(np.exp(rows[:, start : start + count]), generator)
        return action

    def log_probability(self, rows: Tensor, action: Tensor) -> Tensor:
        places = action.unsqueeze(-1)
        if len(self._choices) > 1:
            # Plain numbers: a tensor of them would be copied to the device at every call.
            parts = zip(self._starts, self._choices, self._strides, strict=True)
            places = torch.cat(
                [start + places // stride % count for start, count, stride in parts], dim=-1
            )
        return rows.gather(-1, places).sum(-1)

    def entropy(self, rows: Tensor) -> Tensor:
        return -(rows.exp() * rows).sum(-1)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        return (old.exp() * (old - new)).sum(-1)

    def shown(self, rows: Tensor) -> dict[str, Tensor]:
        return {"probability": rows.exp()}


class Gaussian(Distribution):
    """A row is the means, then the log deviations, which are learned and ignore the observation."""

    def __init__(self, actions: Actions, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((actions.width,), math.log(initial_std)))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs.float(), self.log_std.expand_as(outputs)], dim=-1)

    def sample(self, rows: np.ndarray, generator: torch.Generator) -> np.ndarray:
        mean, log_std = np.split(rows, 2, axis=-1)
        return mean + np.exp(log_std) * torch.randn(mean.shape, generator=generator).numpy()

    def log_probability(self, rows: Tensor, action: Tensor) -> Tensor:
        mean, log_std = rows.chunk(2, dim=-1)
        return -(((action - mean) / log_std.exp()) ** 2 / 2 + log_std + _HALF_LOG_TWO_PI).sum(-1)

    def entropy(self, rows: Tensor) -> Tensor:
        _, log_std = rows.chunk(2, dim=-1)
        return (log_std + _HALF_LOG_TWO_PI + 1 / 2).sum(-1)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        (old_mean, old_log_std), (mean, log_std) = old.chunk(2, dim=-1), new.chunk(2, dim=-1)
        spread = ((2 * old_log_std).exp() + (old_mean - mean) ** 2) / (2 * log_std).exp()
        return (log_std - old_log_std + (spread - 1) / 2).sum(-1)

    def shown(self, rows: Tensor) -> dict[str, Tensor]:
        mean, log_std = rows.chunk(2, dim=-1)
        return {"mean": mean, "deviation": log_std.exp()}
