"""Play the training environments with TorchRL's collector."""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.collectors import Collector
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase

from pomdp_rl.core.attributes import has_state, restore, state_of
from pomdp_rl.core.seeds import derive_seed, derive_seeds
from pomdp_rl.envs.vector.batch import Step
from pomdp_rl.envs.vector.worker_batch import Batch
from pomdp_rl.spaces.actor import Agent

# The collector holds each observation of a chunk four times over, so chunks are kept short.
CHUNK_STEPS = 32


class StepCollector:
    """
    Args:
        batch: Whoever made it closes it.
        seed: Of the environments, and of the agent's actions.
        choose_tasks: Given a count of episodes about to start, names the task of each.
        on_step: Called after each step of the batch, before any new episode's task is chosen.
            It may return True to end the chunk there.
        saved: A ``state_dict`` to go on from.
    """

    def __init__(
        self,
        batch: Batch,
        agent: Agent,
        seed: int,
        choose_tasks: Callable[[int], Sequence[int]],
        on_step: Callable[[Step], bool | None],
        saved: dict[str, Any] | None = None,
    ) -> None:
        actor = agent.make_actor(batch.num_envs, derive_seed(seed, "actions"), explore=True)
        seeds = derive_seeds(seed, "environments", batch.num_envs)

        def policy(step: TensorDict) -> TensorDict:
            fields = _fields(step)
            is_first = torch.from_numpy(batch.episode_steps == 0)
            fields |= actor(fields["observation"], is_first)
            return step

        self._batch, self._actor = batch, actor
        self._env = _TorchEnv(batch, seeds, choose_tasks, on_step, saved)
        self._collector = Collector(
            self._env,
            policy,
            frames_per_batch=batch.num_envs,
            trust_policy=True,
            track_traj_ids=False,
            use_buffers=False,
            interruptor=self._env,
        )
        self._collector._final_rollout = None  # an interrupted rollout reads it, and never uses it
        if saved:
            restore(actor, saved["actor"])

    def collect(self, steps_per_env: int) -> Iterator[dict[str, np.ndarray]]:
        """Chunks of ``(time, environments, ...)`` arrays that add up to exactly this many steps."""
        while steps_per_env:
            # Despite its name, this attribute counts steps of the whole batch.
            self._collector.frames_per_batch = min(CHUNK_STEPS, steps_per_env)
            chunk = self._collector.rollout()
            steps_per_env -= chunk.shape[1]
            yield {key: x.numpy().swapaxes(0, 1) for key, x in _fields(chunk).items()}

    def state_dict(self) -> dict[str, Any] | None:
        """None where the episodes cannot be taken up again."""
        envs = self._batch.state_dict()
        if envs is None or not has_state(self._actor):
            return None
        observation = self._env.latest.observation
        return {"envs": envs, "observation": observation, "actor": state_of(self._actor)}


class _TorchEnv(EnvBase):
    """An ``EnvBatch`` for TorchRL. It resets in place, at a quarter of the generic path's cost.

    A step's outcome stands beside its action, and not under "next": flat steps stack faster.
    """

    def __init__(
        self,
        batch: Batch,
        seeds: list[int],
        choose_tasks: Callable[[int], Sequence[int]],
        on_step: Callable[[Step], bool | None],
        saved: dict[str, Any] | None,
    ) -> None:
        count = batch.num_envs
        super().__init__(batch_size=(count,))
        self._envs, self._seeds, self._saved = batch, seeds, saved
        self._shape = self.batch_size
        self._choose_tasks, self._on_step = choose_tasks, on_step
        self.latest = SimpleNamespace()  # a module's own attributes are slow to set
        frame_shape = batch.spec.frame_shape
        frame_dtype = torch.uint8 if batch.spec.frame_dtype == np.uint8 else torch.float32
        self.observation_spec = Composite(
            observation=Unbounded((count, *frame_shape), dtype=frame_dtype),
            episode_step=Unbounded((count,), dtype=torch.int64),
            shape=(count,),
        )
        actions = batch.spec.actions
        action_dtype = torch.float32 if actions.is_continuous else torch.int64
        self.action_spec = Unbounded((count, *actions.shape), dtype=action_dtype)

    def step_and_maybe_reset(self, tensordict: TensorDict) -> tuple[TensorDict, TensorDict]:
        fields = _fields(tensordict)
        step = self._envs.step(fields["action"].numpy())
        self.latest.ends_chunk = self._on_step(step)
        observation, over = step.observation, step.terminated | step.truncated
        # A lost life stops returns, while the episode, its frame stack and its memory go on.
        fields |= _tensors(
            next_observation=observation,
            reward=step.reward.astype(np.float32),
            terminated=step.terminated | step.life_lost,
            done=over | step.life_lost,
        )
        if count := int(np.count_nonzero(over)):
            observation = self._envs.start(over, self._choose_tasks(count))
        return tensordict, self._situation(observation)

    def collection_stopped(self) -> bool:
        """The collector asks after each step."""
        return bool(self.latest.ends_chunk)

    def _reset(self, tensordict: TensorDict | None) -> TensorDict:
        count = self._envs.num_envs
        everywhere = np.ones(count, bool)
        if self._saved:
            self._envs.start(everywhere, 0, self._seeds)
            self._envs.load_state_dict(self._saved["envs"])
            return self._situation(self._saved["observation"])
        return self._situation(self._envs.start(everywhere, self._choose_tasks(count), self._seeds))

    def _step(self, tensordict: TensorDict) -> TensorDict:
        raise NotImplementedError("The collector calls step_and_maybe_reset.")

    def _set_seed(self, seed: int | None) -> None:
        raise NotImplementedError("Seeds are given to the constructor.")

    def _situation(self, observation: np.ndarray) -> TensorDict:
        self.latest.observation = observation
        fields = _tensors(observation=observation, episode_step=self._envs.episode_steps.copy())
        return TensorDict._new_unsafe(fields, batch_size=self._shape)


def _tensors(**arrays: np.ndarray) -> dict[str, Tensor]:
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def _fields(tensordict: TensorDict) -> dict[str, Tensor]:
    """Its own dictionary. Checking each key at each step costs more than a small environment.

    This and ``_new_unsafe`` are tensordict's private names, which is why its version is pinned.
    """
    return tensordict._tensordict
