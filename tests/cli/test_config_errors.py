from pathlib import Path

import pytest

from pomdp_rl import UserError
from pomdp_rl.experiments.config.loading import load_config


def refusal(cli, text):
    Path("mine.yaml").write_text(f"extends: dqn.yaml\ntotal_steps: 16\n{text}\n")
    error = cli("fit --config mine.yaml --run_dir run --wandb.mode disabled", status=2).err
    assert not Path("run").exists()
    return error


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("totl_steps: 9", "total_steps"),
        ("seed: 1", "seed_everything or data.seed"),
        ("gama: 0.9", "model.gamma"),
        ("model: {lr: 0.1}", "model.learning_rate"),
        ("model: {batch_size: 8}", "data.batch_size"),
        ("model: {memory: {class_path: LSTM, siz: 1}}", "model.memory.size"),
        ("model: {memory: LSTN}", "LSTM"),
        ("model: {memory: None}", "null"),
        ("model: {loss: hubber}", "huber"),
        ("trainer: {max_epoch: 1}", "trainer.max_epochs"),
        ("data: {env_kwargs: {max_episode_step: 9}}", "max_episode_steps"),
        ("data: {wrappers: [Flickr]}", "Flicker"),
        ("data: {wrappers: [{class_path: Flicker, probabilty: 0.1}]}", "probability"),
    ],
)
def test_the_nearest_name_is_suggested(cli, text, meant):
    assert refusal(cli, text).endswith(f" Did you mean {meant}?\n")


def test_arguments_without_a_class_ask_for_one(cli):
    error = cli("fit --config ppo --model.memory null --model.memory.size 32", status=2).err
    assert error.startswith(
        "error: model.memory: it has arguments and no class. Add --model.memory"
    )
    assert "LSTM" in error


def test_nothing_is_suggested_when_nothing_is_near(cli):
    assert refusal(cli, "model: {zebra: 1}") == "error: model: Option 'zebra' is not accepted.\n"


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("model.gamma", "1.5", " must be between 0 and 1, not 1.5"),
        ("model.gamma", ".nan", " must be a number, not nan"),
        ("model.gamma", "0,99", ": Expected a number, not '0,99'. Write numbers as in 0.99"),
        ("model.learning_rate", ".inf", " must be finite"),
        ("model.learning_rate", "", " needs a value"),
        ("model.hidden_sizes", "[1e1, 2.5]", ": Expected a whole number, not 2.5"),
        ("model.hidden_sizes", "64", ": Expected a list in brackets"),
        ("seed_everything", "5e9", " must be from 0 to 4294967295"),
        ("trainer.accumulate_grad_batches", "0", " must be at least 1"),
        ("trainer.max_epochs", "0", " must be at least 1"),
    ],
)
def test_an_impossible_value_is_refused_by_its_key(cli, key, value, reason):
    assert refusal(cli, f"{key}: {value}").startswith(f"error: {key}{reason}")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("# déjà vu".encode("cp1252"), "Save it as UTF-8"),
        (b"model:\n\tgamma: 1", "Indent with spaces"),
        (b"total_steps=5", "keys and values"),
        (b"extends: [arm, dqn]", "extends takes one name"),
        (b"extends: bas.yaml", "nearest are base.yaml"),
    ],
)
def test_a_file_that_cannot_be_read_gets_a_remedy(contents, message):
    Path("base.yaml").touch()
    Path("mine.yaml").write_bytes(contents)
    with pytest.raises(UserError, match=message):
        load_config(["mine.yaml"])
