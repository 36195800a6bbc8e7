"""An update never makes the host wait. Without a GPU, the meta device stands in for one."""

import sys
from contextlib import ExitStack

import pytest
import torch
from lightning import Callback
from tensordict import TensorDict
from torch.utils import _foreach_utils

from pomdp_rl.data.trajectory import moved
from tests.cuda.cases import CUDA, ONE_LOSS, run
from tests.cuda.synchronisation import no_synchronisation

META = torch.device("meta")
WAITS = {
    "item": lambda x: x.sum().item(),
    "bool": lambda x: bool(x.sum() > 0),
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu(),
    "mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
    "new_tensor": lambda x: x.new_tensor([1, 2]),
    "tensor": lambda x: torch.tensor([1, 2], device=x.device),
    "to": lambda x: torch.ones(2).to(x.device),
    "host index": lambda x: x[torch.arange(2)],
    "list index": lambda x: x[[0, 1]],
}


class LastBatch(Callback):
    def on_train_batch_start(self, trainer, model, batch, index):
        self.batch = batch


@pytest.mark.parametrize("device", ["meta", CUDA])
@pytest.mark.parametrize("wait", WAITS)
def test_the_check_catches_each_way_to_wait(wait, device):
    values = torch.ones(4, device=device)
    with pytest.raises(RuntimeError), no_synchronisation(device):
        WAITS[wait](values)


@pytest.mark.parametrize("name", ONE_LOSS)
def test_an_update_needs_no_values_and_no_copies(name, monkeypatch):
    trainer = run(name, "cpu", [last := LastBatch()], steps=32)
    model = trainer.lightning_module.to(META)
    # Torch has these kernels for meta, but leaves it off its lists.
    monkeypatch.setattr(_foreach_utils, "_get_foreach_kernels_supported_devices", lambda: ["meta"])
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
    optimizer, batch = model.configure_optimizers(), moved(last.batch, META)
    callbacks = [x for x in trainer.callbacks if x is not last]
    for callback in callbacks:
        callback.on_train_epoch_start(trainer, model)
    trainer.datamodule.clock.env_steps += 16  # a periodic copy is due

    with no_synchronisation("meta"):
        for index in range(2):  # the second adds to the first's metrics
            outputs = model.training_step(batch)
            model.optimizer_zero_grad(0, index, optimizer)
            (outputs["loss"] if isinstance(outputs, dict) else outputs).backward()
            model.on_before_optimizer_step(optimizer)
            optimizer.step()
            for callback in callbacks:
                callback.on_train_batch_end(trainer, model, outputs, batch, index)
    assert len(optimizer.state) == sum(x.requires_grad for x in model.parameters())


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", ONE_LOSS)
def test_an_update_under_lightning_never_waits(name, precision):
    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            if trainer.global_step:  # the first sets the libraries up
                watching.enter_context(no_synchronisation("cuda"))

        def on_train_start(self, trainer, model):
            model.on_train_batch_end = lambda *_: watching.close()  # after every callback's

    with ExitStack() as watching:
        assert run(name, "cuda", [Watch()], precision=precision).global_step > 1


def trajectory():
    frames = torch.arange(24, dtype=torch.uint8).view(4, 1, 6)[..., ::2]
    shown = {"image_0": frames, "valid": torch.ones(4, 1, dtype=torch.bool)}
    return TensorDict({**shown, "reward": torch.ones(4, 1), "next": shown}, [4, 1])


@pytest.mark.parametrize("device", ["meta", CUDA])
def test_frames_move_once_and_as_bytes_and_masks_stay_on_the_host(device):
    batch = moved(trajectory(), torch.device(device))
    assert batch["image_0"].dtype == torch.uint8
    assert batch["next", "image_0"] is batch["image_0"]
    assert [batch[x].device.type for x in ("image_0", "reward", "valid")] == [device, device, "cpu"]


def test_a_batch_for_the_cpu_is_left_as_it_is():
    batch = trajectory()
    assert moved(batch, torch.device("cpu")) is batch


@pytest.mark.cuda
def test_a_batch_moves_without_waiting_and_its_memory_is_free_at_once():
    batch = trajectory()
    torch.cuda.init()
    with no_synchronisation("cuda"):
        on_gpu = moved(batch, torch.device("cuda"))
    batch["image_0"].zero_()
    assert on_gpu["image_0"].flatten().tolist() == [*range(0, 24, 2)]
