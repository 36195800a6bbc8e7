"""What every memory must keep to."""

import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError
from pomdp_rl.algorithms import ARM, PPO, TRPO
from pomdp_rl.evaluation.panels import Moment, draw_panel
from pomdp_rl.evaluation.recording import record_episode
from pomdp_rl.networks import (
    DARQN,
    FFM,
    FRMQN,
    GRU,
    LRU,
    LSTM,
    MQN,
    RMQN,
    AttentionLSTM,
    Convolutional,
    GatedDeltaNet,
    GatedLRU,
    GatedTransformer,
    MinGRU,
)
from tests.support.collecting import Player
from tests.support.training import fit, small_dqn

SPAN, FEATURES, GRID = 3, 14, (2, 2, 3)  # the grid leaves two features for past actions
MEMORIES = [
    LSTM(8), GRU(8), LRU(8), GatedTransformer(8, SPAN, layers=2, heads=2), AttentionLSTM(8, SPAN),
    MQN(8, SPAN), RMQN(8, SPAN), FRMQN(8, SPAN), DARQN(8),
    GatedLRU(8, layers=2), MinGRU(8), FFM(8, traces=3, periods=2), GatedDeltaNet(8, 2, layers=2),
]  # fmt: skip
every_memory = pytest.mark.parametrize("memory", MEMORIES, ids=lambda x: type(x).__name__)
PIXELS = {"env_kwargs": {"length": 3, "pixels": True}}
TILES = Convolutional((4,), (8,), (8,))


def built(memory, seed=0):
    torch.manual_seed(seed)
    return memory.build_on_grid(FEATURES, GRID).double()


def run(layer, features, state=None):
    return layer(
        features, features.new_zeros(len(features), layer.state_size) if state is None else state
    )


def random_features(steps):
    return torch.randn(3, steps, FEATURES, dtype=torch.float64)


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr("pomdp_rl.networks.memories.delta_net.CHUNK_STEPS", 5)


@every_memory
def test_any_way_of_cutting_a_sequence_gives_the_same(memory):
    for seed, lengths in enumerate([[1] * 9, [2, 7], [5, 1, 3], [4, 4, 1]]):
        layer, features = built(memory, seed), random_features(9)
        outputs, state = [], None
        for part in features.split(lengths, dim=1):
            output, state = run(layer, part, state)
            outputs.append(output)
        assert_close((torch.cat(outputs, dim=1), state), run(layer, features))


@every_memory
@pytest.mark.parametrize("seed", range(3))
def test_a_sequence_across_episodes_is_the_steps_with_a_reset_at_each_start(memory, seed):
    layer, features = built(memory, seed), random_features(12).requires_grad_()
    is_first = np.random.default_rng(seed).random((3, 12)) < 0.25
    start = state = run(layer, random_features(2))[1].detach()
    outputs = []
    for step, feature in enumerate(features.split(1, dim=1)):
        output, state = run(layer, feature, state * tensor(~is_first[:, step, None]))
        outputs.append(output)
    both = layer.across_episodes(features, start, is_first), torch.cat(outputs, dim=1)
    assert_close(*both)
    assert_close(*(torch.autograd.grad(x.square().sum(), features) for x in both))


@every_memory
def test_an_output_depends_on_its_past_and_on_no_padding_or_other_sequence(memory):
    layer, features = built(memory), random_features(7).requires_grad_()
    (gradient,) = torch.autograd.grad(run(layer, features)[0][1, 3].square().sum(), features)
    reached = torch.zeros(3, 7, dtype=torch.bool)
    reached[1, :4] = True
    assert torch.equal(gradient.abs().sum(-1) > 0, reached)


