"""From an agent's inputs to a row of outputs."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from pomdp_rl.core.errors import UserError
from pomdp_rl.networks.encoders.parts import build_encoder
from pomdp_rl.networks.encoders.recipes import Encoder, Maps
from pomdp_rl.networks.heads import DenseHead
from pomdp_rl.networks.memories.recurrent import Memory
from pomdp_rl.networks.modes import is_bundled
from pomdp_rl.networks.precision import without_autocast
from pomdp_rl.spaces.actor import Inputs, Window
from pomdp_rl.spaces.spec import AgentSpec

# On a CPU, torch builds and keeps a convolution's kernels for each size of batch that it meets.
STEPS_MULTIPLE = 16


class Network(nn.Module):
    """An encoder, whose output joins the past actions, then any memory, then a head."""

    def __init__(
        self,
        spec: AgentSpec,
        encoder: Encoder | None,
        hidden_sizes: Sequence[int],
        outputs: int,
        memory: Memory | None = None,
        head: Callable[[int, Sequence[int], int], nn.Module] = DenseHead,
    ) -> None:
        super().__init__()
        if not isinstance(memory, Memory | None):
            raise UserError(f"memory must be a Memory such as LSTM(), not {memory!r}.")
        self.encoder, features = build_encoder(encoder, spec)
        self._convolves = isinstance(self.encoder, Maps)
        features += spec.action_history * spec.actions.width
        self.memory = None
        if memory:
            grid = self.encoder.grid if isinstance(self.encoder, Maps) else None
            self.memory = memory.build_on_grid(features, grid) if grid else memory.build(features)
        self.state_size = self.memory.state_size if self.memory else 0
        self.head = head(
            self.memory.output_size if self.memory else features, hidden_sizes, outputs
        )
        # A user's module keeps the weights that it came with.
        for part, recipe in (self.encoder, encoder), (self.memory, memory), (self.head, self.head):
            if part is not None and (recipe is None or is_bundled(recipe)):
                part.apply(_initialise)

    def forward(self, inputs: Inputs) -> Tensor:
        """The outputs of a network that has no memory."""
        return self.head(self._features(inputs))

    def step(self, inputs: Inputs, state: Tensor) -> tuple[Tensor, Tensor]:
        """One decision's outputs, and the state for the next."""
        if self.memory is None:
            return self(inputs), state
        remembered, state = self._remember(self._features(inputs).unsqueeze(1), state)
        return self.head(remembered.squeeze(1)), state

    def unroll(self, window: Window, state: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs at each step of a window, and the last state of sequences that fill it."""
        inputs, steps = window.inputs, len(window.slots)
        if self._convolves and inputs.frames.is_cpu and (spare := -steps % STEPS_MULTIPLE):
            inputs = Inputs(*(torch.cat([x, x.new_zeros(spare, *x.shape[1:])]) for x in inputs))
        features = self._features(inputs)[:steps]
        padded = features.new_zeros(window.count * window.length, features.shape[-1])
        padded = padded.index_copy(0, window.slots, features)
        remembered, state = self._remember(padded.view(window.count, window.length, -1), state)
        return self.head(remembered.flatten(0, 1).index_select(0, window.slots)), state

    def _remember(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        assert self.memory is not None
        with without_autocast(state.device):  # rounding would build up along a sequence
            return self.memory(features.to(state.dtype), state)

    def _features(self, inputs: Inputs) -> Tensor:
        features = self.encoder(inputs.frames)
        if inputs.actions.shape[-1]:
            features = torch.cat([features, inputs.actions], dim=-1)
        return features


def _initialise(layer: nn.Module) -> None:
    """As the ARM authors' code does; kernels are also laid out channels last, which is faster."""
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
        bound = math.sqrt(6 / (layer.weight[0].numel() + len(layer.weight)))
        nn.init.uniform_(layer.weight, -bound, bound)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
        layer.weight.data = layer.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
