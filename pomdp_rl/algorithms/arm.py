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
from pomdp_rl.core.actor import Inputs
from pomdp_rl.core.errors import UserError, require_at_least, require_fraction, require_one_of
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams import IterativeStream
from pomdp_rl.data.transitions import Gather, Transitions, lambda_transitions, n_step_transitions
from pomdp_rl.functional import clipped_advantage, regret_matching, regret_targets
from pomdp_rl.networks.encoders import Encoder, default_encoder
from pomdp_rl.networks.network import Network, Preprocessing


class ARM(Algorithm):
    """Algorithm 1 of the paper, unless an option from ``td_lambda`` on is set.

    The bonus of Eq. 13 is the clipped advantage by which the actor chose its action. It is stored
    while collecting, so no copy of the previous round's networks is needed.

    Args:
        gamma: Discount.
        learning_rate: Adam's step size.
        adam_betas: Adam's moment decay rates.
        n_step: Rewards summed before V′ is asked for the rest.
        tau: How far V′ moves towards V after each update (Eq. 16).
        encoder: By default, Convolutional for images and Flat for vectors.
        hidden_sizes: Widths of the dense layers.
        memory: Must be null: ARM remembers through data.frame_stack and data.action_history.
        td_lambda: Use λ-returns, computed once a round, in place of n_step and V′.
        shared_trunk: One network gives both V and Q⁺.
        advantage_head: The network gives Q⁺ − V, and Q⁺ is that plus the detached V.
        centre_pixels: Scale pixels to [−2, 2] in place of [0, 1].
        loss: The paper's squared error, or the Huber loss of its authors' code.
        learning_rate_decay_fraction: Last part of the run, over which the step size falls to 0.
        epsilon_start: Share of uniform actions at the start of training. Evaluation has none.
        epsilon_end: That share after epsilon_steps.
        epsilon_steps: Environment steps over which it changes.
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
        td_lambda: float | None = None,
        shared_trunk: bool = False,
        advantage_head: bool = False,
        centre_pixels: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        learning_rate_decay_fraction: float = 0.0,
        epsilon_start: float = 0.0,
        epsilon_end: float = 0.0,
        epsilon_steps: int = 0,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma, tau=tau, td_lambda=td_lambda)
        require_fraction(beta_1=adam_betas[0], beta_2=adam_betas[1])
        require_at_least(1, n_step=n_step, hidden_sizes=min(hidden_sizes, default=1))
        require_one_of(("squared", "huber"), loss=loss)
        if memory is not None:
            raise UserError(
                "No memory is available yet, so model.memory must be null. "
                "Raise data.frame_stack or data.action_history instead."
            )
        self.save_hyperparameters(logger=False)
        self.gamma, self.n_step, self.td_lambda = gamma, n_step, td_lambda
        self.shared_trunk, self.advantage_head = shared_trunk, advantage_head
        self._regression_loss = F.huber_loss if loss == "huber" else _half_squared_error
        self._schedules = [
            LearningRateDecay(learning_rate, learning_rate_decay_fraction),
            EpsilonAnnealing(epsilon_start, epsilon_end, epsilon_steps),
        ]

    def build_networks(self) -> None:
        spec, settings = self.spec, self.hparams
        layers = spec, settings["encoder"] or default_encoder(spec), settings["hidden_sizes"]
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

    def policy(self, inputs: Inputs) -> tuple[Tensor, dict[str, Tensor]]:
        v, q = self(inputs)
        regret = clipped_advantage(q, v) * self.fitted  # before any fit: uniform, and no bonus
        return regret_matching(regret), {"regret": regret, "value": v}

    def training_step(self, batch: Transitions) -> Tensor:
        """Fit V and Q⁺ on one minibatch. The target callback applies Eq. 16."""
        action = batch.action.unsqueeze(-1)
        with torch.no_grad():
            bonus = batch.recorded["regret"].gather(-1, action).squeeze(-1)
            next_value = batch.discount  # all zero under λ-returns, which are complete
            if batch.next_inputs is not None:
                next_value = self.target_network(self.preprocess(batch.next_inputs))[:, 0]
            v_target, q_target = regret_targets(batch.reward, batch.discount, next_value, bonus)

        v, q = self(batch.inputs)
        v_loss = self._regression_loss(v, v_target)  # Eq. 14
        q_loss = self._regression_loss(q.gather(-1, action).squeeze(-1), q_target)  # Eq. 15

        self.fitted.fill_(True)
        self.metrics.record({"loss/v": v_loss.detach(), "loss/q": q_loss.detach()})
        return v_loss + q_loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Adam treats each weight alone, so one optimiser equals the paper's two.
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        settings = self.hparams
        return torch.optim.Adam(
            weights, settings["learning_rate"], settings["adam_betas"], fused=True
        )

    def required_callbacks(self) -> list[Callback]:
        if self.td_lambda is not None:
            return [*self._schedules]
        target = SoftTargetUpdate(self.hparams["tau"], "v_network", copy_each_round=True)
        return [*self._schedules, target]

    def make_stream(self, data: EnvDataModule) -> IterativeStream:
        return IterativeStream(data, self._prepare_round)

    def _prepare_round(self, replay: Replay, first_step: int) -> Gather:
        self._record_policy(replay.read("regret", torch.arange(first_step, replay.written)))
        if self.td_lambda is None:
            return n_step_transitions(replay, ["regret"], self.gamma, self.n_step)
        return lambda_transitions(
            replay, ["regret"], first_step, self.gamma, self.td_lambda, self._state_value
        )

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
