"""The one clock that schedules, logs and limits read."""

from dataclasses import dataclass


@dataclass
class StepClock:
    """Counts a run's progress. An environment step is one decision of the agent."""

    total_steps: int
    env_steps: int = 0
    episodes: int = 0
    rounds: int = 0
    updates: int = 0

    @property
    def finished(self) -> bool:
        return self.env_steps >= self.total_steps
