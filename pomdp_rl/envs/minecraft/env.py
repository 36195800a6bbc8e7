"""A backend behind Gymnasium's two interfaces: one environment, and a batch of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pomdp_rl.core.errors import require_one_of
from pomdp_rl.envs.minecraft.malmo.instances import MalmoSettings
from pomdp_rl.envs.minecraft.malmo.minecraft import Minecraft
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement
from pomdp_rl.envs.minecraft.voxel.physics import TICKS_PER_STEP
from pomdp_rl.envs.minecraft.voxel.simulator import TICKS_PER_SECOND, Simulator
from pomdp_rl.envs.seeding import members_to_reset

_METADATA = {
    "render_modes": ["rgb_array"],
    "render_fps": TICKS_PER_SECOND // TICKS_PER_STEP,
    "backend": "simulator",
}


def _game(backend: str, malmo: Mapping[str, Any], *arguments: Any) -> Simulator | Minecraft:
    require_one_of(("simulator", "malmo"), backend=backend)
    settings = MalmoSettings(**malmo)
    if backend == "simulator":
        return Simulator(*arguments)
    return Minecraft(*arguments, settings=settings)  # type: ignore[misc]


def _spaces(game: Simulator | Minecraft) -> tuple[gymnasium.Space, gymnasium.Space]:
    frames = gymnasium.spaces.Box(0, 255, (game.size, game.size, 3), np.uint8)
    return frames, gymnasium.spaces.Discrete(len(game.commands))


def _layout_seed(random: np.random.Generator) -> int:
    return int(random.integers(1 << 48))


class VoxelEnv(gymnasium.Env[np.ndarray, int]):
    """One mission, or several of which each episode draws one."""

    metadata = _METADATA

    def __init__(
        self,
        mission: Mission | Sequence[Mission],
        size: int,
        movement: Movement | None = None,
        backend: str = "simulator",
        render_mode: str | None = None,
        **malmo: Any,
    ) -> None:
        require_one_of((None, "rgb_array"), render_mode=render_mode)
        self._missions = [mission] if isinstance(mission, Mission) else mission
        self._game = _game(backend, malmo, self._missions, 1, size, movement)
        if isinstance(self._game, Simulator):
            self.simulator, self.checkpoint_attributes = self._game, ("simulator",)
        self.metadata = {**_METADATA, "backend": backend}
        self.observation_space, self.action_space = _spaces(self._game)
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        layout = _layout_seed(self.np_random)
        self._game.reset(0, layout % len(self._missions), layout)
        return self._game.observe()[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        outcome = self._game.step(np.array([action], np.int64))
        terminated, truncated = outcome.terminated.item(), outcome.truncated.item()
        info = {"is_success": outcome.success.item()} if terminated or truncated else {}
        if truncated and isinstance(self._game, Minecraft) and self._game.is_lost(0):
            info["is_lost"] = True
        return outcome.frames[0], outcome.rewards.item(), terminated, truncated, info

    def render(self) -> Any:
        return self._game.picture(0) if self.render_mode else None

    def get_action_meanings(self) -> list[str]:
        """The name of each action, in order."""
        return [command.meaning for command in self._game.commands]

    def overhead_map(self) -> np.ndarray | None:
        """The hidden world from above, with the player on it. It is for people, not for agents."""
        return self._game.overhead_map(0)

    def leave_game(self) -> None:
        """Give back any copy of Minecraft. The next ``reset`` takes one again."""
        if isinstance(self._game, Minecraft):
            self._game.leave()

    def close(self) -> None:
        self._game.close()


class VoxelVectorEnv(VectorEnv):
    """A batch that gives what as many ``VoxelEnv`` would, in any of Gymnasium's autoreset modes.

    Each episode draws one of the ``missions``, unless a subclass names keywords that choose.
    """

    switchable_settings: frozenset[str] = frozenset()

    def __init__(
        self,
        missions: Sequence[Mission],
        num_envs: int,
        size: int,
        movement: Movement | None = None,
        backend: str = "simulator",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **malmo: Any,
    ) -> None:
        require_one_of((None, "rgb_array"), render_mode=render_mode)
        self._game = _game(backend, malmo, missions, num_envs, size, movement)
        if isinstance(self._game, Simulator):
            # At a checkpoint all are running, and they render at their next step.
            self.simulator, self.checkpoint_attributes = self._game, ("simulator", "_randoms")
        self.num_envs = num_envs
        self._mission_count = len(missions)
        self._next_missions: list[int | None] = [None] * num_envs
        self.render_mode = render_mode
        self.metadata = _METADATA | {
            "backend": backend,
            "autoreset_mode": AutoresetMode(autoreset_mode),
        }
        self.single_observation_space, self.single_action_space = _spaces(self._game)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._randoms = [np_random()[0] for _ in range(num_envs)]
        self._running = np.zeros(num_envs, bool)
        self._frames = np.zeros((num_envs, size, size, 3), np.uint8)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        mask, seeds = members_to_reset(self.num_envs, seed, options)
        for index, own in seeds.items():
            self._randoms[index] = np_random(own)[0]
        return self._restart(mask), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        actions = np.asarray(actions, np.int64).reshape(self.num_envs)
        mode = self.metadata["autoreset_mode"]
        waiting = ~self._running
        if mode != AutoresetMode.NEXT_STEP and waiting.any():
            raise gymnasium.error.ResetNeeded(f"Worlds {waiting.nonzero()[0]} need a reset.")
        self._frames, rewards, terminated, truncated, success = self._game.step(
            actions, self._running
        )
        ended = terminated | truncated
        self._running &= ~ended
        info: dict[str, Any] = {"is_success": success, "_is_success": ended} if ended.any() else {}
        if isinstance(self._game, Minecraft):
            lost = truncated & [*map(self._game.is_lost, range(self.num_envs))]
            info |= {"is_lost": lost, "_is_lost": lost} if lost.any() else {}
        if mode == AutoresetMode.NEXT_STEP and waiting.any():
            self._restart(waiting)
        elif mode == AutoresetMode.SAME_STEP and ended.any():
            final = np.full(self.num_envs, None, object)
            for index in ended.nonzero()[0]:
                final[index] = self._frames[index]
            info = {
                "final_obs": final,
                "_final_obs": ended,
                "final_info": info,
                "_final_info": ended,
            }
            self._restart(ended)
        return self._frames, rewards, terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._game.picture, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._game.close()

    def set_attr(self, name: str, values: Sequence[Mapping[str, Any]]) -> None:
        """Give each world the ``next_settings``, such as ``{"level": 2}``, of its next episodes."""
        require_one_of(("next_settings",), name=name)
        self._next_missions = [self.mission_number(settings) for settings in values]

    def mission_number(self, settings: Mapping[str, Any]) -> int | None:
        """The mission that these keywords choose, or None to draw one for each episode."""
        return None

    def _restart(self, mask: np.ndarray) -> np.ndarray:
        indices = mask.nonzero()[0]
        for index in indices.tolist():
            layout, chosen = _layout_seed(self._randoms[index]), self._next_missions[index]
            mission = layout % self._mission_count if chosen is None else chosen
            self._game.reset(index, mission, layout)
        self._running |= mask
        self._frames = self._frames.copy()  # the caller may still hold the last ones
        self._frames[indices] = self._game.observe(indices)
        return self._frames
