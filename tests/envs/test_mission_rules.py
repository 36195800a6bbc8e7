"""Rewards, endings, water, shapes and mazes, on values worked by hand."""

from pathlib import Path

import numpy as np
import pytest

from pomdp_rl.envs.minecraft.missions import maze
from pomdp_rl.envs.minecraft.missions.description import (
    BlockReward,
    Column,
    Command,
    Marker,
    Maze,
    Quota,
    TimeReward,
)
from pomdp_rl.envs.minecraft.missions.nodes import read_root
from pomdp_rl.envs.minecraft.missions.world_parser import read_decorators
from pomdp_rl.envs.minecraft.voxel.shapes import draw
from tests.support.worlds import World, own_mission

FORWARD, BACK, RIGHT, LEFT = range(4)
SAND = (0, 9, 1), (0, 9, 2), "sand"  # the floor's next two cells


def rewards(rule, actions, *cuboids):
    world = World(*cuboids, further_rules=(rule,), command_reward=0)
    return [world.step(action)[1] for action in actions]


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ("oncePerBlock", [1, 1, 0, 0]),
        ("onceOnly", [1, 0, 0, 0]),
        ("constant", [5, 5, 5, 0]),  # each tick
        ("oncePerTimeSpan", [1, 0, 1, 0]),
    ],
)
def test_a_block_pays_by_its_behaviour(behaviour, expected):
    rule = BlockReward(("sand",), 1.0, behaviour, cooldown_ticks=10)
    assert rewards(rule, [FORWARD, FORWARD, BACK, BACK], SAND) == expected


@pytest.mark.parametrize(
    ("density", "expected"),
    [("PER_TICK", [-5, -1]), ("PER_TICK_ACCUMULATED", [50 - 15, 4]), ("MISSION_END", [0, 4])],
)
def test_time_pays_by_its_density(density, expected):
    goal = (-1, 9, 0), (-1, 9, 0), "gold_block"  # it pays 1, and ends the episode in tick 6
    paid = rewards(TimeReward(10, -1, density), [RIGHT, FORWARD], goal)
    assert paid == [expected[0], expected[1] + 1]


def test_each_cell_of_the_endless_plain_pays_once_an_episode():
    rule = '<Block type="grass" reward="1"/>'
    paying = f"<RewardForTouchingBlockType>{rule}</RewardForTouchingBlockType>"
    env = own_mission(handlers=f"<DiscreteMovementCommands/>{paying}", size=8)
    for _ in range(2):
        env.reset()
        assert [env.step(FORWARD)[1] for _ in range(300)] == [1] * 300
        assert [env.step(BACK)[1] for _ in range(303)] == [0] * 299 + [1] * 4


def test_a_marker_pays_within_its_tolerance():
    once = Marker((0.5, 10, 3.5), 1.0, 2.0, ends=False)
    assert rewards(once, [FORWARD] * 3) == [0, 2, 0]
    world = World(further_rules=(Marker((0.5, 10, 2.5), 0.5, 3.0, ends=True),))
    assert world.play(FORWARD, FORWARD) == (2.99, True, False, {"is_success": True})


@pytest.mark.parametrize(("pay", "ending"), [(-1, (True, False)), (0, (False, True))])
def test_a_quota_counts_its_own_verbs(pay, ending):
    world = World(further_rules=(Quota(("turn",), 2, pay),))
    assert world.play(RIGHT, FORWARD, FORWARD)[1:3] == (False, False)
    assert world.play(LEFT)[:3] == (pay - 0.01, *ending)


@pytest.mark.parametrize(
    ("verb", "moved"),
    [
        ("strafe", [-1, 0, 0]),
        ("movenorth", [0, 0, -1]),
        ("move", [0, 0, 0]),
        ("jumpmove", [0, 1, 1]),
    ],
)
def test_grid_verbs_before_a_step(verb, moved):
    world = World(((0, 10, 1), (0, 10, 1), "stone"), commands=(Command(verb, 1),))
    world.play(0)
    assert world.position == pytest.approx(moved)


@pytest.mark.parametrize(("block", "dies"), [("air", True), ("water", False)])
def test_water_breaks_a_fall_that_kills(block, dies):
    shaft, bottom = ((0, 6, 1), (0, 39, 1), "air"), ((0, 6, 1), (0, 8, 1), block)
    world = World(shaft, bottom, layers=("stone",) * 40, start=(0.5, 40, 0.5))
    assert any(world.step(x)[2] for x in [FORWARD] + [RIGHT] * 12) == dies


def test_a_player_drowns_after_25_seconds():
    world = World(((0, 4, 1), (0, 9, 1), "water"), ((0, 9, 0), (0, 9, 0), "stone"))
    world.play(FORWARD)
    # 300 ticks of breath, then 2 of 20 health each second; sinking takes about 20 ticks.
    assert 100 <= [world.step(RIGHT)[2] for _ in range(110)].index(True) <= 105


def test_glass_blocks_and_is_not_seen():
    world = World(((-8, 10, 1), (8, 14, 1), "glass"))
    world.play(FORWARD)
    assert world.position == [0, 0, 0]
    assert np.array_equal(world.first_frame, World().first_frame)


def drawn_cells(shape):
    Path("shape.xml").write_text(f"<a><DrawingDecorator>{shape}</DrawingDecorator></a>")
    [(decorator, _)] = read_decorators(read_root(Path("shape.xml")))
    draw(blocks := np.zeros((5, 5, 5), np.uint8), (-2, -2, -2), decorator)
    return {*map(tuple, (np.argwhere(blocks) - 2).tolist())}


def test_spheres_and_lines():
    assert len(drawn_cells('<DrawSphere x="0" y="0" z="0" radius="2" type="stone"/>')) == 33
    line = drawn_cells('<DrawLine x1="0" y1="0" z1="0" x2="2" y2="0" z2="2" type="stone"/>')
    assert line == {(0, 0, 0), (1, 0, 0), (1, 0, 1), (2, 0, 1), (2, 0, 2)}


def test_shapes_are_cut_at_the_edge_of_the_box():
    assert drawn_cells('<DrawSphere x="0" y="902" z="0" radius="900" type="stone"/>') == {(0, 2, 0)}
    line = drawn_cells('<DrawLine x1="-3" y1="0" z1="0" x2="901" y2="0" z2="904" type="stone"/>')
    assert line == {(-2, 0, 0), (-2, 0, 1), (-1, 0, 1), (-1, 0, 2), (0, 0, 2)}


@pytest.mark.parametrize("share", [0, 0.4, 0.7, 1])
def test_every_maze_has_its_gaps_and_a_way_through(share):
    blocks = {"Start": "grass", "End": "gold_block", "Path": "sand", "Floor": "lava", "Gap": "air"}
    columns = {f"{role}Block": Column((block,), 1, 0) for role, block in blocks.items()}
    settings = Maze((0, 0, 0), 7, 6, 5, 1, share, 0, False, True, True, columns, 0, None, None)
    for seed in range(20):
        cuboids, start, goal = maze.generate(settings, seed)
        cells = {(x, z) for (x, _, z), _, block in cuboids[2:] if block != "air"}
        assert len(cells) == max(42 - int(share * 42), 6)
        assert (start[1:], goal[1:]) == ((2, 0.5), (2, 5.5))
        reached = {(int(start[0]), 0)}
        for _ in cells:
            steps = (0, 1), (1, 0), (0, -1), (-1, 0)
            reached |= {(x + dx, z + dz) for x, z in reached for dx, dz in steps} & cells
        assert (int(goal[0]), 5) in reached
