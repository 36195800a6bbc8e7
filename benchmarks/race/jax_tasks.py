"""The race's POPGym tasks in JAX, so that they compile into memorax's training loop.

Run as a module, with memorax and popgym installed, it checks each task against POPGym's own.
"""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.spaces import Discrete


class Cards:
    """The state is each deck's kinds of card in order, and the place of the cards on show."""

    def __init__(self, cards=52, kinds=4, decks=1, actions=4):
        self.cards, self.kinds, self.decks, self.actions = cards, kinds, decks, actions

    def action_space(self, params):
        return Discrete(self.actions)

    def reset(self, key, params):
        decks = jnp.tile(jnp.arange(self.cards) % self.kinds, (self.decks, 1))
        state = jax.random.permutation(key, decks, axis=1, independent=True), jnp.int32(0)
        return self.observation(state), state

    def step(self, key, state, action, params):
        (decks, place), reward, done = self.advance(state, action)
        # Swapping the next card with any later one shuffles as it deals, and spares a sort a step.
        place, rows = jnp.where(done, 0, place), jnp.arange(self.decks)
        other = jax.random.randint(key, (self.decks,), place, self.cards)
        swapped = decks.at[rows, place].set(decks[rows, other])
        state = swapped.at[rows, other].set(decks[rows, place]), place
        return self.observation(state), state, reward, done, {}

    def advance(self, state, action):
        decks, place = state
        reward = self.reward(decks, place, action)
        # A weak type would compile the loop twice.
        return (decks, place + 1), reward.astype(jnp.float32), place + 2 == self.cards

    def observation(self, state):
        decks, place = state
        return jax.nn.one_hot(decks[:, place], self.kinds).ravel()

    def state_of(self, env, observations):
        return jnp.asarray(observations).reshape(self.cards, self.decks).T, jnp.int32(0)


class RepeatPrevious(Cards):
    def __init__(self, cards, k):
        super().__init__(cards)
        self.k = k

    def reward(self, decks, place, action):
        asked = place + 1 - self.k
        return (asked >= 0) * jnp.where(action == decks[0, asked], 1, -1) / (self.cards - self.k)


class RepeatFirst(Cards):
    def reward(self, decks, place, action):
        return jnp.where(action == decks[0, 0], 1, -1) / (self.cards - 1)


class CountRecall(Cards):
    def __init__(self):
        super().__init__(kinds=2, decks=2, actions=27)

    def reward(self, decks, place, action):
        dealt, queries = decks
        count = ((dealt == queries[place]) & (jnp.arange(self.cards) <= place)).sum()
        return jnp.where(action == count, 1, -1) / (self.cards - 1)


class PositionOnlyCartPole:
    """The state is the cart's and the pole's places and speeds, and the count of steps."""

    STEPS, SECONDS = 200, 0.02
    FORCE, GRAVITY, MASS, POLE_MASS, HALF_LENGTH = 10.0, 9.8, 1.1, 0.1, 0.5
    MOST_PLACE, MOST_ANGLE = 2.4, np.radians(12)

    def action_space(self, params):
        return Discrete(2)

    def reset(self, key, params):
        state = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05), jnp.int32(0)
        return self.observation(state), state

    def step(self, key, state, action, params):
        state, reward, done = self.advance(state, action)
        state = jax.tree.map(lambda x, y: jnp.where(done, x, y), self.reset(key, params)[1], state)
        return self.observation(state), state, reward, done, {}

    def advance(self, state, action):
        (_, speed, angle, spin), steps = state
        sin, cos, moment = jnp.sin(angle), jnp.cos(angle), self.POLE_MASS * self.HALF_LENGTH
        push = ((2 * action - 1) * self.FORCE + moment * spin**2 * sin) / self.MASS
        inertia = self.HALF_LENGTH * (4 / 3 - self.POLE_MASS * cos**2 / self.MASS)
        turn = (self.GRAVITY * sin - cos * push) / inertia
        rates = jnp.stack([speed, push - moment * turn * cos / self.MASS, spin, turn])
        body = state[0] + self.SECONDS * rates
        has_failed = (abs(body[0]) > self.MOST_PLACE) | (abs(body[2]) > self.MOST_ANGLE)
        done = has_failed | (steps + 1 == self.STEPS)
        return (body, steps + 1), jnp.float32(1 / self.STEPS), done

    def observation(self, state):
        return state[0][::2]

    def state_of(self, env, observations):
        return jnp.float32(env.unwrapped.get_state()), jnp.int32(0)


TASKS = {
    "RepeatPreviousEasy": RepeatPrevious(52, 4),
    "RepeatPreviousMedium": RepeatPrevious(104, 32),
    "RepeatFirstEasy": RepeatFirst(),
    "CountRecallEasy": CountRecall(),
    "PositionOnlyCartPoleEasy": PositionOnlyCartPole(),
}


def check(name, task, seed):
    """From the same cards or start, random actions must give POPGym's episode."""
    env = gymnasium.make(f"popgym:popgym-{name}-v0")
    assert env.action_space.n == task.action_space(None).n
    env.action_space.seed(seed)
    observations, steps = [env.reset(seed=seed)[0]], []
    while not (steps and steps[-1][-1]):
        action = env.action_space.sample()
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        steps.append((action, reward, terminated or truncated))
    env.reset(seed=seed)
    state = task.state_of(env, observations)
    for (action, *expected), observation in zip(steps, observations[1:], strict=True):
        state, *found = task.advance(state, action)
        flat = gymnasium.spaces.flatten(env.observation_space, observation)
        np.testing.assert_allclose(
            [*found, *task.observation(state)], [*expected, *flat], atol=1e-4
        )


if __name__ == "__main__":
    for name, task in TASKS.items():
        for seed in range(10):
            check(name, task, seed)
    print("The tasks in JAX match POPGym's.")
