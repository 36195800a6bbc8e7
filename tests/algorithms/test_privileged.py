"""Critics see the privileged state, and no action depends on it."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import A2C, PPO, SAC, TRPO, HorizonPPO
from pomdp_rl.networks import GRU, GatedLRU
from pomdp_rl.policies.policy import Actor
from tests.support.collecting import steps_of
from tests.support.training import fit, small_dqn, weights

SMALL = {"hidden_sizes": [16], "learning_rate": 0.02}
ROLLOUTS = {**SMALL, "rollout_steps": 4}
ALGORITHMS = {
    "A2C": partial(A2C, **ROLLOUTS, shared_trunk=True),
    "PPO": partial(PPO, **ROLLOUTS, epochs=1, memory=GRU(4), shared_trunk=False),
    "HorizonPPO": partial(HorizonPPO, **ROLLOUTS, epochs=1, memory=GatedLRU(4)),
    "TRPO": partial(TRPO, **ROLLOUTS, value_epochs=1, cg_iterations=2),
    "SAC": partial(SAC, **SMALL, warmup_steps=16, steps_per_update=8, memory=GRU(4)),
}


def train(name, **task):
    return fit(
        "Aim-v0", 64, ALGORITHMS[name](), env_kwargs={"delay": 1, **task}, privileged="state"
    )


@pytest.mark.parametrize("state_in", ["info", "observation"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_state_changes_what_is_learned_and_no_action(name, state_in):
    trainer = train(name, state_in=state_in)
    assert not torch.equal(weights(trainer), weights(train(name, state_in=state_in, state_scale=0)))

    def decide(state):
        actor = Actor(trainer.lightning_module, 1, 0, explore=True)
        frames = {"vector": np.float32([[1]]), "privileged": np.float32([state])}
        return [actor(frames, np.array([is_first])) for is_first in (True, False)][-1]

    one, other = decide([1, 0]), decide([-1, 9])
    assert torch.equal(one["action"], other["action"])
    if "value" in one:
        assert not torch.equal(one["value"], other["value"])


def test_a_critic_values_what_the_policy_cannot_see():
    model = A2C(
        **ROLLOUTS, gamma=1, initial_std=0.01, shared_trunk=True, learning_rate_decay_fraction=0.5
    )
    task = {"env_kwargs": {"delay": 1}, "privileged": "state", "num_envs": 32}
    fit("Aim-v0", 12_800, model, **task, steps_per_round=1280)
    steps = steps_of(torch.zeros(2, 1), privileged=torch.tensor([[[-1.0, 1]], [[1, 1]]]))
    policy, values = model(model.prepared(steps.exclude("next")))
    misses = (2 * policy.params[:, 0, 0].clamp(-1, 1) - torch.tensor([-1, 1])).abs()
    assert values[:, 0].tolist() == pytest.approx((-misses).tolist(), abs=0.2)


@pytest.mark.parametrize(("config", "state_in"), [("default", "observation"), ("sac", "info")])
def test_a_loaded_or_exported_policy_needs_no_state(cli, config, state_in):
    task = f"--data.env Aim-v0 --data.env_kwargs.state_in {state_in} --data.privileged state"
    brief = "--total_steps 64 --evaluation.episodes 2 --wandb.mode disabled --run_dir r"
    cli(f"fit --config {config}", task, brief)
    seen = np.float32([1])
    observations = [{"seen": seen}, {"seen": seen, "state": np.float32([5, 5])}]
    observations = observations if state_in == "observation" else [seen]
    assert len({load_policy("r", seed=0).act(x).item() for x in observations}) == 1
    cli("export --ckpt_path r/checkpoints/last.ckpt --out x.onnx")
    inputs = [x.name for x in onnxruntime.InferenceSession("x.onnx").get_inputs()]
    assert [x for x in inputs if "state" in x or "privileged" in x] == ["state"]  # the memory's


def test_refusals():
    with pytest.raises(UserError, match="DQN acts on its values"):
        fit("Legal-v0", 64, small_dqn(), env_kwargs={"way": "observation"}, privileged="cue")
    with pytest.raises(UserError, match=r"no such key.*state"):
        fit("Aim-v0", 64, ALGORITHMS["A2C"](), privileged="stat")
