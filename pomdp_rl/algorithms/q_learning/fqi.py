"""Double fitted Q-iteration, the ARM paper's batch counterpart to double DQN (§6.3.1)."""

from typing import Any

from lightning import Callback

from pomdp_rl.algorithms.q_learning.base import QLearning
from pomdp_rl.callbacks import EpsilonAnnealing, SoftTargetUpdate
from pomdp_rl.core.errors import UserError
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.streams.iterative import IterativeStream
from pomdp_rl.data.transitions import n_step_transitions


class FQI(QLearning):
    """Collects a round, freezes the target at Q, fits Q on that round alone, and drops it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.memory is not None:
            raise UserError("FQI takes no model.memory. Use drqn.yaml, or raise data.frame_stack.")
        self._callbacks = [
            self._decay,
            EpsilonAnnealing(*self._epsilons),
            SoftTargetUpdate(0.0, "q_network", copy_each_round=True),
        ]

    def required_callbacks(self) -> list[Callback]:
        return self._callbacks

    def make_stream(self, data: EnvDataModule) -> IterativeStream:
        return IterativeStream(
            data, lambda replay, _: n_step_transitions(replay, [], self.gamma, self.n_step)
        )
