"""Bayesian DQN (Azizzadenesheli et al., 2018, arXiv 1802.04412)."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.base import PASS_BATCH
from pomdp_rl.algorithms.q_learning.dqn import DQN
from pomdp_rl.callbacks import ThompsonSampling
from pomdp_rl.core.errors import UserError, require_at_least, require_positive
from pomdp_rl.data import ReplayStream, Trajectory
from pomdp_rl.functional import linear_posterior
from pomdp_rl.networks.bayesian import FeatureHead, Posterior
from pomdp_rl.networks.heads import scale_outputs
from pomdp_rl.networks.network import Head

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
        self.own_callbacks.append(ThompsonSampling(thompson_steps, refit_steps))

    def make_head(self) -> Head:
        return partial(FeatureHead, dueling=self.dueling)

    def build_networks(self) -> None:
        super().build_networks()
        size = self.hparams["hidden_sizes"][-1] + 1
        self.posterior = Posterior(self.spec.num_actions, size, self._variances[0], SAMPLES)

    def q_values(self, outputs: Tensor, explore: bool = False) -> Tensor:
        """The target's mean is set to the mean at each regression, so the two are always one."""
        return self.posterior.q_values(outputs, sampled=explore)

    def scale_values(self, factor: float) -> None:
        for network in (self.q_network, self.target_network) if self.dueling else ():
            scale_outputs(network.get_submodule("head.value"), factor)
        self.posterior.mean *= factor
        self.posterior.samples *= factor

    def refit(self, stream: ReplayStream, generator: torch.Generator) -> None:
        """Work out the posterior from scratch, on a sample of the replay."""
        replay, length = stream.replay, stream.window.length or 1
        held = replay.written - stream.oldest
        # Sequences overlap, and counting more steps than there are would shrink the variance.
        count = math.ceil(min(self._refit_samples / self.ranks.count, held) / length)
        steps = stream.oldest + torch.randperm(held, generator=generator)[:count]
        chunks = steps.split(math.ceil(PASS_BATCH / length))
        with self.in_eval_mode():
            self.regress(self.prepared(replay.gather(chunk.numpy())) for chunk in chunks)

    @torch.no_grad()
    def regress(self, batches: Iterable[Trajectory]) -> None:
        """With dueling, the weights explain what V leaves of the targets."""
        actions, size = self.posterior.mean.shape
        sums = torch.zeros(actions, size, size + 1, dtype=torch.float64)  # of φ [φ, y]ᵀ
        for batch in batches:
            outputs, target = self.q_network(batch), self.target(batch).unsqueeze(-1)
            samples = torch.cat([outputs[..., 1:], target - outputs[..., :1]], -1).cpu().double()
            samples, taken = samples[batch["valid"]], batch["action"].cpu()[batch["valid"]]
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
