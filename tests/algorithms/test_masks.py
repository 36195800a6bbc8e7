"""An action mask is obeyed wherever an action is chosen or valued."""

import math
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import SyncVectorEnv
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import (
    A2C,
    A3C,
    ARM,
    BDQN,
    DQN,
    FQI,
    PPO,
    TRPO,
    ARMPolicyGradient,
    HorizonPPO,
)
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.functional import combinations_allowed, regret_matching, with_epsilon
from pomdp_rl.networks import GRU, GatedLRU
from pomdp_rl.policies.distributions import DistributionHead
from pomdp_rl.spaces.actions import Actions
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.collecting import steps_of
from tests.support.toy_envs import Legal
from tests.support.training import fit, small_dqn

SMALL = {"hidden_sizes": [32], "learning_rate": 0.02, "gamma": 0.5}
ROLLOUTS = {**SMALL, "rollout_steps": 4, "normalise_advantages": True}
REPLAY = {"steps_per_update": 32, "gamma": 0.5}
ALGORITHMS = {
    "ARM": partial(ARM, **SMALL, epsilon_start=0.2, epsilon_end=0.2, relative_bonus=True),
    "off-policy ARM": partial(ARM, **SMALL, cache_steps=512, epsilon_start=0.2, epsilon_end=0.2),
    "ARMPolicyGradient": partial(ARMPolicyGradient, **SMALL, shared_trunk=True),
    "DQN": partial(small_dqn, **REPLAY),
    "DRQN": partial(small_dqn, **REPLAY, memory=GRU(16), sequence_length=2, n_step=2),
    "BDQN": partial(BDQN, **SMALL | REPLAY, warmup_steps=64, refit_steps=256, tau=0.1),
    "FQI": partial(FQI, **SMALL, epsilon_steps=1000),
    "A2C": partial(A2C, **ROLLOUTS),
    "PPO": partial(PPO, **ROLLOUTS, epochs=2, entropy_weight=0.01),
    "HorizonPPO": partial(
        HorizonPPO, **ROLLOUTS, epochs=2, memory=GatedLRU(8), barrier_weight=0.01, drift_weight=0.1
    ),
    "TRPO": partial(TRPO, **ROLLOUTS, max_kl=0.05, value_epochs=1, cg_iterations=3),
}
WAYS = "info", "observation", "method"
BRIEF = "--total_steps 96 --data.num_envs 4 --evaluation.episodes 4 --wandb.mode disabled"
T, F = True, False


def batch_of(num_envs, way) -> gymnasium.vector.VectorEnv:
    return SyncVectorEnv([partial(Legal, way)] * num_envs)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_learns_without_an_illegal_action(name):
    number, evaluation = [*ALGORITHMS].index(name), Evaluation(episodes=30)
    task = {"way": WAYS[number % 3], "last_mask": [0] * 4}
    sizes = {"num_envs": 16, "batch_size": 64, "steps_per_round": 256}
    fit("Legal-v0", 3072, ALGORITHMS[name](), [evaluation], env_kwargs=task, **sizes)
    assert evaluation.scores["Legal-v0"]["return_mean"] > 2.5  # uniform legal actions get 1.4


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["ARM", "DQN", "PPO"])
def test_each_part_of_an_action_has_its_mask(name, way):
    trainer = fit("Legal-v0", 128, ALGORITHMS[name](), env_kwargs={"way": way, "parts": 2})
    assert trainer.lightning_module.spec.masked


@pytest.mark.parametrize("way", WAYS)
def test_a_vector_environment_has_its_masks(way):
    trainer = fit(f"{__name__}:batch_of", 128, env_kwargs={"way": way})
    assert trainer.lightning_module.spec.masked


@pytest.mark.parametrize("make", [partial(A3C, **SMALL, rollout_steps=4), ALGORITHMS["DQN"]])
def test_workers_have_the_masks(make):
    trainer = fit("tests.support.toy_envs:Legal", 128, make(), num_workers=1)
    assert trainer.datamodule.clock.env_steps >= 128


def test_without_masks_the_environment_objects():
    with pytest.raises(AssertionError, match="is illegal"):
        fit("Legal-v0", 128, action_masks=False)


@pytest.mark.parametrize(
    ("mask", "message"),
    [([0] * 4, "allows no action"), ([1] * 5, "has 5 entries"), ([1, 2, 0, 0], "holds 2")],
)
def test_a_bad_mask_is_refused_by_its_step(mask, message):
    with pytest.raises(UserError, match=message) as refusal:
        fit("Legal-v0", 128, env_kwargs={"second_mask": mask})
    assert "step 2" in str(refusal.value)


