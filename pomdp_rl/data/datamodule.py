"""The environments, collector and replay behind an algorithm's dataloader."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, get_args

import numpy as np
import torch
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from pomdp_rl.checkpoints import resume
from pomdp_rl.core.clock import StepClock
from pomdp_rl.core.errors import UserError, require_at_least, require_one_of
from pomdp_rl.core.global_random import seed_global_random
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.core.storable import plain
from pomdp_rl.data.fit_loop import streamline
from pomdp_rl.data.memory_check import require_memory
from pomdp_rl.data.pauses import Pauses
from pomdp_rl.data.playing import Playing
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.streams.base import AbandonedRound, Round
from pomdp_rl.data.transfer import to_device
from pomdp_rl.envs.normalising import normalises_observations
from pomdp_rl.envs.tasks import Task, make_tasks, mission_files
from pomdp_rl.envs.vector.batch import BatchSettings, Episode
from pomdp_rl.envs.vector.spares import Spares
from pomdp_rl.envs.vector.worker_batch import require_instances
from pomdp_rl.spaces.observations import ImageLayout
from pomdp_rl.spaces.spec import AgentSpec, FramePadding


class Teacher(Protocol):
    """Decides which level each episode plays."""

    levels: list[dict[str, Any]]

    def choose(self, count: int, env_steps: int, random: np.random.Generator) -> list[int]: ...

    def observe(self, episode: Episode) -> None: ...


class EnvDataModule(LightningDataModule):
    """Plays a Gymnasium environment with the algorithm's own weights, and feeds it the steps.

    Args:
        env: A Gymnasium id, or ``module:Id`` to import the module that registers it.
        total_steps: Environment steps after which training ends.
        total_episodes: Training also ends after this many episodes.
        greyscale: The agent sees, and the replay stores, RGB frames as grey.
        env_kwargs: Keywords for the environment.
        num_envs: Environments stepped together, on each rank.
        frame_stack: Latest observations that the agent sees.
        frame_padding: What fills the stack at an episode's start: its first frame, or zeros.
        action_history: The agent's own latest actions that it sees.
        reward_scale: Multiplies rewards for learning. Logs show the environment's own.
        batch_size: Steps in each rank's minibatch; for DQN with a memory, sequences.
        steps_per_round: Environment steps collected in a round. Metrics have a row for each.
        updates_per_round: Minibatches in a round of ARM or FQI; by default one for every 4 steps.
        first_round_updates: Minibatches in the first round, if they differ.
        seed: Of environments, actions and minibatches. By default, torch's global seed.
        wrappers: Gymnasium wrappers, innermost first: each a name, or a class_path with arguments.
        image_layout: Where images have their channels, or flat to read them as plain numbers.
        num_workers: Processes that share out the environments. With 0, they step in this one.
        reward_sign: Learn from each reward's sign, as is usual on Atari.
        terminal_on_life_loss: In learning, returns stop where info["lives"] falls.
    """

    def __init__(
        self,
        env: str,
        total_steps: int,
        env_kwargs: dict[str, Any] | None = None,
        num_envs: int = 16,
        frame_stack: int = 1,
        frame_padding: FramePadding = "repeat",
        action_history: int = 0,
        reward_scale: float = 1.0,
        batch_size: int = 32,
        steps_per_round: int = 12_500,
        updates_per_round: int | None = None,
        first_round_updates: int | None = None,
        seed: int | None = None,
        greyscale: bool = False,
        total_episodes: int | None = None,
        wrappers: list[dict[str, Any] | str] | None = None,
        image_layout: ImageLayout | None = None,
        num_workers: int = 0,
        reward_sign: bool = False,
        terminal_on_life_loss: bool = False,
    ) -> None:
        super().__init__()
        require_at_least(
            1,
            total_steps=total_steps,
            total_episodes=total_episodes,
            num_envs=num_envs,
            frame_stack=frame_stack,
            batch_size=batch_size,
            steps_per_round=steps_per_round,
            updates_per_round=updates_per_round,
            first_round_updates=first_round_updates,
        )
        require_at_least(
            0,
            action_history=action_history,
            reward_scale=reward_scale,
            seed=seed,
            num_workers=num_workers,
        )
        require_one_of((None, *get_args(ImageLayout)), image_layout=image_layout)
        require_one_of(("repeat", "zeros"), frame_padding=frame_padding)
        self.env, self.env_kwargs, self.num_envs = env, env_kwargs or {}, num_envs
        self.wrappers, self.num_workers = wrappers or [], num_workers
        self.reward_scale, self.reward_sign = reward_scale, reward_sign
        self.terminal_on_life_loss, self.batch_size = terminal_on_life_loss, batch_size
        self.steps_per_round, self.updates_per_round = steps_per_round, updates_per_round
        self.first_round_updates = first_round_updates
        self.seed = torch.initial_seed() if seed is None else seed
        self.first_seed = self.seed  # a resume may change the other
        # Torch makes up 64 bits where nobody has seeded it.
        self.is_unseeded = seed is None and self.seed >= 2**32
        self.clock = StepClock(total_steps, total_episodes)
        self.teacher: Teacher | None = None
        self.round_episodes: list[Episode] = []
        self.on_episode: list[Callable[[Episode], None]] = []
        self.pause_episodes: Sequence[int] = ()  # counts at which a round should end
        self.generator = torch.Generator()
        self.open_envs = ExitStack()  # closes environments and workers, however a run ends
        self.spares = Spares(self.open_envs)
        self.has_few_copies = False  # evaluation cannot open its own beside training's
        self.metadata: dict[str, dict[str, Any]] = {}  # by task, once there is a ``spec``
        self._time_limit: int | None = None
        self._view = frame_stack, frame_padding, action_history, greyscale, image_layout
        self._has_started = False
        self.ranks = Ranks()
        self.pauses = Pauses(self.ranks)
        self.playing: Playing | None = None
        self.round: Round | None = None
        self.resume: resume.Resume | None = None
        self.replay_since = 0  # the step at which the replay was last empty

    @property
    def levels(self) -> list[dict[str, Any]]:
        return self.teacher.levels if self.teacher else []

    @property
    def tasks(self) -> list[Task]:
        return make_tasks(self.env, self.env_kwargs, self.levels, self.wrappers)

    @cached_property
    def missions(self) -> dict[str, bytes]:
        return mission_files(self.tasks)

    @property
    def task_settings(self) -> dict[str, Any]:
        return plain(
            {
                "env": self.env,
                "env_kwargs": self.env_kwargs,
                "levels": self.levels,
                "wrappers": self.wrappers,
                **({"missions": [*self.missions]} if self.missions else {}),
            }
        )

    @property
    def is_real_time(self) -> bool:
        return any(task.minecraft for task in self.tasks)

    @property
    def total_envs(self) -> int:
        return self.num_envs * self.ranks.count

    @property
    def steps_left_per_env(self) -> int:
        clock = self.resume.round.start if self.resume and self.resume.round else self.clock
        return math.ceil((clock.total_steps - clock.env_steps) / self.total_envs)

    @property
    def steps_collected(self) -> int:
        """By all ranks, since the replay was last empty."""
        return max(0, self.clock.env_steps - self.replay_since)

    @property
    def algorithm(self) -> Any:
        assert self.trainer
        return self.trainer.lightning_module

    @property
    def next_pause_episodes(self) -> float:
        counts = [*self.pause_episodes, self.clock.total_episodes or math.inf]
        return min(count for count in counts if count > self.clock.episodes)

    @cached_property
    def spec(self) -> AgentSpec:
        first, *others = self.tasks
        with first.make() as env:
            normalises = normalises_observations(env)
            spec = AgentSpec(env.observation_space, env.action_space, *self._view, normalises)
            self.metadata[first.name] = env.metadata
            self._time_limit = env.spec.max_episode_steps if env.spec else None
        for task in others:
            with task.make() as env:
                spec.require_spaces(env.observation_space, env.action_space, task.name)
                self.metadata[task.name] = env.metadata
        return spec

    @property
    def batch_settings(self) -> BatchSettings:
        return BatchSettings(self.spec, self.num_workers, None, self.terminal_on_life_loss)

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        assert trainer
        self.join(trainer)
        self.pauses = Pauses(self.ranks, trainer)
        self.seed = self.first_seed = self.ranks.each(self.seed)[0]
        self.resume, self.round, self.replay_since = None, None, self.clock.env_steps
        self._has_started = False
        # Rounds differ in length.
        trainer.reload_dataloaders_every_n_epochs = 1  # type: ignore[attr-defined]
        streamline(trainer)

    def join(self, trainer: Trainer) -> None:
        self.ranks = Ranks(trainer.global_rank, trainer.world_size, trainer.num_devices)

    def train_dataloader(self) -> DataLoader:
        if not self._has_started:
            self._start()
        stream = self.algorithm.make_stream(self)
        if self.resume and self.resume.round and self.resume.round.plan is None:
            stream = AbandonedRound(self)
        # A generator of its own keeps the loader from drawing on the global one.
        return DataLoader(stream, batch_size=None, collate_fn=_as_is, generator=torch.Generator())

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int) -> Any:
        return to_device(batch, device)

    def require_room(self, keep_per_env: int, key: str, extra_bytes: int = 0) -> None:
        """Refuse a replay that would not fit. Its memory is taken only as it fills."""
        if self.playing is None:
            require_instances(self.tasks, self.num_envs, self.num_workers + self.ranks.count > 1)
            spec, steps, ranks = self.spec, keep_per_env * self.num_envs, self.ranks.on_this_machine
            require_memory(spec, steps, ranks, key, extra_bytes, self._time_limit)

    def begin_round(self) -> None:
        if self.resume and self.resume.round:
            self.resume.reenter_round()
            return
        self.round = Round(replace(self.clock))
        self.clock.rounds += 1
        self.round_episodes = []

    def end_round(self) -> None:
        """Once its row of metrics is written. One that a trainer's limit cut stays open."""
        if self.round and self.round.is_cut:
            self.round.logged_episodes = len(self.round_episodes)
        else:
            self.round = None
        self.pauses.pause()

    def collect(self, steps_per_env: int, keep_per_env: int, look_back: int = 0) -> Replay:
        """Play on in every environment, and return the replay that holds the latest steps."""
        if self.playing is None:
            saved = self.resume.take_play() if self.resume else None
            self.playing = Playing(self, keep_per_env, look_back, saved)
        self.playing.collect(steps_per_env)
        return self.playing.replay

    def begin_playing(self) -> tuple[int, Callable[[int], list[int]]]:
        """The seed of what is played from here on, and what names the tasks of so many episodes."""
        # A resumed run must not replay the episodes that it began with.
        seed = derive_seed(
            self.seed, self.ranks.named(f"training from step {self.clock.env_steps}")
        )
        self.generator.manual_seed(derive_seed(seed, "minibatches"))
        return seed, partial(self.choose_tasks, np.random.default_rng(derive_seed(seed, "levels")))

    def choose_tasks(self, random: np.random.Generator, count: int) -> list[int]:
        if self.teacher is None:
            return [0] * count
        return self.teacher.choose(count, self.clock.env_steps, random)

    def count(self, steps: int, episodes: Iterable[Episode]) -> None:
        self.clock.env_steps += steps
        for episode in episodes:
            self.clock.episodes += 1
            self.round_episodes.append(episode)
            if self.teacher:
                self.teacher.observe(episode)
            for observe in self.on_episode:
                observe(episode)

    def close_envs(self) -> None:
        """Until the next step. Open episodes are truncated."""
        if self.playing:
            self.playing.leave()
        self.open_envs.close()

    def teardown(self, stage: str) -> None:
        self.playing, self.pauses = None, Pauses(self.ranks)
        self.open_envs.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.clock)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        counts = {key: x for key, x in state_dict.items() if key != resume.KEY}
        clock = StepClock(**counts | self.clock.limits)
        self.resume = resume.Resume(self, clock, state_dict.get(resume.KEY))
        self.clock, self.replay_since = self.resume.starting_clock, clock.env_steps
        # An open round may have reached the limits that it began under, and still owe updates.
        is_past_lowered_limit = clock.finished and not StepClock(**counts).finished
        if self.clock.finished or is_past_lowered_limit:
            key = "total_steps" if clock.env_steps >= clock.total_steps else "data.total_episodes"
            raise UserError(
                f"The checkpoint has already trained for {clock.env_steps:,} steps and "
                f"{clock.episodes:,} episodes. Raise {key} to train on."
            )

    def _start(self) -> None:
        """Lightning has built the networks by now, and loaded any checkpoint."""
        assert self.trainer
        self._has_started = True
        if not self.ranks.is_first:
            seed_global_random(derive_seed(self.seed, self.ranks.named("global generators")))
        if self.resume:
            self.resume.open(Path(self.trainer.ckpt_path or ""))


def datamodule_of(trainer: Trainer) -> EnvDataModule:
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, EnvDataModule):
        raise UserError("Train with an EnvDataModule: trainer.fit(algorithm, datamodule=...).")
    return data


def _as_is(batch: Any) -> Any:
    return batch
