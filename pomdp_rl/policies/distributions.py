"""Distributions over actions, of any batch shape.

Each is described by one tensor, ``params``, which a replay can store. Building one of torch's own
distributions would cost more than a small network's pass.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.core.errors import UserError
from pomdp_rl.functional import MASKED_LOGIT, masked, regret_matching, with_epsilon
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

    @abstractmethod
    def likeliest(self, generator: torch.Generator) -> Tensor:
        """The action of a deterministic policy, on the CPU."""

    def figures(self) -> dict[str, Tensor]:
        """The values that a video shows of the distribution."""
        return {}


@dataclass
class Choice(Distribution):
    """A choice of listed actions. ``params`` is their probabilities; ε mixes in uniform draws."""

    allowed: Tensor | None = None

    def among(self, allowed: Tensor) -> "Choice":
        """The same proportions over these actions alone, or uniform if they all have 0."""
        return Choice(regret_matching(self.params, allowed), allowed)

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        allowed = None if self.allowed is None else self.allowed.cpu().numpy()
        action = _draw(_finite(self.params), generator, epsilon, allowed)
        return {"action": torch.from_numpy(action)}

    def likeliest(self, generator: torch.Generator) -> Tensor:
        return torch.from_numpy(_finite(self.params).argmax(-1))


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

    def likeliest(self, generator: torch.Generator) -> Tensor:
        logs = _finite(self.params)
        parts = (stride * logs[..., x : x + count].argmax(-1) for x, count, stride in self._parts())
        return torch.as_tensor(sum(parts))

    def log_probability(self, action: Tensor) -> Tensor:
        """The log-probability of each whole action."""
        places = action.unsqueeze(-1)
        if len(parts := self._parts()) > 1:
            places = torch.cat([start + places // stride % n for start, n, stride in parts], dim=-1)
        return self.params.gather(-1, places).sum(-1)

    def score(self, action: Tensor) -> Tensor:
        """The gradient of an action's log-probability in the logits."""
        return action_features(self.actions, action) - self.params.exp()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return -(self.params.exp() * self.params).sum(-1)

    def mean_log_probability(self) -> Tensor:
        """The mean over allowed choices, which falls without limit as any becomes unlikely."""
        return _mean_of(self.params, self._allowed)

    def drift(self, other: Distribution) -> Tensor:
        """The variance of the allowed logits' changes, each from the mean of its own part.

        Unlike KL, this gives rare choices their full weight.
        """
        change, allowed, sizes = other.params - self.params, self._allowed, self.actions.choices
        parts = zip(change.split(sizes, -1), allowed.split(sizes, -1), strict=True)
        centred = [x - _mean_of(x, among).unsqueeze(-1) for x, among in parts]
        return _mean_of(torch.cat(centred, dim=-1).square(), allowed)

    def kl(self, other: Distribution) -> Tensor:
        """KL(self ‖ other)."""
        return (self.params.exp() * (self.params - other.params)).sum(-1)

    def figures(self) -> dict[str, Tensor]:
        return {"probability": self.params.exp()}

    @property
    def _allowed(self) -> Tensor:
        return self.params > MASKED_LOGIT / 2

    def _parts(self) -> list[tuple[int, int, int]]:
        actions = self.actions
        return [*zip(actions.starts, actions.choices, actions.strides, strict=True)]


