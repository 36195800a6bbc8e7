"""The exploration bonus of the algorithms that add it to the rewards."""

from functools import partial

import pytest
import torch
from gymnasium.spaces import Discrete
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError
from pomdp_rl.algorithms import A3C, ARM, DQN, PPO, HorizonPPO
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.training import fit, weights

LADDER = "tests.algorithms.test_exploration:Ladder"


def bonus_of(algorithm=ARM):
    torch.manual_seed(0)
    model = algorithm(exploration_bonus=True)
    model.build(AgentSpec(Discrete(9), Discrete(2)))
    return model.make_reward_bonus()


def seeing(states):
    return {"vector": torch.eye(9)[states]}


@pytest.mark.parametrize(
    ("rewards", "progress", "deviation"),
    [
        pytest.param(
            [0, 0, 0, 2, 4], 0, 0.3 * 0.6 * 2, id="weight, sparsity and the rewards' size"
        ),
        pytest.param([0, 0, 0, 2, 4], 0.35, 0.18, id="half faded"),
        pytest.param([0, 0, 0, 2, 4], 0.7, 0, id="gone"),
        pytest.param([0, 0, 0, 0, 0], 0, 0.003, id="before any reward"),
        pytest.param([1, 1, 1, 1, 1], 0, 0, id="pay for each step"),
    ],
)
def test_the_bonus_is_a_standardised_novelty_in_the_rewards_unit(rewards, progress, deviation):
    # Four visits and one give novelties of 0.5 and 1, whose mean is 0.6 and deviation 0.2.
    frames = seeing(tensor([[3], [3], [3], [3], [7]]))
    found = bonus_of()(frames, tensor(rewards).float()[:, None], progress)
    assert_close(found[:, 0], deviation * tensor([-0.5, -0.5, -0.5, -0.5, 2]))


def test_a_fixed_cost_is_as_sparse_as_no_reward():
    states = torch.randint(9, (4, 200), generator=torch.Generator().manual_seed(0))
    free, costly = (bonus_of()(seeing(states), torch.full((4, 200), x), 0) for x in (0.0, -0.01))
    assert free.abs().max() > 0
    assert_close(costly[:, -1], free[:, -1] * 199 / 200)


def test_chunks_and_a_saved_state_change_nothing():
    draws = torch.Generator().manual_seed(0)
    states, rewards = (torch.randint(n, (3, 20), generator=draws) for n in (9, 2))
    first, second, rewards = bonus_of(), bonus_of(), rewards.float()
    early = first(seeing(states[:, :7]), rewards[:, :7], 0)
    second.load_state_dict(first.state_dict())
    late = second(seeing(states[:, 7:]), rewards[:, 7:], 0)
    assert torch.equal(torch.cat([early, late], dim=1), bonus_of()(seeing(states), rewards, 0))


@pytest.mark.parametrize(("bonus", "expected"), [(True, 1), (False, 0)])
def test_only_the_bonus_finds_a_far_reward_and_no_return_includes_it(bonus, expected):
    settings = {"learning_rate": 0.01, "hidden_sizes": [32], "gamma": 0.9, "normalise_values": True}
    model = PPO(exploration_bonus=bonus, rollout_steps=16, epochs=2, **settings)
    evaluation, sizes = Evaluation(episodes=50), {"num_envs": 32, "batch_size": 256}
    rows = fit(LADDER, 20_480, model, [evaluation], steps_per_round=512, **sizes).logger
    [scores] = evaluation.scores.values()
    assert scores["return_mean"] == pytest.approx(expected, abs=0.2)
    assert rows.column("train/return_mean")[0] == rows.column("train/reward_per_step")[0] == 0


@pytest.mark.parametrize("algorithm", [ARM, partial(DQN, warmup_steps=32)], ids=["ARM", "DQN"])
@pytest.mark.parametrize(("env", "is_sparse"), [(LADDER, True), ("CartPole-v1", False)])
def test_the_bonus_changes_a_run_only_where_rewards_are_sparse(algorithm, env, is_sparse):
    plain, curious = (weights(fit(env, 128, algorithm(exploration_bonus=x))) for x in (False, True))
    assert torch.equal(plain, curious) != is_sparse


def test_the_default_does_not_count_the_bonus_twice():
    assert bonus_of(HorizonPPO) is None


def test_a3c_refuses_the_bonus():
    with pytest.raises(UserError, match="Use A2C"):
        A3C(exploration_bonus=True)
