"""Bayesian DQN (Azizzadenesheli et al., 2018, arXiv 1802.04412)."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from lightning import Callback
from torch import Tensor

from pomdp_rl.algorithms.q_learning.base import Values
from pomdp_rl.algorithms.q_learning.dqn import DQN
from pomdp_rl.callbacks import ThompsonSampling
from pomdp_rl.core.errors import UserError, require_at_least, require_positive
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.sequences import Sequences
from pomdp_rl.data.transfer import to_device
from pomdp_rl.data.transitions import PASS_BATCH, Transitions
from pomdp_rl.functional import greedy_policy, linear_posterior, q_target
from pomdp_rl.networks.bayesian import FeatureHead, Posterior
from pomdp_rl.policies.actor import SamplingActor
from pomdp_rl.spaces.actor import Actor, Decision, Inputs

SAMPLES = 16  # environments take these in turn, so that they explore apart


class BDQN(DQN):
    """Q is linear in learned features. Gradients train those, and regression gives the weights.

    Training is greedy under a sample of the weights, and evaluation under their mean.

    Args:
        prior_variance: Of each weight.
        noise_variance: Of a target about its Q.
        thompson_steps: Environment steps between samples.
        refit_steps: Environment steps between regressions, each made from scratch.
        refit_samples: The most replayed steps in one, over all ranks.
        epsilon_end: Share of uniform actions after the warm-up.
        epsilon_start: That share at first, if it is to change over epsilon_steps.
    """

    def __init__(
        self,
        prior_variance: float = 0.1,
        noise_variance: float = 1.0,
        thompson_steps: int = 1_000,
        refit_steps: int = 2_000,
        refit_samples: int = 5_000,
        epsilon_end: float = 0.0,
        epsilon_start: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(epsilon_start=epsilon_start, epsilon_end=epsilon_end, **kwargs)
        require_positive(prior_variance=prior_variance, noise_variance=noise_variance)
        require_at_least(1, refit_samples=refit_samples)
        if not self.hparams["hidden_sizes"]:
            raise UserError("BDQN's features are its last hidden layer. Give model.hidden_sizes.")
        self._variances, self._refit_samples = (prior_variance, noise_variance), refit_samples
        self._thompson = ThompsonSampling(thompson_steps, refit_steps)

    def make_head(self) -> Any:
        return partial(FeatureHead, dueling=self.hparams["dueling"])

    def build_networks(self) -> None:
        super().build_networks()
        size = self.hparams["hidden_sizes"][-1] + 1
        self.posterior = Posterior(self.spec.num_actions, size, self._variances[0], SAMPLES)

    def required_callbacks(self) -> list[Callback]:
        return [*super().required_callbacks(), self._thompson]

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor:
        return _ThompsonActor(self, num_envs, seed, explore)

    def policy(self, inputs: Inputs, state: Tensor, explore: bool = False) -> Decision:
        rows, next_state = self.q_network.step(self.preprocess(inputs), state)
        q = self.posterior.sampled_q(rows) if explore else self.posterior.mean_q(rows)
        recorded = {"state": state} if self._stores_state else {}
        return Decision(greedy_policy(q), next_state, {"Q": q}, recorded)

    def action_values(self, batch: Transitions | Sequences) -> Values:
        return self._values(*super().action_values(batch))

    @torch.no_grad()
    def refit(self, replay: Replay, generator: torch.Generator) -> None:
        length = self._sequences.length if self.memory else 1
        oldest = self._replay.oldest(replay, self.ranks.count)
        held = replay.written - oldest
        # Sequences overlap, and counting more steps than there are would shrink the variance.
        count = math.ceil(min(self._refit_samples / self.ranks.count, held) / length)
        steps = oldest + torch.randperm(held, generator=generator)[:count]
        gather = self.prepare(replay)
        chunks = steps.split(math.ceil(PASS_BATCH / length))
        with self.in_eval_mode():
            self.regress(to_device(gather(chunk), self.device) for chunk in chunks)

    @torch.no_grad()
    def regress(self, batches: Iterable[Transitions | Sequences]) -> None:
        """With dueling, the weights explain what V leaves of the targets."""
        actions, size = self.posterior.mean.shape
        sums = torch.zeros(actions, size, size + 1, dtype=torch.float64)  # of φ [φ, y]ᵀ
        for batch in batches:
            rows, *later = super().action_values(batch)
            target = q_target(batch.reward, batch.discount, *self._values(rows, *later)[1:])
            samples = torch.cat([rows[:, 1:], target[:, None] - rows[:, :1]], -1).cpu().double()
            taken = batch.action.cpu()
            for action in taken.unique():
                own = samples[taken == action]
                sums[action] += own[:, :-1].T @ own
        sums = self.ranks.mean(sums) * self.ranks.count
        if not sums.isfinite().all():
            raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
        try:
            mean, root = linear_posterior(sums[..., :-1], sums[..., -1], *self._variances)
        except torch.linalg.LinAlgError as error:
            raise UserError(
                "The posterior is singular. Lower model.prior_variance or raise "
                "model.noise_variance."
            ) from error
        self.posterior.mean.copy_(mean)
        self.posterior.root.copy_(root)

    def _values(self, rows: Tensor, judge: Tensor, chooser: Tensor) -> Values:
        """The target's mean is set to the mean at each regression, so the two are always one."""
        posterior = self.posterior
        return posterior.mean_q(rows), posterior.mean_q(judge), posterior.sampled_q(chooser)


class _ThompsonActor(SamplingActor):
    _algorithm: BDQN

    def _decide(self, inputs: Inputs) -> Decision:
        return self._algorithm.policy(inputs, self._state, self._explore)