class Gaussian(Distribution):
    """``params`` is the means, and then the logs of the standard deviations."""

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        mean, log_std = np.split(_finite(self.params), 2, axis=-1)
        noise = torch.randn(mean.shape, generator=generator).numpy()
        return {"action": torch.from_numpy(mean + np.exp(log_std) * noise)}

    def likeliest(self, generator: torch.Generator) -> Tensor:
        return torch.from_numpy(np.split(_finite(self.params), 2, axis=-1)[0])

    def log_probability(self, action: Tensor) -> Tensor:
        """The log of the density."""
        mean, log_std = self.params.chunk(2, dim=-1)
        return -(((action - mean) / log_std.exp()) ** 2 / 2 + log_std + _HALF_LOG_TWO_PI).sum(-1)

    def score(self, action: Tensor) -> Tensor:
        """The gradient of an action's log-density in the means."""
        mean, log_std = self.params.chunk(2, dim=-1)
        return (action - mean) / (2 * log_std).exp()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return (self.params.chunk(2, dim=-1)[1] + _HALF_LOG_TWO_PI + 1 / 2).sum(-1)

    def kl(self, other: Distribution) -> Tensor:
        """KL(self ‖ other)."""
        (mean, log_std), (new_mean, new_log_std) = (x.params.chunk(2, -1) for x in (self, other))
        spread = ((2 * log_std).exp() + (mean - new_mean) ** 2) / (2 * new_log_std).exp()
        return (new_log_std - log_std + (spread - 1) / 2).sum(-1)

    def figures(self) -> dict[str, Tensor]:
        mean, log_std = self.params.chunk(2, dim=-1)
        return {"mean": mean, "deviation": log_std.exp()}


class Mixed(Categorical):
    """Discrete parts, with a Gaussian beside them. ``params`` is theirs, and then the Gaussian's.

    An action is each discrete part one-hot, and then the continuous numbers.
    """

    @property
    def discrete(self) -> Categorical:
        """The distribution of the discrete parts."""
        return Categorical(self.params[..., : self.actions.num_choices], self.actions)

    @property
    def continuous(self) -> Gaussian:
        """The distribution of the continuous numbers."""
        return Gaussian(self.params[..., self.actions.num_choices :])

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        one_hots = self._one_hots(lambda logs: _draw(np.exp(logs), generator))
        return {"action": torch.cat([*one_hots, self.continuous.sample(generator)["action"]], -1)}

    def likeliest(self, generator: torch.Generator) -> Tensor:
        one_hots = self._one_hots(lambda logs: logs.argmax(-1))
        return torch.cat([*one_hots, self.continuous.likeliest(generator)], -1)

    def log_probability(self, action: Tensor) -> Tensor:
        one_hots, numbers = action.tensor_split([self.actions.num_choices], -1)
        return (one_hots * self.discrete.params).sum(-1) + self.continuous.log_probability(numbers)

    def score(self, action: Tensor) -> Tensor:
        one_hots, numbers = action.tensor_split([self.actions.num_choices], -1)
        return torch.cat(
            [one_hots - self.discrete.params.exp(), self.continuous.score(numbers)], -1
        )

    def entropy(self) -> Tensor:
        return self.discrete.entropy() + self.continuous.entropy()

    def mean_log_probability(self) -> Tensor:
        return self.discrete.mean_log_probability()

    def drift(self, other: Distribution) -> Tensor:
        return self.discrete.drift(Mixed(other.params, self.actions).discrete)

    def kl(self, other: Distribution) -> Tensor:
        new = Mixed(other.params, self.actions)
        return self.discrete.kl(new.discrete) + self.continuous.kl(new.continuous)

    def figures(self) -> dict[str, Tensor]:
        return self.discrete.figures() | self.continuous.figures()

    def _one_hots(self, choose: Callable[[np.ndarray], np.ndarray]) -> list[Tensor]:
        parts = np.split(_finite(self.discrete.params), self.actions.starts[1:], axis=-1)
        return [F.one_hot(torch.as_tensor(choose(x)), x.shape[-1]).float() for x in parts]


