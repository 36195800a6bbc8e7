"""Play the training environments with TorchRL's collector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.collectors import Collector
from torchrl.data import Binary, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from pomdp_rl.core.arrays import as_numpy
from pomdp_rl.core.metrics import RoundMetrics
from pomdp_rl.core.seeds import derive_seed, derive_seeds
from pomdp_rl.envs.vector.batch import Step
from pomdp_rl.envs.vector.worker_batch import Batch
from pomdp_rl.policies.policy import Actor, Agent
from pomdp_rl.spaces.observations import Frames

ChooseTasks = Callable[[int], Sequence[int]]  # names the task of each of so many new episodes


def record_reward(metrics: RoundMetrics, step: Step) -> None:
    """Add a step to the round's reward per step, which needs no episode to end."""
    count = len(step.idle) - int(np.count_nonzero(step.idle))
    metrics.record_total("train/reward_per_step", float(step.own_reward.sum()), count)


class BatchEnv(EnvBase):
    """Presents a batch of our environments as a TorchRL environment.

    ``done`` is where returns stop. After a lost life, the episode and its history still go on.

    Args:
        on_step: Called after each step, before any new episode's task is chosen.
    """

    def __init__(
        self, batch: Batch, choose_tasks: ChooseTasks, on_step: Callable[[Step], None]
    ) -> None:
        count, spec = batch.num_envs, batch.spec
        super().__init__(batch_size=(count,))
        self.frames: Frames = {}  # the latest observations
        self._envs, self._choose_tasks, self._on_step = batch, choose_tasks, on_step
        self._seeds: list[int] | None = None
        self._saved: dict[str, Any] | None = None
        frames = {
            key: Unbounded((count, *shape), dtype=getattr(torch, np.dtype(dtype).name))
            for key, (shape, dtype) in spec.layout.items()
        }
        steps = Unbounded((count,), dtype=torch.int64)
        self.observation_spec = Composite(**frames, episode_step=steps, shape=(count,))
        self.reward_spec = Unbounded((count, 1))
        flag = Binary(1, (count, 1), dtype=torch.bool)
        self.full_done_spec = Composite(done=flag, terminated=flag.clone(), shape=(count,))
        self.action_spec = (
            Unbounded((count, spec.actions.width))
            if spec.actions.is_continuous
            else Categorical(spec.num_actions, (count,))
        )

    def go_on_from(self, saved: dict[str, Any]) -> None:
        """Have the next reset return to saved ``envs`` and their ``frames``."""
        self._saved = saved

    def step_and_maybe_reset(self, tensordict: TensorDict) -> tuple[TensorDict, TensorDict]:
        """Resets in place, at a quarter of the cost of TorchRL's general way."""
        step = self._play(tensordict)
        tensordict.set("next", self._outcome(step))
        frames, is_over = step.observation, step.terminated | step.truncated
        if count := int(np.count_nonzero(is_over)):
            frames = self._envs.start(is_over, self._choose_tasks(count))
        return tensordict, self._situation(frames)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        return self._outcome(self._play(tensordict))

    def _reset(self, tensordict: TensorDict | None) -> TensorDict:
        mask = np.ones(self._envs.num_envs, bool)
        if tensordict is not None and "_reset" in tensordict:
            mask = tensordict["_reset"][:, 0].numpy()
        seeds, saved, self._seeds, self._saved = self._seeds, self._saved, None, None
        frames = self._envs.start(mask, 0 if saved else self._choose_tasks(int(mask.sum())), seeds)
        if saved:
            self._envs.load_state_dict(saved["envs"])
        return self._situation(saved["frames"] if saved else frames)

    def _set_seed(self, seed: int | None) -> None:
        self._seeds = derive_seeds(seed or 0, "environments", self._envs.num_envs)

    def _play(self, tensordict: TensorDict) -> Step:
        step = self._envs.step(tensordict.get("action").numpy())
        self._on_step(step)
        return step

    def _outcome(self, step: Step) -> TensorDict:
        terminated = (step.terminated | step.life_lost)[:, None]
        done = terminated | step.truncated[:, None]
        reward = step.reward.astype(np.float32)[:, None]
        return self._situation(step.observation, reward=reward, terminated=terminated, done=done)

    def _situation(self, frames: Frames, **more: np.ndarray) -> TensorDict:
        self.frames.update(frames)
        arrays = {**frames, "episode_step": self._envs.episode_steps.copy(), **more}
        return TensorDict({k: torch.as_tensor(x) for k, x in arrays.items()}, self.batch_size)


class StepCollector:
    """Joins a batch of environments and an exploring actor in TorchRL's collector.

    Args:
        batch: The environments. The caller closes them.
        seed: Seeds the environments and the agent's actions.
        keeps_hidden_state: Store with each step the hidden state that the actor started it with.
        saved: A ``state_dict`` to go on from.
    """

    def __init__(
        self,
        batch: Batch,
        agent: Agent,
        seed: int,
        choose_tasks: ChooseTasks,
        on_step: Callable[[Step], None],
        keeps_hidden_state: bool = False,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.batch, self._flags = batch, list[tuple[np.ndarray, np.ndarray]]()
        self._actor = actor = Actor(agent, batch.num_envs, derive_seed(seed, "actions"), True)

        def after_step(step: Step) -> None:
            actor.receive(step.reward)
            self._flags.append((step.idle, step.unseen))
            on_step(step)

        self._env = env = BatchEnv(batch, choose_tasks, after_step)

        def policy(step: TensorDict) -> TensorDict:
            decided: dict[str, Tensor] = actor(env.frames, batch.episode_steps == 0)
            if keeps_hidden_state and actor.hidden_state is not None:
                decided["hidden_state"] = actor.hidden_state
            for key, values in decided.items():
                step.set(key, values)
            return step

        with torch.random.fork_rng(devices=[]):  # TorchRL seeds torch's generator too
            env.set_seed(seed)
        if saved:
            env.go_on_from(saved)
        self._collector = Collector(
            env,
            policy,
            frames_per_batch=batch.num_envs,
            trust_policy=True,
            track_traj_ids=False,
            use_buffers=False,
        )
        if saved:
            actor.load_state_dict(saved["actor"])

    def collect(self, steps_per_env: int) -> TensorDict:
        """The next ``[environments, time]`` chunk. It flags any ``idle`` or ``unseen`` steps."""
        self._collector.frames_per_batch = steps_per_env  # it counts steps of the whole batch
        self._flags.clear()
        chunk = self._collector.rollout()
        if (flags := np.array(self._flags)).any():
            chunk["idle"], chunk["unseen"] = torch.from_numpy(flags).permute(1, 2, 0)
        return chunk

    def state_dict(self) -> dict[str, Any] | None:
        """The episodes in progress, or None if the environments cannot be saved."""
        if (envs := self.batch.state_dict()) is None:
            return None
        frames = {key: as_numpy(x) for key, x in self._env.frames.items()}
        return {"envs": envs, "frames": frames, "actor": self._actor.state_dict()}
