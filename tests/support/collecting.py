"""Play, and fill a replay, without a trainer."""

import numpy as np
import torch
from tensordict import TensorDict

from pomdp_rl.algorithms import ARM
from pomdp_rl.data import EnvDataModule, Window
from pomdp_rl.data.samplers import Uniform
from pomdp_rl.data.streams.base import CollectingStream
from pomdp_rl.data.trajectory import latest_lambda_returns
from pomdp_rl.policies.distributions import Choice
from pomdp_rl.policies.policy import Actor, Decision


class Player(Actor):
    """An actor that takes a batch of the environment's own observations."""

    def __call__(self, observations, is_first):
        frames = self._agent.spec.observations.frames(np.asarray(observations))
        return super().__call__(frames, np.asarray(is_first))


def steps_of(vectors, **keys):
    """Trajectories of one step, from ``(B, size)`` vectors and ``(B, …)`` keys."""
    count = len(vectors)
    flags = {key: torch.ones(count, 1, dtype=torch.bool) for key in ("valid", "is_first")}
    shown = {"vector": vectors[:, None, None], **flags}
    keys = {key: torch.as_tensor(x)[:, None] for key, x in keys.items()}
    return TensorDict({**shown, **keys, "next": shown}, [count, 1])


def frames_of(inputs):
    """The stacks of an observation that has one part."""
    return inputs["vector" if "vector" in inputs else "image_0"]


def first_number(inputs):
    """Serves as a value function: a step is worth the first number of its newest frame."""
    return frames_of(inputs)[:, :, -1].flatten(2)[..., 0].float()


class Watcher(ARM):
    """Acts uniformly, and keeps what it is shown. Its hidden state is its last frame's number."""

    def build(self, spec):
        self.spec, self.seen, self.state_size = spec, [], 1
        self.preprocess, self.reward_unit = lambda _: {}, None

    def policy(self, inputs, explore):
        self.seen.append({key: x.clone() for key, x in inputs.items()})
        value = first_number(inputs)
        inputs["next_hidden_state"][:] = value
        uniform = torch.ones(*value.shape, self.spec.num_actions)
        return Decision(Choice(uniform), recorded={"value": value})


def attach(algorithm, data):
    """The algorithm's stream, which can ``collect``."""
    algorithm.build(data.spec)
    return algorithm.make_stream(data)


def collect(env, env_kwargs, rounds, keep=None, num_envs=1, seed=0, look_back=0, **settings):
    """The replay after rounds of so many steps, and the actor's inputs at every step."""
    data = EnvDataModule(env, 10**6, env_kwargs, num_envs, seed=seed, **settings)
    watcher, window = Watcher(), Window(length=max(1, look_back), burn_in=look_back)
    watcher.build(data.spec)
    stream = CollectingStream(data, watcher, window, Uniform(1), keep or max(rounds), "")
    with data.open_envs:
        stream.replay.truncate_episodes = lambda: None  # as if the run went on
        for steps in rounds:
            stream.collect(steps)
    seen = watcher.seen[-sum(rounds) :]
    return stream.replay, {key: torch.cat([x[key] for x in seen]) for key in seen[0]}


def lambda_returns_from(replay, first_step, gamma, td_lambda):
    """Under ``first_number``."""
    values = replay.read("value", np.arange(first_step, replay.written))

    def after(steps):
        return first_number(replay.inputs(steps[:, None], after=True))[:, 0]

    return latest_lambda_returns(replay, values, after, gamma, td_lambda)
