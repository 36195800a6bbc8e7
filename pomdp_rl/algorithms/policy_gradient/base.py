"""What A2C, A3C, PPO and TRPO share: an actor and a critic, and advantages from a rollout."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.core.devices import without_autocast
from pomdp_rl.core.errors import require_at_least, require_fraction, require_positive
from pomdp_rl.data import Trajectory
from pomdp_rl.data.replay import Columns, Replay, Steps
from pomdp_rl.data.trajectory import latest_lambda_returns
from pomdp_rl.functional import standardised
from pomdp_rl.networks.network import Inputs
from pomdp_rl.networks.normaliser import Normaliser
from pomdp_rl.policies.distributions import Categorical, DistributionHead, Gaussian
from pomdp_rl.policies.policy import Decision

FIRST_POLICY_SCALE = 0.01  # so that training starts from an even policy


class PolicyGradient(Algorithm):
    """An actor and a critic, which learn from each rollout and then drop it.

    Args:
        learning_rate: Adam's.
        max_grad_norm: Longer gradients are scaled down to this before Adam takes them.
        hidden_sizes: Widths of the dense layers.
        rollout_steps: Steps of each environment that are collected, learned from and dropped.
        gae_lambda: λ of the advantage estimate. With 1, returns run to the rollout's end.
        entropy_weight: Of the policy's entropy in its objective.
        value_weight: Of the value's mean squared error in the loss.
        sequence_length: With a memory: the most steps that a gradient reaches back over.
        shared_trunk: One network gives both the policy and the value.
        initial_std: Of continuous actions, in halves of their range.
        normalise_advantages: To mean 0 and standard deviation 1 over each rollout.
    """

    lists_actions, scales_own_values, has_critic = False, True, True
    network: Any  # the actor, and unless they share a trunk, the critic

    def __init__(
        self,
        *,
        learning_rate: float = 3e-4,
        max_grad_norm: float | None = 0.5,
        hidden_sizes: Sequence[int] = (64, 64),
        rollout_steps: int = 128,
        gae_lambda: float = 0.95,
        entropy_weight: float = 0.0,
        value_weight: float = 0.5,
        sequence_length: int | None = None,
        shared_trunk: bool = False,
        initial_std: float = 0.6,
        normalise_advantages: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            max_grad_norm=max_grad_norm,
            hidden_sizes=hidden_sizes,
            **kwargs,
        )
        require_fraction(gae_lambda=gae_lambda)
        require_at_least(0, entropy_weight=entropy_weight, value_weight=value_weight)
        require_at_least(1, rollout_steps=rollout_steps, sequence_length=sequence_length)
        require_positive(initial_std=initial_std)
        self.rollout_steps, self.sequence_length = rollout_steps, sequence_length
        self.gae_lambda, self.shared_trunk = gae_lambda, shared_trunk
        self.entropy_weight, self.value_weight = entropy_weight, value_weight

    def build_networks(self) -> None:
        width = self.spec.actions.width
        actor: Any = self.make_network(width + self.shared_trunk, values=int(self.shared_trunk))
        critic = {} if self.shared_trunk else {"critic": self.make_network(1, values=1)}
        self.network = nn.ModuleDict({"actor": actor, **critic})
        with torch.no_grad():
            actor.head[-1].weight[:width] *= FIRST_POLICY_SCALE
        self.distribution = DistributionHead(self.spec.actions, self.hparams["initial_std"])
        self.value_scale = Normaliser() if self.hparams["normalise_values"] else None

    def forward(self, inputs: Inputs) -> tuple[Categorical | Gaussian, Tensor]:
        """The policy's distribution, and the value in the critic's own units."""
        outputs, allowed = self.actor_outputs(inputs), self.allowed(inputs)
        if self.shared_trunk:
            return self.distribution(outputs[..., :-1], allowed), outputs[..., -1]
        return self.distribution(outputs, allowed), self.network.critic(inputs)[..., 0]

    def actor_outputs(self, inputs: Inputs) -> Tensor:
        """Those of the actor's network alone."""
        with self.policy_precision():
            return self.network.actor(inputs)

    def policy_precision(self) -> AbstractContextManager[Any]:
        """A narrow Gaussian magnifies its mean's rounding into ratios as wide as PPO's clip."""
        return without_autocast(self.device) if self.spec.actions.is_continuous else nullcontext()

    def value(self, inputs: Inputs) -> Tensor:
        """The critic's, in the units of the rewards."""
        return self._unscaled(
            self.network["actor" if self.shared_trunk else "critic"](inputs)[..., -1]
        )

    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        """A critic that acting does not need waits for the rollout, to value many steps a pass."""
        if explore and self._values_later:
            distribution = self.distribution(self.actor_outputs(inputs), self.allowed(inputs))
            return Decision(distribution, recorded={"distribution": distribution.params})
        distribution, value = self(inputs)
        recorded = {"distribution": distribution.params, "value": self._unscaled(value)}
        return Decision(distribution, recorded=recorded)

    def label(self, replay: Replay, first_step: int) -> Columns:
        """Give each step of a rollout its advantage, its return and its log-probability."""
        steps, value_at = np.arange(first_step, replay.written), partial(self.at_steps, self.value)
        values = value_at(replay, steps) if self._values_later else replay.read("value", steps)
        after = partial(value_at, replay, after=True)
        returns = latest_lambda_returns(replay, values, after, self.gamma, self.gae_lambda)
        return self.labels_from(returns - values, returns, replay, steps)

    def labels_from(
        self, advantage: Tensor, returns: Tensor, replay: Replay, steps: Steps
    ) -> Columns:
        """A rollout's labels, with advantages and returns normalised as configured."""
        if self.hparams["normalise_advantages"]:
            everywhere = standardised(self.ranks.joined(advantage))
            advantage = everywhere.chunk(self.ranks.count)[self.ranks.rank]
        value_target = returns
        if self.value_scale:
            self.rescale({"value_scale": returns})
            value_target = self.value_scale(returns.to(self.device)).cpu()
            if not self.hparams["normalise_advantages"]:
                advantage = self.value_scale.in_deviations(advantage.to(self.device)).cpu()
        played = self.distribution.of(replay.read("distribution", steps))
        self.metrics.record({"policy/entropy": played.entropy().mean()})
        return {
            "advantage": advantage,
            "return": returns,
            "value_target": value_target,
            "log_probability": played.log_probability(replay.read("action", steps)),
        }

    def total_loss(
        self, objective: Tensor, policy: Categorical | Gaussian, value: Tensor, batch: Trajectory
    ) -> Tensor:
        """Join the policy's objective at each step with its entropy and the critic's error."""
        policy_loss = -self.mean(objective, batch)
        value_loss = self.mean(F.mse_loss(value, batch["value_target"], reduction="none"), batch)
        loss = policy_loss + self.value_weight * value_loss
        if self.entropy_weight:
            loss = loss - self.entropy_weight * self.mean(policy.entropy(), batch)
        self.metrics.record({"loss/policy": policy_loss.detach(), "loss/v": value_loss.detach()})
        return loss

    @property
    def _values_later(self) -> bool:
        return not (self.state_size or self.shared_trunk)

    def _unscaled(self, value: Tensor) -> Tensor:
        return self.value_scale.undo(value) if self.value_scale else value
