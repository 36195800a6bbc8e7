"""Learning from an expert and from logs."""

import csv
import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import pomdp_rl
from pomdp_rl import UserError
from pomdp_rl.algorithms import PPO
from pomdp_rl.callbacks import Evaluation, Imitation
from pomdp_rl.data.logged import LoggedSteps
from pomdp_rl.data.logs import read_logs
from pomdp_rl.learning.handover import Returns, closed_share
from pomdp_rl.learning.imitation import imitation_loss
from pomdp_rl.policies.distributions import Categorical
from pomdp_rl.policies.policy import Actor
from pomdp_rl.spaces.actions import Actions
from pomdp_rl.spaces.spec import AgentSpec
from tests.support.training import fit, weights


class Cue(gymnasium.Env):
    """Shows a number once. Two steps later it pays for a dial near it, and a switch at its sign."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Dict(dial=spaces.Box(-1, 1, (1,)), switch=spaces.Discrete(2))
    checkpoint_attributes = "cue", "steps"

    def __init__(self, is_shown=True):
        self.is_shown = is_shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = float(self.np_random.choice([-0.8, -0.4, 0.4, 0.8])), 0
        return np.float32([self.cue * self.is_shown, 0]), {"cue": self.cue}

    def step(self, action):
        self.steps += 1
        score = (action["switch"] == (self.cue > 0)) - abs(action["dial"].item() - self.cue)
        is_over = self.steps == 3
        return np.float32([0, self.steps / 3]), is_over * score, is_over, False, {"cue": self.cue}


class Peeks:
    def act(self, observation, info):
        return {"dial": info["cue"], "switch": int(info["cue"] > 0)}


class Contrary:
    def act(self, observation, info):
        return {"dial": -info["cue"], "switch": int(info["cue"] < 0)}


def logs_of(rule, episodes, noise=0.0):
    env, logs, random = Cue(), [], np.random.default_rng(0)
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        logs.append(log := {"observations": [observation], "actions": [], "rewards": []})
        for _ in range(3):
            action = rule.act(observation, info)
            action["dial"] = np.float32([action["dial"] + noise * random.choice([-1, 1])])
            observation, reward, *_, info = env.step(action)
            for key, value in zip(log, (observation, action, reward), strict=True):
                log[key].append(value)
    return logs


def train(total_steps, data, imitation=None, **keys):
    settings = {"class_path": Imitation, "updates": 80, "practice_steps": 768} | (imitation or {})
    return pomdp_rl.train(
        Cue,
        total_steps=total_steps,
        data={"num_envs": 8, "steps_per_round": 96, "batch_size": 96} | data,
        model={"rollout_steps": 12, "hidden_sizes": [32], "memory": {"size": 16}},
        trainer={"callbacks": [settings], "enable_progress_bar": False},
        evaluation={"episodes": 25},
        wandb={"mode": "disabled"},
        **keys,
    )


def results(policy):
    summary = json.loads((policy.run_dir / "summary.json").read_text())
    with (policy.run_dir / "metrics.csv").open() as file:
        return summary, *summary["evaluation"].values(), [*csv.DictReader(file)]


def column(rows, name):
    return [float(row[name]) for row in rows if row.get(name)]


def test_doubt_spreads_a_share_of_the_target_over_all_actions():
    policy = Categorical(torch.tensor([0.5, 0.25, 0.25]).log(), Actions(spaces.Discrete(3)))
    # 0.3 × (1 − 1/2) of the target is even, and the surprises are 1, 2 and 2 bits.
    bits = 0.85 * 1 + 0.15 * 5 / 3
    assert imitation_loss(policy, torch.tensor(0)).item() == pytest.approx(bits * math.log(2))


def test_a_sure_policy_keeps_only_the_least_doubt():
    policy = Categorical(torch.tensor([0.0, -20.0]), Actions(spaces.Discrete(2)))
    losses = [imitation_loss(policy, torch.tensor(0), least).item() for least in (0, 0.02)]
    assert losses == pytest.approx([0, 0.02 * 20 / 2])


def test_an_expert_that_cannot_be_predicted_leaves_other_actions_in_play():
    logits = torch.zeros(3, requires_grad=True)
    for _ in range(300):  # the expert opens either door, and never listens
        policy = Categorical(logits.log_softmax(0).expand(2, 3), Actions(spaces.Discrete(3)))
        loss = imitation_loss(policy, torch.tensor([0, 1])).mean()
        logits.data -= 2 * torch.autograd.grad(loss, logits)[0]
    # With q for each door, listening has 0.1 (1 − q) = 1 − 2q, so q = 9/19.
    assert logits.softmax(0).tolist() == pytest.approx([9 / 19, 9 / 19, 1 / 19], abs=1e-3)


@pytest.mark.parametrize(
    ("after", "expert", "share"),
    [(4, 10, 0.4), (12, 10, 1), (1, 10, 0), (-5, -5, 0), (None, 10, 1)],
    ids=["part", "past the expert", "within the noise", "a harmful expert", "no episode ended"],
)
def test_the_share_of_the_gap_that_a_clone_closes(after, expert, share):
    returns = (x if x is None else Returns(x, error=1) for x in (0, after, expert))
    assert closed_share(*returns) == pytest.approx(share)


def test_logged_episodes_are_trajectories_that_stay_within_their_episode():
    spec = AgentSpec(spaces.Box(0, 9, (1,)), spaces.Discrete(3), 2, action_history=1)
    logs = [
        {"observations": [1, 2, 3], "actions": [2, 1], "rewards": [0, 5]},
        {"observations": [7, 8], "actions": [0], "rewards": [4], "truncations": [True]},
    ]
    steps = LoggedSteps(spec, read_logs(logs, spec), True, lambda rewards: 2 * rewards)
    batch = steps.minibatch(np.random.default_rng(0), 3)
    order = batch["valid"].sum(1).argsort(descending=True)
    found = {key: x[order][batch["valid"][order]].squeeze(-1).tolist() for key, x in batch.items()}
    assert found["vector"] == [[1, 1], [1, 2], [7, 7]]
    assert found["previous_actions"] == [-1, 2, -1]
    assert (found["expert_action"], found["reward"]) == ([2, 1, 0], [0, 10, 8])
    assert (found["terminated"], found["truncated"]) == ([0, 1, 0], [0, 0, 1])


def test_with_no_steps_it_clones_the_policy_its_noise_and_its_value():
    policy = train(0, {"demonstrations": logs_of(Peeks(), 100, noise=0.15)}, {"updates": 120})
    summary, score, _ = results(policy)
    assert (summary["env_steps"], summary["baseline"]) == (0, None)
    assert score["return_mean"] > 0.75  # 0.88 with that noise, and below 0 with no memory
    assert policy.algorithm.distribution.log_std.exp().item() == pytest.approx(0.15, abs=0.02)
    actor = Actor(policy.algorithm, 1, 0, explore=True)
    value = actor({"vector": np.float32([[0.4, 0]])}, np.ones(1, bool))["value"]
    assert value[0, [0, -1]].tolist() == pytest.approx([0, 0.85 * 0.99**2], abs=0.1)


def test_an_expert_is_cloned_within_the_budget_and_is_the_baseline():
    policy = train(1152, {"expert": Peeks}, {"fade_steps": 288})
    summary, score, rows = results(policy)
    assert summary["env_steps"] == 1152
    assert summary["baseline"]["name"] == "tests.test_imitation:Peeks"
    before, *_, clone = column(rows, "imitation/agent_return")
    assert before < 0 < 0.7 < clone
    assert min(*column(rows, "train/return_mean"), score["return_mean"]) > 0.7
    first, second = column(rows, "imitation/weight")  # after 96 and 192 steps
    assert first == pytest.approx(2 * second)
    pomdp_rl.report(policy, "report.html")
    assert "unknown checkpoint" not in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("data", "steps"),
    [({"expert": Contrary}, 288), ({"expert": Peeks, "env_kwargs": {"is_shown": False}}, 768)],
    ids=["it is worse than chance", "the agent cannot see what it sees"],
)
def test_a_clone_that_is_no_better_start_is_dropped(data, steps, caplog):
    policy = train(864, data, {"updates": 20})
    _, _, rows = results(policy)
    assert "starts without the expert" in caplog.text
    assert max(int(row["env_steps"]) for row in rows if not row["train/return_mean"]) == steps
    assert not column(rows, "imitation/weight")
    assert policy.algorithm.distribution.log_std.exp().item() == pytest.approx(0.4, abs=0.05)


def on_a_plain_trainer(total_steps, imitation, **keys):
    model = PPO(hidden_sizes=[8], rollout_steps=12, epochs=1, learning_rate=0.03)
    callbacks = [imitation, Evaluation(episodes=0)]
    data = {"expert": "tests.test_imitation:Steady", "steps_per_round": 48} | keys.pop("data", {})
    return fit("tests.test_imitation:Dial", total_steps, model, callbacks, **data, **keys)


class Dial(gymnasium.Env):
    """Pays the more, the higher it is set."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))
    checkpoint_attributes = ()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), action.item(), True, False, {}


