"""The exploration bonus, and regret matching on the default's parts."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError
from pomdp_rl.algorithms import HorizonARM, HorizonPPO
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.learning.exploration import Novelty, bonus_weight, sparsity, with_bonus
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.collecting import steps_of
from tests.support.training import fit


class Ladder(gymnasium.Env):
    """Each of ten rungs has one right action of three. Only the top pays."""

    observation_space, action_space = Discrete(11), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        climbs = action == self.rung**2 % 3
        self.rung += int(climbs)
        return self.rung, float(self.rung == 10), not climbs or self.rung == 10, False, {}


def flags(text):
    return tensor([[mark == "x" for mark in text]])


def test_a_step_earns_the_bonus_of_a_first_visit_in_its_own_episode():
    novelty = Novelty(AgentSpec(Discrete(9), Discrete(2)))
    novelty.visits[7] = 2
    rollout = {"novelty_code": tensor([[5, 7, 7, 5, 7, 8]]), "is_first": flags("x..x..")}
    rollout |= {"terminated": flags("..x..."), "truncated": flags("......")}
    assert novelty.bonus(rollout, Ranks()).tolist() == [[0.5, 0, 0, 0.5, 1, 0]]


@pytest.mark.parametrize(
    ("rewards", "share"),
    [
        pytest.param([0, 0, 0, 0, 9], 1, id="only at the end"),
        pytest.param([-1, -1, 3, -1, 9], 0.75, id="a cost for each step"),
        pytest.param([1, 1, 1, 1, 1], 0, id="pay for each step"),
        pytest.param([-1, -2, -3, -4, 0], 0.25, id="a cost that varies"),
    ],
)
def test_sparsity(rewards, share):
    assert sparsity({"reward": tensor([rewards]).float(), "terminated": flags("....x")}) == share


@pytest.mark.parametrize(("progress", "weight"), [(0, 0.3), (0.35, 0.15), (0.8, 0)])
def test_the_weight_is_sparsity_times_signal_and_fades(progress, weight):
    rollout = {"reward": tensor([[0.0, 0, 3, 0, 9]]), "terminated": flags("....x")}
    assert bonus_weight(rollout, tensor(0.4), progress, Ranks()) == pytest.approx(weight)


@pytest.mark.parametrize(
    ("advantage", "reward", "unit"),
    [(3.0, 1.0, 3), (0.1, 2.0, 2), (0.0, 0.0, 1)],
    ids=["the advantages' size", "or the rewards' if that is more", "or 1 before any reward"],
)
def test_the_bonus_counts_in_the_tasks_own_unit(advantage, reward, unit):
    sides = tensor([1.0, -1])
    found = with_bonus(advantage * sides, 7 * sides, torch.full((2,), reward), 0.5, Ranks())
    assert_close(found, (advantage + 0.5 * unit / 2**0.5) * sides)


@pytest.mark.parametrize(
    "space",
    [Discrete(50), Box(-9, 9, (3,)), *(Box(0, 255, x, "u1") for x in [(12, 12, 3), (40, 40)])],
)
def test_equal_observations_share_a_code_and_most_others_do_not(space):
    torch.manual_seed(0)
    space.seed(0)
    spec = AgentSpec(space, Discrete(2))
    frames = spec.observations.frames(np.array([space.sample() for _ in range(20)] * 2))
    codes = Novelty(spec).code({k: tensor(x).float()[:, None, None] for k, x in frames.items()})
    assert torch.equal(codes[:20], codes[20:])
    assert len(codes.unique()) > 12


@pytest.mark.parametrize(("bonus", "expected"), [(True, 1), (False, 0)])
def test_only_the_bonus_finds_a_far_reward_and_it_has_faded_by_the_end(bonus, expected):
    settings = {"learning_rate": 0.01, "rollout_steps": 16, "hidden_sizes": [32], "epochs": 2}
    model = HorizonPPO(exploration_bonus=bonus, normalise_values=True, **settings)
    evaluation, sizes = Evaluation(episodes=50), {"num_envs": 32, "batch_size": 256}
    rows = fit(f"{__name__}:Ladder", 20_480, model, [evaluation], **sizes).logger
    [scores] = evaluation.scores.values()
    assert scores["return_mean"] == pytest.approx(expected, abs=0.2)
    assert rows.column("train/return_mean")[0] == 0
    assert rows.column("policy/bonus_weight")[-1:] == [0] * bonus


def regret_matcher():
    model = HorizonARM(shorter_gammas=[], hidden_sizes=[], uniform_share=0.3, value_weight=0)
    model.build(AgentSpec(Box(0, 1, (1,)), Discrete(3)))
    model.network.head[0].bias.data = tensor([3.0, -2, 1, 0])
    return model


@pytest.mark.parametrize(
    ("explore", "expected"), [(False, [0.75, 0, 0.25]), (True, [0.625, 0.1, 0.275])]
)
def test_the_policy_matches_regrets_and_explores_only_in_training(explore, expected):
    decision = regret_matcher().policy(steps_of(torch.zeros(1, 1)), explore)
    assert_close(decision.distribution.params.exp()[0, 0], tensor(expected))


@pytest.mark.parametrize(
    ("regrets", "expected"),
    [
        pytest.param([-3.0, -0.5, -2], [0.0, 1, 0], id="a clear best"),
        # log(1 + e⁰) = 0.693147 and log(1 + e⁻¹) = 0.313262.
        pytest.param([0.0, -0.1, -3], [0.688733, 0.311267, 0], id="a near tie"),
    ],
)
def test_regrets_that_are_not_positive_still_rank_the_actions(regrets, expected):
    model = regret_matcher()
    model.network.head[0].bias.data[:3] = tensor(regrets)
    decision = model.policy(steps_of(torch.zeros(1, 1)), False)
    assert_close(decision.distribution.params.exp()[0, 0], tensor(expected))


def test_a_regret_is_fitted_to_its_discounted_clipped_past_and_its_advantage():
    keys = {"action": [0], "regret": [[2.0, -2, 4]], "advantage": [0.2], "value_target": [[0.0]]}
    batch = steps_of(torch.zeros(1, 1), distribution=[[-1.0] * 3], **keys)
    # The target is 0.9 × 2 + 0.2, and the regrets have moved by 1, 0 and −3.
    assert regret_matcher().training_step(batch).item() == pytest.approx(1 / 2 + 0.1 * 10 / 3)


def test_regret_matching_recalls_a_cue(cli):
    task = "--data.env Recall-v0 --data.env_kwargs.delay 3 --model.memory.size 16"
    task += " --model.learning_rate 2.5e-3"
    sizes = "--data.num_envs 32 --model.rollout_steps 16 --data.batch_size 256 --model.epochs 2"
    cli(
        "fit --config arm_memory --total_steps 15360 --run_dir run --wandb.mode disabled",
        task,
        sizes,
    )
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["evaluation"]["Recall-v0"]["success_rate"] > 0.9


def test_regret_matching_refuses_continuous_actions():
    with pytest.raises(UserError, match="Discrete"):
        fit("Pendulum-v1", 64, HorizonARM())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"total_steps": 20_000}, (4, 50, 6)),
        ({"total_steps": 3e6}, (64, 128, 2)),
        ({"total_steps": 20_000, "data.num_envs": 9, "model.epochs": 1}, (9, 50, 1)),
    ],
)
def test_sizes_follow_the_budget_unless_they_are_set(keys, expected):
    config = load_config(["default"], keys.items())
    model = config["model"]
    assert (config["data"]["num_envs"], model["rollout_steps"], model["epochs"]) == expected
