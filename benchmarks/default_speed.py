"""Steps a second of default.yaml on a POPGym task, against sb3-contrib's RecurrentPPO.

Theirs has an LSTM of 64, 32 environments, and the default's rollout, minibatch and epochs. The two
take turns on one thread, and are timed in processor time, set-up included. Neither evaluates. A
bare loop takes turns with them: our network, loss and optimiser on the same environments, with no
Lightning, TorchRL, replay, checks or running scales.
"""

import sys
import time
from collections.abc import Callable
from statistics import median

import gymnasium
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.bare_trainer import bare_trainer
from benchmarks.timing import report
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.process import own_process

ENV, TURNS = "popgym:popgym-RepeatPreviousMedium-v0", 3


def ours(steps: int) -> None:
    experiment = Experiment(load_config(["default"], [("data.env", ENV), ("total_steps", steps)]))
    bare_trainer().fit(experiment.model, datamodule=experiment.datamodule)


def theirs(steps: int) -> None:
    envs = make_vec_env(lambda: gymnasium.make(ENV), 32, seed=0)
    settings = {"n_steps": 128, "batch_size": 512, "n_epochs": 2, "device": "cpu"}
    RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 64}, **settings).learn(
        steps
    )


def bare(steps: int) -> None:
    experiment = Experiment(load_config(["default"], [("data.env", ENV)]))
    (model := experiment.model).build(experiment.datamodule.spec)
    optimizer, count, one_hot = model.configure_optimizers(), 64, torch.eye(4)
    envs = [gymnasium.make(ENV) for _ in range(count)]
    seen = [env.reset(seed=n)[0] for n, env in enumerate(envs)]
    state, is_first = torch.zeros(count, model.state_size), torch.ones(count, dtype=torch.bool)
    action, reward = torch.zeros(count, dtype=torch.int64), torch.zeros(count)
    for _ in range(steps // (count * 128)):
        rows = []
        for _ in range(128):
            goes_on = ~is_first[:, None]
            row = {
                "vector": one_hot[seen][:, None],
                "previous_actions": one_hot[action] * goes_on,
                "previous_reward": torch.stack([reward.sign(), reward], dim=-1) * goes_on,
                "hidden_state": state * goes_on,
            }
            state, inputs = torch.empty_like(state), {k: x[:, None] for k, x in row.items()}
            with torch.no_grad():
                policy, values, _ = model.outputs(inputs | {"next_hidden_state": state})
            action = policy.params[:, 0].exp().multinomial(1)[:, 0]
            outcomes = [env.step(x) for env, x in zip(envs, action.tolist(), strict=True)]
            ends = [x[2] or x[3] for x in outcomes]
            seen = [
                env.reset()[0] if end else x[0]
                for env, x, end in zip(envs, outcomes, ends, strict=True)
            ]
            row |= {"is_first": is_first, "action": action, "distribution": policy.params[:, 0]}
            reward, is_first = torch.tensor([float(x[1]) for x in outcomes]), torch.tensor(ends)
            rows.append(row | {"reward": reward, "value": values[:, 0], "ends": is_first})

        rollout = {key: torch.stack([row[key] for row in rows], dim=1) for key in rows[0]}
        returns = [rows[-1]["value"]]
        for row, following in zip(rows[::-1], [rows[-1], *rows[:0:-1]], strict=True):
            later = following["value"].lerp(returns[-1], 0.9) * ~row["ends"][:, None]
            returns.append(row["reward"][:, None] + model.gammas * later)
        rollout["value_target"] = torch.stack(returns[:0:-1], dim=1)
        rollout["advantage"] = (rollout["value_target"] - rollout["value"]).mean(-1)
        played = model.distribution.of(rollout["distribution"])
        rollout["log_probability"] = played.log_probability(rollout["action"])
        rollout["valid"] = torch.ones_like(rollout["is_first"])
        for members in torch.cat([torch.randperm(count) for _ in range(2)]).split(4):
            optimizer.zero_grad()
            model.training_step({key: x[members] for key, x in rollout.items()}).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), model.max_grad_norm)
            optimizer.step()


def steps_a_second(train: Callable[[int], None], steps: int) -> float:
    started = time.process_time()
    train(steps)
    return steps / (time.process_time() - started)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with own_process():
        ours(8192)  # loads the scan's kernels
        lengths = {ours: 65_536, bare: 65_536, theirs: 12_288}
        turns = [[steps_a_second(*side) for side in lengths.items()] for _ in range(TURNS)]
    our_rate, bare_rate, their_rate = map(median, zip(*turns, strict=True))
    print(f"steps a second: ours {our_rate:,.0f}, bare {bare_rate:,.0f}, theirs {their_rate:,.0f}")
    met = [
        report("our speed over theirs", our_rate / their_rate, at_least=6),
        report("our time over a bare loop's", bare_rate / our_rate, at_most=1.25),
    ]
    sys.exit(not all(met))
