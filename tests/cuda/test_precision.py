"""``bf16-mixed`` rounds the hidden layers, and nothing after them."""

import pytest
import torch
from lightning import Callback
from torch import nn

from pomdp_rl.algorithms import PPO
from pomdp_rl.networks import LSTM
from pomdp_rl.networks.heads import DenseHead, DuelingHead
from tests.cuda.cases import ONE_LOSS, every_device, run
from tests.support.training import fit

BF16 = {"precision": "bf16-mixed"}


@every_device
@pytest.mark.parametrize("head", [DenseHead, DuelingHead])
def test_large_values_keep_their_small_differences(head, device):
    layers = head(2, [4], 2).to(device)
    for weight in layers.parameters():
        nn.init.zeros_(weight)
    if head is DenseHead:
        layers[-1].bias.data += torch.tensor([99.99, 100.01], device=device)
    else:
        layers.value[-1].bias.data += 100
        layers.advantage[-1].bias.data[1] = 0.02
    with torch.autocast(device, torch.bfloat16):
        q = layers(torch.ones(1, 2, device=device))
    assert q[0].tolist() == pytest.approx([99.99, 100.01], abs=1e-4)


class Compare(Callback):
    """Works out the first update's loss in float32 too."""

    def on_train_batch_start(self, trainer, model, batch, index):
        if trainer.global_step == 0:
            self.exact = model.training_step(batch)

    def on_train_batch_end(self, trainer, model, outputs, batch, index):
        if trainer.global_step == 1:
            self.rounded = outputs


@every_device
@pytest.mark.parametrize("name", ONE_LOSS)
def test_losses_and_targets_are_float32_and_near_the_exact_ones(name, device):
    run(name, device, [compare := Compare()], steps=32, **BF16)
    exact = compare.exact if isinstance(compare.exact, dict) else {"loss": compare.exact}
    torch.testing.assert_close(compare.rounded, exact, atol=0.02, rtol=0.02)  # and their dtypes
    assert compare.rounded["loss"] != exact["loss"]


@every_device
@pytest.mark.parametrize(
    ("env", "options", "tolerance"),
    [
        pytest.param("Echo-v0", {"initial_std": 0.03}, 0.001, id="narrow Gaussian"),
        pytest.param("Recall-v0", {}, 0.05, id="categorical"),
        pytest.param("Recall-v0", {"memory": LSTM(8)}, 0.05, id="memory"),
    ],
)
def test_the_policy_that_learns_is_the_one_that_acted(env, options, tolerance, device):
    class Ratios(Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            with trainer.precision_plugin.forward_context():
                new = model(batch)[0].log_probability(batch["action"])
            ratios.append((new - batch["log_probability"]).exp().flatten())

    ratios = []
    model = PPO(learning_rate=0.02, rollout_steps=2, epochs=1, **options)  # one update a rollout
    trainer = {"accelerator": device, "devices": 1, **BF16}
    fit(env, 512, model, [Ratios()], trainer=trainer, num_envs=16)
    ratios = torch.cat(ratios)
    assert ratios.dtype == torch.float32
    assert (ratios - 1).abs().max() < tolerance


@every_device
def test_trpo_steps_its_policy_in_float32(device):
    exact, mixed = (run("TRPO", device, steps=32, **x).lightning_module for x in ({}, BF16))
    torch.testing.assert_close(mixed.policy_weights, exact.policy_weights)
