"""Advantage-based regret minimization (Jin, Keutzer and Levine, 2017, arXiv 1710.11424)."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning import Callback
from torch import Tensor

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.callbacks import EpsilonAnnealing, LearningRateDecay, SoftTargetUpdate
from pomdp_rl.core.actor import Decision, Inputs
from pomdp_rl.core.errors import (
    UserError,
    require_at_least,
    require_betas,
    require_fraction,
    require_one_of,
    require_positive,
)
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.iterative_stream import IterativeStream
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.transitions import (
    PASS_BATCH,
    Gather,
    Transitions,
    lambda_transitions,
    n_step_transitions,
    off_policy_transitions,
)
from pomdp_rl.functional import (
    clipped_advantage,
    importance_weight,
    regret_matching,
    regret_targets,
    with_uniform_share,
)
from pomdp_rl.networks.encoders import Encoder
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.preprocessing import Preprocessing


class ARM(Algorithm):
    """Algorithm 1 of the paper, unless an option from ``td_lambda`` on is set.

    The bonus of Eq. 13 is the clipped advantage by which the actor chose its action. It is stored
    while collecting, so no copy of the previous round's networks is needed. With ``cache_steps`` it
    is the off-policy ARM of §6.2, which works out the bonuses of older steps as each round starts.

    Args:
        gamma: Discount.
        learning_rate: Adam's step size.
        adam_betas: Adam's moment decay rates.
        n_step: Rewards summed before V′ is asked for the rest.
        tau: How far V′ moves towards V after each update (Eq. 16).
        encoder: By default, Convolutional for images and Flat for vectors.
        hidden_sizes: Widths of the dense layers.
        memory: Must be null: ARM remembers through data.frame_stack and data.action_history.
        cache_steps: Learn from this many latest steps, those of earlier rounds included.
        importance_clip: The most that such a step's reward can be weighed by (c in Eq. 24).
        td_lambda: Use λ-returns, computed once a round, in place of n_step and V′.
        shared_trunk: One network gives both V and Q⁺.
        advantage_head: The network gives Q⁺ − V, and Q⁺ is that plus the detached V.
        centre_pixels: Scale pixels to [−2, 2] in place of [0, 1].
        loss: The paper's squared error, or the Huber loss of its authors' code.
        learning_rate_decay_fraction: Last part of the run, over which the step size falls to 0.
        epsilon_start: Share of uniform actions at the start of training. Evaluation has none.
        epsilon_end: That share after epsilon_steps.
        epsilon_steps: Environment steps over which it changes.
        late_learning_rate: Adam's step size from late_learning_rate_steps on.
        late_learning_rate_steps: Environment steps before that change.
    """

    def __init__(
        self,
        gamma: float = 0.99,
        learning_rate: float = 1e-4,
        adam_betas: tuple[float, float] = (0.9, 0.999),
        n_step: int = 5,
        tau: float = 0.01,
        encoder: Encoder | None = None,
        hidden_sizes: Sequence[int] = (256,),
        memory: Any = None,
        cache_steps: int | None = None,
        importance_clip: float = 1.0,
        td_lambda: float | None = None,
        shared_trunk: bool = False,
        advantage_head: bool = False,
        centre_pixels: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        learning_rate_decay_fraction: float = 0.0,
        epsilon_start: float = 0.0,
        epsilon_end: float = 0.0,
        epsilon_steps: int = 0,
        late_learning_rate: float | None = None,
        late_learning_rate_steps: int | None = None,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma, tau=tau, td_lambda=td_lambda)
        require_betas(adam_betas)
        require_at_least(1, n_step=n_step, hidden_sizes=min(hidden_sizes, default=1))
        require_one_of(("squared", "huber"), loss=loss)
        if memory is not None:
            raise UserError(
                "ARM takes no model.memory. "
                "Raise data.frame_stack or data.action_history instead, or use drqn.yaml."
            )
        require_at_least(1, cache_steps=cache_steps)
        require_positive(importance_clip=importance_clip)
        if cache_steps is not None and td_lambda is not None:
            raise UserError(
                "model.cache_steps corrects n-step returns. Set model.td_lambda to null."
            )
        self.save_hyperparameters(logger=False)
        self.gamma, self.n_step, self.td_lambda = gamma, n_step, td_lambda
        self.cache_steps, self.importance_clip = cache_steps, importance_clip
        self.shared_trunk, self.advantage_head = shared_trunk, advantage_head
        self._regression_loss = F.huber_loss if loss == "huber" else _half_squared_error
        self._schedules = [
            LearningRateDecay(
                learning_rate,
                learning_rate_decay_fraction,
                late_learning_rate,
                late_learning_rate_steps,
            ),
            EpsilonAnnealing(epsilon_start, epsilon_end, epsilon_steps),
        ]

    def build_networks(self) -> None:
        spec, settings = self.spec, self.hparams
        layers = spec, settings["encoder"], settings["hidden_sizes"]
        self.preprocess = Preprocessing(spec, settings["centre_pixels"])
        # V is the first output of v_network. With a shared trunk, the others are those of Q⁺.
        self.v_network = Network(*layers, outputs=1 + spec.num_actions * self.shared_trunk)
        self.q_network = None if self.shared_trunk else Network(*layers, outputs=spec.num_actions)
        if self.td_lambda is None:
            self.target_network = copy.deepcopy(self.v_network).requires_grad_(False)
        self.fitted: Tensor
        self.register_buffer("fitted", torch.tensor(False))

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """V, ``(B,)``, and Q⁺, ``(B, A)``."""
        inputs = self.preprocess(inputs)
        outputs = self.v_network(inputs)
        v = outputs[:, 0]
        q = outputs[:, 1:] if self.q_network is None else self.q_network(inputs)
        return v, q + v.detach().unsqueeze(-1) if self.advantage_head else q

    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        v, q = self(inputs)
        regret = clipped_advantage(q, v) * self.fitted  # before any fit: uniform, and no bonus
        probabilities, recorded = regret_matching(regret), {"regret": regret, "value": v}
        if self.cache_steps:
            recorded["behaviour"] = with_uniform_share(probabilities, self.epsilon)
        return Decision(
            probabilities, state, {"regret": q - v[:, None], "probability": probabilities}, recorded
        )

    def training_step(self, batch: Transitions) -> dict[str, Tensor]:
        """Fit V and Q⁺ on one minibatch. The target callback applies Eq. 16."""
        action = batch.action.unsqueeze(-1)
        with torch.no_grad():
            bonus = batch.recorded["regret"].gather(-1, action).squeeze(-1)
            next_value = batch.discount  # all zero under λ-returns, which are complete
            if batch.next_inputs is not None:
                next_value = self.target_network(self.preprocess(batch.next_inputs))[:, 0]
            v_target, q_target = regret_targets(
                batch.reward, batch.discount, next_value, bonus, batch.recorded.get("q_reward")
            )

        v, q = self(batch.inputs)
        q_taken = q.gather(-1, action).squeeze(-1)
        v_loss = self._regression_loss(v, v_target)  # Eq. 14
        q_loss = self._regression_loss(q_taken, q_target)  # Eq. 15

        self.fitted.fill_(True)
        self.metrics.record({"loss/v": v_loss.detach(), "loss/q": q_loss.detach()})
        return {"loss": v_loss + q_loss, "q": q_taken.detach(), "q_target": q_target}

    def required_callbacks(self) -> list[Callback]:
        if self.td_lambda is not None:
            return [*self._schedules]
        target = SoftTargetUpdate(self.hparams["tau"], "v_network", copy_each_round=True)
        return [*self._schedules, target]

    def make_stream(self, data: EnvDataModule) -> IterativeStream:
        return IterativeStream(data, self._prepare_round, self.cache_steps)

    def _prepare_round(self, replay: Replay, first_step: int) -> Gather:
        self._record_policy(replay.read("regret", torch.arange(first_step, replay.written)))
        if self.cache_steps:
            regret, weights = self._relabel(replay, first_step)
            return off_policy_transitions(replay, regret, weights, self.gamma, self.n_step)
        if self.td_lambda is None:
            return n_step_transitions(replay, ["regret"], self.gamma, self.n_step)
        return lambda_transitions(
            replay, ["regret"], first_step, self.gamma, self.td_lambda, self._state_value
        )

    @torch.no_grad()
    def _relabel(self, replay: Replay, first_step: int) -> tuple[Tensor, Tensor]:
        """Each cached step's regrets and importance weight, under the policy of this round."""
        steps = torch.arange(replay.oldest, replay.written)
        regret = replay.read("regret", steps)  # already right for this round's own steps
        for older in steps[steps < first_step].split(PASS_BATCH):
            if len(older):
                v, q = self(replay.inputs(older).to(self.device))
                regret[older - replay.oldest] = clipped_advantage(q, v).cpu()
                self.pause()
        action = replay.read("action", steps).unsqueeze(-1)
        current = with_uniform_share(regret_matching(regret), self.epsilon).gather(-1, action)
        behaviour = replay.read("behaviour", steps).gather(-1, action)
        weights = importance_weight(current, behaviour, self.importance_clip).squeeze(-1)
        self.metrics.record({"policy/importance_weight": weights.mean()})
        return regret, weights

    @torch.no_grad()
    def _state_value(self, inputs: Inputs) -> Tensor:
        return self.v_network(self.preprocess(inputs.to(self.device)))[:, 0].cpu()

    def _record_policy(self, regret: Tensor) -> None:
        """An action without positive regret is never tried, so watch for the policy closing in."""
        probabilities = regret_matching(regret)
        self.metrics.record(
            {
                "policy/entropy": torch.special.entr(probabilities).sum(-1).mean(),
                "policy/zero_probability_share": (probabilities == 0).float().mean(),
            }
        )


def _half_squared_error(estimate: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(estimate, target) / 2
