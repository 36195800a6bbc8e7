"""The stream of the DQN family and SAC."""

import math

from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.samplers import Uniform
from pomdp_rl.data.streams.base import Burst, CollectingStream, Learner
from pomdp_rl.data.trajectory import Window


class ReplayStream(CollectingStream):
    """Collect a little, then draw the minibatches that are due from the whole replay.

    A round ends before its length if the run reaches a count of episodes at which it must stop or
    be measured. ``DQN`` describes the other arguments.

    Args:
        batch_size: Trajectories in a minibatch; by default data.batch_size.
    """

    reuses_steps = True

    def __init__(
        self,
        data: EnvDataModule,
        algorithm: Learner,
        window: Window,
        replay_steps: int = 100_000,
        replay_episodes: int | None = None,
        warmup_steps: int = 1_000,
        steps_per_update: float = 4,
        collect_steps: int = 1,
        batch_size: int | None = None,
    ) -> None:
        keep = math.ceil(replay_steps / data.total_envs)
        sampler = Uniform(batch_size or data.batch_size)
        super().__init__(data, algorithm, window, sampler, keep, "model.replay_steps")
        self.refuse_update_counts(
            f"{type(algorithm).__name__} learns as it collects, at model.steps_per_update."
        )
        self._episodes = replay_episodes and math.ceil(replay_episodes / data.ranks.count)
        self._warmup_steps, self._steps_per_update = warmup_steps, steps_per_update
        # Each burst is long enough to earn an update, so a round's last step precedes its last
        # update. Lightning runs nothing after that.
        self._burst = math.ceil(max(collect_steps, steps_per_update) / data.total_envs)

    @property
    def oldest(self) -> int:
        """The first step that may be learned from."""
        return self.replay.oldest_of_episodes(self._episodes)

    def plan_round(self) -> None:
        data, burst, count = self.data, self._burst, self.data.total_envs
        steps = math.ceil(data.steps_per_round / (burst * count)) * burst
        steps, self._stop_at = min(steps, data.steps_left_per_env), data.next_stop_episodes
        held = self.replay.written * data.ranks.count
        if data.resume and data.resume.round:  # some of them are this round's own
            held -= data.resume.clock.env_steps - data.clock.env_steps
        ends = [*range(0, steps, burst), steps]
        due = [self._updates_after(held + end * count) for end in ends]
        self.bursts = [
            Burst(ends[n] - ends[n - 1], due[n] - due[n - 1]) for n in range(1, len(ends))
        ]
        self.plan = [steps, burst, self._warmup_steps, self._steps_per_update, due[-1] - due[0]]

    def before_burst(self) -> bool:
        return self.data.clock.episodes < self._stop_at

    def prepare(self, burst: Burst) -> int:
        self.algorithm.measure(self.replay)
        return self.oldest

    def _updates_after(self, steps: int) -> int:
        return max(0, math.floor((steps - self._warmup_steps) / self._steps_per_update + 1e-9))
