"""Acting with an algorithm's live weights."""

from typing import TYPE_CHECKING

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
        self._frames = torch.zeros(shape, dtype=torch.uint8 if spec.is_image else torch.float32)
        self._actions = torch.full((num_envs, spec.action_history), NO_ACTION)
        self._state = torch.zeros(num_envs, algorithm.state_size, device=algorithm.device)
        self.shown: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, observation: Tensor, is_first: Tensor) -> dict[str, Tensor]:
        algorithm = self._algorithm
        inputs = self._look(observation, is_first)
        probabilities, self._state, self.shown, recorded = algorithm.policy(
            inputs.to(self._state.device), self._state
        )
        probabilities = probabilities.cpu()
        if probabilities.isnan().any():
            raise UserError("The network's outputs are not finite. Lower model.learning_rate.")
        if self._explore and algorithm.epsilon:
            probabilities = with_uniform_share(probabilities, algorithm.epsilon)
        # What torch.multinomial does, without the checks that take most of its time.
        waits = torch.empty_like(probabilities).exponential_(generator=self._generator)
        action = (probabilities / waits).argmax(-1)
        if algorithm.spec.action_history:
            self._actions = torch.cat([self._actions[:, 1:], action[:, None]], dim=1)
        return {"action": action, **{key: x.cpu() for key, x in recorded.items()}}

    def _look(self, observation: Tensor, is_first: Tensor) -> Inputs:
        newest = observation.unsqueeze(1)
        if is_first.any():
            repeat = self._algorithm.spec.frame_padding == "repeat"
            self._frames[is_first] = newest[is_first] if repeat else 0
            self._actions[is_first] = NO_ACTION
            self._state = self._state.masked_fill(is_first.to(self._state.device)[:, None], 0)
        self._frames = torch.cat([self._frames[:, 1:], newest], dim=1)
        return Inputs(self._frames, self._actions)
