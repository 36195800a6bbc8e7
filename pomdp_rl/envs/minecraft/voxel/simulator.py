"""Many worlds, each playing one of a set of missions, stepped and rendered together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdp_rl.core.errors import require_between, require_one_of
from pomdp_rl.envs.minecraft.blocks import texture_atlas
from pomdp_rl.envs.minecraft.missions.description import Mission, Movement
from pomdp_rl.envs.minecraft.voxel import physics, referee
from pomdp_rl.envs.minecraft.voxel.overhead import draw_map
from pomdp_rl.envs.minecraft.voxel.render import mark_columns, render_frames
from pomdp_rl.envs.minecraft.voxel.terrain import Terrain

MIN_SIZE, MAX_SIZE = 8, 1024
VIDEO_HEIGHT = 120
TICKS_PER_SECOND = 20
KEPT_VIEW_BYTES = 32 << 20

_MOVEMENTS = {"grid": physics.GRID, "continuous": physics.CONTINUOUS, "held": physics.HELD}
_NO_LIMIT = np.iinfo(np.int64).max


class Outcome(NamedTuple):
    """The result of one step, with an entry for each world."""

    frames: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray


def require_view(size: int, movement: Movement | None) -> None:
    """Refuse a frame size or a kind of movement that is not supported."""
    require_between(MIN_SIZE, MAX_SIZE, size=size)
    if movement is not None:
        require_one_of(tuple(_MOVEMENTS), movement=movement)


def require_actions(actions: np.ndarray, count: int) -> None:
    """Refuse actions outside 0 to ``count`` − 1."""
    if actions.min() < 0 or actions.max() >= count:
        raise ValueError(f"An action must be from 0 to {count - 1}: {actions}.")


class Simulator:
    """A batch of voxel worlds, each with one player.

    Args:
        missions: What the worlds may play.
        count: How many worlds there are. Each needs a ``reset`` before its first step.
        size: Pixels a side of each frame.
        movement: Replaces the missions' own kind of movement.
    """

    checkpoint_attributes = (
        "blocks",
        "players",
        "_columns",
        "_playing",
        "_aspect_ratios",
        "_command_rewards",
        "_tallies",
        "_touched",
        "_touched_beyond",
        "_touched_counts",
    )

    def __init__(
        self, missions: Sequence[Mission], count: int, size: int, movement: Movement | None = None
    ) -> None:
        require_view(size, movement)
        self.size = size
        self._missions = missions
        self.commands = missions[0].commands
        self._codes = np.array([(*physics.VERBS[verb], x) for verb, x in self.commands], float)
        self._terrains = [Terrain(mission) for mission in missions]
        self._new_players = [_new_player(mission, movement) for mission in missions]

        size_x, size_y, size_z = np.max([terrain.shape for terrain in self._terrains], axis=0)
        self.blocks = np.zeros((count, size_x, size_y, size_z), np.uint8)
        self.players = np.zeros(count, physics.PLAYER)
        self._columns = np.zeros((count, size_x, size_z, 2), np.int64)
        self._playing = [0] * count
        self._poses = np.zeros((count, physics.TICKS_PER_STEP), physics.POSE)
        most_rules = max(len(mission.rules) for mission in missions)
        tables = zip(missions, (terrain.within for terrain in self._terrains), strict=True)
        self._rules = np.stack([referee.rule_table(*pair, most_rules) for pair in tables])
        self._tallies = np.zeros((count, most_rules), np.int64)
        self._pays_once = referee.pays_once_per_cell(missions)
        self._touched = np.zeros(self.blocks.shape if self._pays_once else (count, 1, 1, 1), bool)
        self._touched_beyond = np.zeros((count, 0, 3), np.int64)
        self._touched_counts = np.zeros(count, np.int64)
        self._aspect_ratios = np.ones(count)
        self._command_rewards = np.zeros(count)
        self._every_index = np.arange(count)
        self._all_active = np.ones(count, bool)
        self._keeps_views = all(_has_few_views(mission, movement) for mission in missions)
        self._views: dict[tuple[Any, ...], np.ndarray] = {}

    def reset(self, index: int, mission: int, seed: int) -> None:
        """Build a new world at ``index`` for the mission of that number."""
        self._playing[index] = mission
        self._aspect_ratios[index] = self._missions[mission].aspect_ratio
        self._command_rewards[index] = self._missions[mission].command_reward
        self.players[index] = self._new_players[mission]
        places = self._terrains[mission].build(self.blocks[index], seed)
        self.players["position"][index], self.players["goal"][index] = places
        self._tallies[index] = self._touched[index] = self._touched_counts[index] = 0
        mark_columns(self.blocks[index], self._columns[index])
        physics.land(self.blocks, self.players, index)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Outcome:
        """Play one action in every world, or in the ``active`` ones, and render them all."""
        active = self._all_active if active is None else active
        actions = actions * active
        require_actions(actions, len(self._codes))
        physics.step_players(self.blocks, self.players, self._codes[actions], active, self._poses)
        played = self.blocks, self.players, self._poses, actions, active
        rules = self._rules, np.array(self._playing), self._tallies, self._touched_cells()
        pay, endings = referee.apply_rules(*played, *rules)
        terminated, truncated, success = np.zeros((3, len(actions)), bool)
        for index in endings.nonzero()[0]:
            ending = int(endings[index])
            payment, terminated[index] = _settle(self._missions[self._playing[index]], ending)
            pay[index] += payment
            truncated[index], success[index] = not terminated[index], ending & referee.WON
        rewards = self._command_rewards * active + pay
        return Outcome(self.observe(), rewards, terminated, truncated, success)

    def observe(self, indices: np.ndarray | None = None) -> np.ndarray:
        """What the agents see, in every world or in some: ``(worlds, size, size, 3)``."""
        indices = self._every_index if indices is None else indices
        if self._keeps_views and len(indices):
            return np.stack([self._kept_view(index) for index in indices.tolist()])
        return self._render(indices, self.size, self.size)

    def picture(self, index: int, height: int | None = None) -> np.ndarray:
        """One world's view for people: large enough for a video, and not squeezed square."""
        height = height or max(self.size, VIDEO_HEIGHT)
        width = round(height * self._aspect_ratios[index])
        return self._render(np.array([index]), height, width)[0]

    def overhead_map(self, index: int) -> np.ndarray:
        """One world from above, with the player on it."""
        size_x, _, size_z = self._terrains[self._playing[index]].shape
        player = self.players[index]
        return draw_map(self.blocks[index, :size_x, :, :size_z], player["position"], player["yaw"])

    def close(self) -> None:
        """Free the cached frames."""
        self._views.clear()

    def _touched_cells(self) -> referee.Touched:
        """With room for all that one more step can add."""
        if self._pays_once:
            rows = self._touched_counts.max() + referee.MOST_CELLS_PER_TICK * physics.TICKS_PER_STEP
            if rows > self._touched_beyond.shape[1]:
                self._touched_beyond = np.pad(self._touched_beyond, ((0, 0), (0, rows), (0, 0)))
        return self._touched, self._touched_beyond, self._touched_counts

    def _kept_view(self, index: int) -> np.ndarray:
        player = self.players[index]
        pose = self._playing[index], player["position"].tobytes(), player["yaw"], player["pitch"]
        if (view := self._views.get(pose)) is None:
            view = self._render(np.array([index]), self.size, self.size)[0]
            if len(self._views) * view.nbytes < KEPT_VIEW_BYTES:
                self._views[pose] = view
        return view

    def _render(self, indices: np.ndarray, height: int, width: int) -> np.ndarray:
        frames = np.empty((len(indices), height, width, 3), np.uint8)
        scene = self.blocks, self._columns, self.players, self._aspect_ratios, texture_atlas()
        render_frames(*scene, indices, frames)
        return frames


