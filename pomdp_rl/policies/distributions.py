"""Distributions over actions, of any batch shape.

Each is described by one tensor, ``params``, which a replay can store. Building one of torch's own
distributions would cost more than a small network's pass.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.core.errors import UserError
from pomdp_rl.functional import regret_matching, with_epsilon
from pomdp_rl.networks.preprocessing import action_features
from pomdp_rl.spaces.actions import Actions

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


@dataclass
class Distribution(ABC):
    """What a policy draws its action from."""

    params: Tensor

    @abstractmethod
    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        """Draw ``action`` on the CPU, with anything about the draw that a replay must store."""

    def figures(self) -> dict[str, Tensor]:
        """What a video shows of it."""
        return {}


class Choice(Distribution):
    """Over listed actions. ``params`` is their probabilities, and ε mixes in uniform ones."""

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        return {"action": torch.from_numpy(_draw(_finite(self.params), generator, epsilon))}


@dataclass
class Categorical(Distribution):
    """Draws each part of the action alone. ``params`` is their log-probabilities, end to end."""

    actions: Actions

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        probabilities = np.exp(_finite(self.params))
        parts = (
            stride * _draw(probabilities[..., start : start + count], generator)
            for start, count, stride in self._parts()
        )
        return {"action": torch.as_tensor(sum(parts))}

    def log_probability(self, action: Tensor) -> Tensor:
        """Of whole actions."""
        places = action.unsqueeze(-1)
        if len(parts := self._parts()) > 1:
            places = torch.cat([start + places // stride % n for start, n, stride in parts], dim=-1)
        return self.params.gather(-1, places).sum(-1)

    def score(self, action: Tensor) -> Tensor:
        """The gradient of an action's log-probability in the logits."""
        return action_features(self.actions, action) - self.params.exp()

    def entropy(self) -> Tensor:
        """In nats."""
        return -(self.params.exp() * self.params).sum(-1)

    def mean_log_probability(self) -> Tensor:
        """Over all choices. It has no floor as any of them becomes unlikely."""
        return self.params.mean(-1)

    def kl(self, other: Distribution) -> Tensor:
        """KL(self ‖ other)."""
        return (self.params.exp() * (self.params - other.params)).sum(-1)

    def figures(self) -> dict[str, Tensor]:
        return {"probability": self.params.exp()}

    def _parts(self) -> list[tuple[int, int, int]]:
        choices = self.actions.choices
        return [*zip(accumulate(choices, initial=0), choices, self.actions.strides, strict=False)]


class Gaussian(Distribution):
    """``params`` is the means, and then the logs of the standard deviations."""

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        mean, log_std = np.split(_finite(self.params), 2, axis=-1)
        noise = torch.randn(mean.shape, generator=generator).numpy()
        return {"action": torch.from_numpy(mean + np.exp(log_std) * noise)}

    def log_probability(self, action: Tensor) -> Tensor:
        """The log of the density."""
        mean, log_std = self.params.chunk(2, dim=-1)
        return -(((action - mean) / log_std.exp()) ** 2 / 2 + log_std + _HALF_LOG_TWO_PI).sum(-1)

    def score(self, action: Tensor) -> Tensor:
        """The gradient of an action's log-density in the means."""
        mean, log_std = self.params.chunk(2, dim=-1)
        return (action - mean) / (2 * log_std).exp()

    def entropy(self) -> Tensor:
        """In nats."""
        return (self.params.chunk(2, dim=-1)[1] + _HALF_LOG_TWO_PI + 1 / 2).sum(-1)

    def kl(self, other: Distribution) -> Tensor:
        """KL(self ‖ other)."""
        (mean, log_std), (new_mean, new_log_std) = (x.params.chunk(2, -1) for x in (self, other))
        spread = ((2 * log_std).exp() + (mean - new_mean) ** 2) / (2 * new_log_std).exp()
        return (new_log_std - log_std + (spread - 1) / 2).sum(-1)

    def figures(self) -> dict[str, Tensor]:
        mean, log_std = self.params.chunk(2, dim=-1)
        return {"mean": mean, "deviation": log_std.exp()}


@dataclass
class Candidates(Distribution):
    """Matches regrets among continuous actions that are drawn uniformly for each decision.

    Args:
        regrets: From ``params`` and ``(..., count, width)`` candidates, the regret of each.
        bonuses: From their positive regrets, what is stored for the one that is taken.
    """

    count: int
    width: int
    regrets: Callable[[Tensor, Tensor], Tensor]
    bonuses: Callable[[Tensor], Tensor]

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        shape = *self.params.shape[:-1], self.count, self.width
        candidates = 2 * torch.rand(shape, generator=generator) - 1
        regret = self.regrets(self.params, candidates.to(self.params.device)).clamp(min=0).cpu()
        policy = regret_matching(regret)
        chosen = torch.from_numpy(_draw(_finite(policy), generator, epsilon)).unsqueeze(-1)
        self._mean = (policy[..., None] * candidates).sum(-2)
        return {
            "action": candidates.take_along_dim(chosen[..., None], dim=-2).squeeze(-2),
            "regret": self.bonuses(regret).gather(-1, chosen).squeeze(-1),
            "zero_probability_share": (policy == 0).float().mean(-1),
        }

    def figures(self) -> dict[str, Tensor]:
        return {"mean": self._mean}


class DistributionHead(nn.Module):
    """Makes a policy gradient's distribution of a network's outputs.

    A Gaussian's standard deviations are learned here, and ignore the observation.
    """

    def __init__(self, actions: Actions, initial_std: float) -> None:
        super().__init__()
        self._actions = actions
        if actions.is_continuous:
            self.log_std = nn.Parameter(torch.full((actions.width,), math.log(initial_std)))

    def forward(self, outputs: Tensor) -> Categorical | Gaussian:
        """From ``(..., actions.width)`` means or logits."""
        if self._actions.is_continuous:
            return self.of(torch.cat([outputs, self.log_std.expand_as(outputs)], dim=-1))
        parts = [logits.log_softmax(-1) for logits in outputs.split(self._actions.choices, -1)]
        return self.of(parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1))

    def of(self, params: Tensor) -> Categorical | Gaussian:
        """From ``params`` that were stored."""
        actions = self._actions
        return Gaussian(params) if actions.is_continuous else Categorical(params, actions)


def _finite(params: Tensor) -> np.ndarray:
    values = params.cpu().numpy()  # on arrays this small, NumPy costs a fraction of torch
    if np.isnan(values).any():
        raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
    return values


def _draw(probabilities: np.ndarray, generator: torch.Generator, epsilon: float = 0) -> np.ndarray:
    """Of exponential waits at these rates, each is the shortest with its own probability."""
    rates = with_epsilon(probabilities, epsilon) if epsilon else probabilities
    return (rates / torch.empty(rates.shape).exponential_(generator=generator).numpy()).argmax(-1)
