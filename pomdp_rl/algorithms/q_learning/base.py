"""What DQN and fitted Q-iteration share: a Q-network, its target, a greedy policy and the loss."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.callbacks import LearningRateDecay
from pomdp_rl.core.errors import require_at_least, require_betas, require_fraction, require_one_of
from pomdp_rl.data.sequences import Sequences
from pomdp_rl.data.transitions import Transitions
from pomdp_rl.functional import greedy_policy, q_target
from pomdp_rl.networks import Encoder, Memory
from pomdp_rl.networks.heads import DenseHead, DuelingHead
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.preprocessing import Preprocessing
from pomdp_rl.spaces.actor import Decision, Inputs

Values = tuple[Tensor, Tensor, Tensor]  # Q now; then n steps on, Q⁻ and the Q that picks the action


class QLearning(Algorithm):
    """
    Args:
        gamma: Discount.
        learning_rate: Adam's step size.
        adam_betas: Adam's moment decay rates.
        n_step: Rewards summed before the target network is asked for the rest.
        double: The online network picks the next action, and the target network values it.
        dueling: Q is a value plus advantages, each from a hidden layer of its own.
        encoder: By default, Convolutional for images and Flat for vectors.
        memory: Such as LSTM, between the encoder and the dense layers.
        hidden_sizes: Widths of the dense layers.
        centre_pixels: Scale pixels to [−2, 2] in place of [0, 1].
        loss: The mean squared error, or the Huber loss.
        learning_rate_decay_fraction: Last part of the run, over which the step size falls to 0.
        epsilon_start: Share of uniform actions at first. Evaluation is greedy.
        epsilon_end: That share after epsilon_steps.
        epsilon_steps: Environment steps over which it changes, counted from any warm-up's end.
    """

    def __init__(
        self,
        gamma: float = 0.99,
        learning_rate: float = 1e-4,
        adam_betas: tuple[float, float] = (0.9, 0.999),
        n_step: int = 1,
        double: bool = True,
        dueling: bool = False,
        encoder: Encoder | None = None,
        memory: Memory | None = None,
        hidden_sizes: Sequence[int] = (256,),
        centre_pixels: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        learning_rate_decay_fraction: float = 0.0,
        epsilon_start: float = 1.0,
        epsilon_end: float = 0.1,
        epsilon_steps: int = 100_000,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma)
        require_betas(adam_betas)
        require_at_least(1, n_step=n_step, hidden_sizes=min(hidden_sizes, default=1))
        require_one_of(("squared", "huber"), loss=loss)
        self.save_hyperparameters(logger=False)
        self.gamma, self.n_step, self.memory = gamma, n_step, memory
        self.is_double = double  # Module.double is taken
        self._regression_loss = F.huber_loss if loss == "huber" else F.mse_loss
        self._decay = LearningRateDecay(learning_rate, learning_rate_decay_fraction)
        self._epsilons = epsilon_start, epsilon_end, epsilon_steps

    def make_head(self) -> Any:
        return DuelingHead if self.hparams["dueling"] else DenseHead

    def build_networks(self) -> None:
        spec, settings = self.spec, self.hparams
        self.preprocess = Preprocessing(spec, settings["centre_pixels"])
        self.q_network = Network(
            spec,
            settings["encoder"],
            settings["hidden_sizes"],
            spec.num_actions,
            self.memory,
            self.make_head(),
        )
        self.target_network = copy.deepcopy(self.q_network).requires_grad_(False)
        self.state_size = self.q_network.state_size

    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        q, state = self.q_network.step(self.preprocess(inputs), state)
        return Decision(greedy_policy(q), state, shown={"Q": q}, recorded={})

    def training_step(self, batch: Transitions | Sequences) -> dict[str, Tensor]:
        """Fit Q on one minibatch (Romac and Béraud, 2019, §3.2). A callback moves the target."""
        q, judge, chooser = self.action_values(batch)
        target = q_target(batch.reward, batch.discount, judge, chooser)
        estimate = q.gather(-1, batch.action.unsqueeze(-1)).squeeze(-1)
        loss = self._regression_loss(estimate, target)

        self.metrics.record({"loss/q": loss.detach()})
        if isinstance(batch, Sequences):
            loss = self.weighed(loss, len(target))
        return {"loss": loss, "q": estimate.detach(), "q_target": target}

    def action_values(self, batch: Transitions | Sequences) -> Values:
        assert isinstance(batch, Transitions)
        assert batch.next_inputs is not None
        with torch.no_grad(), self.in_eval_mode():
            next_inputs = self.preprocess(batch.next_inputs)
            judge = self.target_network(next_inputs)
            chooser = self.q_network(next_inputs) if self.is_double else judge
        return self.q_network(self.preprocess(batch.inputs)), judge, chooser
