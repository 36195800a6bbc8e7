"""The default's policy is raised to a power as its run ends."""

import math
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Box, Discrete, Tuple
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import HorizonPPO
from pomdp_rl.callbacks.sharpening import sharpness_at
from pomdp_rl.policies.distributions import DistributionHead
from pomdp_rl.spaces.actions import Actions
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.collecting import steps_of

FIT = "fit --data.env Recall-v0 --model.memory.size 8 --model.epochs 1 --wandb.mode disabled"
SHORT = "--total_steps 400 --data.steps_per_round 40 --model.rollout_steps 10"


@pytest.mark.parametrize(("progress", "power"), [(0, 1), (0.7, 1), (0.8, 2), (0.9, 4), (1, 4)])
def test_the_power_rises_late_in_the_run(progress, power):
    assert sharpness_at(progress, 4) == pytest.approx(power)


def test_odds_are_raised_to_the_power_and_a_variance_is_divided_by_it():
    head = DistributionHead(Actions(Tuple([Discrete(3), Box(-1, 1, (1,))])), initial_std=0.6)
    outputs, allowed = tensor([math.log(3), 0, 9, 0.5]), tensor([True, True, False])
    policy = head(outputs, allowed, sharpness=tensor(2.0))
    assert_close(policy.discrete.params.exp(), tensor([0.9, 0.1, 0]))
    assert_close(policy.continuous.params, tensor([0.5, math.log(0.6 / 2**0.5)]))


@pytest.mark.parametrize("explore", [False, True])
def test_training_plays_the_policy_that_is_evaluated(explore):
    model = HorizonPPO(shorter_gammas=[], hidden_sizes=[], final_sharpness=2)
    model.build(AgentSpec(Box(0, 1, (1,)), Discrete(2)))
    model.network.head[0].bias.data = tensor([math.log(2), 0, 0])
    model.sharpness.fill_(2)
    decision = model.policy(steps_of(torch.zeros(1, 1)), explore)
    assert_close(decision.distribution.params.exp()[0, 0], tensor([0.8, 0.2]))


def test_a_checkpoint_keeps_the_power_and_a_new_run_can_do_without(cli):
    cli(FIT, SHORT, "--run_dir first")
    assert load_policy("first").algorithm.sharpness == 4
    cli(FIT, SHORT, "--run_dir plain --init_from first --model.final_sharpness 1")
    assert load_policy("plain").algorithm.sharpness is None
    cli(FIT, SHORT, "--run_dir again --init_from plain")
    assert Path("again/summary.json").is_file()


class FirstAction:
    def act(self, observation):
        return 0


def test_a_run_that_only_clones_is_not_sharpened(cli):
    cli(FIT, SHORT, f"--run_dir clone --total_steps 0 --data.expert {__name__}:FirstAction")
    assert load_policy("clone").algorithm.sharpness == 1


def test_a_power_below_1_is_refused():
    with pytest.raises(UserError, match="final_sharpness"):
        HorizonPPO(final_sharpness=0.5)
