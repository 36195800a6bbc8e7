"""Play episodes on environments and seeds that training never uses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng

from pomdp_rl.core.actor import Agent
from pomdp_rl.core.seeds import derive_seed, derive_seeds
from pomdp_rl.envs.batch import BatchSettings, Episode
from pomdp_rl.envs.tasks import Task
from pomdp_rl.envs.worker_batch import Batch, make_batch
from pomdp_rl.evaluation.scores import Score, score

MAX_EPISODE_STEPS = 30_000
NUM_ENVS = 25


@isolate_rng(include_cuda=False)  # for environments that draw on the global generators
def evaluate(
    agent: Agent,
    tasks: Sequence[Task],
    episodes: int,
    seed: int,
    max_episode_steps: int,
    num_workers: int = 0,
) -> dict[str, Score]:
    return {
        task.name: score(play_episodes(agent, task, episodes, seed, max_episode_steps, num_workers))
        for task in tasks
    }


def play_episodes(
    agent: Agent,
    task: Task,
    count: int,
    seed: int,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    num_workers: int = 0,
    num_envs: int | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[Episode]:
    """Play ``count`` episodes, shared out beforehand: the first to finish would be the shortest."""
    num_envs = min(num_envs or (1 if task.minecraft else NUM_ENVS), count)
    owed = [len(range(index, count, num_envs)) for index in range(num_envs)]
    episodes = []
    settings = BatchSettings(agent.spec, num_workers, max_episode_steps)
    with closing(make_batch([task], num_envs, settings, seed)) as batch:
        for ended in play(agent, batch, derive_seed(seed, task.name)):
            for index, episode in ended.items():
                if owed[index]:
                    owed[index] -= 1
                    episodes.append(episode)
            if not any(owed):
                break
            on_step()
    return episodes


def play(agent: Agent, batch: Batch, seed: int) -> Iterator[dict[int, Episode]]:
    """Play for ever, yielding the episodes that just ended: at the start, and after each step."""
    actor = agent.make_actor(batch.num_envs, derive_seed(seed, "actions"))
    is_first = np.ones(batch.num_envs, bool)
    observation = batch.start(is_first, seeds=derive_seeds(seed, "environments", batch.num_envs))
    yield {}
    while True:
        decision = actor(torch.from_numpy(observation), torch.from_numpy(is_first))
        step = batch.step(decision["action"].numpy())
        yield step.episodes
        is_first = step.terminated | step.truncated
        observation = batch.start(is_first) if is_first.any() else step.observation
