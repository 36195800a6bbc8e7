"""Basic and Cliff Walking against figures worked out from Romac and Béraud's missions."""

import gymnasium
import numpy as np
import pytest

from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS
from pomdp_rl.envs.minecraft.voxel.overhead import CELL_PIXELS
from tests.support.planner import BACK, FORWARD, LEFT, RIGHT, plan

BASIC, CLIFF = "pomdp_rl/Basic-v0", "pomdp_rl/CliffWalking-v0"
ACROSS_THE_CLIFF = [FORWARD] * 7 + [LEFT] + [FORWARD] * 2


def play(env, actions, seed=0):
    """The return and the last step's flags, where no earlier step ended the episode."""
    env.reset(seed=seed)
    steps = [env.step(action)[1:] for action in actions]
    assert steps[:-1] == [(-0.01, False, False, {})] * (len(steps) - 1)
    return round(sum(step[0] for step in steps), 6), *steps[-1][1:]


def test_basic_has_fifteen_layouts_that_take_110_steps_in_all():
    env, shortest = gymnasium.make(BASIC), {}
    for seed in range(200):
        frame, _ = env.reset(seed=seed)
        actions = shortest[frame.tobytes()] = plan(env)
        expected = round(1 - 0.01 * len(actions), 6)
        assert play(env, actions, seed) == (expected, True, False, {"is_success": True})
    assert frame.shape == (60, 60, 3)
    assert (len(shortest), sum(map(len, shortest.values()))) == (15, 110)


@pytest.mark.parametrize(("env", "limit"), [(BASIC, 40), (CLIFF, 70)])
def test_the_last_command_costs_one_and_terminates(env, limit):
    expected = round(-1 - 0.01 * limit, 6), True, False, {"is_success": False}
    assert play(gymnasium.make(env), [RIGHT] * limit) == expected


def test_a_win_on_the_last_command_pays_both():
    actions = [RIGHT] * 60 + ACROSS_THE_CLIFF
    assert play(gymnasium.make(CLIFF), actions) == (-0.7, True, False, {"is_success": True})


def test_the_cliff_takes_ten_steps():
    env = gymnasium.make(CLIFF)
    env.reset(seed=0)
    assert len(plan(env, "diamond_block", underfoot=True)) == 10
    assert play(env, ACROSS_THE_CLIFF) == (0.9, True, False, {"is_success": True})


@pytest.mark.parametrize(
    "actions",
    [[BACK], [FORWARD] * 8, [LEFT, FORWARD, FORWARD], [RIGHT, FORWARD, FORWARD]],
    ids=["behind", "past the end", "left", "right"],
)
def test_lava_ends_the_episode_at_once(actions):
    expected = round(-1 - 0.01 * len(actions), 6), True, False, {"is_success": False}
    assert play(gymnasium.make(CLIFF), actions) == expected


def test_the_cliff_is_laid_out_as_published():
    env = gymnasium.make(CLIFF)
    env.reset(seed=0)
    simulator = env.unwrapped.simulator
    x, y, z = map(int, simulator.players["position"][0])
    names = {number: name[0] for name, number in BLOCK_IDS.items()}
    floor = simulator.blocks[0, x - 2 : x + 4, y - 1, z - 1 : z + 9].T
    rows = ["".join(names[block] for block in row) for row in floor]
    assert rows == ["llllll", *["lscsll"] * 7, "lscsdl", "llllll"]
    assert simulator.players["pitch"][0] == 30


@pytest.mark.parametrize("env", [BASIC, CLIFF])
def test_the_batch_plays_as_separate_environments_do(env):
    batched, separate = (gymnasium.make_vec(env, 3, mode) for mode in (None, "sync"))
    assert hasattr(batched, "simulator")
    assert np.array_equal(batched.reset(seed=1)[0], separate.reset(seed=1)[0])
    for actions in np.random.default_rng(0).integers(4, size=(60, 3)):
        for ours, theirs in zip(batched.step(actions)[:4], separate.step(actions)[:4], strict=True):
            assert np.array_equal(ours, theirs)


def test_the_map_has_ahead_upward_and_left_on_the_left():
    def cell_of(mask):
        return (np.argwhere(mask).mean(0) / CELL_PIXELS).tolist()

    def player_and_goal():
        picture = env.unwrapped.overhead_map().astype(int)
        red, green, blue = np.moveaxis(picture, -1, 0)
        return cell_of((blue == 255) & (red < 50)), cell_of((green > red + 60) & (green > 200))

    env = gymnasium.make(CLIFF)
    env.reset(seed=0)
    player, goal = player_and_goal()
    assert np.subtract(goal, player) == pytest.approx([-7, -2], abs=0.2)
    env.step(FORWARD)
    assert np.subtract(player_and_goal()[0], player) == pytest.approx([-1, 0], abs=0.01)