@every_memory
@pytest.mark.parametrize("algorithm", ["ARM", "DQN", "PPO"])
def test_it_trains_and_an_episode_starts_with_nothing_left(memory, algorithm):
    settings = {"memory": memory, "encoder": TILES, "hidden_sizes": []}
    model = {
        "ARM": lambda: ARM(**settings),
        "DQN": lambda: small_dqn(**settings, stored_state=True, burn_in=1, steps_per_update=16),
        "PPO": lambda: PPO(**settings, rollout_steps=6, epochs=1),
    }[algorithm]()
    fit("pomdp_rl/TMaze-v0", 48, model, batch_size=8, **PIXELS)
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)

    frames = torch.randint(256, (7, 1, 24, 24, 3), dtype=torch.uint8)

    def last_figures(frames, starts):
        actor = Player(model, 1, 0)
        for step, frame in enumerate(frames):
            actor(frame, tensor([step in starts]))
        return next(iter(actor.shown.values()))

    fresh = last_figures(frames[4:], [0])
    assert torch.equal(last_figures(frames, [0, 4]), fresh)
    assert not torch.equal(last_figures(frames, [0]), fresh)


@pytest.mark.parametrize("memory", MEMORIES[-4:], ids=lambda x: type(x).__name__)
def test_trpo_finds_a_step_through_it(memory):
    model = TRPO(memory=memory, hidden_sizes=[], rollout_steps=8, cg_iterations=2, value_epochs=1)
    [share] = fit("Recall-v0", 32, model, env_kwargs={"delay": 2}).logger.column(
        "policy/step_share"
    )
    assert share > 0


@pytest.mark.parametrize(
    ("memory", "reach"),
    [(MQN(8, 3), 3), (GatedTransformer(8, 3), 3), (GatedTransformer(8, 3, 2), 6)],
)
def test_a_cache_reaches_back_its_span_for_each_layer(memory, reach):
    layer, features = built(memory), random_features(10).requires_grad_()
    (gradient,) = torch.autograd.grad(run(layer, features)[0][0, -1].square().sum(), features)
    assert (gradient[0].abs().sum(-1) > 0).tolist() == [False] * (9 - reach) + [True] * (1 + reach)


def test_darqn_needs_an_image():
    with pytest.raises(UserError, match="Convolutional"):
        fit("pomdp_rl/TMaze-v0", 64, {"memory": DARQN(8)})


@pytest.mark.parametrize(
    ("memory", "shape"), [(MEMORIES[3], (4,)), (MQN(8, 3), (4,)), (DARQN(8), (3, 3))]
)
def test_a_video_shows_the_attention(memory, shape):
    model = ARM(memory=memory, encoder=TILES, hidden_sizes=[8])
    task = fit("pomdp_rl/TMaze-v0", 16, model, **PIXELS).datamodule.tasks[0]
    moments = [*record_episode(model, task, 0, 10, render=False)]
    second = moments[1]
    assert second.attention.shape == shape
    assert second.attention.sum() == pytest.approx(1)
    assert len(shape) == 2 or not second.attention[:2].any()  # those steps never were
    assert draw_panel(second) != draw_panel(second._replace(attention=second.attention * 0))
    assert len({draw_panel(moment).size for moment in moments}) == 1


def test_a_long_attention_loses_no_step():
    def panel(weights):
        return draw_panel(Moment("", None, None, None, [], {}, None, weights))

    assert all(panel(np.eye(500)[step]) != panel(np.zeros(500)) for step in range(5))


@pytest.mark.parametrize("algorithm", [ARM, PPO, small_dqn])
def test_a_name_is_no_memory(algorithm):
    with pytest.raises(UserError, match="such as LSTM"):
        fit("pomdp_rl/TMaze-v0", 64, algorithm(memory="LSTM"))


def test_a_resume_keeps_the_span():
    fit("pomdp_rl/TMaze-v0", 16, {"memory": MQN(8, 3)}).save_checkpoint("span.ckpt")
    with pytest.raises(UserError, match=r"memory to stay .*'span': 3"):
        fit("pomdp_rl/TMaze-v0", 32, {"memory": MQN(8, 4)}, ckpt_path="span.ckpt")
