"""From any observation to one array, its frame, which is what the agent sees and stores.

A frame is a float32 vector, or an image. Of an observation with both, or with several
images, it is a row of bytes: those of the vector, then each image's.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from pomdp_rl.core.errors import UserError
from pomdp_rl.spaces.minigrid import Sentence
from pomdp_rl.spaces.parts import Categories, Numbers, Part, Picture, Words

ImageLayout = Literal["channels_last", "channels_first", "flat"]
MAX_CHANNELS = 4
MIN_PICTURE_SIDE = 20  # the least that the default convolutions take


class Observations:
    def __init__(
        self, space: spaces.Space, layout: ImageLayout | None, greyscale: bool, rounded: bool
    ) -> None:
        parts = list(
            _parts(space, (), layout, partial(Picture, greyscale=greyscale, rounded=rounded))
        )
        self.pictures = [part for part in parts if isinstance(part, Picture)]
        numbers = [part for part in parts if isinstance(part, Numbers)]
        self.vectors = [*numbers, *(x for x in parts if isinstance(x, Categories | Words))]
        self.number_size = sum(part.shape[0] for part in numbers)  # these lead the vector
        self.vector_size = sum(part.shape[0] for part in self.vectors)
        self.is_image = len(parts) == len(self.pictures) == 1
        self.is_packed = bool(self.pictures) and not self.is_image
        if not (self.pictures or self.vector_size):
            raise UserError(f"The observation space {space} holds nothing to see.")
        if greyscale and not self.pictures:
            raise UserError(f"data.greyscale needs RGB or grey images, not {space}.")

        self.dtype: type[np.generic] = np.float32
        self.shape: tuple[int, ...] = (self.vector_size,)
        self.byte_sizes = [  # of the vector, and of each image
            4 * self.vector_size,
            *(math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in self.pictures),
        ]
        if self.is_image:
            self.dtype, self.shape = self.pictures[0].dtype, self.pictures[0].shape
        elif self.is_packed:
            self.dtype, self.shape = np.uint8, (sum(self.byte_sizes),)
        self._parts = [*self.vectors, *self.pictures]

    def frames(self, observations: Any) -> np.ndarray:
        """From a batch, as a vector environment gives it."""
        return self._join([part.convert(part.pick(observations)) for part in self._parts])

    def frame(self, observation: Any) -> np.ndarray:
        """A batch of one, from an observation that nothing has checked yet."""
        return self._join([part.convert(_single(part, observation)) for part in self._parts])

    def picture(self, frame: np.ndarray) -> np.ndarray | None:
        """A frame's first image."""
        if not self.pictures:
            return None
        picture, (start, size, *_) = self.pictures[0], self.byte_sizes
        content = frame.tobytes()[start : start + size]
        return np.frombuffer(content, picture.dtype).reshape(picture.shape)

    def signature(self) -> list[tuple[object, ...]]:
        """Equal for spaces that the same network can read."""
        return [
            (type(x), x.path, x.space if isinstance(x, Categories) else x.space.shape)
            for x in self._parts
        ]

    def _join(self, arrays: list[np.ndarray]) -> np.ndarray:
        if self.is_packed:
            arrays = [np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8) for x in arrays]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1)


def _parts(
    space: spaces.Space,
    path: tuple[Any, ...],
    layout: ImageLayout | None,
    picture: Callable[..., Picture],
) -> Iterator[Part]:
    match space:
        case spaces.Dict():
            for key in sorted(space.keys(), key=str):
                yield from _parts(space[key], (*path, key), layout, picture)
        case spaces.Tuple():
            for position, member in enumerate(space):
                yield from _parts(member, (*path, position), layout, picture)
        case spaces.Discrete() | spaces.MultiDiscrete():
            yield Categories(path, space)
        case spaces.Box() if (found := _box_layout(space, layout)) != "flat":
            yield picture(path, space, found == "channels_first")
        case spaces.Box() | spaces.MultiBinary():
            yield Numbers(path, space)
        case Sentence():
            yield Words(path, space)
        case _:
            raise UserError(
                f"The {Numbers(path, space).name} is a {type(space).__name__} space: {space}. It "
                "must be Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those. "
                "Convert or hide it with one of data.wrappers."
            )


def _box_layout(box: spaces.Box, given: ImageLayout | None) -> ImageLayout:
    shape, is_bytes = box.shape, box.dtype == np.uint8
    if len(shape) < 2 or given == "flat":
        return "flat"
    is_large = sorted(shape)[-2] >= MIN_PICTURE_SIDE
    if len(shape) == 2:
        has_pixel_range = (box.low == 0).all() and np.unique(box.high).tolist() in ([1], [255])
        return "channels_last" if is_bytes or (is_large and has_pixel_range) else "flat"
    if not (is_bytes or is_large or given):
        return "flat"
    if len(shape) > 3:
        raise UserError(
            f"{box} has too many axes for an image. Stack frames with data.frame_stack, or set "
            "data.image_layout to flat."
        )
    if given:
        return given
    if min(shape[0], shape[-1]) > MAX_CHANNELS:
        raise unclear_layout(box)
    return "channels_last" if shape[-1] <= MAX_CHANNELS else "channels_first"


def unclear_layout(box: spaces.Space) -> UserError:
    return UserError(
        f"It is unclear which axis of {box} holds the channels. "
        "Set data.image_layout to channels_last, channels_first or flat."
    )


def _single(part: Part, observation: Any) -> np.ndarray:
    try:
        value = part.pick(observation)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"The policy cannot read the {part.name}: {error!r}.") from error
    space = part.space
    # Floats given for bytes are most likely scaled to [0, 1] already.
    is_whole = isinstance(part, Categories) or (isinstance(part, Picture) and space.dtype == "u1")
    kinds = "U" if isinstance(part, Words) else "iub" if is_whole else "iubf"
    if value.shape != space.shape or value.dtype.kind not in kinds:
        raise UserError(
            f"The policy takes one {space.dtype} {part.name} of shape {space.shape}, "
            f"not {value.dtype} of shape {value.shape}."
        )
    return np.array(value[None], order="C")
