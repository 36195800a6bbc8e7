"""Fill a replay without a trainer."""

from types import SimpleNamespace

import torch

from pomdp_rl.algorithms import ARM
from pomdp_rl.data import EnvDataModule
from pomdp_rl.data.transitions import complete_transitions, latest_lambda_returns
from pomdp_rl.spaces.actor import Decision, Inputs


class Watcher(ARM):
    """Acts uniformly, keeps what it is shown, and values a frame at its first number."""

    def policy(self, inputs, state):
        self.seen.append(Inputs(*(x.clone() for x in inputs)))
        uniform = torch.ones(len(inputs.frames), self.spec.num_actions)
        value = inputs.frames[:, -1].flatten(1)[:, 0].float()
        return Decision(uniform, state, {}, {"value": value, "state": value[:, None]})


def attach(algorithm, data):
    """Let ``data.collect`` play with this algorithm."""
    algorithm.build(data.spec)
    data.trainer = SimpleNamespace(lightning_module=algorithm)
    return algorithm


def collect(env, env_kwargs, rounds, keep=None, num_envs=1, seed=0, look_back=0, **settings):
    """The replay after rounds of so many steps, and the actor's inputs at every step."""
    data = EnvDataModule(env, 10**6, env_kwargs, num_envs, seed=seed, **settings)
    watcher = Watcher()
    watcher.spec, watcher.seen = data.spec, []
    data.trainer = SimpleNamespace(lightning_module=watcher)
    for steps in rounds:
        replay = data.collect(steps, keep or max(rounds), look_back)
    data.teardown("fit")
    return replay, Inputs(*map(torch.cat, zip(*watcher.seen[-sum(rounds) :], strict=True)))


def lambda_transitions(replay, first_step, gamma, td_lambda, value):
    returns = latest_lambda_returns(
        replay, first_step, gamma, td_lambda, lambda steps: value(replay.inputs_after(steps))
    )
    return complete_transitions(replay, [], first_step, returns)
