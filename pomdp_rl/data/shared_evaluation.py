"""Evaluate during training, with the episodes shared out among the ranks."""

from collections.abc import Callable

from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.envs.tasks import Task
from pomdp_rl.envs.vector.batch import Episode
from pomdp_rl.envs.vector.spares import Spares
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.evaluation.scores import Score, score
from pomdp_rl.policies.policy import Agent


def evaluate_together(
    agent: Agent, data: EnvDataModule, episodes: int, seed: int, max_episode_steps: int
) -> dict[str, Score]:
    """Every rank gets the same scores."""
    ranks, scores = data.ranks, {}
    count = len(range(ranks.rank, episodes, ranks.count))
    seed = seed if ranks.is_first else derive_seed(seed, ranks.named("share"))
    with data.pauses.aside() as between_steps:
        own = [
            _play(agent, data, task, count, seed, max_episode_steps, between_steps) if count else []
            for task in data.tasks
        ]
    for task, *shares in zip(data.tasks, *ranks.each(own), strict=True):
        scores[task.name] = score([episode for share in shares for episode in share])
    return scores


def spares_for(data: EnvDataModule, task: Task) -> Spares | None:
    """None where evaluation can close its environments, or has to."""
    return None if task.is_plain or data.spares.are_few else data.spares


def _play(
    agent: Agent,
    data: EnvDataModule,
    task: Task,
    count: int,
    seed: int,
    max_episode_steps: int,
    between_steps: Callable[[], None],
) -> list[Episode]:
    def make_room() -> int:
        data.spares.are_few = True
        data.open_envs.close()
        return data.num_envs

    return play_episodes(
        *(agent, task, count, seed, max_episode_steps, data.num_workers),
        num_envs=make_room() if data.is_real_time or data.spares.are_few else None,
        on_step=between_steps,
        spares=None if data.num_workers else spares_for(data, task),
        make_room=make_room,
    )
