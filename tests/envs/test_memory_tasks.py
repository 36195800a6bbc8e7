import gymnasium
import numpy as np
import pytest

from pomdp_rl import UserError

RIGHT, UP, LEFT, DOWN = range(4)


def play(actions, seed=0, **settings):
    env = gymnasium.make("pomdp_rl/TMaze-v0", length=3, **settings)
    first, _ = env.reset(seed=seed)
    steps = [env.step(action) for action in actions]
    assert [step[2] for step in steps] == [False, False, False, True]
    return [first, *(step[0] for step in steps)], sum(step[1] for step in steps)


def test_the_cue_shows_once_and_names_the_arm_that_pays():
    cues = []
    for seed in range(8):
        seen, total_reward = play([RIGHT, RIGHT, RIGHT, UP], seed)
        cues.append(cue := seen[0][1])
        assert np.array_equal(seen, [[0, cue], [0, 0], [0, 0], [1, 0], [1, 1]])
        assert total_reward == (cue == 1)
    assert set(cues) == {-1, 1}


@pytest.mark.parametrize(
    ("actions", "expected"), [([LEFT, UP, DOWN, UP], -1), ([RIGHT, UP, RIGHT, RIGHT], -2 / 3)]
)
def test_falling_behind_costs(actions, expected):
    assert play(actions)[1] == pytest.approx(expected)


def test_in_pixels_the_same_is_one_coloured_tile():
    for seed in range(4):
        numbers, pixels = (play([RIGHT] * 3 + [DOWN], seed, pixels=x)[0] for x in (False, True))
        tiles = np.array(pixels).sum((1, 2)) / (255 * 8 * 8)
        assert np.array_equal(np.stack([tiles[:, 2], tiles[:, 0] - tiles[:, 1]], 1), numbers)


@pytest.mark.parametrize("length", [2, 8, 13])
def test_the_cliffs_goal_is_beside_its_last_row(length):
    def outcome(forward):
        env = gymnasium.make("pomdp_rl/CliffWalking-v0", length=length, size=8)
        env.reset(seed=0)
        return [env.step(action) for action in [0] * forward + [3, 0, 0]][-1][4]

    assert outcome(length - 1) == {"is_success": True}
    assert outcome(length - 2) == {"is_success": False}
    with pytest.raises(UserError, match="length"):
        gymnasium.make("pomdp_rl/CliffWalking-v0", length=61)
