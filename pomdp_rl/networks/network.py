"""From a trajectory to outputs at each of its steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.core.devices import to_device, without_autocast
from pomdp_rl.core.errors import UserError
from pomdp_rl.networks.encoders.module import Module
from pomdp_rl.networks.encoders.parts import build_encoder
from pomdp_rl.networks.encoders.recipes import Encoder, Maps
from pomdp_rl.networks.heads import DenseHead
from pomdp_rl.networks.memories.base import Memory
from pomdp_rl.networks.modes import eval_mode, is_bundled, modal_layers
from pomdp_rl.networks.preprocessing import REWARD_FEATURES
from pomdp_rl.spaces.side_inputs import PRIVILEGED
from pomdp_rl.spaces.spec import AgentSpec

# On a CPU, torch builds and keeps a convolution's kernels for each size of batch that it meets.
STEPS_MULTIPLE = 16

Inputs = Mapping[str, Tensor]  # a trajectory, or those of its keys that networks read
Head = Callable[[int, Sequence[int], int], nn.Module]


class Network(nn.Module):
    """An encoder, whose output joins the past actions and reward, then any memory, then a head.

    Args:
        state_offset: Where its part of an agent's hidden state begins.
        values: How many of its last outputs are a critic's. A second head adds to those what any
            privileged state says, so that no other output can depend on that.
        bypass: The head sees each step's own features beside the memory's output.
    """

    def __init__(
        self,
        spec: AgentSpec,
        encoder: Encoder | None,
        hidden_sizes: Sequence[int],
        outputs: int,
        memory: Memory | None = None,
        head: Head = DenseHead,
        state_offset: int = 0,
        values: int = 0,
        bypass: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(memory, Memory | None):
            raise UserError(f"memory must be a Memory such as LSTM(), not {memory!r}.")
        self.encoder, features = build_encoder(encoder, spec)
        past = {
            "previous_actions": spec.action_history * spec.actions.width,
            "previous_reward": spec.previous_reward * REWARD_FEATURES,
        }
        self._keys, self._past_keys = [*spec.observations.layout], [x for x in past if past[x]]
        features += sum(past.values())
        self.memory = None
        if memory:
            grid = self.encoder.grid if isinstance(self.encoder, Maps) else None
            self.memory = memory.build_on_grid(features, grid) if grid else memory.build(features)
        self.state_size = self.memory.state_size if self.memory else 0
        self._own_state = slice(state_offset, state_offset + self.state_size)
        self._bypass = bypass
        self.width = self.memory.output_size + bypass * features if self.memory else features
        self.head = head(self.width, hidden_sizes, outputs)
        self.privileged_head, self._values = None, slice(outputs - values, outputs)
        if values and (state := spec.side_inputs.get(PRIVILEGED)):
            self.privileged_head = DenseHead(self.width + state.size, hidden_sizes, values)
        # A user's module keeps the weights that it came with.
        for part, recipe in (self.encoder, encoder), (self.memory, memory), (self.head, self.head):
            is_ours = recipe is None or (is_bundled(recipe) and not isinstance(recipe, Module))
            if part is not None and is_ours:
                part.apply(_initialise)
        self._modal_layers = modal_layers(self)

    def forward(self, inputs: Inputs) -> Tensor:
        """The ``(B, T, outputs)`` of a preprocessed trajectory, which mean nothing on padding."""
        shape = *inputs[self._keys[0]].shape[:2], -1
        if self.memory is None:
            return self._outputs(self._features(inputs), inputs).view(shape)
        inputs = dict(inputs.items())  # a TensorDict's look-ups are slow
        if "next_hidden_state" in inputs:  # the policy's single step, after its own reset
            state = inputs["hidden_state"][:, 0, self._own_state]
            remembered, state = self.memory(features := self._features(inputs)[:, None], state)
            remembered = torch.cat([remembered, features], dim=-1) if self._bypass else remembered
            inputs["next_hidden_state"][:, self._own_state] = state
        else:
            remembered = self._unroll(inputs)
        return self._outputs(remembered.flatten(0, 1), inputs).view(shape)

    def with_next(self, batch: Any) -> tuple[Tensor, Tensor]:
        """Its outputs at each step, and with no gradient those at ``next``."""
        following, key = batch["next"], self._keys[0]
        if self.memory and following[key] is batch[key] and not self._modal_layers:
            outputs = self(following.exclude("index"))  # the same sequence, run further
            return outputs, outputs.detach().take_along_dim(following["index"][..., None], dim=1)
        with torch.no_grad(), eval_mode(self._modal_layers):
            later = self(following)
        return self(batch), later

    def _outputs(self, features: Tensor, inputs: Inputs) -> Tensor:
        outputs = self.head(features)
        if self.privileged_head is None or (state := side_input(inputs, PRIVILEGED)) is None:
            return outputs
        informed = self.privileged_head(torch.cat([features, state.flatten(0, 1)], dim=-1))
        margins = self._values.start, outputs.shape[-1] - self._values.stop
        return outputs + nn.functional.pad(informed, margins)

    def _unroll(self, inputs: Inputs) -> Tensor:
        assert self.memory is not None
        valid, is_first = inputs["valid"].cpu().numpy(), inputs["is_first"].cpu().numpy()
        features = self._features_where(inputs, valid)
        state = features.new_zeros(len(valid), self.state_size)
        if "hidden_state" in inputs:
            state = inputs["hidden_state"][:, 0, self._own_state]
        start, is_first = 0, is_first & valid
        if "burn_in" in inputs and (burn_in := inputs["burn_in"].cpu().numpy()).any():
            start = int(burn_in.sum(1).max())
            with torch.no_grad(), eval_mode(self._modal_layers):
                earlier = self._features_where(inputs, burn_in)[:, :start]
                with without_autocast(state.device):
                    _, state = self.memory(earlier, state)
        with without_autocast(state.device):  # rounding would build up along a sequence
            if is_first[:, start + 1 :].any():
                outputs = self.memory.across_episodes(
                    features[:, start:], state, is_first[:, start:]
                )
            else:
                is_new = to_device(is_first[:, start, None], state.device)
                outputs, _ = self.memory(features[:, start:], state.masked_fill(is_new, 0))
        outputs = nn.functional.pad(outputs, (0, 0, start, 0)) if start else outputs
        outputs = torch.cat([outputs, features], dim=-1) if self._bypass else outputs
        if "index" in inputs:
            outputs = outputs.take_along_dim(inputs["index"][..., None], dim=1)
        return outputs

    def _features_where(self, inputs: Inputs, mask: np.ndarray) -> Tensor:
        """``(B, T, features)`` in float32. Only the masked steps are encoded; the rest are 0."""
        if mask.all():
            return self._features(inputs).float().unflatten(0, mask.shape)
        steps, device = np.flatnonzero(mask), inputs[self._keys[0]].device
        rounds_up = isinstance(self.encoder, Maps) and device.type == "cpu"
        encoded = np.resize(steps, len(steps) + rounds_up * (-len(steps) % STEPS_MULTIPLE))
        features = self._features(inputs, to_device(encoded, device))[: len(steps)].float()
        grid = features.new_zeros(mask.size, features.shape[-1])
        return grid.index_copy(0, to_device(steps, device), features).unflatten(0, mask.shape)

    def _features(self, inputs: Inputs, steps: Tensor | None = None) -> Tensor:
        def flat(key: str) -> Tensor:
            values = inputs[key].flatten(0, 1)
            return values if steps is None else values.index_select(0, steps)

        features = self.encoder(*map(flat, self._keys))
        if self._past_keys:
            features = torch.cat([features, *map(flat, self._past_keys)], dim=-1)
        return features


def side_input(inputs: Inputs, key: str) -> Tensor | None:
    """Any mask or privileged state, at the steps for which a network gives its outputs."""
    values, index = inputs.get(key, None), inputs.get("index", None)
    return values if values is None or index is None else values.take_along_dim(index[..., None], 1)


def _initialise(layer: nn.Module) -> None:
    """As the ARM authors' code does; kernels are also laid out channels last, which is faster."""
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
        bound = math.sqrt(6 / (layer.weight[0].numel() + len(layer.weight)))
        nn.init.uniform_(layer.weight, -bound, bound)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
        layer.weight.data = layer.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
