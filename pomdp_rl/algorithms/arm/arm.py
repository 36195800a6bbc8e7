"""Advantage-based regret minimization (Jin, Keutzer and Levine, 2017, arXiv 1710.11424)."""

import copy
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.callbacks import EpsilonAnnealing, SoftTargetUpdate
from pomdp_rl.core.errors import (
    UserError,
    require_at_least,
    require_fraction,
    require_one_of,
    require_positive,
)
from pomdp_rl.data import EnvDataModule, IterativeStream, Trajectory
from pomdp_rl.data.datamodule import datamodule_of
from pomdp_rl.data.replay import Columns, Replay, Steps
from pomdp_rl.data.trajectory import latest_lambda_returns, upcoming
from pomdp_rl.functional import (
    clipped_advantage,
    corrected_returns,
    early_discount,
    importance_weight,
    masked,
    of_action,
    regret_matching,
    regret_targets,
    with_epsilon,
)
from pomdp_rl.networks.heads import scale_outputs
from pomdp_rl.networks.network import Inputs, Network
from pomdp_rl.policies.distributions import Choice
from pomdp_rl.policies.policy import Decision
from pomdp_rl.spaces.side_inputs import ACTION_MASK


class ARM(Algorithm):
    """Algorithm 1 of the paper, unless an option from ``td_lambda`` on is set.

    The bonus of Eq. 13 is the clipped advantage by which the actor chose its action. It is stored
    while collecting, so no copy of the previous round's networks is needed. With ``cache_steps`` it
    is the off-policy ARM of §6.2, which works out the bonuses of older steps as each round starts.

    Args:
        n_step: Rewards summed before V′ is asked for the rest.
        tau: How far V′ moves towards V after each update (Eq. 16).
        cache_steps: Learn from this many latest steps, those of earlier rounds included.
        importance_clip: The most that such a step's reward can be weighed by (c in Eq. 24).
        td_lambda: Use λ-returns, computed once a round, in place of n_step and V′.
        shared_trunk: One network gives both V and Q⁺.
        advantage_head: The network gives Q⁺ − V, and Q⁺ is that plus the detached V.
        loss: The paper's squared error, or the Huber loss of its authors' code.
        epsilon_start: Share of uniform actions at the start of training. Evaluation has none.
        epsilon_end: That share after epsilon_steps.
        epsilon_steps: Environment steps over which it changes.
        sequence_length: With a memory: the most steps that a gradient reaches back over.
        relative_bonus: Where every action has positive regret, take the least off each bonus.
        regret_discount: The share of its regrets that each round hands on to the next.
        regret_discount_power: α in a further discount after round t, t^α / (t^α + 1).
        predictive: Act as if the last round's advantages were about to be added again.
    """

    is_regret_matching = True  # over listed actions, which the off-policy weights rely on

    def __init__(
        self,
        *,
        n_step: int = 5,
        tau: float = 0.01,
        cache_steps: int | None = None,
        importance_clip: float = 1.0,
        td_lambda: float | None = None,
        shared_trunk: bool = False,
        advantage_head: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        epsilon_start: float = 0.0,
        epsilon_end: float = 0.0,
        epsilon_steps: int = 0,
        sequence_length: int = 16,
        relative_bonus: bool = False,
        regret_discount: float = 1.0,
        regret_discount_power: float | None = None,
        predictive: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_fraction(tau=tau, td_lambda=td_lambda, regret_discount=regret_discount)
        require_at_least(1, n_step=n_step, cache_steps=cache_steps, sequence_length=sequence_length)
        require_one_of(("squared", "huber"), loss=loss)
        require_positive(importance_clip=importance_clip, regret_discount=regret_discount)
        require_positive(regret_discount_power=regret_discount_power)
        if cache_steps is not None and td_lambda is not None:
            raise UserError(
                "model.cache_steps corrects n-step returns. Set model.td_lambda to null."
            )
        if cache_steps is not None and not self.is_regret_matching:
            raise UserError(f"{type(self).__name__} is on-policy. Set model.cache_steps to null.")
        if predictive and (cache_steps is not None or not self.is_regret_matching):
            raise UserError("model.predictive is for ARM itself, with model.cache_steps null.")
        self.regret_discount, self.regret_discount_power = regret_discount, regret_discount_power
        self.predictive, self._early_discount = predictive, 1.0
        self.n_step, self.td_lambda = n_step if td_lambda is None else 0, td_lambda
        self.cache_steps, self.importance_clip = cache_steps, importance_clip
        self.shared_trunk, self.advantage_head = shared_trunk, advantage_head
        self.relative_bonus, self.sequence_length = relative_bonus, sequence_length
        self.error = partial(F.huber_loss, reduction="none") if loss == "huber" else _half_square
        self.own_callbacks.append(EpsilonAnnealing(epsilon_start, epsilon_end, epsilon_steps))
        if self.n_step:
            self.own_callbacks.append(SoftTargetUpdate(tau, "v_network", copy_each_round=True))

    def training_step(self, batch: Trajectory) -> dict[str, Tensor]:
        """Fit V and Q⁺ on one minibatch (Algorithm 1). The target callback applies Eq. 16."""
        with torch.no_grad(), self.in_eval_mode():
            # A λ-return is complete, and has a discount of 0.
            next_v = (
                self.target_network(batch["next"])[..., 0] if self.n_step else batch["discount"]
            )
        v_target, q_target = regret_targets(  # Eq. 11 to 13
            batch["reward"],
            batch["discount"],
            next_v,
            self.bonus(batch) * (self.regret_discount * self._early_discount),
            batch.get("q_reward", None),
        )

        outputs = self(batch)
        v, q = outputs[..., 0], self.q_taken(outputs, batch["action"])
        losses = {
            "loss/v": self.mean(self.error(v, v_target), batch),  # Eq. 14
            "loss/q": self.mean(self.error(q, q_target), batch),  # Eq. 15
            **self.further_losses(outputs, batch),
        }
        if self.predictive:
            predicted = of_action(self.predictions(outputs), batch["action"])
            error = self.error(predicted, v_target - v.detach())
            losses["loss/prediction"] = self.mean(error, batch)

        self.fitted.fill_(True)
        self.metrics.record({name: loss.detach() for name, loss in losses.items()})
        return {"loss": reduce(torch.add, losses.values()), "q": q.detach(), "q_target": q_target}

    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        return self.decide(self(inputs), self.allowed(inputs))

    def decide(self, outputs: Tensor, allowed: Tensor | None = None) -> Decision:
        """Match regrets (Eq. 10). Before any fit the policy is uniform, and earns no bonus."""
        v, q = self.values(outputs)
        weights = regret = masked(clipped_advantage(q, v), allowed, 0) * self.fitted
        shown, recorded = {"regret": q - v[..., None]}, {"regret": regret, "value": v}
        if self.predictive:
            shown["prediction"] = self.predictions(outputs)
            weights = recorded["predicted"] = regret + shown["prediction"] * self.fitted
        probabilities = regret_matching(weights, allowed)
        if self.cache_steps:
            recorded["behaviour"] = with_epsilon(probabilities, self.epsilon, allowed)
        return Decision(Choice(probabilities), shown | {"probability": probabilities}, recorded)

    def build_networks(self) -> None:
        width = self.count_outputs()
        self.v_network = self.make_network(1 + width * self.shared_trunk)
        self.q_network = None if self.shared_trunk else self.make_network(width)
        if self.n_step:
            self.target_network = copy.deepcopy(self.v_network).requires_grad_(False)
        self.fitted: Tensor
        self.register_buffer("fitted", torch.tensor(False))

    def on_train_batch_start(self, *_: Any) -> None:
        if self.regret_discount_power:
            rounds = datamodule_of(self.trainer).clock.rounds - 1
            self._early_discount = early_discount(rounds, self.regret_discount_power)

    def make_stream(self, data: EnvDataModule) -> IterativeStream:
        return IterativeStream(data, self, self.n_step, self.sequence_length, self.cache_steps)

    def count_outputs(self) -> int:
        """How many the networks have beside V."""
        return self.spec.num_actions * (1 + self.predictive)

    def forward(self, inputs: Inputs) -> Tensor:
        """The networks' outputs side by side: V, and then those that give Q⁺."""
        outputs = self.v_network(inputs)
        return torch.cat([outputs, self.q_network(inputs)], dim=-1) if self.q_network else outputs

    def values(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """V, and Q⁺ of every action."""
        v, q = outputs[..., 0], outputs[..., 1 : 1 + self.spec.num_actions]
        return v, q + v.detach().unsqueeze(-1) if self.advantage_head else q

    def predictions(self, outputs: Tensor) -> Tensor:
        """The last round's own advantage of every action."""
        return outputs[..., -self.spec.num_actions :]

    def q_taken(self, outputs: Tensor, action: Tensor) -> Tensor:
        """Q⁺ of the action that was taken."""
        return of_action(self.values(outputs)[1], action)

    def bonus(self, batch: Trajectory) -> Tensor:
        """The previous round's clipped advantage of the action that was taken."""
        return of_action(self.bonuses(batch["regret"], self.allowed(batch)), batch["action"])

    def bonuses(self, regret: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Errors of fit can lift all regrets together, which flattens the policy for good."""
        if not self.relative_bonus:
            return regret
        return regret - masked(regret, allowed, torch.inf).amin(-1, keepdim=True)

    def further_losses(self, outputs: Tensor, batch: Trajectory) -> dict[str, Tensor]:
        """Those of an extension, by name."""
        return {}

    def scale_values(self, factor: float) -> None:
        for network in (x for x in self.children() if isinstance(x, Network)):
            scale_outputs(network, factor, slice(self.count_values(network)))

    def count_values(self, network: Network) -> int | None:
        """How many of its first outputs are in the rewards' units; None for all."""
        return None

    def acting_network(self) -> torch.nn.Module:
        return self.q_network or self.v_network

    def label(self, replay: Replay, first_step: int) -> Columns:
        steps = np.arange(first_step, replay.written)
        self.record_policy(replay, steps)
        if self.cache_steps:
            return self._off_policy_labels(replay, first_step)
        if self.td_lambda is None:
            return {}
        after = partial(self.at_steps, lambda x: self.v_network(x)[..., 0], replay, after=True)
        values = replay.read("value", steps)
        returns = latest_lambda_returns(replay, values, after, self.gamma, self.td_lambda)
        return {"reward": returns, "discount": torch.zeros_like(returns)}

    def record_policy(self, replay: Replay, steps: Steps) -> None:
        """An action without positive regret is never tried, so watch for the policy closing in."""
        allowed = self._stored_allowed(replay, steps)
        weights = replay.read("predicted" if self.predictive else "regret", steps)
        probabilities = regret_matching(weights, allowed)
        entropy = torch.special.entr(probabilities).sum(-1)
        untried = (probabilities if allowed is None else probabilities[allowed]).eq(0).float()
        self.metrics.record(
            {"policy/entropy": entropy.mean(), "policy/zero_probability_share": untried.mean()}
        )

    def _stored_allowed(self, replay: Replay, steps: Steps) -> Tensor | None:
        if not self.spec.masked:
            return None
        return self.allowed({ACTION_MASK: replay.read(ACTION_MASK, steps).cpu().bool()})

    def _off_policy_labels(self, replay: Replay, first_step: int) -> Columns:
        """Each cached step's regrets and weighed returns, under the policy of this round (§6.2)."""
        steps = np.arange(replay.oldest, replay.written)
        regret = replay.read("regret", steps)  # already right for this round's own steps
        if len(older := steps[steps < first_step]):
            regret[: len(older)] = self.at_steps(
                lambda x: self.policy(x, explore=True).recorded["regret"], replay, older
            )
        action, allowed = replay.read("action", steps), self._stored_allowed(replay, steps)
        policy = with_epsilon(regret_matching(regret, allowed), self.epsilon, allowed)
        current = of_action(policy, action)
        behaviour = of_action(replay.read("behaviour", steps), action)
        weights = importance_weight(current, behaviour, self.importance_clip)
        self.metrics.record({"policy/importance_weight": weights.mean()})
        rewards, *ends = upcoming(replay, steps, self.n_step)
        weights = weights[replay.onward(steps, np.arange(self.n_step)) - replay.oldest]
        v_reward, q_reward = corrected_returns(rewards, weights, ends[0], ends[1], self.gamma)
        return {"regret": regret, "reward": v_reward, "q_reward": q_reward}


def _half_square(estimate: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(estimate, target, reduction="none") / 2
