"""From any observation to a frame: the named arrays that the agent sees and stores.

All numbers and categories join in one float32 ``vector``. Each image has a key of its own.
Numbers that may be missing lead the vector, with 0 for NaN, and their flags of absence end it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from pomdp_rl.core.arrays import as_numpy, library_of
from pomdp_rl.core.errors import UserError, did_you_mean, nearest
from pomdp_rl.spaces.parts import MIN_PICTURE_SIDE, Categories, Numbers, Part, Picture, Words
from pomdp_rl.spaces.sentence import Sentence

ImageLayout = Literal["channels_last", "channels_first", "flat"]
Missing = tuple[str, ...] | bool  # dotted keys of the observation, or all or none of it
MAX_CHANNELS = 4
VECTOR = "vector"

Frames = dict[str, np.ndarray]  # by key, for a batch; torch tensors if the batch was in those


class Observations:
    """Converts the observations of one space."""

    def __init__(
        self,
        space: spaces.Space,
        layout: ImageLayout | None,
        greyscale: bool,
        missing: Missing = False,
    ) -> None:
        parts = list(_parts(space, (), layout, partial(Picture, greyscale=greyscale), missing))
        self.pictures = [part for part in parts if isinstance(part, Picture)]
        numbers = [part for part in parts if isinstance(part, Numbers)]
        numbers.sort(key=lambda part: not part.is_optional)
        self.optional_size = sum(part.shape[0] for part in numbers if part.is_optional)
        self.vectors = [*numbers, *(x for x in parts if isinstance(x, Categories | Words))]
        self.number_size = sum(part.shape[0] for part in numbers)  # these lead the vector
        self.vector_size = sum(part.shape[0] for part in self.vectors) + self.optional_size
        self.is_image = len(parts) == len(self.pictures) == 1
        if not (self.pictures or self.vector_size):
            raise UserError(f"The observation space {space} holds nothing to see.")
        if greyscale and not self.pictures:
            raise UserError(f"data.greyscale needs RGB or grey images, not {space}.")

        self.parts = [*self.vectors, *self.pictures]
        self.images = {f"image_{n}": picture for n, picture in enumerate(self.pictures)}
        # The shape and type of each key of one frame.
        self.layout: dict[str, tuple[tuple[int, ...], type[np.generic]]] = {
            **({VECTOR: ((self.vector_size,), np.float32)} if self.vector_size else {}),
            **{key: (picture.shape, picture.dtype) for key, picture in self.images.items()},
        }

    def frames(self, observations: Any) -> Frames:
        """Convert a batch, as a vector environment gives it."""
        return self._named([part.convert(part.pick(observations)) for part in self.parts])

    def frame(self, observation: Any) -> Frames:
        """Make a batch of one from an observation that nothing has checked yet."""
        return self._named([part.convert(_single(part, observation)) for part in self.parts])

    def signature(self) -> list[tuple[object, ...]]:
        """Equal for spaces that the same network can read."""
        return [
            (type(x), x.path, x.space if isinstance(x, Categories) else x.space.shape)
            for x in self.parts
        ]

    def _named(self, arrays: list[np.ndarray]) -> Frames:
        vectors, images = arrays[: len(self.vectors)], arrays[len(self.vectors) :]
        if self.vector_size:
            xp = library_of(vectors[0])
            vector = vectors[0] if len(vectors) == 1 else xp.concatenate(vectors, axis=1)
            if self.optional_size:
                is_absent = xp.isnan(vector[:, : self.optional_size])
                vector = xp.concatenate([xp.nan_to_num(vector), is_absent], axis=1)
            images.insert(0, vector)
        return dict(zip(self.layout, images, strict=True))


def _parts(
    space: spaces.Space,
    path: tuple[Any, ...],
    layout: ImageLayout | None,
    picture: Callable[..., Picture],
    missing: Missing,
) -> Iterator[Part]:
    match space:
        case spaces.Dict():
            for key in sorted(space.keys(), key=str):
                yield from _parts(space[key], (*path, key), layout, picture, missing)
        case spaces.Tuple():
            for position, member in enumerate(space):
                yield from _parts(member, (*path, position), layout, picture, missing)
        case spaces.Discrete() | spaces.MultiDiscrete():
            yield Categories(path, space)
        case spaces.Box() if space.low.dtype.kind == "f" and _is_named(path, missing):
            yield Numbers(path, space, is_optional=True)  # even an image: each entry needs a flag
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


def require_missing_keys(space: spaces.Space, missing: Missing) -> None:
    """Refuse a key of ``data.missing`` that names nothing in which there could be a NaN."""
    floats = [*_float_paths(space, ())]
    for key in () if isinstance(missing, bool) else missing:
        if not any(_is_named(path, (key,)) for path in floats):
            known = [".".join(map(str, path)) for path in floats if path]
            advice = did_you_mean(nearest(key, known)) if known else " For all of it, give true."
            raise UserError(
                f"data.missing names {key!r}, and the observation has no Box of floats under that "
                f"key: {space}.{advice}"
            )


def _float_paths(space: spaces.Space, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, member in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _float_paths(member, (*path, key))
    elif isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
        yield path


def _is_named(path: tuple[Any, ...], missing: Missing) -> bool:
    """A key counts at any depth, so it still holds when a wrapper nests the observation."""
    if isinstance(missing, bool):
        return missing
    return any(f".{key}." in f".{'.'.join(map(str, path))}." for key in missing)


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
    """The error for an image whose channels could be first or last."""
    return UserError(
        f"It is unclear which axis of {box} holds the channels. "
        "Set data.image_layout to channels_last, channels_first or flat."
    )


def _single(part: Part, observation: Any) -> np.ndarray:
    try:
        value = as_numpy(part.pick(observation))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"The policy cannot read the {part.name}: {error!r}.") from error
    space = part.space
    if space.shape == (1,) and not value.shape:  # a plain number for a Box of one
        value = value[None]
    # Floats given for bytes are most likely scaled to [0, 1] already.
    is_whole = isinstance(part, Categories) or (isinstance(part, Picture) and space.dtype == "u1")
    kinds = "U" if isinstance(part, Words) else "iub" if is_whole else "iubf"
    if value.shape != space.shape or value.dtype.kind not in kinds:
        raise UserError(
            f"The policy takes one {space.dtype} {part.name} of shape {space.shape}, "
            f"not {value.dtype} of shape {value.shape}."
        )
    return np.array(value[None], order="C")