def built(model, outputs):
    """Its networks give these outputs, whatever they see."""
    model.build(AgentSpec(Box(0, 1, (1,)), Discrete(3), masked=True))
    for name, values in outputs.items():
        last = getattr(model, name).head[-1]
        last.weight.data.zero_()
        last.bias.data = tensor(values)
    return model


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 0.5 * 20), (False, 1 + 0.5 * 30)])
def test_a_masked_q_changes_no_target(double, target):
    model = built(DQN(double=double), {"q_network": [1e9, 2.0, 1], "target_network": [1e9, 20, 30]})
    batch = steps_of(torch.zeros(1, 1), action=[1], reward=[1.0], discount=[0.5])
    batch["next"]["action_mask"] = tensor([[[F, T, T]]])
    assert model.training_step(batch)["q_target"].item() == target


@pytest.mark.parametrize(("relative", "bonus"), [(False, 3), (True, 3 - 1)])
def test_a_masked_regret_changes_no_policy_and_no_target(relative, bonus):
    outputs = {"v_network": [2.0], "q_network": [1e9, 5, 3], "target_network": [10.0]}
    model = built(ARM(relative_bonus=relative), outputs)
    model.fitted.fill_(True)
    batch = steps_of(torch.zeros(1, 1), action=[1], reward=[1.0], discount=[0.5])
    batch["action_mask"] = tensor([[[F, T, T]]])
    decision = model.policy(batch, explore=True)
    assert decision.distribution.params.tolist() == [[[0, 0.75, 0.25]]]
    batch["regret"] = decision.recorded["regret"].detach()
    assert model.training_step(batch)["q_target"].item() == bonus + 1 + 0.5 * 10


def test_uniform_means_uniform_among_those_allowed():
    allowed = tensor([T, F, T])
    assert regret_matching(tensor([-1.0, 9, 0]), allowed).tolist() == [0.5, 0, 0.5]
    assert with_epsilon(tensor([1.0, 0, 0]), 0.5, allowed).tolist() == [0.75, 0, 0.25]
    assert combinations_allowed(tensor([T, F, F, T, T]), [2, 3]).tolist() == [F, T, T, F, F, F]


def test_entropy_and_the_barrier_count_only_those_allowed():
    logits = tensor([0.0, 50, 0], requires_grad=True)
    policy = DistributionHead(Actions(Discrete(3)), 1)(logits, tensor([T, F, T]))
    assert_close(policy.entropy(), tensor(math.log(2)))
    assert_close(policy.mean_log_probability(), tensor(-math.log(2)))
    (policy.entropy() + policy.log_probability(tensor(0))).backward()
    assert_close(logits.grad, tensor([0.5, 0, -0.5]))


@pytest.mark.parametrize(("config", "way"), zip(["default", "arm", "dqn"], WAYS, strict=True))
def test_a_trained_agent_tests_plays_loads_and_exports_with_its_mask(cli, config, way):
    cli(f"fit --config {config} --data.env Legal-v0 --data.env_kwargs.way {way} --run_dir r", BRIEF)
    for command in "test", "play --out x.png", "export --out x.onnx":
        cli(command, "--ckpt_path r/checkpoints/last.ckpt")
    policy, session = load_policy("r"), onnxruntime.InferenceSession("x.onnx")
    cue = np.float32([1, 0, 0, 0])
    for only, mask in enumerate(np.eye(4, dtype=np.int8)):
        policy.reset()
        if way == "observation":
            assert policy.act({"cue": cue, "action_mask": mask}) == only
        else:
            assert policy.act(cue, action_mask=mask) == only
        given = {
            "observation": cue[None],
            "observation.cue": cue[None],
            "observation.action_mask": mask[None],
            "action_mask": mask[None] > 0,
            "previous_action": np.int64([0]),
            "previous_reward": np.float32([0]),
            "state": np.zeros((1, session.get_outputs()[-1].shape[1]), "f"),
        }
        output = "Q" if config == "dqn" else "probability"
        [found] = session.run([output], {x.name: given[x.name] for x in session.get_inputs()})
        assert (np.isfinite(found[0]) if output == "Q" else found[0]).tolist() == mask.tolist()
    if way != "observation":
        with pytest.raises(UserError, match="action_mask=mask"):
            policy.act(cue)
