"""Move training through a list of levels."""

from collections import deque
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from pomdp_rl.core.errors import UserError, require_at_least, require_fraction
from pomdp_rl.data.datamodule import datamodule_of
from pomdp_rl.data.teacher import LearningProgress, Method
from pomdp_rl.envs.vector.batch import Episode


class Curriculum(Callback):
    """Advances on a schedule, on mastery, or on whichever comes first if both are set.

    With a ``teacher`` there is no order: each episode plays the level with most learning progress.

    Each environment changes level at its own next reset, so no episode is cut short.

    Args:
        levels: Environment keywords for each level, such as ``[{level: 1}, {level: 2}]``.
            The keyword ``id`` gives a level another environment.
        steps_per_level: Advance after this many environment steps on a level.
        mastery: Advance at this share of successes among the level's latest episodes.
        mastery_episodes: How many latest episodes that takes.
        review: Share of episodes that play an earlier level, drawn uniformly.
        success_return: For mastery, count an episode with at least this return as a success.
        teacher: In place of a schedule and mastery: how learning progress is estimated.
        teacher_episodes: Episodes of a level whose mean return is one score.
        teacher_epsilon: Share of episodes whose level is drawn uniformly.
    """

    def __init__(
        self,
        levels: list[dict[str, Any]],
        steps_per_level: int | None = None,
        mastery: float | None = None,
        mastery_episodes: int = 100,
        review: float = 0.0,
        success_return: float | None = None,
        teacher: Method | None = None,
        teacher_episodes: int = 20,
        teacher_epsilon: float = 0.1,
    ) -> None:
        has_order = steps_per_level is not None or mastery is not None
        if not levels or not (has_order or teacher):
            raise UserError("A curriculum needs levels, and steps_per_level or mastery or teacher.")
        if teacher and (has_order or review):
            raise UserError(
                "curriculum.teacher picks every level. Set curriculum.steps_per_level and "
                "curriculum.mastery to null, and curriculum.review to 0."
            )
        self._teacher = teacher and LearningProgress(
            len(levels), teacher, teacher_episodes, teacher_epsilon
        )
        require_at_least(1, steps_per_level=steps_per_level, mastery_episodes=mastery_episodes)
        require_fraction(mastery=mastery, review=review)
        self.levels = levels
        self.current = 0
        self._steps_per_level, self._mastery, self._review = steps_per_level, mastery, review
        self._success_return = success_return
        self._began_at = 0
        self._wins: deque[bool] = deque(maxlen=mastery_episodes)

    def choose_levels(self, count: int, env_steps: int, random: np.random.Generator) -> list[int]:
        """The level, counted from 0, of each of ``count`` episodes that start now."""
        if self._teacher:
            return [self._teacher.choose(random) for _ in range(count)]
        if self._is_mastered():
            self._advance(env_steps)
        while self._steps_per_level and env_steps >= self._began_at + self._steps_per_level:
            self._advance(self._began_at + self._steps_per_level)
        return [
            int(random.integers(self.current))
            if self.current and random.random() < self._review
            else self.current
            for _ in range(count)
        ]

    def on_episode_end(self, episode: Episode) -> None:
        """Count it towards mastery, or towards its level's learning progress."""
        if self._teacher:
            self._teacher.observe(episode)
        if self._mastery is not None and episode.task == self.current:
            bar = self._success_return
            self._wins.append(bool(episode.success) if bar is None else episode.total_reward >= bar)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        episodes = datamodule_of(trainer).round_episodes
        needs_reports = self._mastery and self._success_return is None
        if needs_reports and episodes and all(episode.success is None for episode in episodes):
            raise UserError(
                'curriculum.mastery needs the environment to set info["is_success"] when an '
                "episode ends. Set it there, set curriculum.success_return, or use "
                "curriculum.steps_per_level alone."
            )
        # The level that the round's episodes played, which a switch on its last step has not.
        played = max((episode.task for episode in episodes), default=self.current)
        pl_module.metrics.record({"curriculum/level": played + 1})
        if self._teacher and episodes:
            levels, steps = [x.task for x in episodes], [x.steps for x in episodes]
            shares = (np.bincount(levels, steps, len(self.levels)) / sum(steps)).tolist()
            pl_module.metrics.record({f"curriculum/share_{n}": x for n, x in enumerate(shares, 1)})

    def state_dict(self) -> dict[str, Any]:
        state = {"current": self.current, "began_at": self._began_at, "wins": list(self._wins)}
        return state | ({"teacher": self._teacher.state_dict()} if self._teacher else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.current = min(state_dict["current"], len(self.levels) - 1)
        self._began_at = state_dict["began_at"]
        self._wins.clear()
        self._wins.extend(state_dict["wins"])
        if self._teacher and "teacher" in state_dict:
            self._teacher.load_state_dict(state_dict["teacher"])

    def _is_mastered(self) -> bool:
        if self._mastery is None or len(self._wins) != self._wins.maxlen:
            return False
        return sum(self._wins) / len(self._wins) >= self._mastery

    def _advance(self, env_steps: int) -> None:
        self.current = min(self.current + 1, len(self.levels) - 1)
        self._began_at = env_steps
        self._wins.clear()
