"""A policy and a value function, as one network or as two."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pomdp_rl.networks.encoders.recipes import Encoder
from pomdp_rl.networks.heads import DenseHead
from pomdp_rl.networks.memories.recurrent import Memory
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.precision import without_autocast
from pomdp_rl.spaces.actor import Inputs, Window
from pomdp_rl.spaces.spec import AgentSpec

FIRST_POLICY_SCALE = 0.01  # so that training starts from an even policy


class ActorCritic(nn.Module):
    """With two networks, the state is the policy's and then the value's."""

    def __init__(
        self,
        spec: AgentSpec,
        encoder: Encoder | None,
        hidden_sizes: Sequence[int],
        memory: Memory | None,
        shared_trunk: bool,
    ) -> None:
        super().__init__()
        self._width = width = spec.actions.width
        self._is_continuous = spec.actions.is_continuous
        self.actor = Network(spec, encoder, hidden_sizes, width + shared_trunk, memory)
        self.critic = None if shared_trunk else Network(spec, encoder, hidden_sizes, 1, memory)
        self._split = self.actor.state_size
        self.state_size = self._split * (1 if shared_trunk else 2)
        assert isinstance(self.actor.head, DenseHead)
        with torch.no_grad():
            self.actor.head[-1].get_parameter("weight")[:width] *= FIRST_POLICY_SCALE

    def step(self, inputs: Inputs, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One decision's policy outputs and value, and the state for the next."""
        if self.critic is None:
            outputs, state = self.actor.step(inputs, state)
            return outputs[:, :-1], outputs[:, -1], state
        outputs, actor_state = self.actor.step(inputs, state[:, : self._split])
        value, critic_state = self.critic.step(inputs, state[:, self._split :])
        return outputs, value[:, 0], torch.cat([actor_state, critic_state], dim=-1)

    def forward(self, seen: Inputs | Window, state: Tensor) -> tuple[Tensor, Tensor]:
        """The policy outputs and the value at each step of a minibatch."""
        if self.critic is None:
            outputs = self._actor_outputs(seen, state)
            return outputs[:, :-1], outputs[:, -1]
        return self.policy(seen, state), self.value(seen, state)

    def policy(self, seen: Inputs | Window, state: Tensor) -> Tensor:
        return self._actor_outputs(seen, state[:, : self._split])[:, : self._width]

    def value(self, seen: Inputs | Window, state: Tensor) -> Tensor:
        assert self.critic is not None
        return _outputs(self.critic, seen, state[:, self._split :])[:, 0]

    def _actor_outputs(self, seen: Inputs | Window, state: Tensor) -> Tensor:
        if not self._is_continuous:
            return _outputs(self.actor, seen, state)
        # A narrow Gaussian magnifies the rounding of its mean into ratios as wide as PPO's clip.
        with without_autocast(state.device):
            return _outputs(self.actor, seen, state)


def _outputs(network: Network, seen: Inputs | Window, state: Tensor) -> Tensor:
    return network.unroll(seen, state)[0] if isinstance(seen, Window) else network(seen)
