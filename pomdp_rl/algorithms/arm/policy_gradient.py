"""The ARM-like policy gradient. Jin et al., 2017, state it (Eq. 22); the rest is ours."""

from typing import Any

import torch
from torch import Tensor

from pomdp_rl.algorithms.arm.arm import ARM
from pomdp_rl.core.errors import require_fraction, require_positive
from pomdp_rl.data.replay import Replay
from pomdp_rl.functional import regret_divergence
from pomdp_rl.spaces.actor import Decision


class ARMPolicyGradient(ARM):
    """Fits V and Q⁺ as ARM does, and acts by a softmax policy that follows their regret matching.

    Args:
        floor: The uniform share in the policy's target, where Eq. 22 would take the log of 0.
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

    def decide(self, rows: Tensor, state: Tensor) -> Decision:
        _, _, shown, recorded = super().decide(rows, state)
        policy = (self._logits(rows) * self.fitted).softmax(-1)
        recorded["entropy"] = torch.special.entr(policy).sum(-1)
        return Decision(policy, state, shown | {"probability": policy}, recorded)

    def further_losses(self, rows: Tensor) -> dict[str, Tensor]:
        v, q = self.values(rows.detach())
        divergence = regret_divergence(self._logits(rows), q - v[:, None], self.floor)
        return {"loss/policy": self.policy_weight * divergence.mean()}

    def record_policy(self, replay: Replay, steps: Tensor) -> None:
        self.metrics.record({"policy/entropy": replay.read("entropy", steps).mean()})

    def _logits(self, rows: Tensor) -> Tensor:
        return rows[:, -self.spec.num_actions :]
