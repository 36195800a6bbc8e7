"""The ARM-like policy gradient. Jin et al., 2017, state it (Eq. 22); the rest is ours."""

from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.arm.arm import ARM
from pomdp_rl.core.errors import require_fraction, require_positive
from pomdp_rl.data import Trajectory
from pomdp_rl.data.replay import Replay, Steps
from pomdp_rl.functional import MASKED_LOGIT, masked, regret_divergence
from pomdp_rl.networks import Network
from pomdp_rl.policies.distributions import Choice
from pomdp_rl.policies.policy import Decision


class ARMPolicyGradient(ARM):
    """Fits V and Q⁺ as ARM does, and acts by a softmax policy that follows their regret matching.

    Args:
        floor: Epsilon in the policy's target, where Eq. 22 would take the log of 0.
        policy_weight: Of the policy's loss, beside those of V and Q⁺.
    """

    is_regret_matching = False

    def __init__(self, floor: float = 0.01, policy_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(floor=floor, policy_weight=policy_weight)
        require_fraction(floor=floor)
        self.floor, self.policy_weight = floor, policy_weight

    def count_outputs(self) -> int:
        return 2 * self.spec.num_actions  # Q⁺, then the policy's logits

    def count_values(self, network: Network) -> int:
        return self.spec.num_actions + (network is not self.q_network)

    def decide(self, outputs: Tensor, allowed: Tensor | None = None) -> Decision:
        _, shown, recorded = super().decide(outputs, allowed)
        logits = outputs[..., -self.spec.num_actions :] * self.fitted
        policy = masked(logits, allowed, MASKED_LOGIT).softmax(-1)
        recorded = {**recorded, "entropy": torch.special.entr(policy).sum(-1)}
        return Decision(Choice(policy), {**shown, "probability": policy}, recorded)

    def further_losses(self, outputs: Tensor, batch: Trajectory) -> dict[str, Tensor]:
        (v, q), logits = self.values(outputs.detach()), outputs[..., -self.spec.num_actions :]
        divergence = regret_divergence(logits, q - v[..., None], self.floor, self.allowed(batch))
        return {"loss/policy": self.policy_weight * self.mean(divergence, batch)}

    def record_policy(self, replay: Replay, steps: Steps) -> None:
        self.metrics.record({"policy/entropy": replay.read("entropy", steps).mean()})
