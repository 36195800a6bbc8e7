"""A round as a series of bursts, which a resumed run can enter at any step or update."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from torch.utils.data import IterableDataset

from pomdp_rl.core.clock import StepClock
from pomdp_rl.data.replay import Replay

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule


class Burst(NamedTuple):
    """Collect so many steps in each environment, then learn from so many minibatches."""

    steps: int
    updates: int
    batches: Callable[[Replay], Iterable[Any]]


@dataclass
class Round:
    """One that has begun, and is not over."""

    start: StepClock
    plan: list[float] | None = None  # the settings that give its steps and updates their places
    mark: dict[str, Any] = field(default_factory=dict)  # what its minibatches were drawn from
    is_cut: bool = False  # it has minibatches left, so only a limit of the trainer can end it
    logged_episodes: int = 0  # in the row that was written when it was cut

    def state_dict(self) -> dict[str, Any]:
        return {"start": asdict(self.start), "plan": self.plan, "mark": self.mark}


class BurstStream(IterableDataset[Any]):
    """One round, which is one Lightning epoch. A subclass gives its ``bursts``.

    Args:
        plan: Numbers that determine the bursts. If they change, a resumed round is cut short.
        updates: In all bursts.
        keep: Steps of each environment that the replay holds.
        look_back: Further steps that it holds before those.
        reuses_steps: A burst also learns from the steps of earlier ones.
    """

    drawing_reads_weights = True

    def __init__(
        self,
        data: "EnvDataModule",
        plan: list[float],
        updates: int,
        keep: int,
        look_back: int = 0,
        reuses_steps: bool = False,
    ) -> None:
        self.plan = [*plan, updates, data.batch_size]
        self._data, self._updates, self._reuses_steps = data, updates, reuses_steps
        self._keep, self._look_back = keep, look_back

    def bursts(self) -> Iterable[Burst]:
        raise NotImplementedError

    def before_burst(self) -> bool:
        """Whether to go on with the round."""
        return True

    def before_learning(self) -> None:
        """Once a burst has its steps."""

    def __len__(self) -> int:
        # Without a length Lightning would prefetch, and collect with stale weights. At 0 it would
        # end the run.
        return max(1, self._updates)

    def __iter__(self) -> Iterator[Any]:
        data = self._data
        data.begin_round()
        assert data.round
        self._round = this = data.round
        replay = data.collect(0, self._keep, self._look_back)
        if this.plan not in (None, self.plan):
            return
        this.plan = self.plan
        # Both are 0, unless the run was resumed within this round.
        steps = (data.clock.env_steps - this.start.env_steps) // data.total_envs
        updates = data.clock.updates - this.start.updates
        for burst in self.bursts():
            if steps >= burst.steps and updates >= burst.updates:
                steps, updates = steps - burst.steps, updates - burst.updates
                continue
            if not steps and not self.before_burst():
                break
            yield from self._play(burst, replay, steps, updates)
            steps = updates = 0
        this.is_cut = False

    def _play(self, burst: Burst, replay: Replay, steps: int, updates: int) -> Iterator[Any]:
        data, this = self._data, self._round
        this.is_cut = True
        data.collect(max(0, burst.steps - steps), self._keep, self._look_back)
        self.before_learning()
        if burst.updates:
            data.algorithm.measure(replay)
        for number, batch in enumerate(self._draw(burst, replay, updates), start=updates + 1):
            if number == burst.updates:  # Lightning may never come back for more
                this.mark = {}
                replay.used_up = 0 if self._reuses_steps else replay.written
                this.is_cut = data.clock.updates + 1 < this.start.updates + self._updates
            yield batch

    def _draw(self, burst: Burst, replay: Replay, done: int) -> Iterator[Any]:
        """In mid-burst, minibatches are drawn as they first were, and the used ones skipped."""
        generator, algorithm, this = self._data.generator, self._data.algorithm, self._round
        if not this.mark:
            if burst.updates > 1:
                this.mark = {"generator": generator.get_state()}
                if self.drawing_reads_weights:
                    this.mark["algorithm"] = algorithm.snapshot()
            return iter(burst.batches(replay))

        now = algorithm.snapshot()
        generator.set_state(this.mark["generator"])
        algorithm.restore_snapshot(this.mark.get("algorithm", now))
        with self._data.pauses.held():  # a checkpoint would have the older weights
            batches = iter(burst.batches(replay))
            next(islice(batches, done, done), None)
        if done:
            algorithm.restore_snapshot(now)
        return batches


class AbandonedRound(IterableDataset[Any]):
    """Takes the place of a resumed round that cannot go on, so that it ends as any round does."""

    def __init__(self, data: "EnvDataModule") -> None:
        self._data = data

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        self._data.begin_round()
        yield from ()
