"""The leaves of an observation space, and how each becomes numbers or pixels."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.minigrid import MISSION_WORDS, MOST_MISSION_WORDS


class BadObservationError(UserError):
    """``row`` is its place in the batch, by which the caller can name the environment."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Part(ABC):
    path: tuple[Any, ...]  # the keys and positions that lead to it
    space: Any

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one converted value."""

    @abstractmethod
    def convert(self, values: np.ndarray) -> np.ndarray:
        """From a batch of the environment's values."""

    def pick(self, observation: Any) -> np.ndarray:
        for key in self.path:
            observation = observation[key]
        return np.asarray(observation)

    def _require(self, valid: np.ndarray, values: np.ndarray, rule: str) -> None:
        if not valid.all():
            place = tuple(np.argwhere(~valid)[0])
            message = f"The {self.name} holds {values[place]}, and must be {rule}."
            raise BadObservationError(int(place[0]), message)


class Numbers(Part):
    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (math.prod(self.space.shape),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        numbers = values.astype(np.float32, copy=False).reshape(len(values), -1)
        self._require(np.isfinite(numbers), numbers, "finite")
        return numbers


class Categories(Part):
    """Discrete or MultiDiscrete, one-hot from wherever each starts."""

    @cached_property
    def counts(self) -> np.ndarray:
        return np.ravel(
            self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        ).astype(np.int64)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (int(self.counts.sum()),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(len(values), -1)
        chosen = values.astype(np.int64) - np.ravel(self.space.start).astype(np.int64)
        self._require((chosen >= 0) & (chosen < self.counts), values, "within its space")
        one_hot = np.zeros((len(values), *self.shape), np.float32)
        np.put_along_axis(one_hot, chosen + self.counts.cumsum() - self.counts, 1, axis=1)
        return one_hot


class Words(Part):
    """Each telling word of a MiniGrid mission, one-hot and in order."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (MOST_MISSION_WORDS * len(MISSION_WORDS),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        one_hot = np.zeros((len(values), MOST_MISSION_WORDS, len(MISSION_WORDS)), np.float32)
        for places, sentence in zip(one_hot, values.tolist(), strict=True):
            words = [word for word in re.findall("[a-z]+", sentence) if word in MISSION_WORDS]
            for place, word in zip(places, words, strict=False):
                place[MISSION_WORDS.index(word)] = 1
        return one_hot.reshape(len(values), -1)


@dataclass(frozen=True)
class Picture(Part):
    """Becomes uint8 with its channels last. Other types are scaled from each channel's bounds."""

    channels_first: bool
    greyscale: bool

    def __post_init__(self) -> None:
        if self.greyscale and self._colour_shape[2:] not in ((), (1,), (3,)):
            raise UserError(f"data.greyscale needs RGB or grey images, not {self.space}.")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._colour_shape[:2] if self.greyscale else self._colour_shape

    @cached_property
    def bounds(self) -> np.ndarray:
        """Each channel's lowest and highest value, in the layout of the space."""
        if self.space.dtype == np.uint8:
            return np.array([0.0, 255.0])
        axes = (1, 2) if self.channels_first else (0, 1)
        low, high = self.space.low, self.space.high
        return np.array([low.min(axes, keepdims=True), high.max(axes, keepdims=True)], np.float32)

    @property
    def is_faint(self) -> bool:
        return self.space.dtype == np.uint8 and self.space.high.max() < 32

    def convert(self, values: np.ndarray) -> np.ndarray:
        if not values.dtype == self.space.dtype == np.uint8:
            low, high = self.bounds
            levels = np.rint(
                (values.astype(np.float32) - low) * 255 / np.where(high > low, high - low, 1)
            )
            self._require(
                (levels >= 0) & (levels <= 255), values, f"from {low.min():g} to {high.max():g}"
            )
            values = levels.astype(np.uint8)
        if self.channels_first:
            values = np.ascontiguousarray(np.moveaxis(values, 1, -1))
        if self.greyscale and values.shape[3:] == (3,):  # 0.299 R + 0.587 G + 0.114 B
            values = np.array(Image.fromarray(values.reshape(-1, *values.shape[2:])).convert("L"))
        return values.reshape(-1, *self.shape)

    @property
    def _colour_shape(self) -> tuple[int, ...]:
        shape = self.space.shape
        return (*shape[1:], shape[0]) if self.channels_first else shape
