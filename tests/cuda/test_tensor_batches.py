"""A batch of torch tensors is collected, stored and learned from on its own device."""

from statistics import fmean

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from lightning import Callback

from pomdp_rl import UserError
from pomdp_rl.algorithms import HorizonPPO
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.data.storage import allocate
from pomdp_rl.envs.vector.arrays import as_tensors, from_tensors
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.networks import AttentiveLRU, Convolutional
from tests.cuda.cases import every_device
from tests.support.training import fit, weights

RECALL = "pomdp_rl.envs.toy.tensor_recall:TensorRecall"
SPACE = Dict(
    camera=Box(0, 255, (3, 12, 12), np.uint8),
    depth=Box(0, 1, (20, 20)),
    joints=Box(-1, 1, (2, 2), np.float64),
    ticks=Box(0, 9, (1,), np.uint64),
    gear=Discrete(3, start=1),
    dials=MultiDiscrete([2, 4]),
    lamps=MultiBinary(2),
)


class Random(VectorEnv):
    """Gives the same seeded steps as NumPy arrays, or as tensors on a device."""

    single_observation_space, single_action_space = SPACE, Discrete(3)
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs, device=None, keeps_last=True, fault=None):
        self.num_envs, self.device, self.keeps_last, self.fault = (
            num_envs,
            device,
            keeps_last,
            fault,
        )
        self.space = batch_space(SPACE, num_envs)

    def given(self, values):
        return as_tensors(values, self.device) if self.device else values

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.space.seed(seed)
        return self.given(self.space.sample()), {}

    def step(self, actions):
        assert torch.is_tensor(actions) == bool(self.device)
        rewards = from_tensors(actions) * self.np_random.random(self.num_envs)
        terminated, truncated = self.np_random.random((2, self.num_envs)) < 0.1
        observation = self.space.sample()
        if self.fault:
            observation[self.fault][1] = {"joints": np.inf, "gear": 0}[self.fault]
        info = {"final_obs": self.space.sample()} if self.keeps_last else {}
        return self.given((observation, rewards, terminated, truncated, info))


class Devices(Callback):
    """Notes where the collector's frames and hidden states are, before any update."""

    def on_train_batch_start(self, trainer, *_):
        stream = trainer.datamodule.stream
        observation, _ = stream.collector.batch.seen
        newest = np.arange(stream.replay.written - 2, stream.replay.written)
        stored = stream.replay.read("vector", newest), stream.replay.hidden_states(newest)
        self.found = {x.device.type for x in (*observation.values(), *stored)}


def train(accelerator, callbacks=(), steps=96, ckpt_path=None, storage="device", **keywords):
    model = HorizonPPO(
        rollout_steps=8,
        epochs=1,
        hidden_sizes=[8],
        memory=AttentiveLRU(8, 2, span=5),
        encoder=Convolutional((4,), (4,), (4,)),
        normalise_observations=True,
    )
    return fit(
        f"{__name__}:Random",
        steps,
        model,
        callbacks,
        ckpt_path=ckpt_path,
        trainer={"accelerator": accelerator, "devices": 1},
        env_kwargs=keywords,
        num_envs=4,
        batch_size=16,
        steps_per_round=32,
        frame_stack=2,
        replay_storage=storage,
    )


@every_device
@pytest.mark.parametrize("keeps_last", [True, False])
def test_tensors_stay_where_they_are_and_train_as_arrays_do(device, keeps_last):
    in_tensors = train(device, [devices := Devices()], device=device, keeps_last=keeps_last)
    in_arrays = train(device, keeps_last=keeps_last)
    assert devices.found == {device}
    torch.testing.assert_close(weights(in_tensors), weights(in_arrays), atol=1e-4, rtol=0)


@every_device
@pytest.mark.parametrize("storage", ["device", "memory", "disk"])
def test_a_run_on_tensors_resumes(device, storage):
    train(device, [Evaluation(episodes=2)], steps=32, storage=storage, device=device)
    resumed = train(device, ckpt_path="checkpoints/last.ckpt", storage=storage, device=device)
    assert resumed.logger.column("env_steps") == [64, 96]


def test_a_replay_on_disk_takes_rows_from_another_device(tmp_path):
    like = {"frame": torch.empty(2, 3, dtype=torch.uint8, device="meta")}
    [column] = allocate(like, 4, "disk", tmp_path, torch.device("meta")).values()
    assert (column.shape, column.dtype, column.is_cpu) == ((4, 3), torch.uint8, True)


@every_device
@pytest.mark.parametrize(
    ("key", "fault"), [("joints", "holds inf, and must be finite"), ("gear", "holds 0, and must")]
)
def test_a_bad_value_in_a_tensor_is_named(device, key, fault):
    with pytest.raises(UserError, match=rf"observation\['{key}'\] {fault}"):
        train(device, device=device, fault=key)


@every_device
def test_the_bundled_task_is_learned(device):
    model = HorizonPPO(rollout_steps=6, memory=AttentiveLRU(16, 2), learning_rate=0.01)
    trainer = fit(
        RECALL,
        4608,
        model,
        trainer={"accelerator": device, "devices": 1},
        env_kwargs={"device": device, "length": 3},
        num_envs=64,
        batch_size=192,
        steps_per_round=384,
        replay_storage="device",
    )
    episodes = play_episodes(model, trainer.datamodule.tasks[0], 100, seed=1)
    assert fmean(episode.total_reward for episode in episodes) > 0.9  # chance is a quarter
