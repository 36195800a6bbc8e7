"""memorax's side: its PPO. It runs in an environment that has memorax, and need not have us."""

import flax.linen as nn
import jax
import numpy as np
import optax
from memorax import networks
from memorax.algorithms import PPO, PPOConfig

from benchmarks.race.finish import Finish, side_parser
from benchmarks.race.jax_tasks import TASKS

WIDTH, ROLLOUT, SEQUENCES = 64, 128, 4  # the last in a minibatch
MEMORIES = {
    "GRU": lambda: networks.RNN(cell=nn.GRUCell(WIDTH)),
    "LRU": lambda: networks.Memoroid(cell=networks.LRUCell(WIDTH, WIDTH, r_min=0.9, r_max=0.999)),
}


def make_agent(env, given):
    def network(head):
        encoder = networks.FeatureExtractor(observation_extractor=networks.MLP(WIDTH))
        return networks.Network(encoder, MEMORIES[given.memory](), head)

    config = PPOConfig(
        name=given.memory, num_envs=given.envs, num_eval_envs=0, num_steps=ROLLOUT,
        gamma=given.gamma, gae_lambda=0.95, num_minibatches=given.envs // SEQUENCES,
        update_epochs=given.epochs, normalize_advantage=True, clip_coef=0.2, clip_vloss=True,
        ent_coef=0.01, vf_coef=0.5,
    )  # fmt: skip
    actor = network(networks.heads.Categorical(env.action_space(None).n))
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(2.5e-3))
    return PPO(config, env, None, actor, network(networks.heads.VNetwork()), optimizer, optimizer)


def finished_returns(rollout, so_far):
    """The returns of the episodes that ended. ``so_far`` holds each open episode's."""
    rewards, ends = np.asarray(rollout.reward).T, np.asarray(rollout.done).T
    for reward, done in zip(rewards, ends, strict=True):
        so_far += reward
        yield from so_far[done]
        so_far[done] = 0


def main():
    parser = side_parser(__doc__)
    parser.add_argument("--memory", choices=MEMORIES, default="LRU")
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--envs", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=2)
    given = parser.parse_args()
    agent = make_agent(TASKS[given.task], given)
    key, state = agent.init(jax.random.key(given.seed))
    train = jax.jit(lambda *carried: agent.train(*carried, given.envs * ROLLOUT))
    train, so_far = train.lower(key, state).compile(), np.zeros(given.envs)
    finish = Finish(given)
    while True:
        key, state, rollout = train(key, state)
        if finish.is_over(int(state.step), finished_returns(rollout, so_far)):
            break


if __name__ == "__main__":
    main()
