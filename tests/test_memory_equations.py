"""Each memory's equations, on numbers worked by hand."""

from math import atanh, log, pi, sin, sqrt

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from pomdp_rl.networks import (
    DARQN,
    FFM,
    FRMQN,
    LRU,
    MQN,
    AttentionLSTM,
    GatedLRU,
    GatedTransformer,
    MinGRU,
)
from pomdp_rl.networks.memories.delta_net import delta_rule

NEARLY = {"atol": 1e-4, "rtol": 0}  # layer normalisation adds a little to the variance


def with_weights(layer, weights):
    """Those not given are zero, but for layer normalisation's."""
    for name, weight in layer.requires_grad_(False).named_parameters():
        if "norm" not in name:
            weight.copy_(torch.as_tensor(weights.pop(name, 0)))
    assert not weights
    return layer


def step_through(layer, steps):
    state, outputs = torch.zeros(1, layer.state_size), []
    for features in steps:
        output, state = layer(tensor([[features]], dtype=torch.float32), state)
        outputs.append(output[0, 0])
    return torch.stack(outputs), state[0]


def test_the_gated_lru_turns_fades_and_keeps_a_variance():
    # g = 0.6, so b = 1 is written as 0.8. A quarter turn later, 0.6 of it is left.
    weights = {"into.bias": [0, 0, 1, 0, 0, 0, 0, 0], "gate_bias": log(1.5), "angle": pi / 2}
    layer = with_weights(GatedLRU(2).build(1), {f"blocks.0.{k}": x for k, x in weights.items()})
    assert_close(step_through(layer, [[0], [0]])[1], tensor([0.8, 0, 0.48, 0]), **NEARLY)


def test_the_min_gru_moves_towards_its_candidate():
    # z = 1/4 and c = 8: 2, and then 3/4 × 2 + 2.
    weights = {"blocks.0.into.bias": [0, 0, 8, 0], "blocks.0.gate_bias": log(3)}
    layer = with_weights(MinGRU(2, layers=1).build(1), weights)
    assert_close(step_through(layer, [[0], [0]])[1], tensor([3.5, 0]))


def test_ffm_turns_each_trace_at_each_period():
    # u = 4 σ(0) = 2. It halves, and turns by nothing and by a quarter.
    weights = {"into.bias": [4, 0, 0, 0, 0, 0], "fading": log(2), "angle": [0, pi / 2]}
    layer = FFM(2, traces=1, periods=2).build(1)
    layer = with_weights(layer, {f"blocks.0.{k}": x for k, x in weights.items()})
    assert_close(step_through(layer, [[0], [0]])[1], tensor([3.0, 2, 0, 1]))


def test_the_delta_rule_overwrites_a_key_and_leaves_the_others():
    # Key 0 takes 4 and key 1 takes 6. Both halve, and key 0 moves half way from 2 to 10. Then the
    # table is emptied, and key 1 takes 1.
    keys, values = torch.eye(2)[[0, 1, 0, 1]], tensor([[4.0], [6], [10], [1]])
    strength, decay, carries = tensor([[1, 1, 0.5, 1], [1, 1, 0.5, 1], [1, 1, 1, 0]])[..., None]
    steps = torch.ones(4, 2), keys, values, strength, decay.log(), carries
    read, table = delta_rule(*steps, torch.zeros(2, 1))
    assert_close((read, table), (tensor([[4.0], [10], [6 + 3], [1]]), tensor([[0.0], [1]])))


def test_the_lru_turns_and_fades():
    weights = {
        "embed.weight": [[1], [-1]],  # u = (1, −1)
        "into": [[1, 0, 0, 0], [0, 0, 0, 0]],
        "log_decay": log(log(2)),  # λ = i/2
        "log_phase": log(pi / 2),
        "log_gain": log(3),
    }
    _, state = step_through(with_weights(LRU(2).build(1), weights), [[1], [1]])
    assert_close(state, tensor([3, 1.5, 0, 0]), **NEARLY)


