"""Regret matching on the default's parts. The rule is ARM's; the way it is fitted is ours."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.horizon import HorizonAlgorithm
from pomdp_rl.core.errors import require_at_least, require_fraction
from pomdp_rl.data import Trajectory
from pomdp_rl.functional import of_action, regret_matching, with_epsilon
from pomdp_rl.networks.network import Inputs, Outputs
from pomdp_rl.policies.distributions import Categorical, Gaussian
from pomdp_rl.policies.policy import Decision

HUBER_DELTA = 2.0  # in standard deviations of the advantage
SOFTNESS = 0.1  # the width of the bend in the positive part, in the same unit
LEAST_PROBABILITY = 1e-12  # keeps every logarithm finite


class HorizonARM(HorizonAlgorithm):
    """The network gives each action's regret, and the policy matches the positive regrets.

    Args:
        regret_discount: The share of its positive regret that an action keeps at each rollout.
        hold_weight: The penalty on the squared change of all regrets since the rollout.
        uniform_share: Share of uniform actions in training. It falls with entropy_decay_fraction.
    """

    lists_actions = True

    def __init__(
        self,
        *,
        regret_discount: float = 0.9,
        hold_weight: float = 0.1,
        uniform_share: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_fraction(regret_discount=regret_discount, uniform_share=uniform_share)
        require_at_least(0, hold_weight=hold_weight)
        self.regret_discount, self.hold_weight = regret_discount, hold_weight
        self.uniform_share = uniform_share

    def objective(
        self, policy: Categorical | Gaussian, outputs: Outputs, batch: Trajectory
    ) -> Tensor:
        """Fit the taken action's regret to its clipped past regret plus its advantage (Eq. 13)."""
        past = of_action(batch["regret"], batch["action"]).clamp(min=0)
        target = self.regret_discount * past + batch["advantage"]
        regret = of_action(outputs.policy, batch["action"])
        error = F.huber_loss(regret, target, reduction="none", delta=HUBER_DELTA)
        return -error - self.hold_weight * (outputs.policy - batch["regret"]).square().mean(-1)

    def distribution_from(self, outputs: Outputs, inputs: Inputs, explore: bool) -> Any:
        """Match regrets (Eq. 10), with a soft positive part.

        A good policy's regrets lie near 0. With a hard positive part, the fit's noise would often
        leave none positive, and the uniform choice that follows would undo the policy.
        """
        allowed = self.allowed(inputs)
        probabilities = regret_matching(F.softplus(outputs.policy, beta=1 / SOFTNESS), allowed)
        if explore:
            share: Any = self.uniform_share * self.entropy_share
            probabilities = with_epsilon(probabilities, share, allowed)
        return self.distribution(torch.log(probabilities + LEAST_PROBABILITY), allowed)

    def decide(self, outputs: Outputs, inputs: Inputs, explore: bool) -> Decision:
        decision, regret = super().decide(outputs, inputs, explore), {"regret": outputs.policy}
        return decision._replace(shown=regret, recorded={**decision.recorded, **regret})
