import numpy as np
import pytest

from pomdp_rl.envs.minecraft.missions.description import Cuboid, Limit
from tests.support.planner import BACK, FORWARD, LEFT, RIGHT
from tests.support.worlds import World

WALL = (-8, 10, 2), (8, 12, 2), "stone"
LAVA_STRIP = (-8, 9, 12), (8, 9, 12), "lava"


@pytest.mark.parametrize(
    ("actions", "position", "yaw"),
    [
        pytest.param([FORWARD], [0, 0, 1], 0, id="yaw 0 faces +z"),
        pytest.param([BACK], [0, 0, -1], 0, id="back keeps the heading"),
        pytest.param([RIGHT, FORWARD], [-1, 0, 0], 90, id="right is -x"),
        pytest.param([LEFT, FORWARD], [1, 0, 0], 270, id="left is +x"),
        pytest.param([LEFT, LEFT, FORWARD], [0, 0, -1], 180, id="about turn"),
    ],
)
def test_grid_movement(actions, position, yaw):
    world = World()
    world.play(*actions)
    assert (world.position, world.yaw) == (position, yaw)


@pytest.mark.parametrize("height", [10, 11], ids=["at the feet", "at the head"])
def test_a_blocked_grid_move_returns_to_its_cell(height):
    world = World(((0, height, 1), (0, height, 1), "stone"))
    world.play(FORWARD)
    assert world.position == [0, 0, 0]


def test_gold_must_be_bumped_from_either_side_of_the_body():
    gold = (0, 10, 2), (0, 10, 2), "gold_block"
    assert World(gold).play(FORWARD)[:2] == (-0.01, False)
    assert World(gold).play(FORWARD, FORWARD) == (0.99, True, False, {"is_success": True})
    assert World(gold, yaw=180.0).play(BACK, BACK)[:2] == (0.99, True)


def test_walking_reaches_minecrafts_top_speed():
    world = World(movement="continuous")
    world.play(*[FORWARD] * 8)
    before = world.position[2]
    world.play(FORWARD)
    assert (world.position[2] - before) * 4 == pytest.approx(4.317, abs=1e-3)  # blocks a second


def test_a_continuous_command_lasts_one_step():
    world = World(movement="continuous")
    world.play(RIGHT, FORWARD)
    assert world.yaw == 45
    x, _, z = world.position
    assert x == pytest.approx(-z)
    assert z > 0.3
    world.play(LEFT, RIGHT, LEFT, RIGHT)
    stopped = world.position
    world.play(LEFT)
    assert world.position == pytest.approx(stopped, abs=1e-3)


def test_a_held_command_lasts_until_it_is_changed():
    world = World(movement="held")
    world.play(RIGHT, FORWARD, FORWARD)
    assert world.yaw == 135
    before = np.array(world.position)
    world.play(LEFT)
    assert world.yaw == 90
    assert np.linalg.norm(world.position - before) > 0.9


def test_a_wall_stops_the_body_at_half_its_width_and_lets_it_slide():
    head_on = World(WALL, movement="continuous")
    head_on.play(*[FORWARD] * 5)
    assert head_on.position == pytest.approx([0, 0, 1.2])
    slanting = World(WALL, movement="continuous", yaw=45.0)
    slanting.play(*[FORWARD] * 5)
    assert slanting.position[2] == pytest.approx(1.2)
    assert slanting.position[0] < -3


@pytest.mark.parametrize(("depth", "dies"), [(22, False), (23, True)])
def test_a_fall_costs_its_height_less_three_of_twenty(depth, dies):
    pit = Cuboid((0, 40 - depth, 1), (0, 39, 1), "air")
    world = World(layers=("stone",) * 40, start=(0.5, 40.0, 0.5), decorators=[pit])
    for action in [FORWARD, *[RIGHT] * 10]:
        reward, terminated, *_ = world.play(action)
        if terminated:
            break
    assert (world.position, terminated) == ([0, -depth, 1], dies)
    assert reward == (-1.01 if dies else -0.01)


def test_a_run_at_a_lava_strip_gets_across_about_one_time_in_seven():
    def crosses(offset):
        world = World(LAVA_STRIP, movement="continuous", start=(0.5, 10.0, 0.5 + offset))
        return not any(world.play(FORWARD)[1] for _ in range(16))

    share = np.mean([crosses(offset) for offset in np.linspace(0, 0.2158, 100, endpoint=False)])
    assert share == pytest.approx(0.15, abs=0.02)


def test_the_goal_on_the_last_command_pays_both():
    world = World(((0, 10, 2), (0, 10, 2), "gold_block"), command_limit=Limit(2, -1.0))
    assert world.play(FORWARD, FORWARD) == (pytest.approx(-0.01), True, False, {"is_success": True})


@pytest.mark.parametrize("movement", ["grid", "continuous", "held"])
def test_the_body_never_enters_a_solid_block(movement):
    random = np.random.default_rng(0)
    cells = [(x, 10, z) for x in range(-4, 5) for z in range(-4, 5) if x or z]
    pillars = [cell for cell in cells if max(map(abs, cell[::2])) == 4 or random.random() < 0.15]
    world = World(*((cell, cell, "stone") for cell in pillars), movement=movement)
    visited = set()
    for action in random.choice(4, 1500, p=[0.5, 0.1, 0.2, 0.2]):
        world.step(action)
        distance = np.abs(np.array(pillars)[:, ::2] - world.position[::2]).max(1)
        assert distance.min() >= 0.8 - 1e-6
        visited.add(tuple(np.round(world.position)))
    assert len(visited) > 10


@pytest.mark.parametrize("action", [-1, 4])
def test_an_unknown_action_is_refused(action):
    with pytest.raises(ValueError, match="An action must be"):
        World().step(action)
