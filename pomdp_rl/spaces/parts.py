"""The leaves of an observation space, and how each becomes numbers or pixels."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from pomdp_rl.core.arrays import as_numpy, is_tensor, library_of
from pomdp_rl.core.errors import UserError

LUMA = 19595, 38470, 7471  # of 65,536, as Pillow weighs red, green and blue
MIN_PICTURE_SIDE = 20  # the least that the default convolutions take
MAX_CATEGORIES = 1 << 20  # each is a number in every stored step, and an input of the network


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
        """From a batch of the environment's values. A torch tensor gives a tensor on its device."""

    def pick(self, observation: Any) -> np.ndarray:
        for key in self.path:
            observation = observation[key]
        return observation if is_tensor(observation) else np.asarray(observation)

    def _require(self, valid: np.ndarray, values: np.ndarray, rule: str) -> None:
        if not valid.all():
            valid, values = as_numpy(valid), as_numpy(values)
            place = tuple(np.argwhere(~valid)[0])
            message = f"The {self.name} holds {values[place]}, and must be {rule}."
            if np.isnan(values[place]) and self.space.dtype.kind == "f":
                setting = f"[{'.'.join(map(str, self.path))}]" if self.path else "true"
                message += f" If NaN means that there is no reading, set data.missing to {setting}."
            raise BadObservationError(int(place[0]), message)


@dataclass(frozen=True)
class Numbers(Part):
    """Laid flat. Where ``is_optional``, NaN is let through, and means that a reading is absent."""

    is_optional: bool = False

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (math.prod(self.space.shape),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        xp, values = library_of(values), values.reshape(len(values), -1)
        if values.dtype == xp.float64:
            fits = ~xp.isfinite(values) | (abs(values) <= float(np.finfo(np.float32).max))
            self._require(fits, values, "within the range of float32, in which networks compute")
        numbers = xp.asarray(values, dtype=xp.float32)
        is_valid = ~xp.isinf(numbers) if self.is_optional else xp.isfinite(numbers)
        self._require(is_valid, numbers, "finite")
        return numbers


@dataclass(frozen=True)
class Categories(Part):
    """Discrete or MultiDiscrete, one-hot from wherever each starts."""

    def __post_init__(self) -> None:
        if (count := sum(self.counts.tolist())) > MAX_CATEGORIES:
            raise UserError(
                f"The {self.name} has {count:,} categories, and at most {MAX_CATEGORIES:,} can be "
                "made one-hot. Split it into a MultiDiscrete, or give its numbers as a Box."
            )

    @cached_property
    def counts(self) -> np.ndarray:
        return np.ravel(
            self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        ).astype(np.int64)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (int(self.counts.sum()),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        xp, device, values = library_of(values), values.device, values.reshape(len(values), -1)
        firsts, counts, columns = xp.asarray(self._table, device=device)
        chosen = xp.asarray(values, dtype=xp.int64) - firsts
        self._require((chosen >= 0) & (chosen < counts), values, "within its space")
        one_hot = xp.zeros((len(values), *self.shape), dtype=xp.float32, device=device)
        one_hot[xp.arange(len(values), device=device)[:, None], chosen + columns] = 1
        return one_hot

    @cached_property
    def _table(self) -> np.ndarray:
        """For each entry: its first value, its count of values, and its first column."""
        firsts = np.ravel(self.space.start).astype(np.int64)
        return np.stack([firsts, self.counts, self.counts.cumsum() - self.counts])


class Words(Part):
    """Each word of a ``Sentence`` that counts, one-hot and in order."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.space.length * len(self.space.words),)

    def convert(self, values: np.ndarray) -> np.ndarray:
        one_hot = np.zeros((len(values), self.space.length, len(self.space.words)), np.float32)
        for places, sentence in zip(one_hot, values.tolist(), strict=True):
            for place, word in enumerate(self.space.numbers_of(sentence)):
                places[place, word] = 1
        return one_hot.reshape(len(values), -1)


@dataclass(frozen=True)
class Picture(Part):
    """Has its channels moved last. It stays bytes where those hold it, and is else float32."""

    channels_first: bool
    greyscale: bool

    def __post_init__(self) -> None:
        if self.greyscale and self._colour_shape[2:] not in ((), (1,), (3,)):
            raise UserError(f"data.greyscale needs RGB or grey images, not {self.space}.")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._colour_shape[:2] if self.greyscale else self._colour_shape

    @property
    def channels(self) -> int:
        return (*self.shape, 1)[2]

    @property
    def is_photograph(self) -> bool:
        """Whether it has the colours and the size of a camera's picture, and so holds no codes."""
        *sides, channels = (*self._colour_shape, 1)[:3]
        return channels == 3 and min(sides) >= MIN_PICTURE_SIDE

    @cached_property
    def dtype(self) -> type[np.generic]:
        low, high = self.bounds
        fits_bytes = self.space.dtype.kind != "f" and low.min() >= 0 and high.max() <= 255
        return np.uint8 if fits_bytes else np.float32

    @cached_property
    def bounds(self) -> np.ndarray:
        """``(2, channels)``: the lowest and highest value of each of the environment's."""
        if self.space.dtype == np.uint8:
            return np.array([[0.0], [255.0]])
        low, high = (self._channels_last(x[None]) for x in (self.space.low, self.space.high))
        return np.array([low.min((0, 1, 2)), high.max((0, 1, 2))], float).reshape(2, -1)

    @property
    def stored_bounds(self) -> np.ndarray:
        """Those of a converted image."""
        if self.greyscale:
            return np.array([[self.bounds[0].min()], [self.bounds[1].max()]])
        return self.bounds

    def convert(self, values: np.ndarray) -> np.ndarray:
        if is_tensor(values):
            return self._converted_tensor(values)
        values = self._channels_last(values)
        if not values.dtype == self.space.dtype == np.uint8:
            values = self._checked(values)
        values = np.ascontiguousarray(values)
        if self.greyscale and values.shape[3:] == (3,):
            if values.dtype == np.uint8:
                image = Image.fromarray(values.reshape(-1, *values.shape[2:]))
                values = np.array(image.convert("L"))
            else:
                values = values @ np.array(LUMA, np.float32) / sum(LUMA)
        return values.reshape(-1, *self.shape)

    def _converted_tensor(self, values: Any) -> Any:
        """Bytes that keep their colours need no check. Other images are converted on the host."""
        if self.space.dtype == np.uint8 and not self.greyscale:
            return self._channels_last(values)
        return library_of(values).asarray(self.convert(as_numpy(values)), device=values.device)

    def _checked(self, values: np.ndarray) -> np.ndarray:
        low, high = self.bounds
        floats, margin = values.astype(np.float32), (high - low) / 510  # for rounding
        is_inside = np.isfinite(floats) & (floats >= low - margin) & (floats <= high + margin)
        self._require(is_inside, values, f"from {low.min():g} to {high.max():g}")
        return floats.astype(self.dtype, copy=False)

    def _channels_last(self, values: np.ndarray) -> np.ndarray:
        return library_of(values).moveaxis(values, 1, -1) if self.channels_first else values

    @property
    def _colour_shape(self) -> tuple[int, ...]:
        shape = self.space.shape
        return (*shape[1:], shape[0]) if self.channels_first else shape
