"""Acting with an algorithm's live weights."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.core.actor import NO_ACTION, Inputs
from pomdp_rl.core.errors import UserError
from pomdp_rl.functional import with_uniform_share

if TYPE_CHECKING:
    from pomdp_rl.algorithms.base import Algorithm


class SamplingActor:
    """Keeps each environment's recent frames, actions and memory, and samples from the policy.

    It has its own random stream, so evaluating never changes what training does. With ``explore``
    it mixes in uniform actions at the algorithm's ``epsilon``.
    """

    def __init__(self, algorithm: "Algorithm", num_envs: int, seed: int, explore: bool) -> None:
        self._algorithm, self._explore = algorithm, explore
        self._generator = torch.Generator().manual_seed(seed)
        spec = algorithm.spec
        shape = (num_envs, spec.frame_stack, *spec.frame_shape)
        # On arrays this small, a NumPy call costs a fraction of torch's.
        self._frames = np.zeros(shape, spec.frame_dtype)
        self._actions = np.full((num_envs, spec.action_history), NO_ACTION)
        self._waits = torch.empty(num_envs, spec.num_actions)
        self._state = torch.zeros(num_envs, algorithm.state_size, device=algorithm.device)
        self.shown: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        inputs = self._look(observation.numpy(), is_first.numpy())
        probabilities, self._state, self.shown, recorded = self._algorithm.policy(
            inputs.to(self._state.device), self._state
        )
        action = self._sample(probabilities.cpu().numpy())
        if self._actions.size:
            self._actions = np.concatenate([self._actions[:, 1:], action[:, None]], axis=1)
        return {"action": torch.from_numpy(action), **{key: x.cpu() for key, x in recorded.items()}}

    def _look(self, observation: np.ndarray, is_first: np.ndarray) -> Inputs:
        newest = observation[:, None]
        if is_first.any():
            repeat = self._algorithm.spec.frame_padding == "repeat"
            self._frames[is_first] = newest[is_first] if repeat else 0
            self._actions[is_first] = NO_ACTION
            if self._state.numel():
                is_new = torch.from_numpy(is_first).to(self._state.device)
                self._state = self._state.masked_fill(is_new[:, None], 0)
        self._frames = np.concatenate([self._frames[:, 1:], newest], axis=1)
        return Inputs(torch.from_numpy(self._frames), torch.from_numpy(self._actions))

    def _sample(self, probabilities: np.ndarray) -> np.ndarray:
        if np.isnan(probabilities).any():
            raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
        if self._explore and self._algorithm.epsilon:
            probabilities = with_uniform_share(probabilities, self._algorithm.epsilon)
        # Of exponential waits at these rates, each is the shortest with its own probability.
        return (probabilities / self._waits.exponential_(generator=self._generator).numpy()).argmax(
            -1
        )