def _has_few_views(mission: Mission, movement: Movement | None) -> bool:
    """A world that never changes, walked on a grid, shows the same frames again and again."""
    return mission.is_fixed and (movement or mission.movement) == "grid"


def _new_player(mission: Mission, movement: Movement | None) -> np.ndarray:
    player = np.zeros((), physics.PLAYER)
    player["yaw"], player["pitch"] = mission.yaw % 360, mission.pitch
    player["pitch_range"] = mission.pitch_range
    player["auto_jump"], player["auto_fall"] = mission.auto_jump, mission.auto_fall
    player["movement"] = _MOVEMENTS[movement or mission.movement]
    player["turn_per_tick"] = mission.turn_degrees_per_second / TICKS_PER_SECOND
    player["ticks_left"] = mission.tick_limit.count if mission.tick_limit else _NO_LIMIT
    player["commands_left"] = mission.command_limit.count if mission.command_limit else _NO_LIMIT
    return player


def _settle(mission: Mission, ending: int) -> tuple[float, bool]:
    """What limits and death add to an ending's pay, and whether it terminates.

    A limit that pays or costs something is part of the task, so it terminates. One that does not
    only cuts the episode short.
    """
    limits = {
        referee.OUT_OF_TIME: mission.tick_limit,
        referee.OUT_OF_COMMANDS: mission.command_limit,
    }
    payments = [
        limit.reward for flag, limit in limits.items() if ending & flag and limit and limit.reward
    ]
    if ending & referee.DIED:
        payments.append(mission.death_reward)
    return sum(payments), bool(payments or ending & referee.ENDED)
