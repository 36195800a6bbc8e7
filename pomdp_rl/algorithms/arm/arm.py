"""Advantage-based regret minimization (Jin, Keutzer and Levine, 2017, arXiv 1710.11424)."""

import copy
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning import Callback
from torch import Tensor

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.callbacks import EpsilonAnnealing, LearningRateDecay, SoftTargetUpdate
from pomdp_rl.core.errors import (
    UserError,
    require_at_least,
    require_betas,
    require_fraction,
    require_one_of,
    require_positive,
)
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.sequences import Sequences, as_tiles
from pomdp_rl.data.streams.iterative import IterativeStream
from pomdp_rl.data.transitions import (
    PASS_BATCH,
    Gather,
    Transitions,
    complete_transitions,
    latest_lambda_returns,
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
from pomdp_rl.networks.encoders.recipes import Encoder
from pomdp_rl.networks.memories.recurrent import Memory, MemoryLayer
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.preprocessing import Preprocessing
from pomdp_rl.spaces.actor import Decision, Inputs, Window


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
        memory: Such as LSTM, between the encoder and the dense layers.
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
        sequence_length: With a memory: the most steps that a gradient reaches back over.
        relative_bonus: Where every action has positive regret, take the least off each bonus.
    """

    is_regret_matching = True  # over listed actions, which the off-policy weights rely on

    def __init__(
        self,
        gamma: float = 0.99,
        learning_rate: float = 1e-4,
        adam_betas: tuple[float, float] = (0.9, 0.999),
        n_step: int = 5,
        tau: float = 0.01,
        encoder: Encoder | None = None,
        hidden_sizes: Sequence[int] = (256,),
        memory: Memory | None = None,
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
        sequence_length: int = 16,
        relative_bonus: bool = False,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma, tau=tau, td_lambda=td_lambda)
        require_betas(adam_betas)
        require_at_least(1, n_step=n_step, hidden_sizes=min(hidden_sizes, default=1))
        require_one_of(("squared", "huber"), loss=loss)
        require_at_least(1, cache_steps=cache_steps, sequence_length=sequence_length)
        require_positive(importance_clip=importance_clip)
        if cache_steps is not None and td_lambda is not None:
            raise UserError(
                "model.cache_steps corrects n-step returns. Set model.td_lambda to null."
            )
        if cache_steps is not None and not self.is_regret_matching:
            raise UserError(f"{type(self).__name__} is on-policy. Set model.cache_steps to null.")
        self.save_hyperparameters(logger=False)
        self.gamma, self.n_step, self.td_lambda = gamma, n_step, td_lambda
        self.memory, self.sequence_length = memory, sequence_length
        self.cache_steps, self.importance_clip = cache_steps, importance_clip
        self.shared_trunk, self.advantage_head = shared_trunk, advantage_head
        self.relative_bonus = relative_bonus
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

    def count_outputs(self) -> int:
        """Beside V. A row of the networks' outputs is V, and then these."""
        return self.spec.num_actions

    def build_networks(self) -> None:
        spec, settings, width = self.spec, self.hparams, self.count_outputs()
        network = partial(
            Network, spec, settings["encoder"], settings["hidden_sizes"], memory=self.memory
        )
        self.preprocess = Preprocessing(spec, settings["centre_pixels"])
        self.v_network = network(1 + width * self.shared_trunk)
        self.q_network = None if self.shared_trunk else network(width)
        self.state_size = self.v_network.state_size * (1 if self.shared_trunk else 2)
        if self.td_lambda is None:
            self.target_network = copy.deepcopy(self.v_network).requires_grad_(False)
        self.fitted: Tensor
        self.register_buffer("fitted", torch.tensor(False))

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """V, ``(B,)``, and Q⁺, ``(B, A)``, where there is no memory."""
        return self.values(self._rows(inputs, torch.empty(0, 0))[0])

    def values(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        v, q = rows[:, 0], rows[:, 1 : 1 + self.spec.num_actions]
        return v, q + v.detach().unsqueeze(-1) if self.advantage_head else q

    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        rows, next_state = self._rows(inputs, state)
        decision = self.decide(rows, next_state)
        if self.cache_steps:
            decision.recorded["behaviour"] = with_uniform_share(decision[0], self.epsilon)
        if self.memory:
            decision.recorded["state"] = state
        return decision

    def decide(self, rows: Tensor, state: Tensor) -> Decision:
        v, q = self.values(rows)
        regret = clipped_advantage(q, v) * self.fitted  # before any fit: uniform, and no bonus
        probabilities = regret_matching(regret)
        shown = {"regret": q - v[:, None], "probability": probabilities}
        return Decision(probabilities, state, shown, {"regret": regret, "value": v})

    def training_step(self, batch: Transitions | Sequences) -> dict[str, Tensor]:
        """Fit V and Q⁺ on one minibatch. The target callback applies Eq. 16."""
        assert batch.recorded is not None
        rows = self._rows_of(batch)
        with self.in_eval_mode():
            next_value = self._next_value(batch)
        q_taken, bonus = self.of_action(rows, batch.recorded["regret"], batch.action)
        v_target, q_target = regret_targets(
            batch.reward, batch.discount, next_value, bonus, batch.recorded.get("q_reward")
        )
        losses = {
            "loss/v": self._regression_loss(rows[:, 0], v_target),  # Eq. 14
            "loss/q": self._regression_loss(q_taken, q_target),  # Eq. 15
            **self.further_losses(rows),
        }

        self.fitted.fill_(True)
        self.metrics.record({name: loss.detach() for name, loss in losses.items()})
        loss = reduce(torch.add, losses.values())
        loss = self.weighed(loss, len(rows)) if self.memory else loss
        return {"loss": loss, "q": q_taken.detach(), "q_target": q_target}

    def of_action(self, rows: Tensor, regret: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Q⁺ of the action that was taken, and its bonus."""
        action, bonuses = action.unsqueeze(-1), self.bonuses(regret)
        return self.values(rows)[1].gather(-1, action)[:, 0], bonuses.gather(-1, action)[:, 0]

    def bonuses(self, regret: Tensor) -> Tensor:
        """Errors of fit can lift all regrets together, which flattens the policy for good."""
        return regret - regret.amin(-1, keepdim=True) if self.relative_bonus else regret

    def further_losses(self, rows: Tensor) -> dict[str, Tensor]:
        return {}

    def acting_memory(self) -> MemoryLayer | None:
        return (self.q_network or self.v_network).memory

    def required_callbacks(self) -> list[Callback]:
        if self.td_lambda is not None:
            return [*self._schedules]
        target = SoftTargetUpdate(self.hparams["tau"], "v_network", copy_each_round=True)
        return [*self._schedules, target]

    def make_stream(self, data: EnvDataModule) -> IterativeStream:
        length = self.sequence_length if self.memory else None
        return IterativeStream(data, self._prepare, self.cache_steps, length, 4 * self.state_size)

    def _rows(self, seen: Inputs | Window, state: Tensor) -> tuple[Tensor, Tensor]:
        """With two networks, the state is V's and then that of Q⁺."""
        run: Any = Network.unroll if isinstance(seen, Window) else Network.step
        seen = self.preprocess(seen)
        if self.q_network is None:
            return run(self.v_network, seen, state)
        if self.memory is None:
            return torch.cat([self.v_network(seen), self.q_network(seen)], dim=-1), state
        v_state, q_state = state.tensor_split(2, dim=-1)
        v, v_state = run(self.v_network, seen, v_state)
        q, q_state = run(self.q_network, seen, q_state)
        return torch.cat([v, q], dim=-1), torch.cat([v_state, q_state], dim=-1)

    def _rows_of(self, batch: Transitions | Sequences) -> Tensor:
        if isinstance(batch, Transitions):
            return self._rows(batch.inputs, batch.reward.new_empty(0, 0))[0]
        assert batch.state is not None
        return self._rows(batch.window, batch.state)[0][batch.learned]

    @torch.no_grad()
    def _next_value(self, batch: Transitions | Sequences) -> Tensor:
        if self.td_lambda is not None:
            return batch.discount  # all zero, since λ-returns are complete
        if isinstance(batch, Transitions):
            return self.target_network(self.preprocess(batch.next_inputs))[:, 0]
        assert batch.state is not None
        state = batch.state[:, : self.target_network.state_size]
        outputs, _ = self.target_network.unroll(self.preprocess(batch.window), state)
        return outputs[batch.following, 0]

    def _prepare(self, replay: Replay, first_step: int) -> Callable[[Tensor], Any]:
        with self.in_eval_mode():
            transitions = self._prepare_round(replay, first_step)
        if self.memory is None:
            return transitions
        n_step = self.n_step if self.td_lambda is None else 1
        return as_tiles(replay, transitions, self.sequence_length, n_step)

    def _prepare_round(self, replay: Replay, first_step: int) -> Gather:
        self.record_policy(replay, torch.arange(first_step, replay.written))
        if self.cache_steps:
            regret, weights = self._relabel(replay, first_step)
            return off_policy_transitions(replay, regret, weights, self.gamma, self.n_step)
        if self.td_lambda is None:
            return n_step_transitions(replay, ["regret"], self.gamma, self.n_step)
        value_after = partial(self._value_after, replay)
        returns = latest_lambda_returns(replay, first_step, self.gamma, self.td_lambda, value_after)
        return complete_transitions(replay, ["regret"], first_step, returns)

    @torch.no_grad()
    def _relabel(self, replay: Replay, first_step: int) -> tuple[Tensor, Tensor]:
        """Each cached step's regrets and importance weight, under the policy of this round."""
        steps = torch.arange(replay.oldest, replay.written)
        regret = replay.read("regret", steps)  # already right for this round's own steps
        for older in steps[steps < first_step].split(PASS_BATCH):
            if len(older):
                v, q = self.values(self._act_again(replay, older)[0])
                regret[older - replay.oldest] = clipped_advantage(q, v).cpu()
                self.pause()
        action = replay.read("action", steps).unsqueeze(-1)
        current = with_uniform_share(regret_matching(regret), self.epsilon).gather(-1, action)
        behaviour = replay.read("behaviour", steps).gather(-1, action)
        weights = importance_weight(current, behaviour, self.importance_clip).squeeze(-1)
        self.metrics.record({"policy/importance_weight": weights.mean()})
        return regret, weights

    def _act_again(self, replay: Replay, steps: Tensor) -> tuple[Tensor, Tensor]:
        """With today's weights, from the state that the actor then had."""
        state = replay.read("state", steps) if self.memory else torch.empty(0, 0)
        return self._rows(replay.inputs(steps).to(self.device), state.to(self.device))

    @torch.no_grad()
    def _value_after(self, replay: Replay, steps: Tensor) -> Tensor:
        state = self._act_again(replay, steps)[1] if self.memory else torch.empty(0, 0)
        inputs = self.preprocess(replay.inputs_after(steps).to(self.device))
        return self.v_network.step(inputs, state[:, : self.v_network.state_size])[0][:, 0].cpu()

    def record_policy(self, replay: Replay, steps: Tensor) -> None:
        """An action without positive regret is never tried, so watch for the policy closing in."""
        probabilities = regret_matching(replay.read("regret", steps))
        self.metrics.record(
            {
                "policy/entropy": torch.special.entr(probabilities).sum(-1).mean(),
                "policy/zero_probability_share": (probabilities == 0).float().mean(),
            }
        )


def _half_squared_error(estimate: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(estimate, target) / 2
