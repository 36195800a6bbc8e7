from contextlib import closing

import pytest
from torchrl.envs import check_env_specs

from pomdp_rl.data import EnvDataModule
from pomdp_rl.data.collector import BatchEnv
from pomdp_rl.envs.vector.batch import EnvBatch


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_torchrl_can_check_and_roll_out_a_batch_by_itself(env):
    data = EnvDataModule(env, 1)
    with closing(EnvBatch(data.tasks, 3, data.batch_settings)) as batch:
        env = BatchEnv(batch, lambda count: [0] * count, lambda _: None)
        check_env_specs(env)
        steps = env.rollout(4)
    assert steps["next", "episode_step"].tolist() == [[1, 2, 3, 4]] * 3