class Steady:
    def act(self, observation):
        return 0.5


def test_exploring_widens_past_a_poor_expert_and_narrows_by_the_end():
    class Watch(Imitation):
        def on_train_epoch_end(self, trainer, pl_module):
            super().on_train_epoch_end(trainer, pl_module)
            deviations.append(pl_module.distribution.log_std.exp().item())

    deviations = []
    trainer = on_a_plain_trainer(1536, Watch(192, updates=160))
    assert trainer.logger.column("train/return_mean")[-1] > 0.8
    assert max(deviations) > 4 * deviations[-1]
    assert len(trainer.logger.column("imitation/weight")) < 10  # of 28 rounds


def test_the_imitation_loss_holds_the_policy_near_the_expert():
    def distance(weight):
        trainer = on_a_plain_trainer(384, Imitation(192, updates=160, weight=weight))
        policy, _ = trainer.lightning_module({"vector": torch.zeros(1, 1, 1, 1)})
        return abs(policy.params[0, 0, 0].item() - 0.5)

    assert distance(100) < distance(0) / 2


def test_a_resume_ends_with_the_same_weights():
    def run(**keys):
        return weights(on_a_plain_trainer(576, Imitation(192, updates=160, weight=1), **keys))

    whole = run(trainer={"default_root_dir": "whole"})
    run(trainer={"max_steps": 3})
    assert torch.equal(run(ckpt_path="checkpoints/last.ckpt"), whole)


def test_mistakes_are_refused_before_a_run_is_written():
    short = [log | {"rewards": [0]} for log in logs_of(Peeks(), 1)]
    for config, keys, message in [
        ("default.yaml", {"data": {"demonstrations": short}}, "episode 0, rewards"),
        ("default.yaml", {"data": {"expert": 3.5j}}, "no method act"),
        ("default.yaml", {"total_steps": 0}, "total_steps must be at least 1"),
        ("trpo.yaml", {"data": {"expert": Peeks}}, "TRPO cannot learn from data.expert"),
    ]:
        with pytest.raises(UserError, match=message):
            pomdp_rl.train(Cue, config, run_dir="run", **keys)
    assert not Path("run").exists()
    with pytest.raises(UserError, match=r"need pomdp_rl.callbacks.Imitation"):
        fit("CartPole-v1", 8, PPO(), expert="tests.test_imitation:Steady")
