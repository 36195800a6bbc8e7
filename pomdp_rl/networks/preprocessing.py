"""From stored inputs to the floats that networks take."""

import torch
from torch import Tensor, nn

from pomdp_rl.core.actor import NO_ACTION, Inputs, Window
from pomdp_rl.core.spec import AgentSpec

CENTRED_SCALE = 4.0


class Preprocessing(nn.Module):
    """Makes floats of the inputs, once for all of an algorithm's networks.

    Pixels go to [0, 1], or to [−2, 2] if ``centre_pixels``. Each part of a past discrete action
    becomes one-hot. A packed frame becomes its vector, then its pixels.
    """

    def __init__(self, spec: AgentSpec, centre_pixels: bool = False) -> None:
        super().__init__()
        self._spec, self._centre_pixels = spec, centre_pixels

    def forward(self, inputs: Inputs | Window) -> Inputs | Window:
        if isinstance(inputs, Window):
            return inputs._replace(inputs=self(inputs.inputs))
        return Inputs(self._frames(inputs.frames), self._actions(inputs.actions))

    def vectors(self, frames: Tensor) -> Tensor:
        """The part of each stored frame that is not pixels."""
        observations = self._spec.observations
        if not observations.pictures:
            return frames
        floats = frames[..., : 4 * observations.vector_size].flatten().view(torch.float32)
        return floats.view(*frames.shape[:-1], observations.vector_size)

    def _frames(self, frames: Tensor) -> Tensor:
        observations = self._spec.observations
        if not observations.pictures:
            return frames
        if not observations.vector_size:
            return self.pixels(frames)
        pixels = self.pixels(frames[..., 4 * observations.vector_size :])
        return torch.cat([self.vectors(frames), pixels], dim=-1)

    def pixels(self, frames: Tensor) -> Tensor:
        if self._centre_pixels:
            return frames.float().sub_(255 / 2).mul_(CENTRED_SCALE / 255)
        return frames.float().mul_(1 / 255)

    def _actions(self, past: Tensor) -> Tensor:
        actions = self._spec.actions
        if actions.is_continuous:
            return past.flatten(1)
        if not self._spec.action_history:
            return past
        past = past.unsqueeze(-1)
        one_hots = [
            past // stride % count == torch.arange(count, device=past.device)
            for stride, count in zip(actions.strides, actions.choices, strict=True)
        ]
        return (torch.cat(one_hots, dim=-1) & (past != NO_ACTION)).flatten(1).float()
