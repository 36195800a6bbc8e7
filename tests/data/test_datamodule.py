import gymnasium
import numpy as np
import pytest
from lightning import Callback, Trainer

from pomdp_rl import UserError
from pomdp_rl.algorithms import ARM
from pomdp_rl.callbacks import Curriculum
from pomdp_rl.data import EnvDataModule
from tests.support.toy_envs import Noise
from tests.support.training import fit

NOISE = {"env_kwargs": {"shape": (20, 20)}}


@pytest.mark.parametrize(
    ("total_steps", "num_envs", "env_steps", "updates"),
    [
        pytest.param(192, 4, [64, 128, 192], [10, 14, 18], id="whole rounds"),
        pytest.param(160, 4, [64, 128, 160], [10, 14, 16], id="half a round gets half the updates"),
        pytest.param(130, 5, [65, 130], [10, 14], id="rounds take whole steps of all envs"),
        pytest.param(1, 4, [4], [1], id="so does the total"),
    ],
)
def test_rounds(total_steps, num_envs, env_steps, updates):
    Noise.logs.clear()
    rows = fit("Noise-v0", total_steps, num_envs=num_envs, first_round_updates=10, **NOISE).logger
    assert (rows.column("env_steps"), rows.column("updates")) == (env_steps, updates)
    assert sum(map(len, Noise.logs)) == env_steps[-1]
    ends = sum(step.terminated or step.truncated for log in Noise.logs for step in log)
    assert rows.column("episodes")[-1] == ends


def test_a_round_is_collected_only_after_the_last_one_is_fitted():
    class Spy(Callback):
        def on_train_batch_end(self, trainer, *_):
            collected.append(trainer.datamodule.clock.env_steps)

    collected = []
    fit("CartPole-v1", 192, callbacks=[Spy()], updates_per_round=2)
    assert collected == [64, 64, 128, 128, 192, 192]


def test_environments_differ_within_a_run_and_between_neighbouring_seeds():
    Noise.logs.clear()
    for seed in (0, 1):
        fit("Noise-v0", 4, seed=seed, **NOISE)
    assert len({log[0].reward for log in Noise.logs}) == 8


def test_environments_are_closed_after_an_error(monkeypatch):
    class Fails(Callback):
        def on_train_batch_end(self, *_):
            raise RuntimeError("stop")

    closed = []
    monkeypatch.setattr(Noise, "close", lambda env: closed.append(env.log))
    with pytest.raises(RuntimeError, match="stop"):
        fit("Noise-v0", 64, callbacks=[Fails()], **NOISE)
    assert len([log for log in closed if log]) == 4


def test_environments_are_closed_if_a_later_one_cannot_be_made(monkeypatch):
    made, closed, make = [], [], Noise.__init__

    def make_only_four(env):
        if len(made) == 4:
            raise OSError("port in use")
        make(env)
        made.append(env)

    monkeypatch.setattr(Noise, "__init__", make_only_four)
    monkeypatch.setattr(Noise, "close", lambda env: closed.append(env))
    with pytest.raises(OSError, match="port in use"):
        fit("Noise-v0", 64)
    assert {*closed} == {*made}


@pytest.mark.parametrize(
    ("env", "env_kwargs", "message"),
    [
        ("Pendulum-v1", {}, "ARM needs Discrete actions.*not Box"),
        ("Noise-v0", {"shape": (3, 20, 3)}, "data.image_layout"),
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("no_such_module:Env-v0", {}, "no_such_module"),
        ("CartPole-v1", {"wind": 1}, "wind"),
    ],
)
def test_an_unusable_environment_is_refused(env, env_kwargs, message):
    with pytest.raises(UserError, match=message):
        fit(env, 64, env_kwargs=env_kwargs)


def test_levels_must_share_their_spaces():
    curriculum = Curriculum([{"size": 32}, {"size": 48}], steps_per_level=10)
    with pytest.raises(UserError, match="size=48 has"):
        fit("pomdp_rl/Curriculum-v0", 64, callbacks=[curriculum])


def test_training_without_the_data_module_is_refused():
    with pytest.raises(UserError, match="EnvDataModule"):
        Trainer(logger=False, max_epochs=1).fit(ARM(), train_dataloaders=[1])


def test_the_spec_is_the_environments():
    spec = EnvDataModule("CartPole-v1", 10).spec
    assert spec.observation_space == gymnasium.make("CartPole-v1").observation_space


def test_grey_weighs_red_green_and_blue():
    spec = EnvDataModule("Noise-v0", 10, {"shape": (1, 4, 3)}, greyscale=True).spec
    pixels = np.array([[[[200, 0, 0], [0, 200, 0], [0, 0, 200], [255, 255, 255]]]], np.uint8)
    assert spec.observations.frames(pixels)["image_0"].tolist() == [[[60, 117, 23, 255]]]
    with pytest.raises(UserError, match="greyscale needs RGB or grey images"):
        fit("CartPole-v1", 64, greyscale=True)
