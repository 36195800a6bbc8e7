"""Acting with an algorithm's live weights."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.core.errors import UserError
from pomdp_rl.functional import with_uniform_share
from pomdp_rl.policies.distributions import draw
from pomdp_rl.spaces.actor import Decision, Inputs, no_action

if TYPE_CHECKING:
    from pomdp_rl.algorithms.base import Algorithm
    from pomdp_rl.algorithms.policy_gradient.base import PolicyGradient


class SamplingActor:
    """Keeps each environment's recent frames, actions and memory, and samples from the policy.

    It has its own random stream, so evaluating never changes what training does. With ``explore``
    it mixes in uniform actions at the algorithm's ``epsilon``.
    """

    checkpoint_attributes = "_generator", "_frames", "_actions", "_state"

    def __init__(self, algorithm: "Algorithm", num_envs: int, seed: int, explore: bool) -> None:
        self._algorithm, self._explore = algorithm, explore
        self._generator = torch.Generator().manual_seed(seed)
        spec = algorithm.spec
        shape = (num_envs, spec.frame_stack, *spec.frame_shape)
        # On arrays this small, a NumPy call costs a fraction of torch's.
        self._frames = np.zeros(shape, spec.frame_dtype)
        self._no_action = no_action(spec)
        history = (num_envs, spec.action_history, *spec.actions.shape)
        self._actions = np.full(history, self._no_action)
        self._state = torch.zeros(num_envs, algorithm.state_size, device=algorithm.device)
        self.shown: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        self._state = self._state.to(self._algorithm.device)  # a checkpoint's is on the CPU
        inputs = self._look(observation.numpy(), is_first.numpy())
        with self._algorithm.in_eval_mode():
            decision = self._decide(inputs.to(self._state.device))
        probabilities, self._state, self.shown, recorded = decision
        rows = probabilities.cpu().numpy()
        if np.isnan(rows).any():
            raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
        action = self._sample(rows)
        if self._actions.size:
            self._actions = np.concatenate([self._actions[:, 1:], action[:, None]], axis=1)
        return {"action": torch.from_numpy(action), **{key: x.cpu() for key, x in recorded.items()}}

    def _decide(self, inputs: Inputs) -> Decision:
        return self._algorithm.policy(inputs, self._state)

    def _look(self, observation: np.ndarray, is_first: np.ndarray) -> Inputs:
        newest = observation[:, None]
        if is_first.any():
            repeat = self._algorithm.spec.frame_padding == "repeat"
            self._frames[is_first] = newest[is_first] if repeat else 0
            self._actions[is_first] = self._no_action
            if self._state.numel():
                is_new = torch.from_numpy(is_first).to(self._state.device)
                self._state = self._state.masked_fill(is_new[:, None], 0)
        self._frames = np.concatenate([self._frames[:, 1:], newest], axis=1)
        return Inputs(torch.from_numpy(self._frames), torch.from_numpy(self._actions))

    def _sample(self, probabilities: np.ndarray) -> np.ndarray:
        if self._explore and self._algorithm.epsilon:
            probabilities = with_uniform_share(probabilities, self._algorithm.epsilon)
        return draw(probabilities, self._generator)


class DistributionActor(SamplingActor):
    """Samples from the distribution of a policy gradient."""

    _algorithm: "PolicyGradient"

    def _decide(self, inputs: Inputs) -> Decision:
        if self._explore:
            return self._algorithm.training_policy(inputs, self._state)
        return super()._decide(inputs)

    def _sample(self, probabilities: np.ndarray) -> np.ndarray:
        return self._algorithm.distribution.sample(probabilities, self._generator)
