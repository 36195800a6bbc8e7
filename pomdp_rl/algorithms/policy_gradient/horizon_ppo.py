"""PPO that learns several discounts at once, and looks as far ahead as it can tell from noise."""

from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.horizon import HorizonAlgorithm
from pomdp_rl.callbacks import Sharpening
from pomdp_rl.core.errors import require_at_least
from pomdp_rl.data import Trajectory
from pomdp_rl.learning.proximal import ProximalObjective
from pomdp_rl.networks.network import Inputs, Outputs
from pomdp_rl.policies.distributions import Categorical, Gaussian


class HorizonPPO(HorizonAlgorithm):
    """PPO's clipped objective, on an advantage that weighs several discounts by their signal.

    Args:
        clip: How far from 1 the ratio of new to old probability is rewarded for moving.
        barrier_weight: The objective's weight on discrete actions' mean log-probability. Entropy
            stops pulling on an action that is almost never taken, and this barrier does not.
        drift_weight: The penalty on the variance of the logits' change since the rollout. The
            clip does not hold an action that was not taken.
        final_sharpness: The power to which the policy is raised by the run's end. A softmax's own
            gradient is slow to remove the last few percent of a bad action.
    """

    sharpness: Tensor | None

    def __init__(
        self,
        *,
        clip: float = 0.2,
        barrier_weight: float = 0.0,
        drift_weight: float = 0.0,
        final_sharpness: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.proximal = ProximalObjective(clip, barrier_weight, drift_weight)
        require_at_least(1, final_sharpness=final_sharpness)
        self.register_buffer("sharpness", torch.tensor(1.0) if final_sharpness > 1 else None)
        if final_sharpness > 1:
            self.own_callbacks.append(Sharpening(final_sharpness))

    def objective(
        self, policy: Categorical | Gaussian, outputs: Outputs, batch: Trajectory
    ) -> Tensor:
        """PPO's objective and the entropy, whose weight decays as the barrier's weight does."""
        played, share = self.distribution.of(batch["distribution"]), self.entropy_share
        entropy = self.entropy_weight * policy.entropy()
        return self.proximal(policy, played, batch, share) + share * entropy

    def distribution_from(self, outputs: Outputs, inputs: Inputs, explore: bool) -> Any:
        return self.distribution(outputs.policy, self.allowed(inputs), self.sharpness)
