"""From an agent's inputs to a row of outputs."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pomdp_rl.core.actor import Inputs
from pomdp_rl.core.spec import AgentSpec
from pomdp_rl.networks.encoders import Encoder

CENTRED_SCALE = 4.0


class Preprocessing(nn.Module):
    """Makes floats of the inputs, once for all of an algorithm's networks.

    Pixels go to [0, 1], or to [−2, 2] if ``centre_pixels``. Past actions become one-hot.
    """

    def __init__(self, spec: AgentSpec, centre_pixels: bool) -> None:
        super().__init__()
        self._spec, self._centre_pixels = spec, centre_pixels

    def forward(self, inputs: Inputs) -> Inputs:
        frames = inputs.frames
        if self._spec.is_image and self._centre_pixels:
            frames = frames.float().sub_(255 / 2).mul_(CENTRED_SCALE / 255)
        elif self._spec.is_image:
            frames = frames.float().mul_(1 / 255)
        choices = torch.arange(self._spec.num_actions, device=frames.device)
        return Inputs(frames, (inputs.actions.unsqueeze(-1) == choices).flatten(1).float())


class Network(nn.Module):
    """An encoder, whose output joins the past actions, then dense layers with ReLUs between."""

    def __init__(
        self, spec: AgentSpec, encoder: Encoder, hidden_sizes: Sequence[int], outputs: int
    ) -> None:
        super().__init__()
        self.encoder, features = encoder.build(spec)
        widths = [features + spec.action_history * spec.num_actions, *hidden_sizes]
        self.head = nn.Sequential()
        for width_in, width_out in pairwise(widths):
            self.head.extend([nn.Linear(width_in, width_out), nn.ReLU(inplace=True)])
        self.head.append(nn.Linear(widths[-1], outputs))
        self.apply(_initialise)

    def forward(self, inputs: Inputs) -> Tensor:
        features = self.encoder(inputs.frames)
        if inputs.actions.shape[-1]:
            features = torch.cat([features, inputs.actions], dim=-1)
        return self.head(features)


def _initialise(layer: nn.Module) -> None:
    """As the ARM authors' code does; kernels are also laid out channels last, which is faster."""
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
        bound = math.sqrt(6 / (layer.weight[0].numel() + len(layer.weight)))
        nn.init.uniform_(layer.weight, -bound, bound)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
        layer.weight.data = layer.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
