"""PPO that learns several discounts at once, and looks as far ahead as it can tell from noise."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pomdp_rl.algorithms.policy_gradient.base import FIRST_POLICY_SCALE
from pomdp_rl.algorithms.policy_gradient.ppo import PPO
from pomdp_rl.callbacks import EntropyDecay
from pomdp_rl.core.errors import UserError, require_at_least, require_fraction
from pomdp_rl.data import Trajectory
from pomdp_rl.data.replay import Columns, Replay, Steps
from pomdp_rl.data.trajectory import latest_lambda_returns
from pomdp_rl.functional import band_weights, clipped_surrogate, gradient_power, standardised
from pomdp_rl.networks.forecast import Forecast
from pomdp_rl.networks.heads import OpenHead
from pomdp_rl.networks.network import Inputs
from pomdp_rl.networks.normaliser import Normaliser
from pomdp_rl.policies.distributions import Categorical, DistributionHead, Gaussian
from pomdp_rl.policies.policy import Decision

SIGNAL_DECAY = 0.9  # a rollout
PEAK_DECAY = 0.99  # a rollout
HOLD_WEIGHT = 3.0  # of the KL, in the objective of a policy that has settled
PARTS = 32  # of a rollout, whose gradients are compared


class HorizonPPO(PPO):
    """One trunk gives the policy, a value for each discount, and a forecast of the next input.

    The advantage under gamma is a sum of bands: that under the shortest discount, and what each
    longer one adds. A band counts by the share of its policy gradient that is not noise.

    Args:
        shorter_gammas: Rising discounts. Those below gamma are learned beside it.
        shorter_lambda: Their λ; by default gae_lambda, which is always gamma's.
        least_weight: The first band counts whole, the next at least this much, the next its square.
        forecast_weight: Of the forecast's mean squared error in the loss. It needs a memory.
        barrier_weight: Of the discrete actions' mean log-probability in the objective. Entropy
            stops pulling on an action that is almost never taken, and this does not.
        entropy_decay_fraction: Last part of the run, over which that and entropy_weight fall to 0.
        drift_weight: Of the variance of the logits' change since the rollout, as a penalty. The
            clip does not hold an action that was not taken.
        settle_below: As the advantages' deviation falls below this share of its peak, staying the
            same takes the objective's place. On a solved task they are the critic's error alone.
    """

    gammas: Tensor
    power: Tensor
    entropy_share: Tensor
    peak_deviation: Tensor
    settled: Tensor

    def __init__(
        self,
        shorter_gammas: Sequence[float] = (0.0, 0.7, 0.93),
        least_weight: float = 0.25,
        forecast_weight: float = 3.0,
        entropy_decay_fraction: float = 0.0,
        shared_trunk: bool = True,
        normalise_advantages: bool = True,
        shorter_lambda: float | None = None,
        barrier_weight: float = 0.0,
        drift_weight: float = 0.0,
        settle_below: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            shared_trunk=shared_trunk, normalise_advantages=normalise_advantages, **kwargs
        )
        if not (shared_trunk and normalise_advantages):
            raise UserError("HorizonPPO needs shared_trunk and normalise_advantages to be true.")
        if not all(0 <= a < b for a, b in pairwise([*shorter_gammas, 1])):
            raise UserError(f"shorter_gammas must rise, from 0 to below 1: {list(shorter_gammas)}.")
        require_fraction(least_weight=least_weight, shorter_lambda=shorter_lambda)
        require_at_least(0, forecast_weight=forecast_weight, barrier_weight=barrier_weight)
        require_at_least(0, drift_weight=drift_weight)
        require_fraction(settle_below=settle_below)
        self.least_weight, self.forecast_weight = least_weight, forecast_weight
        self.barrier_weight, self.drift_weight = barrier_weight, drift_weight
        self.settle_below = settle_below
        gammas = [*(x for x in shorter_gammas if x < self.gamma), self.gamma]
        shorter_lambda = self.gae_lambda if shorter_lambda is None else shorter_lambda
        self._lambdas = torch.tensor([shorter_lambda] * (len(gammas) - 1) + [self.gae_lambda])
        self.register_buffer("gammas", torch.tensor(gammas, dtype=torch.float32), persistent=False)
        self.register_buffer("power", torch.zeros(2, len(gammas)))  # each band's signal, and total
        self.register_buffer("entropy_share", torch.tensor(1.0), persistent=False)
        self.register_buffer("peak_deviation", torch.tensor(0.0))
        self.register_buffer("settled", torch.tensor(0.0))  # from 0 to 1
        self.own_callbacks.append(EntropyDecay(entropy_decay_fraction))

    def training_step(self, batch: Trajectory) -> Tensor:
        """Raise the clipped surrogate on one minibatch, and fit the values and the forecast."""
        policy, values, features = self.outputs(batch)
        played = self.distribution.of(batch["distribution"])
        kl = played.kl(policy)
        objective = self.objective(policy, batch).lerp(-HOLD_WEIGHT * kl, self.settled)
        if self.drift_weight and isinstance(played, Categorical):
            objective = objective - self.drift_weight * played.drift(policy)
        value_error = F.mse_loss(values, batch["value_target"], reduction="none").mean(-1)
        policy_loss, value_loss = -self.mean(objective, batch), self.mean(value_error, batch)
        loss = policy_loss + self.value_weight * value_loss
        figures = {
            "loss/policy": policy_loss,
            "loss/v": value_loss,
            "policy/kl": self.mean(kl, batch),
        }
        if self.forecast:
            figures["loss/forecast"] = self.mean(self.forecast.error(features, batch), batch)
            loss = loss + self.forecast_weight * figures["loss/forecast"]
        self.metrics.record({name: x.detach() for name, x in figures.items()})
        return loss

    def objective(self, policy: Categorical | Gaussian, batch: Trajectory) -> Tensor:
        """At each step: the clipped surrogate, and the bonuses that keep actions in play."""
        log_ratio = policy.log_probability(batch["action"]) - batch["log_probability"]
        bonus = self.entropy_weight * policy.entropy()
        if self.barrier_weight and isinstance(policy, Categorical):
            bonus = bonus + self.barrier_weight * policy.mean_log_probability()
        surrogate = clipped_surrogate(log_ratio, batch["advantage"], self.clip)
        return surrogate + self.entropy_share * bonus

    def label(self, replay: Replay, first_step: int) -> Columns:
        """Give each step of a rollout its advantage, its returns and its log-probability."""
        steps = np.arange(first_step, replay.written)
        values, gammas = replay.read("value", steps), self.gammas.cpu()
        after = partial(self.at_steps, self.value, replay, after=True)
        returns = latest_lambda_returns(replay, values, after, gammas, self._lambdas)
        bands = (returns - values).diff(dim=-1, prepend=torch.zeros(len(steps), 1))
        advantage = bands @ self.weigh(bands, replay, steps)
        self.settle(advantage)
        return self.labels_from(advantage, returns, replay, steps) | {"return": returns[:, -1]}

    def weigh(self, bands: Tensor, replay: Replay, steps: Steps) -> Tensor:
        """Each band's weight, by how well a rollout's parts agree on the last layer's gradient."""
        played = self.distribution.of(replay.read("distribution", steps))
        score, features = played.score(replay.read("action", steps)), replay.read("features", steps)
        features = F.pad(standardised(features - features.mean(0)), (0, 1), value=1.0)
        by_env = torch.arange(len(steps)).view(-1, replay.num_envs).T.flatten()
        parts = by_env.tensor_split(min(PARTS, len(steps)))
        power = gradient_power(bands - bands.mean(0), score, features, parts)
        self.power.mul_(SIGNAL_DECAY).add_(self.ranks.mean(power).to(self.device))
        weights = band_weights(self.power[0], self.power[1], self.least_weight).cpu()
        self.metrics.record({f"policy/band_{n}": x for n, x in enumerate(weights[1:], start=2)})
        return weights

    def settle(self, advantage: Tensor) -> None:
        """Note how far the advantages have shrunk, which standardising them hides."""
        deviation = self.ranks.joined(advantage).std(correction=0).to(self.device)
        self.peak_deviation.mul_(PEAK_DECAY).clamp_(min=deviation)
        threshold = self.settle_below * self.peak_deviation
        self.settled.copy_(torch.where(deviation < threshold, 1 - deviation / threshold, 0))
        self.metrics.record({"policy/settled": self.settled.clone()})

    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        distribution, values, features = self.outputs(inputs)
        recorded = {"distribution": distribution.params, "value": self._unscaled(values)}
        return Decision(distribution, recorded=recorded | {"features": features})

    def build_networks(self) -> None:
        width, count = self.spec.actions.width, len(self.gammas)
        self.network = self.make_network(width + count, OpenHead, values=count)
        last: nn.Linear = self.network.head[-1]
        with torch.no_grad():
            last.weight *= FIRST_POLICY_SCALE
        self._sizes = [width, count, last.in_features]
        self.distribution = DistributionHead(self.spec.actions, self.hparams["initial_std"])
        self.value_scale = Normaliser(count) if self.hparams["normalise_values"] else None
        can_forecast = self.state_size and Forecast.width(self.spec) and self.forecast_weight
        self.forecast = Forecast(self.spec, last.in_features) if can_forecast else None

    def start_from(self, state: Mapping[str, Tensor]) -> None:
        super().start_from(state)
        # They measure the other task's advantages, and would take most of a run to fade.
        self.power.zero_()
        self.peak_deviation.zero_()

    def outputs(self, inputs: Inputs) -> tuple[Categorical | Gaussian, Tensor, Tensor]:
        """The policy, each discount's value in the critic's units, and the last hidden layer."""
        with self.policy_precision():
            logits, values, features = self.network(inputs).split(self._sizes, dim=-1)
        return self.distribution(logits, self.allowed(inputs)), values, features

    def forward(self, inputs: Inputs) -> tuple[Categorical | Gaussian, Tensor]:
        policy, values, _ = self.outputs(inputs)
        return policy, values[..., -1]

    def value(self, inputs: Inputs) -> Tensor:
        """Under each discount, in the units of the rewards."""
        return self._unscaled(self.outputs(inputs)[1])
