"""Evaluate during training, with the episodes shared out among the ranks."""

from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.evaluation.scores import Score, score


def evaluate_together(
    data: EnvDataModule, episodes: int, seed: int, max_episode_steps: int
) -> dict[str, Score]:
    """Every rank gets the same scores."""
    ranks, scores = data.ranks, {}
    if data.is_real_time and data.playing:
        data.playing.leave()  # evaluation needs its copies of the game
    num_envs = data.num_envs if data.is_real_time else None  # any further copies are spares
    count = len(range(ranks.rank, episodes, ranks.count))
    seed = seed if ranks.is_first else derive_seed(seed, ranks.named("share"))
    with data.pauses.aside() as between_steps:
        settings = count, seed, max_episode_steps, data.num_workers, num_envs
        own = [
            play_episodes(data.algorithm, task, *settings, on_step=between_steps) if count else []
            for task in data.tasks
        ]
    for task, *shares in zip(data.tasks, *ranks.each(own), strict=True):
        scores[task.name] = score([episode for share in shares for episode in share])
    return scores
