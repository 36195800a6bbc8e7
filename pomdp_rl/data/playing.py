"""One rank's environments, and the replay that they fill."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng

from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.data.collector import StepCollector
from pomdp_rl.data.replay import Replay, Rows
from pomdp_rl.envs.vector.batch import Episode, Step
from pomdp_rl.envs.vector.worker_batch import make_batch

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule


class SavedPlay(NamedTuple):
    state: dict[str, Any]
    rows: list[Rows]


class Playing:
    def __init__(
        self, data: "EnvDataModule", keep_per_env: int, look_back: int, saved: SavedPlay | None
    ) -> None:
        self._data, self._wants_pause = data, False
        self._collector: StepCollector | None
        seed, _ = data.begin_playing()
        self._levels = np.random.default_rng(derive_seed(seed, "levels"))
        self.replay = Replay(
            data.spec, data.num_envs, keep_per_env, data.reward_scale, look_back, data.reward_sign
        )
        if not saved:
            self._collector = self._start(seed, None)
            return
        self._levels = saved.state["levels"]
        data.generator.set_state(saved.state["minibatches"])
        self.replay.load(saved.state["replay"], saved.rows)
        if saved.state["collector"] is None:
            self.replay.truncate_episodes()
        with isolate_rng(include_cuda=False):
            self._collector = self._start(seed, saved.state["collector"])

    def collect(self, steps_per_env: int) -> None:
        if not steps_per_env:
            return
        self._collector = self._collector or self._start(self._data.begin_playing()[0], None)
        for chunk in self._collector.collect(steps_per_env):
            self.replay.extend(chunk)
            if self._wants_pause:
                self._data.pauses.pause()

    def finish_episodes(self, most_steps: int) -> None:
        """Play on until each episode that is open now has ended."""
        waiting = self._batch.episode_steps > 0
        for _ in range(most_steps):
            if not waiting.any():
                break
            self.collect(1)
            waiting &= self._batch.episode_steps > 0

    def leave(self) -> None:
        """Cut the open episodes, and close the environments until the next step."""
        if self.replay.written:
            self.replay.truncate_episodes()
        self._data.open_envs.close()
        self._collector = None

    def state_dict(self) -> dict[str, Any]:
        return {
            "levels": self._levels,
            "minibatches": self._data.generator.get_state(),
            "replay": self.replay.state_dict(),
            "collector": self._collector and self._collector.state_dict(),
        }

    def _start(self, seed: int, saved: dict[str, Any] | None) -> StepCollector:
        data = self._data
        batch = self._batch = make_batch(data.tasks, data.num_envs, data.batch_settings, seed)
        data.open_envs.callback(batch.close)
        choose: Callable[[int], list[int]] = partial(data.choose_tasks, self._levels)
        return StepCollector(batch, data.algorithm, seed, choose, self._count, saved)

    def _count(self, step: Step) -> bool:
        data = self._data
        episodes, wish = [*step.episodes.values()], data.pauses.wish()
        if data.ranks.count > 1:
            episodes, wish = self._exchange(episodes, wish)
        data.count(data.total_envs, episodes)
        if episodes and data.ranks.count > 1:
            data.choose_tasks(self._levels, 0)  # so that the level moves on every rank at once
        self._wants_pause = wish > 0
        return self._wants_pause

    def _exchange(self, episodes: list[Episode], wish: int) -> tuple[list[Episode], int]:
        """Those of all ranks, in one message of a fixed size: this is sent at every step."""
        table = np.zeros((1 + self._data.num_envs, len(Episode._fields)))
        table[0, 0] = wish
        for row, episode in enumerate(episodes, start=1):
            table[row] = *episode[:3], np.nan if episode.success is None else episode.success
        tables = self._data.ranks.joined(torch.from_numpy(table)[None]).numpy()
        rows = tables[tables[..., Episode._fields.index("steps")] > 0].tolist()
        return [
            Episode(int(task), total_reward, int(steps), None if np.isnan(won) else bool(won))
            for task, total_reward, steps, won in rows
        ], int(tables[:, 0, 0].max())
