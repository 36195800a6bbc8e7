"""A user's vector environment with exact episode ends, as a batch or as one environment."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.seeds import SEED_LIMIT
from pomdp_rl.envs.masks import uncover_masks
from pomdp_rl.envs.seeding import generators_in, reseed
from pomdp_rl.envs.vector import arrays
from pomdp_rl.envs.vector.fitting import fitted
from pomdp_rl.envs.vector.infos import WHOLE_INFO, joined_info, split_info
from pomdp_rl.spaces.side_inputs import ACTION_MASK

INFO_KEYS = {"is_success": bool, "lives": float}  # what every batch reads
MASK_METHOD = "action_masks"
IDLE = "pomdp_rl/idle"  # in info: the members that are waiting for the batch to reset them
UNSEEN = "pomdp_rl/unseen"  # in info: those whose episode ended on an observation that is lost
FINAL_KEYS = "final_obs", "final_observation"


class ManualReset(VectorEnv):
    """Makes a vector environment of any autoreset mode behave as ``AutoresetMode.DISABLED``.

    A step returns an episode's true last observation, and ``reset`` the next one's first.

    Some batches reset a member only by themselves: in the step after its episode's end, or not
    before that end. A member that waits for this is ``IDLE``. Each of its steps is shown as an
    episode of one step that terminates with no reward, so no return or history reaches across.
    A batch that resets in the same step may keep no last observation. The one before it is then
    shown again, and marked as ``UNSEEN``.

    Args:
        name: For messages.
        max_episode_steps: Truncates longer episodes.

    Attributes:
        further_keys: Of ``info``, each of which it passes on as an array of its members' values.
        resets_any: Whether it can reset some members in mid-episode, and leave the others.
        fixed_size: How many members it has, if there are several and they may differ.
        keeps_tensors: Observations that come as torch tensors stay so, on their own device.
    """

    def __init__(self, envs: VectorEnv, name: str, max_episode_steps: int | None = None) -> None:
        _require_interface(envs, name)
        uncover_masks(envs)
        self.envs, self.name, self.max_episode_steps = envs, name, max_episode_steps
        self.fixed_size: int | None = None
        self.seed_limit, self.keeps_tensors = SEED_LIMIT, False
        self.num_envs, self.render_mode = envs.num_envs, envs.render_mode
        self.metadata = {**envs.metadata, "autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = envs.single_observation_space
        self.single_action_space = envs.single_action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._mode = _autoreset_mode(envs, name)
        _require_no_running_statistics(envs, name)
        # Others that reset themselves may ignore a mask and reset everything, as CartPole's does.
        self._is_gymnasiums = isinstance(envs.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self.resets_any = self._is_gymnasiums or self._mode == AutoresetMode.DISABLED
        self.further_keys: Sequence[str] = ()
        self._ask_masks = _mask_method(envs)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._restarted = np.zeros(self.num_envs, bool)  # by the last step itself
        self._ended, self._idle = self._restarted.copy(), self._restarted.copy()
        self._latest: tuple[Any, dict[str, Any]] = None, {}
        self._device = None  # of its tensors, if it gives and takes those

    @property
    def idles_after_episodes(self) -> bool:
        """Whether a member spends a step on the reset after each episode."""
        return not self.resets_any and self._mode == AutoresetMode.NEXT_STEP

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        mask = options.pop("reset_mask", np.ones(self.num_envs, bool))
        due = mask if seed is not None or options else mask & ~self._restarted
        self._idle = np.zeros(self.num_envs, bool)
        if due.all() or (due.any() and mask.all()):
            self._ended = self._idle
            observation, info = self.envs.reset(seed=self._seeded(seed), options=options or None)
            self._device = arrays.device_of(observation)
            self._latest = self._fitted(observation), self._read_latest(info)
        elif not self.resets_any:
            self._idle = due.copy()
        elif due.any():
            options["reset_mask"] = due.copy()
            observation, info = self.envs.reset(seed=self._seeded(seed), options=options)
            before, info_before = self._latest
            self._latest = (
                arrays.merged(due, self._fitted(observation), before),
                arrays.merged_info(due, self._read_latest(info), info_before),
            )
        self._steps[mask], self._restarted = 0, self._restarted & ~mask
        return self._latest[0], self._latest[1] | ({} if self.resets_any else {IDLE: self._idle})

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._device is not None:
            actions = arrays.as_tensors(actions, self._device)
        observation, reward, terminated, truncated, given = self.envs.step(actions)
        before = self._latest[0]
        observation, info = self._latest = self._fitted(observation), self._read_latest(given)
        reward = self._column(reward, float, "reward")
        terminated = self._column(terminated, bool, "terminated")
        truncated = self._column(truncated, bool, "truncated")
        if self._mode == AutoresetMode.SAME_STEP:
            self._restarted = ended = terminated | truncated
            if ended.any():
                observation, info = self._episode_ends(ended, given, before)
        elif self.idles_after_episodes:
            self._restarted, self._ended = self._ended, terminated | truncated
        if self._idle.any():
            reward[self._idle], terminated = 0, terminated | self._idle
            info = info | {IDLE: self._idle}
        self._steps += 1
        if self.max_episode_steps:
            truncated |= self._steps >= self.max_episode_steps
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return self.envs.render()

    def close_extras(self, **_: Any) -> None:
        self.envs.close()

    def set_attr(self, name: str, values: Any) -> None:
        """Ignore ``next_settings``: this batch plays one task."""

    def _seeded(self, seed: int | Sequence[int | None] | None) -> Any:
        """Seed the batch's own generators, and return the seed in the form that its reset takes."""
        batch = self.envs.unwrapped
        if isinstance(seed, Sequence) and self._is_gymnasiums:  # only these take one for each
            seeds = [own and own % self.seed_limit for own in seed]
            for member, own in zip(getattr(batch, "envs", ()), seeds, strict=False):
                if own is not None:
                    reseed(generators_in(member), own)
            return seeds
        if (first := seed[0] if isinstance(seed, Sequence) else seed) is None:
            return None
        reseed(generators_in(batch), first)
        return first % (SEED_LIMIT // 2)  # its members count on from this

    def _episode_ends(
        self, ended: np.ndarray, given: dict[str, Any], before: Any
    ) -> tuple[Any, dict[str, Any]]:
        """A step's observations and info, as they were before its members reset themselves."""
        (observation, info), last_info = self._latest, given.get("final_info", given)
        if _is_list(last_info):
            last_info = joined_info(last_info)
        info = arrays.merged_info(ended, self._read(last_info), info)
        last = next((given[key] for key in FINAL_KEYS if given.get(key) is not None), None)
        if last is None:
            return arrays.merged(ended, before, observation), info | {UNSEEN: ended}
        if not _is_list(last):
            return arrays.merged(ended, self._fitted(last), observation), info
        observation, space = deepcopy(observation), self.single_observation_space
        for row in ended.nonzero()[0].tolist():
            member = fitted(arrays.from_tensors(last[row]), space, self._fault, "last observation")
            arrays.put_member(observation, row, member)
        return observation, info

    def _fitted(self, observation: Any) -> Any:
        """A copy, since the environment may write to its arrays again."""
        observation = fitted(observation, self.observation_space, self._fault)
        if self.keeps_tensors and self._device is not None:
            return arrays.as_tensors(observation, self._device)
        return deepcopy(arrays.from_tensors(observation))

    def _read(self, info: Any) -> dict[str, Any]:
        if not isinstance(info, dict):
            raise self._fault(f"Its info is a {type(info).__name__}, and must be a dict of arrays.")
        if WHOLE_INFO in self.further_keys:
            info = info | {WHOLE_INFO: split_info(info, self.num_envs)}
        read = {
            key: self._column(info[key], INFO_KEYS[key], f'info["{key}"]')
            if key in INFO_KEYS
            else self._members(arrays.from_tensors(info[key]), key)
            for key in (*INFO_KEYS, *self.further_keys)
            if key in info
        }
        for key in [*read]:
            given = arrays.from_tensors(info.get(f"_{key}", True))
            read[f"_{key}"] = np.full(self.num_envs, given, bool)
        return read

    def _read_latest(self, info: Any) -> dict[str, Any]:
        """Of the observations that the members are at, which a method can be asked about too."""
        if self._ask_masks and ACTION_MASK in self.further_keys and isinstance(info, dict):
            info = info | {ACTION_MASK: self._ask_masks()}
        return self._read(info)

    def _members(self, values: Any, key: str) -> np.ndarray:
        """A copy of each one's own value: one array of numbers, or else an array of objects."""
        is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        if is_numeric and values.shape[:1] == (self.num_envs,):
            return values.copy()
        if isinstance(values, dict):
            names = [x for x in values if not str(x).startswith("_")]
            columns = zip(*(self._members(values[x], key) for x in names), strict=True)
            values = [dict(zip(names, own, strict=True)) for own in columns]
        if not np.iterable(values) or len([*values]) != self.num_envs:
            raise self._fault(
                f"Its {key} must hold one value for each of {self.num_envs} environments."
            )
        return np.fromiter(deepcopy(values), object, self.num_envs)

    def _column(self, values: Any, dtype: type, name: str) -> np.ndarray:
        if np.size(values := arrays.from_tensors(values)) != self.num_envs:
            raise self._fault(
                f"Its {name} has shape {np.shape(values)}, and must hold one value for each of "
                f"{self.num_envs} environments."
            )
        return np.asarray(values).astype(dtype).reshape(self.num_envs)

    def _fault(self, fault: str) -> UserError:
        return UserError(f"{self.name}: {fault}")


class SingleEnv(gymnasium.Env):
    """The first member of a batch, as an ordinary environment. Any others copy its actions."""

    def __init__(self, envs: ManualReset) -> None:
        self.envs, self.render_mode = envs, envs.render_mode
        self.metadata = {key: x for key, x in envs.metadata.items() if key != "autoreset_mode"}
        self.metadata.setdefault("render_modes", [])
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._first(*self.envs.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        envs = self.envs
        step = envs.step(_stacked(self.action_space, [action] * envs.num_envs))
        observations, rewards, terminated, truncated, infos = step
        ended = terminated | truncated
        if ended.any() and not ended[0]:
            envs.reset(options={"reset_mask": ended})
        observation, info = self._first(observations, infos)
        return observation, rewards[0].item(), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self.envs.render() if self.render_mode else None
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.envs.close()

    def _first(self, observations: Any, infos: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        info = {key: infos[key][0].item() for key in INFO_KEYS if infos.get(f"_{key}", [False])[0]}
        further = (x for x in self.envs.further_keys if infos.get(f"_{x}", [False])[0])
        info = {key: infos[key][0] for key in further} | info
        if UNSEEN in infos and infos[UNSEEN][0]:
            info[UNSEEN] = True
        return next(iterate(self.envs.observation_space, observations)), info


def _require_interface(envs: VectorEnv, name: str) -> None:
    needed = "num_envs", "single_observation_space", "single_action_space"
    if missing := [attribute for attribute in needed if not hasattr(envs, attribute)]:
        raise UserError(
            f"{name} has no {' and no '.join(missing)}, so it does not follow Gymnasium's "
            "VectorEnv. Wrap it in a VectorEnv that has these, gives info as one dict of arrays, "
            'and sets metadata["autoreset_mode"]. Or give one gymnasium.Env, in which any other '
            "agents are part of the environment."
        )


def _autoreset_mode(envs: VectorEnv, name: str) -> AutoresetMode:
    try:
        return AutoresetMode(envs.metadata.get("autoreset_mode"))
    except ValueError:
        raise UserError(
            f'{name} does not say when it resets. Set its metadata["autoreset_mode"] to a '
            "gymnasium.vector.AutoresetMode."
        ) from None


def _mask_method(envs: VectorEnv) -> Callable[[], Any] | None:
    """The batch's own, or one that asks each of its members."""
    while not hasattr(envs, MASK_METHOD) and isinstance(envs, VectorWrapper):
        envs = envs.env
    if callable(getattr(envs, MASK_METHOD, None)):
        return getattr(envs, MASK_METHOD)
    is_gymnasiums = isinstance(envs, SyncVectorEnv | AsyncVectorEnv)
    call: Any = getattr(envs, "call", None)
    has_one = is_gymnasiums and all(call("has_wrapper_attr", MASK_METHOD))
    return partial(call, MASK_METHOD) if has_one else None


def _require_no_running_statistics(envs: VectorEnv, name: str) -> None:
    while isinstance(envs, VectorWrapper):
        if isinstance(envs, NormalizeObservation | NormalizeReward) and envs.update_running_mean:
            wrapper = type(envs).__name__
            raise UserError(
                f"{name} has a {wrapper}, whose statistics evaluation's copies would lack. Take "
                f"it out, and list gymnasium.wrappers.{wrapper} in data.wrappers."
            )
        envs = envs.env
    if isinstance(envs, SyncVectorEnv | AsyncVectorEnv):
        flag = "update_running_mean"
        if all(envs.call("has_wrapper_attr", flag)) and any(envs.get_attr(flag)):
            raise UserError(
                f"{name}'s members have a NormalizeObservation or a NormalizeReward, whose "
                "statistics evaluation's copies would lack. Move it to data.wrappers."
            )


def _stacked(space: gymnasium.Space, members: list[Any]) -> Any:
    empty: Any = create_empty_array(space, len(members))
    return concatenate(space, members, empty)


def _is_list(values: Any) -> bool:
    """Whether it holds each member's own object, as Gymnasium's ``final_obs`` does."""
    return isinstance(values, list) or getattr(values, "dtype", None) == np.dtype(object)


def mask_method(env: gymnasium.Env) -> Any:
    """Its ``action_masks``, if that is a method."""
    found = env.get_wrapper_attr(MASK_METHOD) if env.has_wrapper_attr(MASK_METHOD) else None
    return found if callable(found) else None
