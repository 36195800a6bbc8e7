"""Algorithm 1 of Jin et al., 2017, line by line and with no shortcut.

It shares no code with the package. Tests compare ARM with it, and benchmarks time ARM against it.
"""

from copy import deepcopy

import torch
from torch import nn


def plain_network(channels, convolutions, features, hidden, outputs):
    layers = []
    for filters, kernel, stride, padding in convolutions:
        layers += [nn.Conv2d(channels, filters, kernel, stride, padding), nn.ReLU()]
        channels = filters
    dense = nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers, nn.Flatten(), *dense)


class LiteralARM:
    def __init__(self, v, q, learning_rate, gamma, tau):
        self.v, self.q, self.gamma, self.tau = v, q, gamma, tau
        self.v_optimizer = torch.optim.Adam(v.parameters(), learning_rate)
        self.q_optimizer = torch.optim.Adam(q.parameters(), learning_rate)
        self.round = -1

    def begin_round(self):
        self.round += 1
        self.previous_v, self.previous_q = deepcopy(self.v), deepcopy(self.q)
        self.target_v = deepcopy(self.v)

    def update(self, observation, action, rewards, steps, next_observation, terminal):
        """One pass of the inner loop. Returns the targets of V and Q⁺.

        Observations are (B, channels, H, W) uint8. ``rewards`` is (B, n), and 0 after ``steps``.
        """
        observation, next_observation = observation / 255, next_observation / 255
        rows, n = torch.arange(len(action)), rewards.shape[1]
        with torch.no_grad():
            g = sum(self.gamma**k * rewards[:, k] for k in range(n))
            g_after = sum(self.gamma ** (k - 1) * rewards[:, k] for k in range(1, n))
            bonus = torch.zeros(len(action))
            if self.round > 0:
                previous_q = self.previous_q(observation)[rows, action]
                bonus = torch.relu(previous_q - self.previous_v(observation)[:, 0])
            rest = self.gamma**steps * (1 - terminal) * self.target_v(next_observation)[:, 0]
            v_target = g + rest
            q_target = bonus + rewards[:, 0] + self.gamma * g_after + rest

        self.v_optimizer.zero_grad()
        ((self.v(observation)[:, 0] - v_target) ** 2 / 2).mean().backward()
        self.v_optimizer.step()

        self.q_optimizer.zero_grad()
        ((self.q(observation)[rows, action] - q_target) ** 2 / 2).mean().backward()
        self.q_optimizer.step()

        with torch.no_grad():
            for target, online in zip(self.target_v.parameters(), self.v.parameters(), strict=True):
                target += self.tau * (online - target)
        return v_target, q_target
