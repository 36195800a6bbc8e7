"""ARM for continuous actions. Jin et al., 2017, leave it open (§5), so all of it is ours."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from pomdp_rl.algorithms.arm.arm import ARM
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.data.replay import Replay
from pomdp_rl.functional import regret_matching, with_uniform_share
from pomdp_rl.networks.heads import DenseHead
from pomdp_rl.policies.actor import SamplingActor
from pomdp_rl.policies.distributions import draw
from pomdp_rl.spaces.actor import Actor, Decision

ACTION_HIDDEN_SIZES = (64,)


class ContinuousARM(ARM):
    """The policy is the density in proportion to max(0, Q⁺ − V), over the box of actions.

    Q⁺(o, a) = ψ(o)ᵀg(a), plus V with ``advantage_head``. The actor draws uniform candidates, and
    matches regrets among them.

    Args:
        candidates: For each decision. They thin out quickly as actions gain dimensions.
        basis_size: The length of ψ and g.
    """

    lists_actions = is_regret_matching = False

    def __init__(self, candidates: int = 64, basis_size: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_at_least(2, candidates=candidates, basis_size=basis_size)
        self.candidates, self.basis_size = candidates, basis_size

    def count_outputs(self) -> int:
        return self.basis_size

    def build_networks(self) -> None:
        space = self.spec.action_space
        if not (isinstance(space, spaces.Box) and space.is_bounded()):
            raise UserError(f"ContinuousARM needs a bounded Box of actions, not {space}.")
        super().build_networks()
        self.basis = DenseHead(self.spec.actions.width, ACTION_HIDDEN_SIZES, self.basis_size)

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor:
        return _CandidateActor(self, num_envs, seed, explore)

    def advantages(self, rows: Tensor, actions: Tensor) -> Tensor:
        """Q⁺ − V, ``(B, K)``, of ``(B, K, width)`` actions from −1 to 1."""
        product = (self.basis(actions) * rows[:, None, 1:]).mean(-1)  # @ would be autocast
        return product if self.advantage_head else product - rows[:, :1].detach()

    def decide(self, rows: Tensor, state: Tensor) -> Decision:
        return Decision(rows, state, {}, {"value": rows[:, 0]})

    def of_action(self, rows: Tensor, regret: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.advantages(rows, action[:, None])[:, 0] + rows[:, 0].detach(), regret

    def record_policy(self, replay: Replay, steps: Tensor) -> None:
        self.metrics.record({"policy/zero_probability_share": replay.read("shut", steps).mean()})


class _CandidateActor(SamplingActor):
    _algorithm: ContinuousARM

    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        return super().__call__(observation, is_first) | self._recorded

    def _sample(self, probabilities: np.ndarray) -> np.ndarray:
        arm, rows = self._algorithm, torch.from_numpy(probabilities)
        shape = len(rows), arm.candidates, arm.spec.actions.width
        candidates = 2 * torch.rand(shape, generator=self._generator) - 1
        advantages = arm.advantages(rows.to(arm.device), candidates.to(arm.device))
        regret = (advantages.clamp(min=0) * arm.fitted).cpu()
        policy = regret_matching(regret)
        behaviour = with_uniform_share(policy, arm.epsilon * self._explore)
        chosen = torch.arange(len(rows)), torch.from_numpy(draw(behaviour.numpy(), self._generator))
        bonus = arm.bonuses(regret)[chosen]
        self._recorded = {"regret": bonus, "shut": (policy == 0).float().mean(-1)}
        self.shown = {"mean": (policy[..., None] * candidates).sum(1)}
        return candidates[chosen].numpy()
