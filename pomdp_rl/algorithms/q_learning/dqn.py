"""Deep Q-learning from a replay, and DRQN, which is the same with a memory."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback
from torch import Tensor

from pomdp_rl.algorithms.q_learning.base import QLearning, Values
from pomdp_rl.callbacks import EpsilonAnnealing, PeriodicTargetUpdate, SoftTargetUpdate
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.sequences import SequencePlan, Sequences, n_step_sequences
from pomdp_rl.data.streams.replay import ReplayPlan, ReplayStream
from pomdp_rl.data.transitions import Transitions, n_step_transitions
from pomdp_rl.networks.network import Network
from pomdp_rl.spaces.actor import Decision, Inputs, Window

DEFAULT_TAU = 0.005


class DQN(QLearning):
    """Collects a little, then learns from a minibatch of all the steps that it has kept.

    Args:
        tau: How far the target moves after each update; 0.005 if neither target rule is set.
        target_update_steps: In place of tau, copy the target at this many environment steps.
        replay_steps: Latest environment steps that the replay keeps.
        replay_episodes: Also forget what came before this many latest episodes.
        warmup_steps: Environment steps of uniform actions before the first update.
        steps_per_update: Environment steps for each minibatch. It may be below 1.
        collect_steps: Environment steps between bursts of updates; by default as few as can be.
        sequence_length: With a memory: the most steps learned from in each sequence.
        stored_state: With a memory: start a sequence from the actor's state, not from zero.
        burn_in: With a memory: steps before each sequence that only refresh the state.
        restart_for_targets: With a memory: targets run from a zero state one step later.
    """

    def __init__(
        self,
        tau: float | None = None,
        target_update_steps: int | None = None,
        replay_steps: int = 100_000,
        replay_episodes: int | None = None,
        warmup_steps: int = 1_000,
        steps_per_update: float = 4,
        collect_steps: int = 1,
        sequence_length: int = 4,
        stored_state: bool = False,
        burn_in: int = 0,
        restart_for_targets: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if tau is not None and target_update_steps is not None:
            raise UserError("Set model.tau or model.target_update_steps, and the other to null.")
        require_at_least(0, warmup_steps=warmup_steps)
        self._replay = ReplayPlan(
            replay_steps, replay_episodes, warmup_steps, steps_per_update, collect_steps
        )
        self._sequences = SequencePlan(sequence_length, stored_state, burn_in, restart_for_targets)
        self._callbacks = [
            self._decay,
            EpsilonAnnealing(*self._epsilons, warmup_steps),
            SoftTargetUpdate(DEFAULT_TAU if tau is None else tau, "q_network")
            if target_update_steps is None
            else PeriodicTargetUpdate(target_update_steps, "q_network"),
        ]

    def required_callbacks(self) -> list[Callback]:
        return self._callbacks

    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        decision = super().policy(inputs, state)
        return decision._replace(recorded={"state": state}) if self._stores_state else decision

    def make_stream(self, data: EnvDataModule) -> ReplayStream:
        if self.memory is None:
            return ReplayStream(data, self._replay, self.prepare)
        state_bytes = 4 * self.state_size * self._stores_state
        burn_in = self._sequences.burn_in
        return ReplayStream(data, self._replay, self.prepare, burn_in, state_bytes, packed=True)

    def prepare(self, replay: Replay) -> Callable[[Tensor], Any]:
        """How to gather a minibatch of the replay's steps."""
        if self.memory is None:
            return n_step_transitions(replay, [], self.gamma, self.n_step)
        return n_step_sequences(replay, self._sequences, self.gamma, self.n_step)

    def action_values(self, batch: Transitions | Sequences) -> Values:
        if isinstance(batch, Transitions):
            return super().action_values(batch)
        q = self._unroll(self.q_network, batch, batch.window)
        with torch.no_grad(), self.in_eval_mode():
            judge = chooser = self._unroll(
                self.target_network, batch, batch.next_window or batch.window
            )
            if self.is_double and batch.next_window:
                chooser = self._unroll(self.q_network, batch, batch.next_window)
            elif self.is_double:
                chooser = q
            judge, chooser = judge[batch.following], chooser[batch.following]
        return q[batch.learned], judge, chooser

    @property
    def _stores_state(self) -> bool:
        return self.memory is not None and self._sequences.stored_state

    def _unroll(self, network: Network, batch: Sequences, window: Window) -> Tensor:
        """Q at each step of the window, after this network's own burn-in."""
        state = batch.state
        if state is None:
            state = batch.reward.new_zeros(window.count, self.state_size)
        if batch.burn_in:
            with torch.no_grad(), self.in_eval_mode():
                _, warm = network.unroll(self.preprocess(batch.burn_in), state[batch.burned])
            state = state.index_copy(0, batch.burned, warm)
        return network.unroll(self.preprocess(window), state)[0]
