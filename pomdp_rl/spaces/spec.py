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
    """An environment's spaces, and how much of their history the agent is shown."""

    observation_space: spaces.Space
    action_space: spaces.Space
    frame_stack: int = 1
    frame_padding: FramePadding = "repeat"
    action_history: int = 0
    greyscale: bool = False
    image_layout: ImageLayout | None = None
    normalises: bool = False  # it does the work of the environment's NormalizeObservation
    measures_inputs: bool = True  # if not, every image is rounded to bytes, and divided by 255
    previous_reward: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "observation_space", restate_minigrid(self.observation_space))
        _ = self.actions, self.observations  # each refuses what it cannot convert

    @cached_property
    def observations(self) -> Observations:
        """The converter of observations."""
        rounded = not self.measures_inputs
        return Observations(self.observation_space, self.image_layout, self.greyscale, rounded)

    @cached_property
    def actions(self) -> Actions:
        """The converter of actions."""
        return Actions(self.action_space)

    @property
    def is_image(self) -> bool:
        """Whether a frame is one image and nothing else."""
        return self.observations.is_image

    @property
    def num_actions(self) -> int:
        """How many discrete actions there are, counting every combination of their parts."""
        return self.actions.combinations

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape that an encoder is given, which is that of one vector or one image."""
        return next(iter(self.observations.layout.values()))[0]

    @cached_property
    def frame_bytes(self) -> int:
        """What one observation takes in a replay."""
        layout = self.observations.layout.values()
        return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout)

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
