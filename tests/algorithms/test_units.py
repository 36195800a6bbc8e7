"""Methods that fit Q are indifferent to the units of rewards and observations."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformObservation, TransformReward
from torch import tensor
from torch.testing import assert_close

from pomdp_rl.algorithms import ARM, BDQN, DQN, ARMPolicyGradient, ContinuousARM
from pomdp_rl.data import EnvDataModule
from pomdp_rl.networks.normaliser import RewardUnit
from pomdp_rl.policies.policy import Actor
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.collecting import attach
from tests.support.training import fit, small_dqn, weights

SCALED = {"normalise_observations": True, "normalise_values": True}


def cart_pole(power: int) -> gymnasium.Env:
    env, space = gymnasium.make("CartPole-v1"), Box(-np.inf, np.inf, (4,))
    env = TransformObservation(env, lambda x: x * 2.0**power, space)
    return TransformReward(env, lambda x: x * 2.0**power)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ARM(td_lambda=0.9, **SCALED),
        lambda: ARM(cache_steps=128, **SCALED),
        lambda: small_dqn(**SCALED),
    ],
    ids=["ARM", "off-policy ARM", "DQN"],
)
def test_other_units_give_the_same_run(make):
    runs = (fit(f"{__name__}:cart_pole", 192, make(), env_kwargs={"power": x}) for x in (-20, 20))
    assert torch.equal(*map(weights, runs))


def test_the_unit_follows_large_rewards_and_frequent_ones():
    unit, found = RewardUnit(), []
    for rewards in [0] * 10, [1] + [0] * 9, [-1.5] + [0] * 19, [1] * 40, [-100] + [0] * 119:
        unit.update(tensor(rewards).float())
        found.append(unit.unit.item())
    assert found == pytest.approx([0, 1, 1, 10 * 42.5 / 80, 100])


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda: ARM(advantage_head=True), "regret"),
        (lambda: ARMPolicyGradient(), "regret"),
        (lambda: ARMPolicyGradient(shared_trunk=True), "regret"),
        (lambda: ContinuousARM(), "regret"),
        (lambda: DQN(dueling=True), "Q"),
        (lambda: BDQN(dueling=True), "Q"),
    ],
)
def test_a_new_unit_changes_the_values_and_not_the_policy(make, key):
    def decide():
        actor = Actor(model, 1, 0, explore=True)
        step = actor({"vector": np.float32([[1, 2]])}, np.ones(1, bool))
        shown = step | actor.shown
        return shown[key], shown.get("probability", step["action"])

    torch.manual_seed(0)
    model = make()
    model.build(
        AgentSpec(Box(-3, 3, (2,)), Discrete(3) if model.lists_actions else Box(-1, 1, (1,)))
    )
    getattr(model, "fitted", tensor(True)).fill_(True)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
        values, policy = decide()
        model.scale_values(0.25)
    assert_close(decide(), (values / 4, policy))


def test_what_was_stored_in_an_old_unit_is_read_in_the_new():
    episodes = [([0] * 5, [1.0, 1, 1, 397], "terminated")]
    data, arm = (
        EnvDataModule("Scripted-v0", 9, {"episodes": episodes}, 1),
        ARM(normalise_values=True),
    )
    stream = attach(arm, data)
    arm.v_network.head[-1].bias.data = tensor([5.0])
    with data.open_envs:
        for _ in range(2):  # the unit is 10, and then 1,000
            stream.collect(2)
            arm.measure(stream.replay)
    assert_close(stream.replay.read("reward", np.arange(2, 4)), tensor([0.001, 0.397]))
    assert_close(stream.replay.read("value", np.arange(2, 4)), tensor([0.05, 0.05]))
    assert_close(arm.v_network.head[-1].bias.data, tensor([0.05]))


def test_values_from_before_any_reward_count_as_zero():
    episodes = [([0] * 3, [1e-3, 1e-3], "terminated")]
    data = EnvDataModule("Scripted-v0", 9, {"episodes": episodes}, 1)
    stream = attach(arm := ARM(normalise_values=True), data)
    arm.v_network.head[-1].bias.data = tensor([5.0])
    with data.open_envs:
        stream.collect(2)
    arm.measure(stream.replay)
    assert stream.replay.read("value", np.arange(2)).tolist() == [0, 0]

    # A resume that has no replay still knows the unit.
    stream = arm.make_stream(data)
    with data.open_envs:
        stream.collect(2)
    arm.measure(stream.replay)
    assert_close(stream.replay.read("value", np.arange(2)), tensor([5.0, 5]))


def test_an_agent_that_sees_rewards_sees_those_beneath_a_normaliser():
    wrappers = ["gymnasium.wrappers.NormalizeReward"]
    data = EnvDataModule("CartPole-v1", 1, wrappers=wrappers, previous_reward=True)
    env = data.tasks[0].for_agent(data.spec).make()
    env.reset(seed=0)
    assert [env.step(0)[1] for _ in range(3)] == pytest.approx([1, 1, 1])
