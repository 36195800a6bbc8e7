"""Encode observations that hold several images, or images beside a vector."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pomdp_rl.networks.encoders.recipes import Encoder, default_encoder
from pomdp_rl.spaces.spec import AgentSpec


def build_encoder(encoder: Encoder | None, spec: AgentSpec) -> tuple[nn.Module, int]:
    if spec.observations.is_packed:
        packed = _PackedEncoder(encoder, spec)
        return packed, packed.width
    return (encoder or default_encoder(spec)).build(spec)


class _PackedEncoder(nn.Module):
    """Each image has an encoder of its own, and the vector joins their outputs as it is."""

    def __init__(self, encoder: Encoder | None, spec: AgentSpec) -> None:
        super().__init__()
        self._shapes = [picture.shape for picture in spec.observations.pictures]
        self._sizes = [spec.observations.vector_size, *map(math.prod, self._shapes)]
        layout = "channels_last" if spec.image_layout else None
        alone = [
            AgentSpec(
                spaces.Box(0, 255, shape, np.uint8),
                spec.action_space,
                spec.frame_stack,
                image_layout=layout,  # type: ignore[arg-type]
            )
            for shape in self._shapes
        ]
        built = [build_encoder(encoder, picture) for picture in alone]
        self.pictures = nn.ModuleList(module for module, _ in built)
        self.width = spec.frame_stack * self._sizes[0] + sum(width for _, width in built)

    def forward(self, frames: Tensor) -> Tensor:
        vector, *pixels = frames.split(self._sizes, dim=-1)
        encoded = [
            encode(picture.unflatten(-1, shape))
            for encode, picture, shape in zip(self.pictures, pixels, self._shapes, strict=True)
        ]
        return torch.cat([vector.flatten(1), *encoded], dim=-1)
