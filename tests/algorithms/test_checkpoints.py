from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from pomdp_rl import UserError, load_policy
from pomdp_rl.callbacks import Curriculum, Evaluation
from pomdp_rl.networks import Convolutional
from tests.support.collecting import Player
from tests.support.training import fit, weights

LAST = Path("checkpoints/last.ckpt")
LEVELS = [{"level": 1}, {"level": 2}, {"level": 3}]


def fit_minecraft(total_steps=128, model=None, **settings):
    model = {"encoder": Convolutional((4,), (4,), (4,)), **(model or {})}
    callbacks = [Curriculum(LEVELS, steps_per_level=100), Evaluation(episodes=0)]
    history = {"frame_stack": 3, "action_history": 2, "env_kwargs": {"size": 16}}
    return fit("pomdp_rl/Curriculum-v0", total_steps, model, callbacks, **history, **settings)


def random_frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 16, 16, 3), np.uint8)


def test_a_loaded_policy_acts_as_the_trained_one():
    actor = Player(fit_minecraft().lightning_module, 1, seed=5)
    policy = load_policy(LAST, seed=5)
    expected, actions = [], []
    for time, frame in enumerate(random_frames(60)):
        if is_first := time % 4 == 0:
            policy.reset()
        actions.append(policy.act(frame))
        expected.append(int(actor(torch.tensor(frame[None]), torch.tensor([is_first]))["action"]))
    assert actions == expected
    assert len(set(actions)) > 1


def test_make_env_is_the_training_environment_with_overrides():
    fit_minecraft()
    policy = load_policy(LAST)
    assert policy.make_env().spec.kwargs == {"size": 16, "level": 1}
    assert policy.make_env(level=5).spec.kwargs == {"size": 16, "level": 5}


def test_actions_belong_to_a_space_that_does_not_start_at_zero():
    fit("Recall-v0", 64, callbacks=[Evaluation(episodes=0)], env_kwargs={"start": 10})
    assert load_policy(LAST).act([0.0, 1.0, 0.0]) in gymnasium.spaces.Discrete(3, start=10)


@pytest.mark.parametrize("observation", [np.zeros((84, 84, 3), np.uint8), np.zeros((16, 16, 3))])
def test_a_wrong_observation_is_refused(observation):
    fit_minecraft()
    with pytest.raises(UserError, match=r"uint8 observation of shape \(16, 16, 3\)"):
        load_policy(LAST).act(observation)


def test_ordinary_slips_in_acting_are_named(monkeypatch):
    fit("CartPole-v1", 64, callbacks=[Evaluation(episodes=0)])
    monkeypatch.setenv("HOME", str(Path.cwd()))
    policy = load_policy(f"~/{LAST}", seed=np.int64(3))
    with pytest.raises(UserError, match="observation alone"):
        policy.act(policy.make_env().reset())
    with pytest.raises(UserError, match="holds nan, and must be finite"):
        policy.act([0, 0, 0, np.nan])


def test_the_file_holds_plain_types_a_version_and_no_module_path():
    fit_minecraft()
    description = torch.load(LAST, weights_only=True)["pomdp_rl"]
    assert (description["format_version"], description["algorithm"]) == (6, "ARM")
    assert description["arguments"]["encoder"]["class"] == "Convolutional"


def test_loading_leaves_the_callers_random_stream_alone():
    fit_minecraft()
    before = torch.get_rng_state()
    load_policy(LAST).act(random_frames(1)[0])
    assert torch.equal(before, torch.get_rng_state())


def test_a_resumed_run_keeps_its_weights_clock_level_and_optimiser():
    first = fit_minecraft(128, first_round_updates=7)
    second = fit_minecraft(256, {"learning_rate": 0.0}, first_round_updates=7, ckpt_path=LAST)
    assert torch.equal(*(weights(x)[:100] for x in (first, second)))
    assert second.logger.column("env_steps") == [192, 256]
    assert second.logger.column("updates") == [15, 19]
    assert second.logger.column("curriculum/level")[-1] == 2
    assert {x["step"].item() for x in second.optimizers[0].state.values()} == {19}


def test_a_resumed_run_does_not_act_uniformly_again():
    fit_minecraft(128)
    assert fit_minecraft(192, ckpt_path=LAST).logger.column("policy/entropy")[0] < np.log(4) - 0.01


def test_a_finished_run_asks_for_more_steps():
    fit_minecraft(128)
    with pytest.raises(UserError, match="Raise total_steps"):
        fit_minecraft(128, ckpt_path=LAST)


def test_other_networks_cannot_resume():
    fit_minecraft(64)
    with pytest.raises(UserError, match="not those that the config builds"):
        fit_minecraft(128, {"hidden_sizes": [7]}, ckpt_path=LAST)


def rewrite(**changes):
    contents = torch.load(LAST)
    contents["pomdp_rl"].update(changes)
    torch.save(contents, LAST)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: LAST.unlink(), "no checkpoint at"),
        (lambda: LAST.write_bytes(LAST.read_bytes()[:5000]), "damaged"),
        (lambda: LAST.write_text("not a checkpoint"), "damaged"),
        (lambda: torch.save({"state_dict": {}}, LAST), "not a pomdp-rl checkpoint"),
        (lambda: rewrite(format_version=99), "Upgrade pomdp-rl"),
        (lambda: rewrite(algorithm="elsewhere:Agent"), "cannot be imported"),
        (lambda: rewrite(algorithm="pathlib:Path"), "which is no Algorithm"),
    ],
)
def test_a_bad_file_is_refused(spoil, message):
    fit("CartPole-v1", 64, callbacks=[Evaluation(episodes=0)])
    spoil()
    with pytest.raises(UserError, match=message):
        load_policy(LAST)