def test_the_lru_starts_at_its_radius_and_keeps_a_variance():
    layer = LRU(2, min_radius=0.6, max_radius=0.6).build(1)
    assert_close(layer.log_decay.exp(), tensor([-log(0.6)] * 2))
    assert_close(layer.log_gain.exp(), tensor([0.8] * 2))


@pytest.mark.parametrize(
    "weights",
    [
        pytest.param(
            {
                "blocks.0.lag.weight": torch.eye(2),
                "blocks.0.lag_bias": [log(3) * sqrt(2) / sin(1), 0],
            },
            id="by lag: sin 1 and sin 0",
        ),
        pytest.param(
            {
                "blocks.0.key_and_value.weight": torch.eye(4, 2),
                "blocks.0.content_bias": [log(3) / sqrt(2), 0],
            },
            id="by content: 1 and −1",
        ),
    ],
)
def test_the_transformers_scores_differ_by_log_3(weights):
    layer = GatedTransformer(2, span=1, heads=1).build(1)
    step_through(with_weights(layer, {"embed.weight": [[1], [-1]], **weights}), [[1], [-1]])
    assert_close(layer.attention, tensor([[3 / 4, 1 / 4]]), **NEARLY)


def test_the_transformers_gate_starts_nearly_shut():
    gate = GatedTransformer(1, heads=1).build(1).blocks[0].first_gate
    with_weights(gate, {"of_reset.weight": 2 * atanh(0.5), "bias": gate.bias.detach().clone()})
    # r = 1/2, so the candidate is 1/2; z = σ(−2) = 0.1192.
    assert_close(gate(torch.ones(1), torch.zeros(1)), tensor([0.8808 + 0.1192 / 2]), **NEARLY)


def test_attention_weighs_an_lstms_outputs_by_content_and_lag():
    bias = [2 * log(2), 0, 0, 0, 0, log(3 / 2)]  # the query, which √4 divides; lags 0 and 1
    layer = with_weights(AttentionLSTM(4, span=1).build(4), {"query.bias": bias})
    layer.lstm.forward = lambda features, state: (features, state)
    outputs, _ = step_through(layer, [[2, 0, 0, 0], [1, 0, 0, 0]])
    assert_close(outputs[1, ::4], tensor([1, 1.75]))  # 2² × 3/2 : 2¹, or 3 : 1, of 2 and 1


def test_darqn_looks_where_its_state_says():
    weights = {"of_place.weight": 1, "of_hidden.weight": 1, "score.weight": 2 * log(3)}
    layer = with_weights(DARQN(1).build_on_grid(2, (1, 2, 1)), weights)
    layer.cell.forward = lambda glimpse, state: (glimpse, state[1])
    a = atanh(0.5)
    outputs, _ = step_through(layer, [[a, a], [-a, 0]])
    assert_close(layer.attention, tensor([[[1 / 4, 3 / 4]]]))  # h = a, so tanh gives 0 and 1/2
    assert_close(outputs, tensor([[a], [-a / 4]]))


def test_mqn_reads_earlier_frames_alone_by_unscaled_products():
    weights = {
        "context.linear.weight": [[log(3)], [0]],  # h = (e log 3, 0)
        "key_and_value.weight": [[1], [0], [-4], [-4]],  # k = (e, 0), v = −4e
    }
    outputs, _ = step_through(with_weights(MQN(2, span=2).build(1), weights), [[1], [2], [1]])
    # Nothing; then the first; then 3 : 9 of the two. The first half of the units is rectified.
    assert_close(outputs, tensor([[0, 0], [0, -4], [0, -4 / 4 - 8 * 3 / 4]]))


def test_frmqn_is_fed_its_last_read():
    weights = {"key_and_value.weight": [[0], [0], [1], [1]], "of_context.weight": torch.eye(2)}
    layer = with_weights(FRMQN(2, span=1).build(1), weights)
    layer.cell.forward = lambda inputs, state: (10 * inputs[:, 1:], state[1])
    outputs, _ = step_through(layer, [[1], [2], [3]])
    assert outputs[:, 1].tolist() == [0, 1, 10 + 2]
