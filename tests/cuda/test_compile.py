"""Compiling changes how an update runs, and nothing that it computes or saves."""

import os
import socket
from unittest import mock

import pytest
import torch
from lightning import Callback
from lightning.pytorch.strategies import DDPStrategy
from torch._dynamo.utils import counters
from torch.distributed import HashStore

from pomdp_rl import UserError, load_policy
from pomdp_rl.callbacks import Compile, Evaluation, ValueHistograms
from tests.cuda.cases import ONE_LOSS, make, run
from tests.support.training import fit, small_dqn


@pytest.fixture(autouse=True)
def fresh_counters():
    counters.clear()


def assert_same_run(compiled, plain, atol):
    torch.testing.assert_close(
        compiled.lightning_module.state_dict(),
        plain.lightning_module.state_dict(),
        atol=atol,
        rtol=0,
    )
    for row, expected in zip(compiled.logger.rows, plain.logger.rows, strict=True):
        assert row == pytest.approx(expected, abs=atol, rel=atol)


@pytest.mark.parametrize(
    ("name", "precision", "graphs"),
    [
        ("ARM", "32-true", 1),
        ("DQN", "32-true", 1),
        ("PPO", "bf16-mixed", 1),
        pytest.param("A2C LSTM", "32-true", 2, id="a head each for actor and critic"),
    ],
)
def test_a_run_is_the_same_and_compiles_once(name, precision, graphs):
    def train(*callbacks):
        evaluation = Evaluation(every_steps=32, episodes=3)  # acts on batches of another size
        return run(name, "cpu", [*callbacks, evaluation], precision=precision)

    plain, compiled = train(), train(Compile(backend="eager"))
    assert_same_run(compiled, plain, atol=1e-6)
    assert counters["stats"]["unique_graphs"] == graphs
    assert not counters["graph_break"]
    assert "training_step" not in vars(compiled.lightning_module)
    load_policy("checkpoints/last.ckpt")


def test_around_a_memory_only_the_batch_size_is_left_open():
    def note_shapes(graph, inputs, **_):
        examples = [node.meta["example_value"] for node in graph.graph.find_nodes(op="placeholder")]
        shapes.extend(x.shape for x in examples if torch.is_tensor(x))
        return graph

    shapes = []
    run("DRQN burn-in", "cpu", [Compile(backend=note_shapes)], steps=32)
    assert any(isinstance(shape[0], torch.SymInt) for shape in shapes)
    assert all(isinstance(side, int) for shape in shapes for side in shape[1:])


@mock.patch.dict(os.environ)  # the strategy writes its ranks there
def test_works_inside_distributed_data_parallel():
    class Wrapped(Callback):
        def on_train_start(self, trainer, model):
            assert isinstance(trainer.model, torch.nn.parallel.DistributedDataParallel)

    plain = run("ARM lambda", "cpu")
    os.environ["GLOO_SOCKET_IFNAME"] = next(x for _, x in socket.if_nameindex() if x[:2] == "lo")
    torch.distributed.init_process_group("gloo", rank=0, world_size=1, store=HashStore())
    try:
        callbacks = [Compile(backend="aot_eager"), Wrapped()]
        compiled = run("ARM lambda", "cpu", callbacks, strategy=DDPStrategy())
    finally:
        torch.distributed.destroy_process_group()
    assert_same_run(compiled, plain, atol=1e-6)
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.cuda
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("name", ONE_LOSS)
def test_inductor_gives_the_same_losses_on_a_gpu(name, mode):
    def losses(*callbacks):
        model = make(name, learning_rate=0)  # rounding could otherwise change an action
        rows = run(name, "cuda", callbacks, steps=128, model=model).logger.rows
        return [value for row in rows for key, value in row.items() if key.startswith("loss/")]

    assert losses(Compile(mode)) == pytest.approx(losses(), abs=0.01, rel=0.01)
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
def test_cuda_graphs_learn_and_leave_earlier_outputs_whole(mode, precision):
    evaluation = Evaluation(episodes=100)
    callbacks = [Compile(mode), ValueHistograms(256), evaluation]
    trainer = {"accelerator": "cuda", "devices": 1, "precision": precision}
    fit("Recall-v0", 1536, small_dqn(), callbacks, trainer=trainer, steps_per_round=256)
    assert evaluation.scores["Recall-v0"]["success_rate"] == 1


@pytest.mark.parametrize("name", ["TRPO", "A3C"])
def test_an_update_that_is_not_one_loss_is_refused(name):
    with pytest.raises(UserError, match=f"{name} cannot be compiled"):
        run(name, "cpu", [Compile()])


def test_an_unknown_mode_is_refused():
    with pytest.raises(UserError, match="default, reduce-overhead, max-autotune"):
        Compile("fast")
