"""What an agent sees and does."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from pomdp_rl.core.errors import UserError
from pomdp_rl.spaces.actions import Actions
from pomdp_rl.spaces.minigrid import restate_minigrid
from pomdp_rl.spaces.observations import ImageLayout, Observations

FramePadding = Literal["repeat", "zeros"]


@dataclass(frozen=True)
class AgentSpec:
    observation_space: spaces.Space
    action_space: spaces.Space
    frame_stack: int = 1
    frame_padding: FramePadding = "repeat"
    action_history: int = 0
    greyscale: bool = False
    image_layout: ImageLayout | None = None
    normalises: bool = False  # it does the work of the environment's NormalizeObservation
    measures_inputs: bool = True  # if not, every image is rounded to bytes, and divided by 255

    def __post_init__(self) -> None:
        object.__setattr__(self, "observation_space", restate_minigrid(self.observation_space))
        _ = self.actions, self.observations  # each refuses what it cannot convert

    @cached_property
    def observations(self) -> Observations:
        rounded = not self.measures_inputs
        return Observations(self.observation_space, self.image_layout, self.greyscale, rounded)

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.action_space)

    @property
    def is_image(self) -> bool:
        """Whether a frame is one image and nothing else."""
        return self.observations.is_image

    @property
    def num_actions(self) -> int:
        return self.actions.combinations

    @property
    def frame_dtype(self) -> type[np.generic]:
        return self.observations.dtype

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.observations.shape

    @cached_property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.frame_dtype).itemsize

    def frames(self, observations: Any) -> np.ndarray:
        """A batch of the environment's observations, as the agent sees and stores them."""
        return self.observations.frames(observations)

    def require_spaces(self, observation_space: Any, action_space: Any, source: str) -> None:
        """Refuse an environment that this agent cannot play."""
        other = replace(self, observation_space=observation_space, action_space=action_space)
        if other._signature() != self._signature():
            raise UserError(
                f"The agent sees {self.observation_space} and acts in {self.action_space}, but "
                f"{source} has {observation_space} and {action_space}."
            )

    def _signature(self) -> tuple[object, ...]:
        ranges = [(x.dtype, x.bounds.tolist()) for x in self.observations.pictures]
        return self.observations.signature(), ranges, self.action_space
