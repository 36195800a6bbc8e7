"""Each shared key changes what every algorithm learns."""

from functools import partial

import pytest
import torch

from pomdp_rl.algorithms import A2C, ARM, FQI, PPO, TRPO, HorizonPPO
from tests.support.training import fit, small_dqn, weights

ALGORITHMS = {
    "ARM": ARM,
    "DQN": partial(small_dqn, steps_per_update=8, warmup_steps=8),
    "FQI": FQI,
    "A2C": partial(A2C, rollout_steps=4),
    "PPO": partial(PPO, rollout_steps=8, epochs=1),
    "HorizonPPO": partial(HorizonPPO, rollout_steps=8, epochs=1),
    "TRPO": partial(TRPO, rollout_steps=8, cg_iterations=1, value_epochs=1),
}
CHANGES = [
    {"optimizer": "muon"},
    {"adam_betas": (0.5, 0.9)},
    {"max_grad_norm": 1e-9},
    {"learning_rate_decay_fraction": 1},
    {"late_learning_rate": 0.1, "late_learning_rate_steps": 32},
    {"normalise_observations": True},
    {"normalise_values": True},
]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_takes_effect(name):
    def learned(change):
        model = ALGORITHMS[name](hidden_sizes=[4], **change)
        return weights(fit("CartPole-v1", 64, model, steps_per_round=32))

    plain = learned({})
    assert torch.equal(plain, learned({}))
    assert [x for x in CHANGES if torch.equal(plain, learned(x))] == []
