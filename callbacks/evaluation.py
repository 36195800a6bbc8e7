"""Evaluate during training, and keep the best checkpoint."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import wandb
from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from tqdm.contrib.logging import logging_redirect_tqdm

from pomdp_rl.callbacks.last_checkpoint import LastCheckpoint
from pomdp_rl.checkpoints.saving import checkpoint_path, save_checkpoint
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.core.storable import load
from pomdp_rl.data.datamodule import datamodule_of
from pomdp_rl.data.shared_evaluation import evaluate_together, spares_for
from pomdp_rl.evaluation.episodes import MAX_EPISODE_STEPS
from pomdp_rl.evaluation.recording import record_episode, render_fps
from pomdp_rl.evaluation.scores import Score, metrics_of
from pomdp_rl.evaluation.videos import save_gif

VIDEO_STEPS = 150

log = logging.getLogger(__name__)


class Evaluation(Callback):
    """Plays every task at intervals and when training ends, always from the same seeds.

    Under the trainer's ``default_root_dir`` it writes ``videos/`` and ``checkpoints/best.ckpt``
    (by mean return over the tasks). It adds a ``LastCheckpoint`` to a trainer that has none.

    Args:
        every_steps: Environment steps between evaluations, which wait for a round's end.
            Null evaluates only when training ends.
        episodes: Episodes for each task. With 0, only last.ckpt is kept.
        max_episode_steps: Cuts episodes that run longer.
        videos: Film one episode of each task as ``play`` does, where the environment renders.
        deterministic: Take the likeliest action. The checkpoint's policy then does so too.
    """

    def __init__(
        self,
        every_steps: int | None = None,
        episodes: int = 100,
        max_episode_steps: int = MAX_EPISODE_STEPS,
        videos: bool = True,
        deterministic: bool = False,
    ) -> None:
        require_at_least(1, every_steps=every_steps, max_episode_steps=max_episode_steps)
        require_at_least(0, episodes=episodes)
        self.scores: dict[str, Score] = {}  # the latest
        self._every_steps, self._episodes = every_steps, episodes
        self._max_episode_steps, self._videos = max_episode_steps, videos
        self.deterministic, self._best_return = deterministic, float("-inf")
        self._evaluated_at = self._evaluated_updates = 0

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        pl_module.deterministic = self.deterministic
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        if not any(isinstance(callback, LastCheckpoint) for callback in callbacks):
            callbacks.append(LastCheckpoint())

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        data, best = datamodule_of(trainer), float("-inf")
        if data.resume and trainer.is_global_zero:
            # The file's own figure, since a run that was killed may have saved it after last.ckpt.
            with suppress(UserError, KeyError):  # a missing or damaged one holds nothing to lose
                saved = load(checkpoint_path(trainer, "best.ckpt"), remedy="")
                best = saved["callbacks"][self.state_key]["best_return"]
        self._best_return = data.ranks.each(best)[0]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        clock, every = datamodule_of(trainer).clock, self._every_steps
        if clock.finished or (every and clock.has_passed(every, self._evaluated_at)):
            self._evaluate(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        # One of the trainer's own limits, such as max_time, ended the run early.
        clock = datamodule_of(trainer).clock
        if clock.env_steps > self._evaluated_at or clock.updates > self._evaluated_updates:
            self._evaluate(trainer, pl_module)

    def state_dict(self) -> dict[str, Any]:
        return {
            "best_return": self._best_return,
            "evaluated_at": self._evaluated_at,
            "evaluated_updates": self._evaluated_updates,
            "episodes": self._episodes,
            "max_episode_steps": self._max_episode_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best_return = state_dict["best_return"]
        self._evaluated_at = state_dict["evaluated_at"]
        self._evaluated_updates = state_dict["evaluated_updates"]

    def _evaluate(self, trainer: Trainer, agent: Any) -> None:
        data = datamodule_of(trainer)
        seed, limit = derive_seed(data.run_seed, "evaluation"), self._max_episode_steps
        # A run may be stopped in the middle of these two, so nothing is recorded before their end.
        if self._episodes:
            self.scores = evaluate_together(agent, data, self._episodes, seed, limit)
            with data.pauses.aside() as between_films:
                if self._videos and trainer.is_global_zero:
                    self._film(trainer, agent, seed, between_films)
        self._evaluated_at, self._evaluated_updates = data.clock.env_steps, data.clock.updates
        if self._episodes:
            mean_return = fmean(score["return_mean"] for score in self.scores.values())
            agent.metrics.record({"evaluation/return_mean": mean_return})
            for task, score in self.scores.items():
                agent.metrics.record(metrics_of(score, f"evaluation/{task}"))
            if mean_return >= self._best_return:
                self._best_return = mean_return
                save_checkpoint(trainer, "best.ckpt")
        data.pauses.save_soon()

    def _film(self, trainer: Trainer, agent: Any, seed: int, pause: Callable[[], None]) -> None:
        data = datamodule_of(trainer)
        env_steps = data.clock.env_steps
        folder = Path(trainer.default_root_dir, "videos")
        paths = {}
        for number, task in enumerate(data.tasks, start=1):
            pause()
            try:
                if fps := render_fps(data.env_facts[task.name]):
                    folder.mkdir(parents=True, exist_ok=True)
                    paths[task.name] = folder / f"step_{env_steps}_task_{number}.gif"
                    own_seed, spares = derive_seed(seed, task.name), spares_for(data, task)
                    moments = record_episode(agent, task, own_seed, VIDEO_STEPS, spares=spares)
                    save_gif(moments, paths[task.name], fps)
            except Exception as error:  # whatever an environment's rendering does, training goes on
                with logging_redirect_tqdm():  # on a line of its own, above the bar
                    log.warning("No videos, since filming failed: %r", error)
                self._videos = False
                return
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger) and paths:
                videos: dict[str, Any] = {
                    f"videos/{k}": wandb.Video(str(x), format="gif") for k, x in paths.items()
                }
                logger.log_metrics({"env_steps": env_steps, **videos})