class SquashedGaussian(Distribution):
    """The tanh of a Gaussian, whose ``params`` it has. With probability ε, a draw is uniform."""

    def sample(self, generator: torch.Generator, epsilon: float = 0.0) -> dict[str, Tensor]:
        action = Gaussian(self.params).sample(generator)["action"].tanh()
        if epsilon:
            is_uniform = torch.rand((*action.shape[:-1], 1), generator=generator) < epsilon
            action = action.where(
                ~is_uniform, 2 * torch.rand(action.shape, generator=generator) - 1
            )
        return {"action": action}

    def likeliest(self, generator: torch.Generator) -> Tensor:
        return Gaussian(self.params).likeliest(generator).tanh()

    def reparameterised(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action that this standard normal noise gives, and its log-density."""
        mean, log_std = self.params.chunk(2, dim=-1)
        drawn = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 − tanh²), which stays finite where tanh rounds to 1
        log_slope = 2 * (math.log(2) - drawn - F.softplus(-2 * drawn))
        return drawn.tanh(), -(noise.square() / 2 + log_std + _HALF_LOG_TWO_PI + log_slope).sum(-1)

    def figures(self) -> dict[str, Tensor]:
        figures = Gaussian(self.params).figures()
        return figures | {"squashed_mean": figures["mean"].tanh()}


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
        candidates, regret = self._draw_candidates(generator)
        policy = regret_matching(regret := regret.clamp(min=0))
        chosen = torch.from_numpy(_draw(_finite(policy), generator, epsilon)).unsqueeze(-1)
        return {
            "action": candidates.take_along_dim(chosen[..., None], dim=-2).squeeze(-2),
            "regret": self.bonuses(regret).gather(-1, chosen).squeeze(-1),
            "zero_probability_share": (policy == 0).float().mean(-1),
        }

    def likeliest(self, generator: torch.Generator) -> Tensor:
        candidates, regret = self._draw_candidates(generator)
        best = torch.from_numpy(_finite(regret).argmax(-1))
        return candidates.take_along_dim(best[..., None, None], dim=-2).squeeze(-2)

    def figures(self) -> dict[str, Tensor]:
        candidates, regret = self._drawn
        return {"mean": (regret_matching(regret)[..., None] * candidates).sum(-2)}

    def _draw_candidates(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        shape = *self.params.shape[:-1], self.count, self.width
        candidates = 2 * torch.rand(shape, generator=generator) - 1
        self._drawn = candidates, self.regrets(self.params, candidates.to(self.params.device)).cpu()
        return self._drawn


class DistributionHead(nn.Module):
    """Makes a policy gradient's distribution of a network's outputs.

    A Gaussian's standard deviations are learned here, and ignore the observation.
    """

    def __init__(self, actions: Actions, initial_std: float) -> None:
        super().__init__()
        self._actions = actions
        if actions.is_continuous:
            self.log_std = nn.Parameter(torch.full((actions.num_numbers,), math.log(initial_std)))

    def forward(
        self, outputs: Tensor, allowed: Tensor | None = None, sharpness: Tensor | None = None
    ) -> Categorical | Gaussian:
        """From ``(..., actions.width)`` logits and then means, and any mask of the logits.

        Args:
            sharpness: The distribution is raised to this power, and normalised.
        """
        actions, logits, parts = self._actions, outputs, []
        if actions.is_continuous:
            logits, means = outputs.split([actions.num_choices, actions.num_numbers], -1)
            log_std = self.log_std if sharpness is None else self.log_std - sharpness.log() / 2
            parts = [means, log_std.expand_as(means)]
        if actions.choices:
            logits = logits if sharpness is None else logits * sharpness
            logits = masked(logits, allowed, MASKED_LOGIT)
            parts = [*(x.log_softmax(-1) for x in logits.split(actions.choices, -1)), *parts]
        return self.of(parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1))

    def of(self, params: Tensor) -> Categorical | Gaussian:
        """Rebuild a distribution from stored ``params``."""
        actions = self._actions
        if not actions.is_continuous:
            return Categorical(params, actions)
        return Mixed(params, actions) if actions.choices else Gaussian(params)


def _mean_of(values: Tensor, allowed: Tensor) -> Tensor:
    return (values * allowed).sum(-1) / allowed.sum(-1)


def _finite(params: Tensor) -> np.ndarray:
    values = params.cpu().numpy()  # on arrays this small, NumPy costs a fraction of torch
    if np.isnan(values).any():
        raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
    return values


def _draw(
    probabilities: np.ndarray,
    generator: torch.Generator,
    epsilon: float = 0,
    allowed: np.ndarray | None = None,
) -> np.ndarray:
    """Draw the shortest of exponential waits: each wins in proportion to its rate."""
    rates = with_epsilon(probabilities, epsilon, allowed) if epsilon else probabilities
    return (rates / torch.empty(rates.shape).exponential_(generator=generator).numpy()).argmax(-1)
