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


FORWARD, BACK, TURN_RIGHT, TURN_LEFT, LOOK_UP, LOOK_DOWN = range(6)


def i_maze(actions, seed, **settings):
    env = gymnasium.make("pomdp_rl/IMaze-v0", **{"length": 5, "size": 16} | settings)
    env.reset(seed=seed)
    return [env.step(action) for action in actions]


def test_the_i_mazes_yellow_tile_means_red_and_its_green_one_blue():
    colours = set()
    for seed in range(6):
        red, green, _ = i_maze([TURN_LEFT, LOOK_DOWN], seed)[-1][0][6, 8].astype(int)
        colours.add(is_yellow := red > green * 0.8)
        for turn, pays in ((TURN_LEFT, is_yellow), (TURN_RIGHT, not is_yellow)):
            steps = i_maze([FORWARD] * 4 + [turn, FORWARD, FORWARD], seed)
            assert [step[2] for step in steps] == [False] * 6 + [True]
            assert sum(step[1] for step in steps) == pytest.approx(0.72 if pays else -1.28)
            assert steps[-1][4] == {"is_success": pays}
    assert colours == {True, False}


def test_the_i_mazes_tile_is_hidden_from_the_corridor_and_the_far_bar():
    look_around = [TURN_LEFT] * 4 + [LOOK_DOWN] + [TURN_LEFT] * 4 + [LOOK_UP]
    walk = [FORWARD, FORWARD, *look_around, FORWARD, FORWARD, *look_around]
    films = {np.stack([step[0] for step in i_maze(walk, seed)]).tobytes() for seed in range(6)}
    assert len(films) == 1


@pytest.mark.parametrize(("random_pose", "views"), [(False, 1), (True, 8)])
def test_the_i_maze_can_start_with_any_view(random_pose, views):
    env = gymnasium.make("pomdp_rl/IMaze-v0", length=5, size=8, random_pose=random_pose)
    poses = set()
    for seed in range(64):
        env.reset(seed=seed)
        poses.add(env.unwrapped.simulator.players[["yaw", "pitch"]][0].item())
    assert len(poses) == views


def test_the_i_maze_has_two_pitches():
    actions = [LOOK_UP, LOOK_DOWN, LOOK_DOWN, LOOK_UP]
    level, down, still_down, level_again = (step[0].tobytes() for step in i_maze(actions, 0))
    assert level == level_again != down == still_down


@pytest.mark.parametrize(("length", "limit"), [([5, 7, 9], 50), (10, 100)])
def test_an_i_maze_episode_is_cut_once_it_has_cost_two(length, limit):
    steps = i_maze([BACK] * limit, 0, length=length)
    assert [step[2:4] for step in steps] == [(False, False)] * (limit - 1) + [(False, True)]
    assert sum(step[1] for step in steps) == pytest.approx(-2)


@pytest.mark.parametrize("length", [2, 81, [], [5, 2.5], "7"])
def test_an_impossible_i_maze_is_refused(length):
    with pytest.raises(UserError, match="length"):
        i_maze([], 0, length=length)
