"""What A2C, A3C, PPO and TRPO share: an actor and a critic, and advantages from a rollout."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from lightning import Callback
from torch import Tensor
from torch.utils.data import IterableDataset

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.callbacks import LearningRateDecay
from pomdp_rl.core.errors import require_at_least, require_betas, require_fraction, require_positive
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.rollout import Blocks, Experience, Rollout, Targets
from pomdp_rl.data.streams.on_policy import OnPolicyStream
from pomdp_rl.data.transitions import PASS_BATCH, latest_lambda_returns
from pomdp_rl.functional import standardised
from pomdp_rl.networks import Encoder, Memory, Preprocessing
from pomdp_rl.networks.actor_critic import ActorCritic
from pomdp_rl.networks.flat_weights import weights_of
from pomdp_rl.networks.normaliser import Normaliser
from pomdp_rl.policies.actor import DistributionActor
from pomdp_rl.policies.distributions import Categorical, Distribution, Gaussian
from pomdp_rl.spaces.actor import Actor, Decision, Inputs, Window

_NUMBERS = "preprocess.numbers"


class PolicyGradient(Algorithm):
    """
    Args:
        gamma: Discount.
        learning_rate: Adam's step size.
        adam_betas: Adam's moment decay rates.
        learning_rate_decay_fraction: Last part of the run, over which the step size falls to 0.
        rollout_steps: Steps of each environment that are collected, learned from and dropped.
        gae_lambda: λ of the advantage estimate. With 1, returns run to the rollout's end.
        entropy_weight: Of the policy's entropy in its objective.
        value_weight: Of the value's mean squared error in the loss.
        max_grad_norm: Longer gradients are scaled down to this before Adam takes them.
        encoder: By default, Convolutional for images and Flat for vectors.
        memory: Such as LSTM, between the encoder and the dense layers.
        sequence_length: With a memory: the most steps that a gradient reaches back over.
        hidden_sizes: Widths of the dense layers.
        shared_trunk: One network gives both the policy and the value.
        centre_pixels: Scale pixels to [−2, 2] in place of [0, 1].
        initial_std: Of continuous actions, in halves of their range.
        normalise_advantages: To mean 0 and deviation 1 over each rollout.
        normalise_observations: By the running mean and deviation. Pixels and categories are not.
        normalise_values: Returns and advantages are in units of the returns' running deviation.
    """

    lists_actions = False

    def __init__(
        self,
        gamma: float = 0.99,
        learning_rate: float = 3e-4,
        adam_betas: tuple[float, float] = (0.9, 0.999),
        learning_rate_decay_fraction: float = 0.0,
        rollout_steps: int = 128,
        gae_lambda: float = 0.95,
        entropy_weight: float = 0.0,
        value_weight: float = 0.5,
        max_grad_norm: float | None = 0.5,
        encoder: Encoder | None = None,
        memory: Memory | None = None,
        sequence_length: int | None = None,
        hidden_sizes: Sequence[int] = (64, 64),
        shared_trunk: bool = False,
        centre_pixels: bool = False,
        initial_std: float = 0.6,
        normalise_advantages: bool = False,
        normalise_observations: bool = False,
        normalise_values: bool = False,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma, gae_lambda=gae_lambda)
        require_betas(adam_betas)
        require_at_least(0, entropy_weight=entropy_weight, value_weight=value_weight)
        require_at_least(1, rollout_steps=rollout_steps, sequence_length=sequence_length)
        require_at_least(1, hidden_sizes=min(hidden_sizes, default=1))
        require_positive(max_grad_norm=max_grad_norm, initial_std=initial_std)
        self.save_hyperparameters(logger=False)
        self.gamma, self.gae_lambda, self.rollout_steps = gamma, gae_lambda, rollout_steps
        self.entropy_weight, self.value_weight = entropy_weight, value_weight
        self.memory, self.max_grad_norm = memory, max_grad_norm
        self._block_length = min(sequence_length or rollout_steps, rollout_steps) if memory else 1
        self._decay = LearningRateDecay(learning_rate, learning_rate_decay_fraction)
        has_own_policy = type(self).policy is not PolicyGradient.policy
        self._values_later = not (memory or shared_trunk or has_own_policy)

    @abstractmethod
    def count_batches(self, data: EnvDataModule, steps_per_env: int) -> int: ...

    @abstractmethod
    def batches(self, data: EnvDataModule, replay: Replay, steps_per_env: int) -> Iterable[Any]:
        """What ``training_step`` is given from one rollout."""

    def build_networks(self) -> None:
        spec, settings = self.spec, self.hparams
        self.preprocess = Preprocessing(
            spec, settings["centre_pixels"], settings["normalise_observations"]
        )
        self.network = ActorCritic(
            spec,
            settings["encoder"],
            settings["hidden_sizes"],
            self.memory,
            settings["shared_trunk"],
        )
        self.state_size = self.network.state_size
        self.distribution: Distribution = (
            Gaussian(spec.actions, settings["initial_std"])
            if spec.actions.is_continuous
            else Categorical(spec.actions)
        )
        self.value_scale = Normaliser() if settings["normalise_values"] else None

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor:
        return DistributionActor(self, num_envs, seed, explore)

    def make_stream(self, data: EnvDataModule) -> IterableDataset:
        return OnPolicyStream(data, self)

    def required_callbacks(self) -> list[Callback]:
        return [self._decay]

    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        outputs, value, next_state = self.network.step(self.preprocess(inputs), state)
        rows = self.distribution(outputs)
        value = self.value_scale.undo(value) if self.value_scale else value
        recorded = {"distribution": rows, "value": value} | (
            {"state": state} if self.memory else {}
        )
        return Decision(rows, next_state, self.distribution.shown(rows), recorded)

    def training_policy(self, inputs: Inputs, state: Tensor) -> Decision:
        """A critic that acting does not need waits for the rollout, to value many steps a pass."""
        if not self._values_later:
            return self.policy(inputs, state)
        rows = self.distribution(self.network.actor(self.preprocess(inputs)))
        unknown = rows.new_full(rows.shape[:1], torch.nan)  # saved replays have this column
        recorded = {"distribution": rows, "value": unknown}
        return Decision(rows, state, self.distribution.shown(rows), recorded)

    def forward(self, batch: Experience) -> tuple[Tensor, Tensor]:
        """The distribution's row and the value, at each step."""
        outputs, value = self.network(self.floats_seen(batch), batch.state)
        return self.distribution(outputs), value

    def floats_seen(self, batch: Experience) -> Inputs | Window:
        return self.preprocess(batch.seen)

    def total_loss(
        self, objective: Tensor, rows: Tensor, value: Tensor, targets: Targets
    ) -> Tensor:
        """Join the policy's objective at each step with its entropy and the critic's error."""
        policy_loss, value_loss = -objective.mean(), F.mse_loss(value, targets.value_target)
        loss = policy_loss + self.value_weight * value_loss
        if self.entropy_weight:
            loss = loss - self.entropy_weight * self.distribution.entropy(rows).mean()
        self.metrics.record({"loss/policy": policy_loss.detach(), "loss/v": value_loss.detach()})
        return self.weighed(loss, len(value)) if self.memory else loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(weights_of(optimizer), self.max_grad_norm)

    def blocks(self, num_envs: int, steps_per_env: int) -> Blocks:
        return Blocks(steps_per_env, num_envs, self._block_length)

    def measure(self, replay: Replay) -> None:
        """Numbers are rescaled later, so that a rollout is learned from as it was played.

        The first is played before they have any scale, by a policy that is still even.
        """
        samples = self.sample_inputs(replay)
        if _NUMBERS in samples and self.get_buffer(f"{_NUMBERS}.count"):
            self.samples[_NUMBERS] = samples.pop(_NUMBERS)
        self.rescale(samples)

    def before_rollout(self) -> None:
        if _NUMBERS in self.samples:
            self.rescale({_NUMBERS: self.samples.pop(_NUMBERS)})

    @torch.no_grad()
    def make_rollout(self, replay: Replay, steps_per_env: int) -> Rollout:
        first_step = replay.written - steps_per_env * replay.num_envs
        steps = torch.arange(first_step, replay.written)
        with self.in_eval_mode():
            values, value_after = self._values(replay, steps), partial(self._value_after, replay)
            returns = latest_lambda_returns(
                replay, first_step, self.gamma, self.gae_lambda, value_after, values
            )
        advantage = returns - values
        if self.hparams["normalise_advantages"]:
            advantage = standardised(self.ranks.joined(advantage)).chunk(self.ranks.count)[
                self.ranks.rank
            ]
        if self.value_scale:
            self.value_scale.update(self.ranks.joined(returns))
            self.samples["value_scale"] = returns
            returns = self.value_scale(returns.to(self.device)).cpu()
            if not self.hparams["normalise_advantages"]:
                advantage = self.value_scale.in_deviations(advantage.to(self.device)).cpu()

        action, rows = replay.read("action", steps), replay.read("distribution", steps)
        self.metrics.record({"policy/entropy": self.distribution.entropy(rows).mean()})
        log_probability = self.distribution.log_probability(rows, action)
        targets = Targets(action, rows, log_probability, advantage, returns)
        blocks = self.blocks(replay.num_envs, steps_per_env)
        return Rollout(replay, blocks, targets, has_memory=self.memory is not None)

    def _values(self, replay: Replay, steps: Tensor) -> Tensor:
        if not self._values_later:
            return replay.read("value", steps)
        values = []
        for part in steps.split(PASS_BATCH):
            floats = self.preprocess(replay.inputs(part).to(self.device))
            value = self.network.value(floats, torch.empty(0, 0))
            values.append((self.value_scale.undo(value) if self.value_scale else value).cpu())
        return torch.cat(values)

    def _value_after(self, replay: Replay, steps: Tensor) -> Tensor:
        state = torch.empty(len(steps), 0, device=self.device)
        if self.memory:
            before = replay.read("state", steps).to(self.device)
            state = self.policy(replay.inputs(steps).to(self.device), before).state
        return (
            self.policy(replay.inputs_after(steps).to(self.device), state).recorded["value"].cpu()
        )
