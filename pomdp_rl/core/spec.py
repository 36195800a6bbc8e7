"""What an agent sees and does."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from PIL import Image

from pomdp_rl.core.errors import UserError

FramePadding = Literal["repeat", "zeros"]
MAX_CHANNELS = 4


@dataclass(frozen=True)
class AgentSpec:
    observation_space: spaces.Box
    action_space: spaces.Discrete
    frame_stack: int = 1
    frame_padding: FramePadding = "repeat"
    action_history: int = 0
    greyscale: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise UserError(f"Actions must be Discrete, not {self.action_space}.")
        space = self.observation_space
        if not isinstance(space, spaces.Box) or not (len(space.shape) == 1 or self.is_image):
            raise UserError(
                "Observations must be a Box that is a vector, or a uint8 image of height × width "
                f"(× up to {MAX_CHANNELS} channels), not {space}. Wrap the environment to make "
                "them so, for instance in gymnasium.wrappers.FlattenObservation."
            )
        if self.greyscale and not (self.is_image and space.shape[2:] in ((), (1,), (3,))):
            raise UserError(f"data.greyscale needs RGB or grey images, not {space}.")

    @cached_property
    def is_image(self) -> bool:
        shape = self.observation_space.shape
        is_picture = len(shape) == 2 or (len(shape) == 3 and shape[-1] <= MAX_CHANNELS)
        return is_picture and self.observation_space.dtype == np.uint8

    @property
    def num_actions(self) -> int:
        return int(self.action_space.n)

    @property
    def frame_dtype(self) -> type[np.generic]:
        """How observations are stored."""
        return np.uint8 if self.is_image else np.float32

    @property
    def frame_shape(self) -> tuple[int, ...]:
        shape = self.observation_space.shape
        return shape[:2] if self.greyscale else shape

    @cached_property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.frame_dtype).itemsize

    def frames(self, observations: np.ndarray) -> np.ndarray:
        """A batch of the environment's observations, as the agent sees and stores them."""
        frames = observations.astype(self.frame_dtype, copy=False)
        if not self.greyscale:
            return frames
        if frames.shape[3:] == (3,):  # Pillow's grey is 0.299 R + 0.587 G + 0.114 B
            frames = np.array(Image.fromarray(frames.reshape(-1, *frames.shape[2:])).convert("L"))
        return frames.reshape(-1, *self.frame_shape)

    def require_spaces(self, observation_space: Any, action_space: Any, source: str) -> None:
        """Refuse an environment that this agent cannot play."""
        other = AgentSpec(observation_space, action_space)
        if other._layout() != self._layout():
            raise UserError(
                f"The agent sees {self.observation_space} and acts in {self.action_space}, but "
                f"{source} has {observation_space} and {action_space}."
            )

    def _layout(self) -> tuple[object, ...]:
        return self.observation_space.shape, self.is_image, self.action_space
