"""Choose the training episodes that a point of the learning curve is made of.

The episodes that happen to end in a round are no fair sample. At first only the short ones have
ended, and later those that time out together fill one round and are missing from the next. An
environment's latest episodes are a fair sample, whenever they ended.
"""

from collections import Counter
from collections.abc import Sequence

from pomdp_rl.envs.vector.batch import Episode

QUORUM = 0.9  # the share of environments that must have ended an episode; some may never do so


def latest_episodes(
    earlier: Sequence[Episode], new: Sequence[Episode], num_envs: int
) -> list[Episode]:
    """Equally many of each environment's latest episodes: at most as many as are new, on average.

    Args:
        earlier: What this function gave for the round before.
    """
    # Counts, since a list for each of thousands of environments keeps the garbage collector busy.
    episodes, latest = [*earlier, *new], []
    left = Counter(episode.env for episode in episodes)
    count = min([max(1, len(new) // num_envs), *left.values()])
    for episode in episodes:
        if left[episode.env] <= count:
            latest.append(episode)
        left[episode.env] -= 1
    return latest


def has_quorum(episodes: Sequence[Episode], num_envs: int) -> bool:
    """Whether enough environments are among these episodes for them to be a fair sample."""
    return len({episode.env for episode in episodes}) >= QUORUM * num_envs
