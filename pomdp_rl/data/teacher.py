"""Teacher-student curricula (Matiisen et al., 2017, arXiv 1707.00183)."""

from statistics import fmean, linear_regression
from typing import Any, Literal, get_args

import numpy as np

from pomdp_rl.core.errors import require_at_least, require_fraction, require_one_of
from pomdp_rl.envs.vector.batch import Episode

Method = Literal["online", "window", "sampling"]
SMOOTHING = 0.1  # α
SCORES = 10  # K


class LearningProgress:
    """Picks the level whose score changes fastest, up or down. ``Curriculum`` has the arguments."""

    def __init__(self, levels: int, method: Method, episodes: int, epsilon: float) -> None:
        require_one_of(get_args(Method), teacher=method)
        require_at_least(1, teacher_episodes=episodes)
        require_fraction(teacher_epsilon=epsilon)
        self._method, self._episodes, self._epsilon = method, episodes, epsilon
        self.progress = [0.0] * levels
        self._steps = 0
        self._returns: list[list[float]] = [[] for _ in range(levels)]  # towards the next score
        self._scores: list[list[tuple[int, float]]] = [[] for _ in range(levels)]  # and when

    def observe(self, episode: Episode) -> None:
        level = episode.task
        returns, scores = self._returns[level], self._scores[level]
        self._steps += episode.steps
        returns.append(episode.total_reward)
        if len(returns) < self._episodes:
            return
        scores[:] = [*scores[-SCORES:], (self._steps, fmean(returns))]
        returns.clear()
        if len(scores) < 2:
            return
        if self._method == "window":
            self.progress[level] = linear_regression(*zip(*scores[-SCORES:], strict=True)).slope
        else:
            change = scores[-1][1] - scores[-2][1]
            self.progress[level] += SMOOTHING * (change - self.progress[level])

    def choose(self, random: np.random.Generator) -> int:
        if random.random() < self._epsilon:
            return int(random.integers(len(self.progress)))
        rates = np.abs([self._rate(level, random) for level in range(len(self.progress))])
        return int(random.choice(np.flatnonzero(rates == rates.max())))

    def state_dict(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("progress", "_steps", "_returns", "_scores")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state["progress"]) == len(self.progress):
            vars(self).update(state)

    def _rate(self, level: int, random: np.random.Generator) -> float:
        scores = self._scores[level]
        if len(scores) < 2:
            return np.inf  # a level is tried until its change is known
        if self._method != "sampling":
            return self.progress[level]
        earlier = int(random.integers(len(scores) - 1))
        return scores[earlier + 1][1] - scores[earlier][1]
