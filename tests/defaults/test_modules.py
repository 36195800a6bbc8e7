"""A user's encoder, memory and optimiser work as they do in plain torch."""

import pytest
import torch

from pomdp_rl import load_policy
from tests.defaults.conftest import AWKWARD, LAST, QUIET, saved, score_in
from tests.support.awkward import GradientLength

TWO_ROUNDS = "--data.steps_per_round 256 --data.updates_per_round 48"
ENCODER = f"--model.encoder {AWKWARD}.Layered"
ONE_WORKER = "--data.num_workers 1 --data.num_envs 4"
in_workers = pytest.mark.xdist_group("workers")


def tensors(ending):
    return {name: x for name, x in saved()["state_dict"].items() if name.endswith(ending)}


def test_dropout_is_off_in_acting(fit, cli):
    score = fit("dqn", 4000, ENCODER, "--model.encoder.layer Dropout", pay=10)
    cli(f"test --ckpt_path {LAST}")
    assert score["success_rate"] == score_in("run/test.json")["success_rate"] == 1


def test_dropout_does_not_stop_trpo(fit):
    score = fit("trpo", 8192, ENCODER, "--model.encoder.layer Dropout --model.rollout_steps 16")
    assert score["success_rate"] > 0.9


def test_batch_statistics_move_once_an_update_and_targets_follow(fit):
    one = "--data.num_envs 1 --model.warmup_steps 64 --evaluation.every_steps 1"
    fit("dqn", 512, ENCODER, "--model.encoder.layer Norm --data.steps_per_round 256", one)
    assert [int(x) for x in tensors("num_batches_tracked").values()] == [(512 - 64) // 16] * 2
    online, target = tensors("running_var").values()
    assert torch.equal(online, target)
    assert (online != 1).any()


@pytest.mark.parametrize(
    ("config", "more", "updates"),
    [
        ("arm", f"--model.td_lambda null --model.cache_steps 999 {TWO_ROUNDS}", 96),
        ("ppo", "--model.rollout_steps 8", 12),
        ("bdqn", "--model.warmup_steps 256 --model.refit_steps 64 --model.steps_per_update 64", 4),
        pytest.param("a3c", f"{ONE_WORKER} --model.rollout_steps 32", 4, marks=in_workers),
    ],
)
def test_no_other_pass_changes_them(fit, config, more, updates):
    fit(config, 512, ENCODER, "--model.encoder.layer Norm", more, wait=2)
    assert {int(x) for x in tensors("num_batches_tracked").values()} == {updates}


@pytest.mark.parametrize(
    ("config", "more"),
    [
        *((name, "") for name in ("arm", "ppo", "trpo")),
        ("dqn", "--model.warmup_steps 32"),
        pytest.param("a3c", ONE_WORKER, marks=in_workers),
    ],
)
def test_a_users_modules_keep_their_weights(fit, config, more):
    fit(config, 128, ENCODER, f"--model.memory {AWKWARD}.Preset", more)
    frozen = tensors(("encoder.1.weight", "frozen.weight"))
    assert len(frozen) >= 2
    assert all((weight == 0.25).all() for weight in frozen.values())
    assert load_policy(LAST).act([1.0]) in (0, 1)


def test_each_parameter_group_keeps_its_learning_rate(fit, cli):
    def rates():
        return [group["lr"] for group in saved()["optimizer_states"][0]["param_groups"]]

    model = f"--model.class_path {AWKWARD}.TwoRates --model.learning_rate_decay_fraction 1"
    fit("ppo", 256, model, "--model.rollout_steps 4 --data.steps_per_round 128")
    assert rates() == pytest.approx([1e-6 / 2, 1e-2 / 2])  # the last round began half way
    cli(f"fit --ckpt_path {LAST} --total_steps 512 {QUIET}")
    assert rates() == pytest.approx([1e-6 / 4, 1e-2 / 4])


@pytest.mark.parametrize(
    "clipping",
    [
        "--trainer.gradient_clip_val 0.001 --trainer.precision bf16-mixed",
        f"--model.class_path {AWKWARD}.TwoRates --model.max_grad_norm 0.001",
    ],
)
def test_every_gradient_is_clipped(fit, monkeypatch, clipping):
    monkeypatch.setattr(GradientLength, "longest", 0.0)
    fit("ppo", 128, clipping, f"--trainer.callbacks [{AWKWARD}.GradientLength]")
    assert GradientLength.longest == pytest.approx(0.001, rel=0.01)


def test_trpo_names_its_own_key_for_clipping(fit):
    assert "model.max_grad_norm" in fit("trpo", 64, "--trainer.gradient_clip_val 1", status=2)


@pytest.mark.parametrize("memory", ["null", "GRU --model.memory.size 4"])
def test_trpo_leaves_the_users_cudnn_settings_alone(fit, monkeypatch, memory):
    grad, seen = torch.autograd.grad, set()

    def spy(*arguments, **keywords):
        seen.add((torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic))
        return grad(*arguments, **keywords)

    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.autograd, "grad", spy)
    fit("trpo", 64, f"--model.memory {memory}")
    assert seen == {(False, True)}
    assert torch.backends.cudnn.enabled
