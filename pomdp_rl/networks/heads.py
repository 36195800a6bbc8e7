"""Heads turn features into a row of outputs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pomdp_rl.core.devices import without_autocast
from pomdp_rl.functional import dueling_q

WAKING_BIAS = 0.1


class DenseHead(nn.Sequential):
    """Dense layers with ReLUs between."""

    def __init__(self, features: int, hidden_sizes: Sequence[int], outputs: int) -> None:
        widths = [features, *hidden_sizes]
        super().__init__(*_hidden_layers(widths), Output(widths[-1], outputs))


class OpenHead(DenseHead):
    """Gives the last hidden layer too, after the outputs."""

    def forward(self, input: Tensor) -> Tensor:
        *hidden, last = self
        for layer in hidden:
            input = layer(input)
        outputs = last(input)
        return torch.cat([outputs, input.to(outputs.dtype)], dim=-1)


class DuelingHead(nn.Module):
    """The value and the advantages each have the last hidden layer to themselves."""

    def __init__(self, features: int, hidden_sizes: Sequence[int], outputs: int) -> None:
        super().__init__()
        widths = [features, *hidden_sizes[:-1]]
        self.shared = nn.Sequential(*_hidden_layers(widths))
        self.value = DenseHead(widths[-1], hidden_sizes[-1:], 1)
        self.advantage = DenseHead(widths[-1], hidden_sizes[-1:], outputs)

    def forward(self, features: Tensor) -> Tensor:
        features = self.shared(features)
        return dueling_q(self.value(features), self.advantage(features))


class Output(nn.Linear):
    """Always float32, and so is all that follows. In bfloat16, a Q of 100 moves in steps of 0.5."""

    def forward(self, input: Tensor) -> Tensor:
        with without_autocast(input.device):
            return super().forward(input.to(self.weight.dtype))


def _hidden_layers(widths: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width_in, width_out in pairwise(widths):
        layers += [nn.Linear(width_in, width_out), nn.ReLU(inplace=True)]
    return layers


def scale_outputs(network: nn.Module, factor: float, rows: slice = slice(None)) -> None:
    """Multiply what its last layers give."""
    for layer in network.modules():
        if isinstance(layer, Output):
            layer.weight[rows] *= factor
            layer.bias[rows] *= factor


def wake(head: nn.Module) -> None:
    """Open its ReLUs at an input of 0, which is what a constant one becomes when normalised."""
    for layer in head.modules():
        if type(layer) is nn.Linear:
            nn.init.constant_(layer.bias, WAKING_BIAS)
