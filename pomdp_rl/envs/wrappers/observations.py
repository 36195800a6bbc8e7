"""Wrappers that hide part of a task's state, or show the agent what it last did and got."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from pomdp_rl.core.errors import UserError, require_one_of
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.spaces.observations import MAX_CHANNELS

OWN_REWARD = "pomdp_rl/own_reward"  # in info, where a NormalizeReward has changed the reward


class Mask(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """Removes entries of a vector, keys of a Dict, or members of a Tuple.

    Args:
        env: The environment to wrap.
        hidden: The keys, or the positions from 0. CartPole's velocities are ``[1, 3]``.
    """

    checkpoint_attributes = ()

    def __init__(self, env: gymnasium.Env, hidden: Sequence[int | str]) -> None:
        RecordConstructorArgs.__init__(self, hidden=hidden)
        super().__init__(env)
        space = env.observation_space
        if isinstance(space, spaces.Dict):
            self._kept = _kept([*space.keys()], hidden)
            self.observation_space = spaces.Dict([(key, space[key]) for key in self._kept])
        elif isinstance(space, spaces.Tuple):
            self._kept = _kept(range(len(space)), hidden)
            self.observation_space = spaces.Tuple(space[position] for position in self._kept)
        elif isinstance(space, spaces.Box) and len(space.shape) == 1:
            self._kept = _kept(range(space.shape[0]), hidden)
            self.observation_space = _box(space.low[self._kept], space.high[self._kept])
        else:
            raise UserError(
                f"Mask needs a vector Box, a Dict or a Tuple, not {space}. "
                "Occlude hides part of an image."
            )

    def observation(self, observation: Any) -> Any:
        if isinstance(self.observation_space, spaces.Dict):
            return {key: observation[key] for key in self._kept}
        if isinstance(self.observation_space, spaces.Tuple):
            return tuple(observation[position] for position in self._kept)
        return np.take(observation, self._kept)


class Occlude(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """Covers a rectangle of an image.

    Of three axes, the last holds the channels if it has at most 4 entries, and otherwise the first.

    Args:
        env: The environment to wrap.
        rows: ``[a, b]`` covers rows a to b − 1, counted from 0 at the top.
        columns: The same, from the left.
        fill: What covered pixels hold, in the image's own units: a value, or one for each channel.
    """

    checkpoint_attributes = ()

    def __init__(
        self,
        env: gymnasium.Env,
        rows: Sequence[int],
        columns: Sequence[int],
        fill: float | Sequence[float] = 0,
    ) -> None:
        RecordConstructorArgs.__init__(self, rows=rows, columns=columns, fill=fill)
        super().__init__(env)
        space = env.observation_space
        if not (isinstance(space, spaces.Box) and len(space.shape) in (2, 3)):
            raise UserError(
                f"Occlude needs an image, which is a Box with 2 or 3 axes, not {space}. "
                "Mask hides parts of other observations."
            )
        self._channels_first = len(space.shape) == 3 and space.shape[-1] > MAX_CHANNELS
        if self._channels_first and space.shape[0] > MAX_CHANNELS:
            raise UserError(
                f"Occlude cannot tell which axis of {space.shape} holds the channels: "
                f"the first or the last must have at most {MAX_CHANNELS} entries."
            )
        low, high = self._channels_last(space.low), self._channels_last(space.high)
        height, width, channels = low.shape
        self._area = _span("rows", rows, height), _span("columns", columns, width)
        values = fill if _is_list(fill) else [fill] * channels
        self._fill = _pixel(values, low[self._area], high[self._area])

    def observation(self, observation: Any) -> np.ndarray:
        image = np.array(observation)
        self._channels_last(image)[self._area] = self._fill
        return image

    def _channels_last(self, image: np.ndarray) -> np.ndarray:
        """A view, with three axes."""
        return np.moveaxis(image, 0, -1) if self._channels_first else np.atleast_3d(image)


class Flicker(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """Replaces whole observations with zeros, at random. Bounds that exclude 0 widen to it.

    Args:
        env: The environment to wrap.
        probability: That any one observation is blank, an episode's first included.
    """

    checkpoint_attributes = ("_random",)

    def __init__(self, env: gymnasium.Env, probability: float = 0.5) -> None:
        RecordConstructorArgs.__init__(self, probability=probability)
        super().__init__(env)
        if not (_is_number(probability) and 0 <= probability <= 1):
            raise UserError(f"Flicker's probability must be from 0 to 1, not {probability!r}.")
        self.probability = probability
        self.observation_space = _with_zero(env.observation_space)
        self._random = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            # The seed itself would give the environment's own draws, and so leak its state.
            self._random = np.random.default_rng(derive_seed(seed, "flicker"))
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> Any:
        is_blank = self._random.random() < self.probability
        return _zeros(self.observation_space) if is_blank else observation


class PreviousActionAndReward(gymnasium.Wrapper, RecordConstructorArgs):
    """Gives a Dict: ``observation``, and two float32 vectors that are zero at an episode's start.

    Args:
        env: The environment to wrap.
        action: Add ``previous_action``: one-hot for each discrete choice, and otherwise the values.
        reward: Add ``previous_reward``, which is the environment's own, unscaled.
    """

    checkpoint_attributes = ()

    def __init__(self, env: gymnasium.Env, action: bool = True, reward: bool = True) -> None:
        RecordConstructorArgs.__init__(self, action=action, reward=reward)
        super().__init__(env)
        require_one_of((True, False), action=action, reward=reward)
        if not (action or reward):
            raise UserError("PreviousActionAndReward adds nothing unless action or reward is true.")
        self._added = spaces.Dict()
        if action:
            flat = spaces.flatten_space(env.action_space)
            if not isinstance(flat, spaces.Box):
                raise UserError(
                    f"PreviousActionAndReward cannot make a vector of {env.action_space}. "
                    "Set action to false."
                )
            bounds = flat.low.astype(np.float32), flat.high.astype(np.float32)
            self._added["previous_action"] = _with_zero(_box(*bounds))
        if reward:
            self._added["previous_reward"] = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.observation_space = spaces.Dict({"observation": env.observation_space, **self._added})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return {"observation": observation, **_zeros(self._added)}, info

    def step(self, action: Any) -> tuple[dict[str, Any], SupportsFloat, bool, bool, dict[str, Any]]:
        added = {}
        if "previous_action" in self._added.spaces:  # first, as the step may write to the action
            flat = spaces.flatten(self.action_space, action)
            added["previous_action"] = np.array(flat, np.float32)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if "previous_reward" in self._added.spaces:
            added["previous_reward"] = np.array(info.get(OWN_REWARD, reward), np.float32).reshape(1)
        return {"observation": observation, **added}, reward, terminated, truncated, info


def _kept(entries: Sequence[Any], hidden: Any) -> list[Any]:
    if not _is_list(hidden):
        raise UserError(f"Mask's hidden must be a list, such as [{hidden!r}], not {hidden!r}.")
    if unknown := [x for x in hidden if isinstance(x, bool) or x not in entries]:
        known = f"positions 0 to {len(entries) - 1}" if isinstance(entries, range) else entries
        raise UserError(f"Mask cannot hide {unknown}: the observation has {known}.")
    if not (kept := [entry for entry in entries if entry not in hidden]):
        raise UserError(f"Mask would leave nothing to see. Take something out of {hidden}.")
    return kept


def _span(name: str, ends: Any, side: int) -> slice:
    is_pair = _is_list(ends) and len(ends) == 2 and all(_is_number(x, Integral) for x in ends)
    if not (is_pair and 0 <= ends[0] < ends[1] <= side):
        raise UserError(
            f"Occlude's {name} must be whole numbers [a, b] with 0 ≤ a < b ≤ {side}, not {ends!r}."
        )
    return slice(*ends)


def _pixel(values: Any, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """``values`` in the type of the bounds, which are ``(rows, columns, channels)``."""
    if len(values) != low.shape[-1] or not all(map(_is_number, values)):
        raise UserError(
            f"Occlude's fill must be a number, or a list of {low.shape[-1]}: one for each channel."
        )
    is_float = low.dtype.kind == "f"
    pixel = np.array(values, low.dtype if is_float else float)
    if not ((low <= pixel) & (pixel <= high) & (is_float | (pixel == pixel.round()))).all():
        raise UserError(
            f"Occlude's fill must suit this image, which is {low.dtype} from {low.max():g} to "
            f"{high.min():g}, and {values} does not."
        )
    return pixel.astype(low.dtype)


def _with_zero(space: spaces.Space) -> spaces.Space:
    match space:
        case spaces.Dict():
            return spaces.Dict([(key, _with_zero(member)) for key, member in space.items()])
        case spaces.Tuple():
            return spaces.Tuple(map(_with_zero, space))
        case spaces.Box():
            zeros = _zeros(space)
            return _box(np.minimum(space.low, zeros), np.maximum(space.high, zeros))
        case spaces.MultiBinary():
            return space
    raise UserError(
        f"Flicker has no blank for {space}. It needs Box or MultiBinary, or a Dict or Tuple of "
        "those. List gymnasium.wrappers.FlattenObservation before it to make choices one-hot."
    )


def _zeros(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _zeros(member) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_zeros, space))
    return np.zeros(space.shape or (), space.dtype)


def _box(low: np.ndarray, high: np.ndarray) -> spaces.Box:
    return spaces.Box(np.asarray(low), np.asarray(high), dtype=low.dtype.type)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray)


def _is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
