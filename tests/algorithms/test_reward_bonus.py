"""The exploration bonus of the algorithms that add it to the rewards."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from gymnasium.spaces import Discrete
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError
from pomdp_rl.algorithms import A3C, ARM, DQN, PPO, HorizonPPO
from pomdp_rl.callbacks import Evaluation, LastCheckpoint
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.training import fit, weights

LADDER = "tests.algorithms.test_exploration:Ladder"


class Watched(DQN):
    """Keeps the size of each batch's largest reward."""

    largest_rewards = ()

    def prepared(self, batch, in_place=False):
        self.largest_rewards += (batch["reward"].abs().max().item(),)
        return super().prepared(batch, in_place)


def bonus_of(algorithm=ARM):
    torch.manual_seed(0)
    model = algorithm(exploration_bonus=True)
    model.build(AgentSpec(Discrete(9), Discrete(2)))
    return model.make_reward_bonus()


def seeing(states):
    return {"vector": torch.eye(9)[states]}


def novelty(bonus, states, rewards=None, valid=None):
    rewards = torch.zeros(states.shape) if rewards is None else rewards.float()
    valid = torch.ones(states.shape, dtype=torch.bool) if valid is None else valid
    return bonus.novelty(seeing(states), rewards, valid)


def test_novelty_is_rarity_beside_the_other_environments():
    # Four visits and one give rarities of 0.5 and 1, whose mean is 0.6 and mean square 0.4.
    found = novelty(bonus_of(), tensor([[3], [3], [3], [3], [7]]))
    assert_close(found[:, 0], tensor([-0.1, -0.1, -0.1, -0.1, 0.4]) / 0.4**0.5)


@pytest.mark.parametrize(
    ("rewards", "progress", "weight"),
    [
        pytest.param([0, 0, 0, 2, 4], 0, 0.5 * 0.6 * 2, id="sparsity and the rewards' size"),
        pytest.param([0, 0, 0, 2, 4], 0.35, 0.3, id="half faded"),
        pytest.param([0, 0, 0, 2, 4], 0.7, 0, id="gone"),
        pytest.param([0, 0, 0, 0, 0], 0, 0.005, id="before any reward"),
        pytest.param([1, 1, 1, 1, 1], 0, 0, id="pay for each step"),
    ],
)
def test_the_weight_is_in_the_rewards_unit(rewards, progress, weight):
    novelty(bonus := bonus_of(), torch.arange(5)[:, None], tensor(rewards)[:, None])
    assert bonus.weight(progress) == pytest.approx(weight)


def test_a_fixed_cost_is_as_sparse_as_no_reward():
    novelty(bonus := bonus_of(), torch.zeros(4, 200).long(), torch.full((4, 200), -2))
    assert bonus.weight(0) == pytest.approx(0.5 * 199 / 200 * 2)


@pytest.mark.parametrize("num_envs", [1, 4, 32])
def test_falling_novelty_is_no_cost_of_living(num_envs):
    states = torch.randint(9, (num_envs, 600), generator=torch.Generator().manual_seed(0))
    found = novelty(bonus_of(), states)
    assert -0.02 < found.mean() / found.std() < 0.3


def test_idle_steps_count_for_nothing():
    states, rewards = tensor([[3], [3], [7], [7]]), tensor([[0], [0], [2], [0]])
    padded, plain = bonus_of(), bonus_of()
    found = novelty(padded, states, rewards, tensor([[True], [True], [True], [False]]))
    assert_close(found, F.pad(novelty(plain, states[:3], rewards[:3]), (0, 0, 0, 1)))
    assert padded.weight(0) == plain.weight(0)


def test_dense_rewards_are_not_hashed():
    novelty(bonus := bonus_of(), torch.arange(5)[:, None], torch.ones(5, 1))
    assert not bonus.counter.visits.any()


def test_chunks_and_a_saved_state_change_nothing():
    draws = torch.Generator().manual_seed(0)
    states, rewards = (torch.randint(n, (3, 20), generator=draws) for n in (9, 2))
    first, second, whole = bonus_of(), bonus_of(), bonus_of()
    early = novelty(first, states[:, :7], rewards[:, :7])
    second.load_state_dict(first.state_dict())
    late = novelty(second, states[:, 7:], rewards[:, 7:])
    assert torch.equal(torch.cat([early, late], dim=1), novelty(whole, states, rewards))
    assert second.weight(0) == whole.weight(0)


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_replay_s_old_steps_lose_their_bonus_too(n_step):
    model = Watched(exploration_bonus=True, warmup_steps=64, n_step=n_step)
    fit(LADDER, 640, model)
    assert model.largest_rewards[0] > 0
    assert model.largest_rewards[-1] == 0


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


@pytest.mark.parametrize("has_bonus", [False, True])
def test_a_resume_can_turn_the_bonus_on_or_off(has_bonus, tmp_path):
    def train(total_steps, exploration_bonus, **resume):
        model = Watched(exploration_bonus=exploration_bonus, warmup_steps=64)
        fit(LADDER, total_steps, model, [LastCheckpoint()], trainer=folder, **resume)
        return model.largest_rewards

    folder = {"default_root_dir": tmp_path}
    train(128, not has_bonus)
    assert any(train(320, has_bonus, ckpt_path=tmp_path / "checkpoints/last.ckpt")) == has_bonus


def test_the_default_does_not_count_the_bonus_twice():
    assert bonus_of(HorizonPPO) is None


def test_a3c_refuses_the_bonus():
    with pytest.raises(UserError, match="Use A2C"):
        A3C(exploration_bonus=True)
