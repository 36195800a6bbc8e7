"""Atari on the real emulator. Making a game, or seeding one, loads its ROM, which is slow."""

import sys

import gymnasium
import numpy as np
import pytest

from pomdp_rl import UserError
from pomdp_rl.envs.games.atari import find_rom

NOOP, FIRE = 0, 1
BACKGROUND = 87  # 0.299 × 144 + 0.587 × 72 + 0.114 × 17


def make(game="pong", **settings):
    return gymnasium.make("pomdp_rl/Atari-v0", game=game, **settings).unwrapped


def frames_played(env):
    return env.ale.getEpisodeFrameNumber()


def play_out(env, action):
    """Each step's reward and lives, then the last step's two flags."""
    rewards, lives = [], []
    while True:
        _, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        lives.append(info["lives"])
        if terminated or truncated:
            return rewards, lives, (terminated, truncated)


@pytest.fixture(scope="module")
def pong():
    return gymnasium.make("pomdp_rl/Atari-v0", render_mode="rgb_array").unwrapped


def test_the_default_is_the_papers_pong(pong):
    assert pong.observation_space == gymnasium.spaces.Box(0, 255, (84, 84, 1), np.uint8)
    assert pong.action_space == gymnasium.spaces.Discrete(6)
    assert pong.get_action_meanings() == ["NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"]
    assert (pong.metadata["backend"], pong.metadata["render_fps"]) == ("ale", 15)
    assert pong.ale.getFloat("repeat_action_probability") == 0
    assert pong.ale.getInt("max_num_frames_per_episode") == 108_000


def test_a_game_starts_after_1_to_noop_max_frames_and_a_step_of_fire():
    env = make(noop_max=3)
    env.np_random = np.random.default_rng(0)
    starts = set()
    for _ in range(12):
        env.reset()
        starts.add(frames_played(env))
    assert starts == {1 + 4, 2 + 4, 3 + 4}


def test_a_seed_repeats_a_game_and_those_after_it_even_with_sticky_actions():
    env = make(repeat_action_probability=0.5)

    def games(seed):
        seen = []
        for game_seed in (seed, None):
            env.reset(seed=game_seed)
            seen += [env.step(2 + step % 2)[0] for step in range(25)]
        return np.stack(seen)

    first = games(1)
    assert env.ale.getFloat("repeat_action_probability") == 0.5
    assert not np.array_equal(games(2), first)
    np.testing.assert_array_equal(games(1), first)


def test_a_step_shows_its_fourth_frame_alone_and_occlusion_only_its_rectangle():
    plain = make(noop_max=0, frame_skip=1, auto_fire=False, render_mode="rgb_array")
    occluded = make(noop_max=0, auto_fire=False, render_mode="rgb_array", occluded=True, size=10)
    plain.reset()
    occluded.reset()
    # Pong's very first frame has other colours, so the whole rectangle stands out.
    rows, columns = (occluded.render() != plain.render()).any(-1).nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (34, 193, 55, 104)
    hidden_balls = 0
    for _ in range(45):
        for _ in range(4):
            plain.step(NOOP)
        observation, *_ = occluded.step(NOOP)
        expected = plain.render()
        hidden_balls += (expected[34:194, 55:105] != (144, 72, 17)).any()
        expected[34:194, 55:105] = 144, 72, 17
        np.testing.assert_array_equal(occluded.render(), expected)
        # At this size a pixel is the mean of exactly 21 × 16 of the screen's.
        grey = np.rint(expected @ [0.299, 0.587, 0.114])
        means = grey.reshape(10, 21, 10, 16).mean((1, 3))
        np.testing.assert_allclose(observation[..., 0], means, atol=0.51)
        assert (observation[2:9, 4:6] == BACKGROUND).all()
    assert hidden_balls > 5


def test_fire_serves_each_of_breakouts_five_balls_within_one_episode():
    env = make("breakout", noop_max=0, max_frames=2000)
    assert env.reset()[1] == {"lives": 5}
    _, lives, flags = play_out(env, NOOP)
    # Each ball falls past the paddle in 24 steps.
    assert lives == [5] * 23 + [4] * 24 + [3] * 24 + [2] * 24 + [1] * 24 + [0]
    assert flags == (True, False)


def test_without_fire_breakout_waits_until_the_frame_cap_truncates():
    env = make("breakout", noop_max=0, auto_fire=False, max_frames=200, full_action_space=True)
    env.reset()
    _, lives, flags = play_out(env, NOOP)
    assert (lives, flags) == ([5] * 50, (False, True))
    assert env.action_space.n == 18


def test_rewards_are_the_games_own_points():
    env = make("Space Invaders", noop_max=0, max_frames=700)
    env.reset()
    rewards, _, _ = play_out(env, FIRE)
    assert [reward for reward in rewards if reward] == [5, 10, 15, 20, 25, 30]  # a column of six


def test_a_game_without_fire_is_not_sent_another_action():
    env = make("freeway", noop_max=0)
    env.reset()
    assert (env.get_action_meanings(), frames_played(env)) == (["NOOP", "UP", "DOWN"], 0)


@pytest.mark.parametrize(
    ("typed", "rom"),
    [
        ("Pong", "pong"),
        ("beam_rider", "beam_rider"),
        ("BeamRider", "beam_rider"),
        ("Beam Rider", "beam_rider"),
        ("Q*bert", "qbert"),
        ("Ms. Pac-Man", "ms_pacman"),
        ("Montezuma's Revenge", "montezuma_revenge"),
        ("Yars' Revenge", "yars_revenge"),
        ("Pitfall 2", "pitfall2"),
    ],
)
def test_names_as_people_type_them(typed, rom):
    assert find_rom(typed) == rom


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": "Brakeout"}, "no Atari game 'Brakeout'. The nearest are breakout,"),
        ({"game": "ALE/Pong-v5"}, "The nearest are pong,"),
        ({"game": 2048}, "no Atari game 2048"),
        ({"game": "joust"}, "cannot play it"),
        ({"game": "breakout", "occluded": True}, "wrappers.Occlude"),
        ({"occluded": "no"}, "occluded must be one of"),
        ({"size": 0}, "size must be a whole number from 1"),
        ({"size": [84, 84]}, "size must be a whole number"),
        ({"frame_skip": 2.5}, "frame_skip must be a whole number"),
        ({"noop_max": -1}, "noop_max must be a whole number from 0"),
        ({"max_frames": 1 << 31}, "max_frames must be"),
        ({"repeat_action_probability": True}, "must be a number from 0 to 1"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(UserError, match=message):
        make(**settings)


@pytest.mark.parametrize("action", [-1, 6])
def test_an_action_outside_the_space(pong, action):
    with pytest.raises(UserError, match="0 to 5"):
        pong.step(action)


@pytest.mark.parametrize("module", ["ale_py", "cv2"])
def test_a_missing_extra_is_named(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=f"atari extra, since {module} is missing"):
        make()
