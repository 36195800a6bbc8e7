"""Report training in runs of so many episodes, as Romac and Béraud do."""

from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.core.errors import require_at_least
from pomdp_rl.envs.vector.batch import Episode
from pomdp_rl.evaluation.scores import metrics_of, score


class EpisodeWindows(Callback):
    """Logs a row of ``window/`` metrics at the step that ends each window.

    Args:
        episodes: Training episodes in a window. Windows do not overlap.
    """

    def __init__(self, episodes: int = 50) -> None:
        require_at_least(1, window_episodes=episodes)
        self._size = episodes
        self._window: list[Episode] = []

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._log_row = pl_module.log_row

    def state_dict(self) -> dict[str, Any]:
        return {"window": [tuple(episode) for episode in self._window]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._window = [Episode(*episode) for episode in state_dict["window"]]

    def on_episode_end(self, episode: Episode) -> None:
        """Add it to the window, and log one that is full."""
        self._window.append(episode)
        if len(self._window) >= self._size:
            self._log_row(metrics_of(score(self._window), "window"))
            self._window = []
